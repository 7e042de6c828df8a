#pragma once

#include <keen/device/cuda/compiler.h>
#include <keen/device/cuda/driver.h>
#include <keen/device/hardware.h>

namespace keen::detail::cuda {

/// It works in the primary context, which CUDA's runtime and libraries share, and its streams do
/// not synchronise with the legacy default one. For `target`, see Compiler::target_for().
std::unique_ptr<hardware::Card> open_card(CUdevice handle, const Compiler& compiler,
                                          std::string target);

}  // namespace keen::detail::cuda
