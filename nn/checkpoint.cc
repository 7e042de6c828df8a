// Version 1 of the file: docs/files.md has its keys.

#include <keen/nn/checkpoint.h>

#include <fmt/ranges.h>
#include <keen/dispatch/modes.h>
#include <keen/io/file.h>
#include <keen/io/safetensors.h>
#include <keen/ops/creation.h>
#include <keen/ops/packed.h>

#include <algorithm>
#include <filesystem>

namespace keen {
namespace {

using detail::fail;

constexpr const char* kVersionKey = "keen.checkpoint";
constexpr const char* kEntriesKey = "keen.entries";
constexpr const char* kVersion = "1";
/// The entry of default_generator().
constexpr const char* kOwnName = "keen";

const Tensor& tensor_in(const StateDict& state, const char* key, const char* expected) {
  if (!state.contains(key)) fail(ErrorKind::kValue, "resume", "what was saved is not {}", expected);
  return state[key];
}

StateDict cloned(StateDict state) {
  for (auto& [name, tensor] : state) tensor = detail::clone_as_packed(tensor.detach());
  return state;
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(',', start) - start));
  return parts;
}

}  // namespace

StateDict Checkpoint::Entry::state_of(Scalar number) {
  return {{"value", full({}, number, number.is_floating_point() ? kFloat64 : kInt64)}};
}

Scalar Checkpoint::Entry::number_in(const StateDict& state, bool is_whole) {
  const Tensor& value = tensor_in(state, "value", "a number");
  if (value.dim() != 0 || (is_whole && value.is_floating_point())) {
    fail(ErrorKind::kValue, "resume", "what was saved is {} {}, and not {}", value.dtype(),
         value.sizes(), is_whole ? "an integer" : "a number");
  }
  return value.item();
}

Checkpoint::Entry::Entry(std::string name, std::string& text) : name_(std::move(name)) {
  // As bytes, since the metadata of a safetensors file must be UTF-8.
  get_ = [&text] {
    return StateDict{{"text", tensor(std::vector<uint8_t>(text.begin(), text.end()))}};
  };
  check_ = [](const StateDict& state) { tensor_in(state, "text", "a string"); };
  set_ = [&text](const StateDict& state) {
    const std::vector<uint8_t> bytes = state["text"].to_vector<uint8_t>();
    text.assign(bytes.begin(), bytes.end());
  };
}

Checkpoint::Entry::Entry(std::string name, Tensor& tensor) : name_(std::move(name)) {
  get_ = [&tensor] { return tensor.defined() ? StateDict{{"value", tensor}} : StateDict(); };
  check_ = [&tensor](const StateDict& state) {
    if (tensor.defined()) {
      detail::check_state("resume", {{"value", tensor}}, state);
    } else if (!state.empty()) {
      tensor_in(state, "value", "a tensor");
    }
  };
  set_ = [&tensor](const StateDict& state) {
    if (tensor.defined()) {
      const NoGradGuard no_grad;
      tensor.copy_(state["value"]);
    } else if (!state.empty()) {
      tensor = detail::clone_as_packed(state["value"]);
    }
  };
}

Checkpoint::Entry::Entry(std::string name, const Generator& generator) : name_(std::move(name)) {
  get_ = [&generator] { return StateDict{{"generator", generator.get_state()}}; };
  check_ = [](const StateDict& state) {
    Generator().set_state(tensor_in(state, "generator", "a generator"));
  };
  set_ = [&generator](const StateDict& state) { generator.set_state(state["generator"]); };
}

Checkpoint::Checkpoint(std::string path, std::initializer_list<Entry> entries)
    : path_(std::move(path)), entries_{{kOwnName, default_generator()}} {
  if (path_.empty()) fail(ErrorKind::kValue, "Checkpoint", "the path is empty");
  for (const Entry& entry : entries) add(entry);
}

Checkpoint::Checkpoint(const Checkpoint& other) = default;
Checkpoint& Checkpoint::operator=(const Checkpoint& other) = default;
Checkpoint::~Checkpoint() = default;

void Checkpoint::add(Entry entry) {
  const std::string& name = entry.name_;
  if (name.empty() || name.find_first_of(".,") != std::string::npos) {
    fail(ErrorKind::kValue, "Checkpoint", "expected a name with no dot or comma, but got \"{}\"",
         name);
  }
  if (std::ranges::find(entries_, name, &Entry::name_) != entries_.end())
    fail(ErrorKind::kValue, "Checkpoint", "the name \"{}\" is taken", name);
  entries_.push_back(std::move(entry));
}

void Checkpoint::save() const {
  StateDict file;
  std::string names;
  for (const Entry& entry : entries_) {
    file.update(entry.get_(), entry.name_ + ".");
    names += (names.empty() ? "" : ",") + entry.name_;
  }
  file.set_metadata(kVersionKey, kVersion);
  file.set_metadata(kEntriesKey, names);
  // If this fails, the write says why.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
  detail::write_safetensors("save", file, path_);
}

void Checkpoint::check(const StateDict& file) const {
  const detail::FileName name{"resume", path_};
  const std::optional<std::string> version = file.metadata(kVersionKey);
  if (!version) name.fail("it holds tensors, but is no checkpoint; load() reads it");
  if (*version != kVersion) {
    name.fail("it is a checkpoint of version {}, and this Keen reads only version {}", *version,
              kVersion);
  }

  std::vector<std::string> unclaimed = split_at_commas(file.metadata(kEntriesKey).value_or(""));
  std::string faults;
  for (const Entry& entry : entries_) {
    if (std::erase(unclaimed, entry.name_) == 0) {
      faults += fmt::format("\n\"{}\" is not in the file", entry.name_);
      continue;
    }
    try {
      if (entry.check_) entry.check_(file.under(entry.name_ + "."));
    } catch (const Error& error) {
      faults += fmt::format("\n\"{}\": {}", entry.name_, error.cause());
    }
  }
  for (const std::string& extra : unclaimed)
    faults += fmt::format("\n\"{}\" is only in the file, and the next save would lose it", extra);
  if (!faults.empty())
    name.fail("it does not fit this program, and nothing was changed:{}", faults);
}

bool Checkpoint::resume() const {
  // Any other failure, such as a folder that may not be read, must not pass for a fresh start.
  std::error_code ignored;
  if (std::filesystem::symlink_status(path_, ignored).type() ==
      std::filesystem::file_type::not_found)
    return false;
  const StateDict file = detail::read_safetensors("resume", path_);
  check(file);

  // The entries that cannot be asked go first, and are put back if one refuses.
  std::vector<std::pair<const Entry*, StateDict>> earlier;
  try {
    for (const Entry& entry : entries_) {
      if (entry.check_) continue;
      earlier.emplace_back(&entry, cloned(entry.get_()));
      entry.set_(file.under(entry.name_ + "."));
    }
  } catch (...) {
    for (const auto& [entry, state] : earlier) entry->set_(state);
    throw;
  }
  for (const Entry& entry : entries_) {
    if (entry.check_) entry.set_(file.under(entry.name_ + "."));
  }
  return true;
}

}  // namespace keen
