#pragma once

#include <keen/core/tensor.h>

#include <string_view>
#include <vector>

namespace keen {

/// A sum of products in Einstein's notation, such as "bij,bjk->bik". Each letter is a dimension,
/// "..." is any number of them, and a size of 1 broadcasts. Letters that are not after "->" are
/// summed over; without that arrow, the result has "..." and then the letters that occur once, in
/// order.
///
/// Operands are multiplied in pairs, as matrices. For up to 10, the order is the one with the
/// fewest multiplications; for more, up to the limit of 256, the cheapest pair goes first.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// The sum of products over `dims_a` of a and `dims_b` of b. The result has a's other dimensions,
/// then b's.
Tensor tensordot(const Tensor& a, const Tensor& b, const Ints& dims_a, const Ints& dims_b);

}  // namespace keen
