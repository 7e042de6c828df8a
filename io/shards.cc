// No system call replaces several files at once. So new shards take names that the old index does
// not use, the index is replaced last, and only then are the old shards removed.

#include <keen/io/shards.h>

#include <absl/cleanup/cleanup.h>
#include <dirent.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <keen/io/elements.h>
#include <keen/io/formats.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <keen/io/paths.h>
#include <keen/io/safetensors.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

namespace keen::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".safetensors";
/// Follows the stem in every other save to one index.
constexpr char kAlternate[] = ".alt";

/// Sorted, and without hidden files, such as those that macOS adds.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  // libstdc++'s directory_iterator ends the process if an allocation fails.
  DIR* const listing = opendir(folder.c_str());
  if (listing == nullptr) return names;
  const absl::Cleanup closer = [&] { closedir(listing); };
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this listing.
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

/// The "model" of "model-00001-of-00003.safetensors". Nothing for a name of another form.
std::optional<std::string> stem_of_shard(std::string_view name) {
  constexpr std::string_view kForm = "-#####-of-#####.safetensors";
  if (name.size() < kForm.size()) return {};
  const size_t length = name.size() - kForm.size();
  const auto fits = [](char c, char form) {
    return form == '#' ? c >= '0' && c <= '9' : c == form;
  };
  if (!std::ranges::equal(name.substr(length), kForm, fits)) return {};
  return std::string(name.substr(0, length));
}

/// The shard of each tensor.
std::vector<Json> read_weight_map(const MappedFile& index) {
  const Json whole = parse_json_object(index, "the index", index.bytes());
  const Json& map = whole["weight_map"];
  if (map.kind != Json::kObject)
    index.fail("it is JSON, but no index of shards: it has no \"weight_map\"");
  limits::check_tensor_count(index, map.items.size());
  for (const Json& entry : map.items) {
    if (entry.kind != Json::kText || !stays_in_folder(entry.text)) {
      index.fail("the shard {} of tensor {} is not a file in the index's folder",
                 in_quotes(entry.text), in_quotes(entry.key));
    }
  }
  return map.items;
}

StateDict read_shard(const FileName& index, const fs::path& path) {
  // A pipe or a device might never end.
  std::error_code ignored;
  if (fs::is_other(path, ignored)) index.fail("the shard {} is not a regular file", path.string());
  return read_safetensors(index.op, path);
}

bool uses_stem(const FileName& index, const std::string& stem) {
  std::error_code ignored;
  if (!fs::is_regular_file(index.path, ignored)) return false;
  const MappedFile file(index);
  try {
    return std::ranges::any_of(read_weight_map(file), [&](const Json& entry) {
      return stem_of_shard(fs::path(entry.text).filename().string()) == stem;
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFile) throw;
    return false;  // A damaged index has nothing to keep whole.
  }
}

std::vector<StateDict> divide(const StateDict& state, uint64_t max_bytes) {
  std::vector<StateDict> shards(1);
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : state) {
    if (!shards.back().empty() && bytes + tensor.nbytes() > max_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back()[name] = tensor;
    bytes += tensor.nbytes();
  }
  for (StateDict& shard : shards) {
    for (const auto& [key, value] : state.metadata()) shard.set_metadata(key, value);
  }
  return shards;
}

std::string index_text(const FileName& index, const std::vector<StateDict>& shards,
                       const std::vector<std::string>& names) {
  std::vector<std::string> lines;
  uint64_t bytes = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    for (const auto& [key, tensor] : shards[i]) {
      lines.push_back(
          fmt::format("\n    {}: {}", json_string(index, key), json_string(index, names[i])));
      bytes += tensor.nbytes();
    }
  }
  return fmt::format(
      "{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n", bytes,
      fmt::join(lines, ","));
}

/// It allocates nothing, so it can undo a save that has run out of memory.
void remove_files(int folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) unlinkat(folder, name.c_str(), 0);
}

/// The shards of earlier saves under this stem, and what killed ones have left.
std::vector<std::string> stale_shards(const fs::path& folder, const std::string& stem,
                                      const std::vector<std::string>& current) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names, [&](std::string_view name) {
    if (std::ranges::binary_search(current, name)) return true;
    if (name.ends_with(kPartialExtension)) name.remove_suffix(kPartialExtension.size());
    const std::optional<std::string> its = stem_of_shard(name);
    return its != stem && its != stem + kAlternate;
  });
  return names;
}

}  // namespace

