#include <keen/io/formats.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <span>

namespace keen::detail {
namespace {

using namespace std::string_view_literals;

struct Stranger {
  std::string_view start;
  const char* cause;
};

constexpr Stranger kStrangers[] = {
    {"\x89KEEN\r\n", "it is a graph; use Graph::load()"},
    {"version https://git-lfs",
     "it is a Git LFS pointer, not the file that it stands for; run `git lfs pull`"},
    {"\x89HDF\r\n", "it is an HDF5 file, which is not supported"},
    {"\x1f\x8b\x08", "it is gzipped; unpack it first"},
};

const char* name_of(Format format) {
  switch (format) {
    case Format::kSafetensors: return "a safetensors file";
    case Format::kShardIndex: return "JSON";
    case Format::kNpy: return "an npy file";
    case Format::kZip: return "a zip archive";
    case Format::kGguf: return "a GGUF file";
  }
  __builtin_unreachable();
}

/// The first character of text, after a byte-order mark and blanks.
char first_character(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  const size_t start = bytes.find_first_not_of(" \t\r\n");
  return start == std::string_view::npos ? '\0' : bytes[start];
}

std::string python_string(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) {
    if (c == '\\' || c == '\'') literal += '\\';
    literal += c == '\n' ? "\\n"sv : std::string_view(&c, 1);
  }
  return literal + "'";
}

}  // namespace

Format format_of(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  // Safetensors has no magic number, and the length that it starts with can look like any other's.
  if (bytes.size() > 8 && bytes.substr(4, 4) == "\0\0\0\0"sv &&
      first_character(bytes.substr(8)) == '{') {
    return Format::kSafetensors;
  }
  if (bytes.starts_with("\x93NUMPY")) return Format::kNpy;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return Format::kZip;
  if (bytes.starts_with("GGUF")) return Format::kGguf;
  for (const auto& [start, cause] : kStrangers) {
    if (bytes.starts_with(start)) file.fail("{}", cause);
  }
  if (bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5 &&
      bytes[2] != '\0') {
    const bool has_torch_magic = bytes.substr(0, 24).find("\x8a\x0a\x6c\xfc\x9c\x46") != bytes.npos;
    refuse_pickle(file, has_torch_magic ? Pickler::kTorchSave : Pickler::kPython);
  }
  if (bytes.size() <= 8) file.fail("the file is cut short: it has only {} bytes", bytes.size());
  const bool is_text = bytes.substr(0, 8).find('\0') == std::string_view::npos;
  if (is_text && first_character(bytes) == '{') return Format::kShardIndex;
  if (is_text && first_character(bytes) == '<') {
    file.fail("it is an HTML or XML page, not tensors; the download that made it has failed");
  }
  if (bytes[8] == '{') return Format::kSafetensors;
  // The oldest protocols have no mark at the start, but every pickle ends in a full stop.
  if (bytes.ends_with('.') && "(]}"sv.find(bytes[0]) != std::string_view::npos) {
    refuse_pickle(file, Pickler::kPython);
  }
  const std::span start(reinterpret_cast<const uint8_t*>(bytes.data()), 9);
  file.fail("it is not a safetensors, GGUF, npz or npy file: it starts with the bytes {:02x}",
            fmt::join(start, " "));
}

void expect_format(const MappedFile& file, Format expected) {
  const Format format = format_of(file);
  if (format != expected) file.fail("it is {}, not {}", name_of(format), name_of(expected));
}

bool has_extension(std::string_view path, std::string_view suffix) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return path.size() >= suffix.size() &&
         std::ranges::equal(path.substr(path.size() - suffix.size()), suffix, {}, lower, lower);
}

void refuse_pickle(const FileName& file, Pickler pickler) {
  const std::string from = python_string(file.path);
  const std::string read = pickler == Pickler::kTorchSave
                               ? fmt::format("torch.load({}, 'cpu', weights_only=True)", from)
                           : pickler == Pickler::kTorchScript
                               ? fmt::format("torch.jit.load({}, 'cpu').state_dict()", from)
                               : fmt::format("pickle.load(open({}, 'rb'))", from);
  std::string to = std::filesystem::path(file.path).replace_extension(".safetensors").string();
  if (to == file.path) to += ".safetensors";
  // Nested dicts are flattened with dots. The clones are for tied weights, which save_file refuses.
  file.fail(
      "it is a pickle, which can run any code, so Keen does not read it. If you trust it, convert "
      "it with this line of Python:\n"
      "import pickle, torch, safetensors.torch as st; "
      "flat = lambda x, p: [e for k in x for e in flat(x[k], p + [str(k)])] "
      "if isinstance(x, dict) else [('.'.join(p) or 'tensor', x)]; "
      "st.save_file({{k: torch.as_tensor(v).clone().contiguous() for k, v in flat({}, []) "
      "if hasattr(v, 'shape')}}, {})\n",
      read, python_string(to));
}

}  // namespace keen::detail
