#include <keen/io/files.h>

#include <keen/io/elements.h>
#include <keen/io/formats.h>
#include <keen/io/gguf.h>
#include <keen/io/npy.h>
#include <keen/io/npz.h>
#include <keen/io/safetensors.h>
#include <keen/io/shards.h>

#include <filesystem>

namespace keen {
namespace detail {
namespace {

constexpr char kLoneKey[] = "tensor";
constexpr int64_t kDefaultShardBytes = 5'000'000'000;

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

Format format_to_write(const FileName& file, const SaveOptions& options) {
  const Format format = [&] {
    if (has_extension(file.path, ".safetensors")) return Format::kSafetensors;
    if (has_extension(file.path, ".npz")) return Format::kZip;
    if (has_extension(file.path, ".npy")) return Format::kNpy;
    if (has_extension(file.path, kIndexExtension) || file.path.ends_with('/') ||
        is_folder(file.path)) {
      return Format::kShardIndex;
    }
    file.fail("expected a name that ends in .safetensors, .npz or .npy, or for shards in {} or /",
              kIndexExtension);
  }();
  if (options.compress && format != Format::kZip) {
    fail(ErrorKind::kValue, file.op, "only an .npz file can be compressed, not {}", file.path);
  }
  if (options.max_shard_bytes && format != Format::kShardIndex) {
    fail(ErrorKind::kValue, file.op, "max_shard_bytes needs a name that ends in {} or /, not {}",
         kIndexExtension, file.path);
  }
  if (options.max_shard_bytes && *options.max_shard_bytes <= 0) {
    fail(ErrorKind::kValue, file.op, "expected a positive max_shard_bytes, but got {}",
         *options.max_shard_bytes);
  }
  return format;
}

void write_state(const FileName& file, Format format, const StateDict& state,
                 const SaveOptions& options) {
  switch (format) {
    case Format::kSafetensors: return write_safetensors(file.op, state, file.path);
    case Format::kZip: return write_npz(file, state, options.compress);
    case Format::kShardIndex:
      return write_shards(
          is_folder(file.path) || file.path.ends_with('/') ? index_for_folder(file) : file, state,
          options.max_shard_bytes.value_or(kDefaultShardBytes));
    case Format::kNpy:
      file.fail("an npy file holds one tensor and no names; use save_tensor(), or .npz");
    case Format::kGguf: break;
  }
}

std::shared_ptr<MappedFile> open_to_read(const FileName& file) {
  return std::make_shared<MappedFile>(is_folder(file.path) ? model_in_folder(file) : file);
}

StateDict read_state(const std::shared_ptr<MappedFile>& file) {
  switch (format_of(*file)) {
    case Format::kSafetensors: return read_safetensors(file);
    case Format::kZip: return read_npz(*file);
    case Format::kShardIndex: return read_shards(*file);
    case Format::kGguf: return read_gguf(file);
    case Format::kNpy: break;
  }
  file->fail("it is an npy file, which holds one tensor and no names; use load_tensor()");
}

Tensor read_tensor(const std::shared_ptr<MappedFile>& file) {
  if (format_of(*file) == Format::kNpy) return read_npy(*file);
  const StateDict state = read_state(file);
  if (state.size() != 1) file->fail("it holds {} tensors, not one; use load()", state.size());
  return state.begin()->second;
}

}  // namespace
}  // namespace detail

void save(const StateDict& state, const std::string& path, const SaveOptions& options) {
  const detail::FileName file{"save", path};
  detail::check_savable(file.op, state);
  detail::write_state(file, detail::format_to_write(file, options), state, options);
}

void save_tensor(const Tensor& tensor, const std::string& path, const SaveOptions& options) {
  const detail::FileName file{"save_tensor", path};
  const StateDict state{{detail::kLoneKey, tensor}};
  detail::check_savable(file.op, state);
  const detail::Format format = detail::format_to_write(file, options);
  if (format == detail::Format::kNpy) return detail::write_npy(file, tensor);
  detail::write_state(file, format, state, options);
}

StateDict load(const std::string& path, const LoadOptions& options) {
  return detail::as_op("load", [&] {
    StateDict state = detail::read_state(detail::open_to_read({"load", path}));
    for (auto& [name, tensor] : state) tensor = tensor.to(options.device);
    return state;
  });
}

Tensor load_tensor(const std::string& path, const LoadOptions& options) {
  return detail::as_op("load_tensor", [&] {
    return detail::read_tensor(detail::open_to_read({"load_tensor", path})).to(options.device);
  });
}

}  // namespace keen
