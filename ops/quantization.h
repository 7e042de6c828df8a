#pragma once

// Tensors that keep their values in a few bits each. Such a tensor has the shape and the dtype of
// the one that it was made from, and goes wherever that could. linear(), matmul() with it on the
// right and embedding() read the packed form; any other op dequantises it first. Views, detach()
// and to(device) stay quantised. It has no gradient, and the only writes that it takes are copy_()
// and fill_() of whole rows.

#include <keen/core/tensor.h>

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace keen {

// NOLINTBEGIN(readability-identifier-naming): GGUF's names.
/// A row is all that one index of the first dimension selects: a layer's output channel.
enum class Quantization : uint8_t {
  kInt8,        ///< 8 bits, and a float32 scale for each row.
  kFloat8E4M3,  ///< The same with floating-point codes.
  kFloat8E5M2,
  kQ8_0,  ///< GGUF's: 8.5 bits a value. The length of a row is a multiple of 32.
  kQ4_0,  ///< 4.5 bits, likewise.
  kQ5_0,  ///< 5.5 bits, likewise.
  kQ4_K,  ///< 4.5 bits, and closer than kQ4_0. The length of a row is a multiple of 256.
  kQ5_K,  ///< 5.5 bits, likewise.
  kQ6_K,  ///< 6.6 bits, likewise.
};
// NOLINTEND(readability-identifier-naming)

/// "int8", "float8_e4m3fn", "float8_e5m2", "q8_0", "q4_k" and so on.
std::string to_string(Quantization format);
std::ostream& operator<<(std::ostream& out, Quantization format);
/// The other way, in any letter case. Throws with the list of names.
Quantization quantization_named(std::string_view name);

/// The floating-point x, which has a dimension, rounded to a format on its own device. Throws if a
/// value is not finite, or too large for the format.
Tensor quantize(const Tensor& x, Quantization format);
/// An ordinary tensor with the values of x, or x itself if it is not quantised.
Tensor dequantize(const Tensor& x);

/// Nothing if x is not quantised.
std::optional<Quantization> quantization_of(const Tensor& x);
/// The memory of x, as uint8 [rows, bytes]. Throws for a view that is not whole rows in their
/// order.
Tensor packed_bytes(const Tensor& x);
/// The quantised tensor with that packed form, whose memory it shares.
Tensor from_packed_bytes(const Tensor& bytes, Quantization format, const Shape& shape,
                         Dtype dtype = kFloat32);

}  // namespace keen
