#pragma once

#include <keen/device/library.h>

namespace keen::detail::cuda {

/// One of NVIDIA's. With KEEN_CUDA_PATH, a list of folders, it is looked for only there. Otherwise
/// CUDA_HOME is tried, the loader's path, /usr/local/cuda, and the layouts of conda and pip.
class Library : public detail::Library {
 public:
  explicit Library(std::initializer_list<const char*> names);
};

}  // namespace keen::detail::cuda
