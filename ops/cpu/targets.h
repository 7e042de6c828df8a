#pragma once

// A file with vector code includes this, defines HWY_TARGET_INCLUDE as its own name and includes
// <hwy/foreach_target.h>, which compiles it once for each instruction set. Each costs about a
// second a file, so x86 gets three: AVX-512, AVX2 and the baseline.

#include <hwy/detect_compiler_arch.h>
#include <keen/device/cpu/isa.h>

#include <type_traits>

#if HWY_ARCH_X86
// The better a target is, the lower its bit.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#else
#define HWY_COMPILE_ONLY_STATIC
#endif

namespace keen::detail {

template <class T>
T* for_chosen_isa(std::type_identity_t<T*> avx512, std::type_identity_t<T*> avx2, T* baseline) {
  if (chosen_isa() == Isa::kAvx512 && avx512 != nullptr) return avx512;
  if (chosen_isa() >= Isa::kAvx2 && avx2 != nullptr) return avx2;
  return baseline;
}

}  // namespace keen::detail

/// The address of the copy of `name` that was compiled for the instruction set in use.
#define KEEN_FOR_ISA(name)                                                     \
  ::keen::detail::for_chosen_isa(HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), \
                                 &HWY_STATIC_DISPATCH(name))
