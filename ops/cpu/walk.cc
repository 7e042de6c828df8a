#include <keen/ops/cpu/walk.h>

#include <keen/core/geometry.h>
#include <keen/device/parallel.h>

#include <algorithm>

namespace keen::detail {

Walk::Walk(DimSpan sizes, std::span<const Shape> strides) {
  const Ints order = memory_order(strides[0]);
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t size = word(sizes[order[position]]);
    count_ *= size;
    if (size == 1) continue;
    PerArray steps{};
    bool continues = rank_ > 0;
    for (size_t i = 0; i < strides.size(); ++i) {
      steps[i] = word(strides[i][order[position]]);
      continues = continues && steps[i] == strides_[rank_ - 1][i] * sizes_[rank_ - 1];
    }
    if (continues) {
      sizes_[rank_ - 1] *= size;
    } else {
      sizes_[rank_] = size;
      strides_[rank_++] = steps;
    }
  }
  if (rank_ == 0) {
    sizes_[0] = 1;
    strides_[rank_++] = {1, 1, 1, 1};
  }
}

void Walk::skip(size_t dim) {
  count_ /= sizes_[dim];
  sizes_[dim] = 1;
}

void Walk::for_each_run(int64_t begin, int64_t end, Run run) const {
  if (begin >= end) return;
  int64_t index[kMaxRank];
  PerArray offsets{};
  const auto move = [&](size_t dim, int64_t distance) {
    index[dim] += distance;
    for (size_t i = 0; i < kMaxArrays; ++i) offsets[i] += distance * strides_[dim][i];
  };
  std::fill_n(index, kMaxRank, 0);
  for (int64_t dim = 0, rest = begin; rest > 0; rest /= sizes_[dim++])
    move(dim, rest % sizes_[dim]);

  while (true) {
    const int64_t count = std::min(sizes_[0] - index[0], end - begin);
    run(offsets, count);
    begin += count;
    if (begin == end) return;
    move(0, -index[0]);
    size_t dim = 1;
    for (; index[dim] + 1 == sizes_[dim]; ++dim) move(dim, -index[dim]);
    move(dim, 1);
  }
}

void Walk::for_each_run_in_parallel(Run run) const {
  parallel_for(count_, kGrain, [&](int64_t begin, int64_t end) { for_each_run(begin, end, run); });
}

}  // namespace keen::detail
