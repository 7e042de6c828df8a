#include <keen/ops/contraction_order.h>

#include <bit>
#include <cmath>

namespace keen::detail {
namespace {

using Steps = std::vector<std::pair<size_t, size_t>>;

double volume(const LabelSet& labels, std::span<const double> sizes) {
  double total = 1;
  for (size_t label = 0; label < kLabelCount; ++label) total *= labels[label] ? sizes[label] : 1;
  return total;
}

/// Finds the best split of every subset of the operands, from those of its own subsets.
class Exhaustive {
 public:
  Exhaustive(const std::vector<LabelSet>& operands, LabelSet result, std::span<const double> sizes)
      : next_(operands.size()), all_((size_t{1} << operands.size()) - 1), splits_(all_ + 1) {
    std::vector<LabelSet> labels(all_ + 1);
    for (size_t set = 1; set <= all_; ++set)
      labels[set] = labels[set & (set - 1)] | operands[std::countr_zero(set)];
    const auto kept = [&](size_t set) { return labels[set] & (result | labels[all_ ^ set]); };
    std::vector<double> costs(all_ + 1);
    for (size_t set = 1; set <= all_; ++set) {
      // The left part has the set's first operand, which halves the search and keeps the written
      // order.
      const size_t rest = set & (set - 1);
      for (size_t right = rest; right != 0; right = (right - 1) & rest) {
        const double cost =
            costs[set ^ right] + costs[right] + volume(kept(set ^ right) | kept(right), sizes);
        if (splits_[set] != 0 && cost > costs[set]) continue;
        costs[set] = cost;
        splits_[set] = right;
      }
    }
    emit(all_);
  }

  Steps steps;

 private:
  size_t emit(size_t set) {
    if (std::has_single_bit(set)) return std::countr_zero(set);
    const size_t left = emit(set ^ splits_[set]);
    const size_t right = emit(splits_[set]);
    steps.emplace_back(left, right);
    return next_++;
  }

  size_t next_;
  size_t all_;
  std::vector<size_t> splits_;
};

/// Of the pairs that share a label, if any do, takes the one that costs least.
Steps greedy(std::vector<LabelSet> operands, LabelSet result, std::span<const double> sizes) {
  std::vector<size_t> left(operands.size());
  for (size_t i = 0; i < left.size(); ++i) left[i] = i;
  Steps steps;
  while (left.size() > 1) {
    std::pair<bool, double> least{true, HUGE_VAL};
    std::pair best{left[0], left[1]};
    for (size_t i = 0; i < left.size(); ++i) {
      for (size_t j = i + 1; j < left.size(); ++j) {
        const LabelSet& a = operands[left[i]];
        const LabelSet& b = operands[left[j]];
        const std::pair cost{(a & b).none(), volume(a | b, sizes)};
        if (cost >= least) continue;
        least = cost;
        best = {left[i], left[j]};
      }
    }
    std::erase_if(left, [&](size_t i) { return i == best.first || i == best.second; });
    LabelSet needed = result;
    for (const size_t i : left) needed |= operands[i];
    left.push_back(operands.size());
    operands.push_back((operands[best.first] | operands[best.second]) & needed);
    steps.push_back(best);
  }
  return steps;
}

}  // namespace

Steps contraction_order(const std::vector<LabelSet>& operands, LabelSet result,
                        std::span<const double> sizes) {
  constexpr size_t kMostForExhaustive = 10;
  if (operands.size() == 2) return {{0, 1}};
  return operands.size() <= kMostForExhaustive ? Exhaustive(operands, result, sizes).steps
                                               : greedy(operands, result, sizes);
}

}  // namespace keen::detail
