#pragma once

// Copies that repeat, move, add or blank elements.

#include <keen/core/tensor.h>

#include <string_view>

namespace keen {

/// x side by side, counts[i] times along dimension i. Missing leading counts are 1.
Tensor tile(const Tensor& x, const Shape& counts);
/// Each index of `dim` so many times in a row; without `dim`, each element of x flattened.
Tensor repeat_interleave(const Tensor& x, Dim repeats, std::optional<int64_t> dim = {});
/// The same with a count for each index, or one for all. The result's shape depends on their
/// values.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim = {});
/// Reverses the order along each of `dims`.
Tensor flip(const Tensor& x, const Ints& dims);
/// Moves elements shifts[i] places on along dims[i], and round the end; without `dims`, x
/// flattened.
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& dims = {});
/// Adds widths[0] elements before the last dimension and widths[1] after it, the next two around
/// the dimension before, and so on; a negative width crops. `mode` is "constant", which adds
/// `value`, or "reflect", "replicate" or "circular".
Tensor pad(const Tensor& x, const Ints& widths, std::string_view mode = "constant",
           Scalar value = 0);
/// A 0 in the place of a mode would be a null string.
Tensor pad(const Tensor&, const Ints&, std::nullptr_t, Scalar = 0) = delete;
/// pad() with a constant.
inline Tensor constant_pad_nd(const Tensor& x, const Ints& widths, Scalar value = 0) {
  return pad(x, widths, "constant", value);
}
/// Zeroes what is above the diagonal of each matrix. A positive `diagonal` is above the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
/// Zeroes what is below it.
Tensor triu(const Tensor& x, int64_t diagonal = 0);
/// Turns the plane of two dimensions by `k` quarters, from the first towards the second.
Tensor rot90(const Tensor& x, int64_t k = 1, const Ints& dims = {0, 1});
/// Zeros, with the last dimension of x on a diagonal of two new ones.
Tensor diag_embed(const Tensor& x, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// diag_embed() of a vector, and a copy of the diagonal() of a matrix.
Tensor diag(const Tensor& x, int64_t diagonal = 0);
/// From [..., c * factor * factor, h, w] to [..., c, h * factor, w * factor].
Tensor pixel_shuffle(const Tensor& x, int64_t factor);
/// The inverse of pixel_shuffle().
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);

}  // namespace keen
