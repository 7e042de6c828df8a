#pragma once

// Convolutions of x [batch, in, ...], or [in, ...], over one, two or three dimensions. Each is a
// cross-correlation, plus an optional bias [out]. A result's memory is channels-last.

#include <keen/core/tensor.h>

#include <concepts>

namespace keen {
namespace detail {
/// Whether `name` is "same". Throws unless it is that or "valid".
bool is_same_padding(const char* name);
}  // namespace detail

/// Zeros on each side: a size, or "valid" for none, or "same" for as many as keep the size at the
/// stride 1.
template <class Size>
struct ConvPadding {
  template <std::convertible_to<Size> T>
  constexpr ConvPadding(T each) : size(each) {}
  template <std::integral... Ts>
    requires(sizeof...(Ts) > 1)
  constexpr ConvPadding(Ts... sizes) : size(sizes...) {}
  ConvPadding(const char* name) : size(0), same(detail::is_same_padding(name)) {}

  Size size;
  bool same = false;
};

template <class Size>
struct ConvOptions {
  Size stride = 1;
  ConvPadding<Size> padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
};

using Conv1dOptions = ConvOptions<int64_t>;
using Conv2dOptions = ConvOptions<Size2>;
using Conv3dOptions = ConvOptions<Size3>;

/// With a weight [out, in / groups, k].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});
/// With a weight [out, in / groups, kh, kw].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});
/// With a weight [out, in / groups, kd, kh, kw]. It works on a copy of x that is about kd times as
/// large.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});

template <class Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;         ///< Taken off each side of the result.
  Size output_padding = 0;  ///< Added to its end; less than the stride or the dilation.
  int64_t groups = 1;
  Size dilation = 1;
};

using ConvTranspose1dOptions = ConvTransposeOptions<int64_t>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2>;
using ConvTranspose3dOptions = ConvTransposeOptions<Size3>;

/// The transpose of conv1d(), with a weight [in, out / groups, k].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose1dOptions& options = {});
/// The transpose of conv2d(), with a weight [in, out / groups, kh, kw].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});
/// The transpose of conv3d(), with a weight [in, out / groups, kd, kh, kw].
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose3dOptions& options = {});

// LibTorch's positional stride `{1, 1}` would be read as a stride and a padding: write `{.stride =
// 1}`.
template <std::integral T>
Tensor conv2d(const Tensor&, const Tensor&, const Tensor&, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor conv3d(const Tensor&, const Tensor&, const Tensor&, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor conv_transpose2d(const Tensor&, const Tensor&, const Tensor&,
                        std::initializer_list<T>) = delete;
template <std::integral T>
Tensor conv_transpose3d(const Tensor&, const Tensor&, const Tensor&,
                        std::initializer_list<T>) = delete;

}  // namespace keen
