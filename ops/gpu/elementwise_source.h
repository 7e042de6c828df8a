#pragma once

#include <keen/core/dtype.h>

#include <string>
#include <vector>

namespace keen::detail::gpu {

struct KernelSource {
  std::string op;
  Dtype dtype;
  /// CUDA C++ that includes no header, and defines
  ///   extern "C" __global__ void kernel(long long count, Result* result, const Operand*...)
  /// over dense arrays, for any grid.
  std::string text;
};

/// A kernel for each elementwise op, in each dtype that it computes in.
std::vector<KernelSource> cuda_elementwise_sources();

}  // namespace keen::detail::gpu
