#pragma once

#include <keen/device/hip/api.h>

namespace keen::detail::hip {

/// The words of the templates, for wavefronts of this many threads.
std::string prelude(int wavefront);

/// Compiles HIP with hipRTC.
class Compiler {
 public:
  /// Looks for the hipRTC that belongs to a runtime of this major version.
  explicit Compiler(int major);

  const Library& library() const { return hiprtc_.library; }
  /// All that compile() depends on, beside the source. The library must be usable, here and below.
  std::string identity(const std::string& architecture) const;
  /// What hipModuleLoadData takes.
  std::string compile(const std::string& name, const std::string& source,
                      const std::string& architecture) const;

 private:
  void check(int status, const char* function) const;

  Hiprtc hiprtc_;
};

}  // namespace keen::detail::hip
