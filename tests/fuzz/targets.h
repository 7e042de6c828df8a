#pragma once

// What takes bytes from strangers, for the fuzzer and for the test of damaged files.

#include <keen/keen.h>

#include <string>
#include <string_view>
#include <vector>

namespace keen::fuzz {

using Seeds = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

struct Target {
  std::string name;
  /// Reads the bytes, with any checksum mended, and uses what they hold. It throws an Error if they
  /// are refused. Any other exception is a finding.
  void (*run)(const std::string& bytes);
  /// Inputs that it accepts.
  Seeds (*seeds)();
};

using Targets = std::vector<Target>;

void add_tensor_file_targets(Targets& targets);
void add_text_targets(Targets& targets);
void add_graph_targets(Targets& targets);
void add_call_targets(Targets& targets);

Targets all_targets();

/// Whether the target takes these bytes. Aborts if it refuses them for want of memory, since a
/// reader must not allocate what a file only claims.
bool accepts(const Target& target, const std::string& bytes);

/// No op is given more elements: it would only be slow.
inline constexpr int64_t kMostElements = 1 << 18;

/// Whether KEEN_FUZZ_VERBOSE is set: each call and each error is then printed.
bool is_verbose();

/// Runs what has been loaded, which may rightly fail, and ask for any amount of memory.
template <class Use>
bool attempt(const Use& use) {
  try {
    use();
    return true;
  } catch (const Error& error) {
    if (is_verbose()) fmt::print(stderr, "\nrefused: {}\n", error.what());
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

/// Reads every element, unless there are too many.
void touch(const Tensor& tensor);

/// Prints what is wrong, and aborts.
[[noreturn]] void report(const std::string& finding);

}  // namespace keen::fuzz
