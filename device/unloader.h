#pragma once

namespace keen::detail {

/// A hardware::Card that is also one of these gets back the kernels that Keen has dropped.
class Unloader {
 public:
  /// Takes what load() returned. The card has been entered, and no work uses the kernel any more.
  virtual void unload(void* kernel) noexcept = 0;

 protected:
  ~Unloader() = default;
};

}  // namespace keen::detail