FileName model_in_folder(const FileName& folder) {
  const std::vector<std::string> names = names_in(folder.path);
  const auto has = [&](const std::string& name) { return std::ranges::binary_search(names, name); };
  const bool has_index = std::ranges::any_of(
      names, [](const std::string& name) { return has_extension(name, kIndexExtension); });
  std::vector<std::string> models;
  for (const std::string& name : names) {
    // Beside an index, a whole file is a rival only if it has the index's stem.
    const bool is_whole = has_extension(name, kExtension) && !stem_of_shard(name) &&
                          (!has_index || has(name + ".index.json"));
    if (is_whole || has_extension(name, kIndexExtension)) models.push_back(name);
  }
  // Reading it will say how to convert it.
  if (models.empty() && has("pytorch_model.bin")) models.emplace_back("pytorch_model.bin");
  if (models.empty())
    folder.fail("it is a folder with no *{} and no whole *{}", kIndexExtension, kExtension);
  if (models.size() > 1)
    folder.fail("it is a folder with several models; name one of {}", fmt::join(models, ", "));
  return {folder.op, fs::path(folder.path) / models[0]};
}

FileName index_for_folder(const FileName& folder) {
  std::error_code error;
  fs::create_directory(folder.path, error);
  if (error) folder.fail("cannot make the folder: {}", error.message());
  return {folder.op, fs::path(folder.path) / fmt::format("model{}", kIndexExtension)};
}

StateDict read_shards(const MappedFile& index) {
  const fs::path folder = fs::path(index.path).parent_path();
  std::map<std::string, StateDict> shards;
  size_t tensors = 0;
  StateDict state;
  for (const Json& entry : read_weight_map(index)) {
    // One file has endless spellings, and is read once.
    const auto [shard, is_new] =
        shards.try_emplace(fs::path(entry.text).lexically_normal().string());
    if (is_new) {
      shard->second = read_shard(index, folder / entry.text);
      tensors += shard->second.size();
      limits::check_tensor_count(index, tensors);
    }
    if (!shard->second.contains(entry.key)) {
      index.fail("it puts tensor {} in {}, which does not have it", in_quotes(entry.key),
                 in_quotes(entry.text));
    }
    state[entry.key] = shard->second.at(entry.key);
  }
  for (const auto& [file, shard] : shards) {
    for (const auto& [key, value] : shard.metadata()) state.set_metadata(key, value);
    for (const auto& [name, tensor] : shard) {
      if (!state.contains(name)) state[name] = tensor;
    }
  }
  return state;
}

void write_shards(const FileName& index, const StateDict& state, int64_t max_shard_bytes) {
  const fs::path path(index.path);
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::string stem = path.filename();
  stem.resize(stem.size() - kIndexExtension.size());
  std::error_code ignored;
  if (const std::string whole = stem + std::string(kExtension); fs::exists(folder / whole, ignored))
    index.fail("other programs would load the {} beside it instead; remove that first", whole);

  // Without the lock, one writer could remove as stale the shards that another is writing.
  const int lock = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup unlocker = [&] {
    if (lock >= 0) close(lock);
  };
  while (lock >= 0 && flock(lock, LOCK_EX) != 0 && errno == EINTR) {
  }
  AtomicFile file(index);
  if (lock < 0) index.fail("cannot write it: its folder cannot be opened");

  const std::vector<StateDict> shards = divide(state, max_shard_bytes);
  const char* mark = uses_stem(index, stem) ? kAlternate : "";
  std::vector<std::string> names;
  for (size_t i = 1; i <= shards.size(); ++i) {
    names.push_back(fmt::format("{}{}-{:05}-of-{:05}{}", stem, mark, i, shards.size(), kExtension));
  }
  file.write(index_text(index, shards, names));

  absl::Cleanup undo = [&] { remove_files(lock, names); };
  for (size_t i = 0; i < shards.size(); ++i)
    write_safetensors(index.op, shards[i], folder / names[i]);
  file.commit();
  std::move(undo).Cancel();
  std::ranges::sort(names);
  try {
    remove_files(lock, stale_shards(folder, stem, names));
  } catch (const std::bad_alloc&) {
    return;  // The save has succeeded, and the next one removes them.
  }
}

}  // namespace keen::detail
