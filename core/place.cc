#include <keen/core/place.h>

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

namespace keen::detail {
namespace {

/// Whether `path` is Keen's, or a header whose inline code stands between it and the user's line.
bool is_library_header(std::string_view path) {
  constexpr std::array kLayers = {"core/",        "device/", "dispatch/", "ops/",
                                  "autograd/",    "graph/",  "io/",       "nn/",
                                  "distributed/", "images/", "models/",   "onnx/"};
  constexpr std::string_view kThisFile = __FILE__;
  const std::string sources(kThisFile.substr(0, kThisFile.rfind("core/")));
  const auto has = [&](const std::string& part) { return path.find(part) != std::string::npos; };
  return has("include/c++/") || has("include/fmt/") || has("third_party/fmt/") ||
         std::ranges::any_of(kLayers, [&](const char* layer) {
           return has(std::string("keen/") + layer) || path.starts_with(sources + layer);
         });
}

std::string describe(std::string_view path, uint64_t line) {
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(line);
}

/// An array of scopes that libdw allocates with malloc.
struct Scopes {
  Scopes() = default;
  Scopes(const Scopes&) = delete;
  Scopes& operator=(const Scopes&) = delete;
  ~Scopes() { std::free(dies); }
  Dwarf_Die* dies = nullptr;
};

/// The innermost call site in user code among the functions inlined at `address`.
std::optional<std::string> inlined_call_site(Dwarf_Die* unit, Dwarf_Addr address) {
  Scopes innermost;
  Scopes nesting;
  Dwarf_Files* files = nullptr;
  if (dwarf_getscopes(unit, address, &innermost.dies) <= 0) return {};
  if (dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};
  const int depth = dwarf_getscopes_die(innermost.dies, &nesting.dies);
  for (int i = 0; i < depth; ++i) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    if (dwarf_formudata(dwarf_attr(&nesting.dies[i], DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(&nesting.dies[i], DW_AT_call_line, &attribute), &line) != 0) {
      continue;
    }
    const char* path = dwarf_filesrc(files, file, nullptr, nullptr);
    if (path != nullptr && !is_library_header(path)) return describe(path, line);
  }
  return {};
}

/// The place of `address`: empty if it is not known, and no value if it is in a library's header.
std::optional<std::string> place_of(Dwfl* process, Dwarf_Addr address) {
  Dwfl_Module* module = dwfl_addrmodule(process, address);
  if (module == nullptr) return "";
  // Clang writes no address index, so ask each unit.
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = nullptr;
  while ((unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr) {
    if (dwarf_haspc(unit, address - bias) <= 0) continue;
    Dwarf_Line* entry = dwarf_getsrc_die(unit, address - bias);
    const char* path = dwarf_linesrc(entry, nullptr, nullptr);
    int line = 0;
    if (path == nullptr || dwarf_lineno(entry, &line) != 0) break;
    if (!is_library_header(path)) return describe(path, line);
    return inlined_call_site(unit, address - bias);
  }
  return "";
}

/// This process as libdw sees it, with the libraries that are loaded now.
Dwfl* this_process() {
  static const Dwfl_Callbacks callbacks = [] {
    Dwfl_Callbacks result{};
    result.find_elf = dwfl_linux_proc_find_elf;
    // The standard search for separate debug files may go to a server; an error must not.
    result.find_debuginfo = [](auto...) { return -1; };
    return result;
  }();
  static Dwfl* const process = dwfl_begin(&callbacks);
  if (process == nullptr) return nullptr;
  dwfl_report_begin(process);
  dwfl_linux_proc_report(process, getpid());
  dwfl_report_end(process, nullptr, nullptr);
  return process;
}

/// Whether `address` is in one of Keen's shared libraries.
bool is_in_keen(const void* address) {
  Dl_info object{};
  if (dladdr(address, &object) == 0) return false;
  const std::string_view path = object.dli_fname != nullptr ? object.dli_fname : "";
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libkeen.so") || name.starts_with("libkeen_images.so") ||
         name.starts_with("libkeen_models.so") || name.starts_with("libkeen_onnx.so") ||
         name.starts_with("libkeen_distributed.so") || name.starts_with("libkeen_repl.so");
}

/// Changes whenever a library is loaded or unloaded.
uint64_t library_changes() {
  uint64_t changes = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* sum) {
        *static_cast<uint64_t*>(sum) = info->dlpi_adds + info->dlpi_subs;
        return 1;
      },
      &changes);
  return changes;
}

/// What is known of return addresses. Finding out takes milliseconds, and a program may catch the
/// same error in a loop.
class KnownFrames {
 public:
  /// False if libdw cannot see the process.
  bool refresh() {
    constexpr size_t kMostAddresses = 4096;
    const uint64_t changes = library_changes();
    if (process_ == nullptr || changes != changes_ || in_keen_.size() > kMostAddresses) {
      in_keen_.clear();
      places_.clear();
      process_ = this_process();
      changes_ = changes;
    }
    return process_ != nullptr;
  }

  bool is_keens(const void* frame) {
    const auto known = in_keen_.find(frame);
    return known != in_keen_.end() ? known->second : (in_keen_[frame] = is_in_keen(frame));
  }

  const std::optional<std::string>& place(const void* frame) {
    if (const auto known = places_.find(frame); known != places_.end()) return known->second;
    // The call is the instruction before the return address.
    return places_[frame] = place_of(process_, reinterpret_cast<uintptr_t>(frame) - 1);
  }

 private:
  Dwfl* process_ = nullptr;
  uint64_t changes_ = 0;
  std::map<const void*, bool> in_keen_;
  std::map<const void*, std::optional<std::string>> places_;
};

}  // namespace

bool is_linked_statically() {
  static const bool is_static = !is_in_keen(&is_static);
  return is_static;
}

std::string caller_place() { return CallStack().place(); }

CallStack::CallStack() : count_(backtrace(frames_.data(), frames_.size())) {}

std::string CallStack::place() const {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  // Never destroyed: a static's destructor may throw and catch an error.
  static auto* const known = new KnownFrames;
  if (!known->refresh()) return "";

  // In a static link, Keen's frames are those with its sources' lines, or with none.
  const bool is_static = is_linked_statically();
  bool reached_keen = is_static;  // A sanitiser puts a frame of its own on top.
  for (int i = 0; i < count_; ++i) {
    if (known->is_keens(frames_[i])) {
      reached_keen = true;
    } else if (reached_keen) {
      const std::optional<std::string>& place = known->place(frames_[i]);
      if (place && !(is_static && place->empty())) return *place;
    }
  }
  return "";
}

}  // namespace keen::detail
