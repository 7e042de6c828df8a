#pragma once

#include <keen/core/shape.h>

#include <bitset>
#include <span>
#include <utility>
#include <vector>

namespace keen::detail {

/// The dimensions of a sum of products: 52 letters, and what an ellipsis stands for.
inline constexpr size_t kLabelCount = 52 + kMaxRank;
using LabelSet = std::bitset<kLabelCount>;

/// Which two operands to multiply, step by step. Each product is one more operand at the end of the
/// list.
std::vector<std::pair<size_t, size_t>> contraction_order(const std::vector<LabelSet>& operands,
                                                         LabelSet result,
                                                         std::span<const double> sizes);

}  // namespace keen::detail
