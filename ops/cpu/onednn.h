#pragma once

// The work that oneDNN does faster than Keen's own kernels. Each function returns false for
// a problem that it leaves to them.

#include <keen/ops/cpu/converting_gemm.h>
#include <keen/ops/cpu/image_pair.h>

namespace keen::detail::onednn {

/// Without oneDNN the functions below are not defined.
#ifdef KEEN_HAS_ONEDNN
inline constexpr bool kAvailable = true;
#else
inline constexpr bool kAvailable = false;
#endif

/// Whether the processor multiplies bfloat16 itself, with AVX-512 BF16 or AMX.
bool has_bfloat16();

bool multiply(const Product<float>& product);
/// Of three matrices with one dtype, bfloat16 or float32.
bool multiply(const ConvertingProduct& product, const StoredMatrix& a, const StoredMatrix& b);

// Images are channels-last and weights are row-major. `bias` and `packed` may be null. T is float
// or BFloat16.
template <class T>
bool convolve(const ImagePair& images, int64_t groups, const T* x, const T* weight, const T* bias,
              T* y, PackedWeight* packed);
template <class T>
bool input_gradient(const ImagePair& images, int64_t groups, const T* dy, const T* weight, T* dx,
                    PackedWeight* packed);
template <class T>
bool weight_gradient(const ImagePair& images, int64_t groups, const T* x, const T* dy, T* dweight);

}  // namespace keen::detail::onednn
