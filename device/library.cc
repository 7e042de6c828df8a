#include <keen/device/library.h>

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <keen/device/environment.h>
#include <link.h>

namespace keen::detail {
namespace {

std::string file_of(void* handle) {
  const link_map* map = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) {
    const size_t end = std::min(list.find(':'), list.size());
    if (end > 0) items.emplace_back(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return items;
}

Library::Library(const Search& search, std::initializer_list<const char*> names) {
  const std::string chosen = environment(search.only);
  std::string refusal;
  for (const std::string& folder : chosen.empty() ? search.folders() : split_list(chosen)) {
    for (const char* name : names) {
      const std::string file = folder.empty() ? name : folder + "/" + name;
      handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) {
        path_ = file_of(handle_);
        return;
      }
      // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
      const std::string reason = dlerror();
      const bool is_absent = reason.starts_with(file + ": cannot open shared object file: No such");
      if (refusal.empty() && !is_absent) refusal = reason;
    }
  }
  const std::string wanted = fmt::format("{}", fmt::join(names.begin(), names.end(), " or "));
  problem_ = !refusal.empty() ? fmt::format("{} cannot be loaded: {}", wanted, refusal)
             : !chosen.empty()
                 ? fmt::format("there is no {} in {}, {}", wanted, search.only, chosen)
                 : fmt::format("there is no {} in {}", wanted, search.places);
}

void* Library::find(const char* symbol) const {
  return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
}

void* Library::require(const char* symbol) {
  void* address = find(symbol);
  if (address == nullptr && usable())
    problem_ = fmt::format("{} is too old: it has no {}", path_, symbol);
  return address;
}

}  // namespace keen::detail
