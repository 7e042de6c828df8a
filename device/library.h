#pragma once

// Finding vendors' libraries at run time, so that one binary runs with or without them.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace keen::detail {

/// Where one vendor's libraries may be.
struct Search {
  /// A variable with a list of folders. If it is set, only those are searched.
  const char* only;
  /// Else these, of which the empty one stands for the loader's own path.
  std::vector<std::string> (*folders)();
  /// The same in words.
  const char* places;
};

/// The items of a list with colons between.
std::vector<std::string> split_list(std::string_view list);

/// A shared library, which stays loaded for the rest of the process.
class Library {
 public:
  /// Loads the first of `names` that is found.
  Library(const Search& search, std::initializer_list<const char*> names);

  /// Whether it was found, with every symbol that has been asked for.
  bool usable() const { return problem_.empty(); }
  /// Why not.
  const std::string& problem() const { return problem_; }
  /// The file that was loaded.
  const std::string& path() const { return path_; }

  /// Null if there is no such symbol.
  void* find(const char* symbol) const;
  /// The same, but a missing one makes the library unusable.
  void* require(const char* symbol);
  /// Makes it unusable for another reason.
  void refuse(std::string problem) { problem_ = std::move(problem); }

 private:
  void* handle_ = nullptr;
  std::string path_;
  std::string problem_;
};

}  // namespace keen::detail

#define KEEN_SYMBOL_NAME(symbol) #symbol

/// A member of a function table, after a member `Library library`. Its type comes from the vendor's
/// header, and so does its symbol, where a macro there gives it a version: cuMemAlloc_v2.
#define KEEN_IMPORT(name)  \
  decltype(&::name) name = \
      reinterpret_cast<decltype(&::name)>(library.require(KEEN_SYMBOL_NAME(name)))
