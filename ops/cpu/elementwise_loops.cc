#include <keen/ops/cpu/elementwise_loops.h>

#include <keen/ops/cpu/targets.h>
#include <keen/ops/primitives/elementwise.h>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/elementwise_loops.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack_math.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

template <class Def, class T>
[[gnu::flatten]] void loop(void* result, const void* const* operands, unsigned repeated,
                           int64_t count) {
  using V = Pack<T>;
  constexpr int kArity = Def::kArity;
  T* out = static_cast<T*>(result);
  const T* in[kArity];
  V values[kArity];
  for (int i = 0; i < kArity; ++i) in[i] = static_cast<const T*>(operands[i]);

  if (count >= V::kLanes) {
    // A repeated operand is read from a full vector of it, with a step of zero.
    T copies[kArity][V::kLanes];
    const T* next[kArity];
    int64_t steps[kArity];
    for (int i = 0; i < kArity; ++i) {
      const bool is_repeated = (repeated >> i & 1) != 0;
      V(*in[i]).store(copies[i]);
      next[i] = is_repeated ? copies[i] : in[i];
      steps[i] = is_repeated ? 0 : V::kLanes;
      if (!is_repeated) in[i] += count - count % V::kLanes;
    }
    for (; count >= V::kLanes; count -= V::kLanes, out += V::kLanes) {
      for (int i = 0; i < kArity; ++i) {
        values[i] = V::load(next[i]);
        next[i] += steps[i];
      }
      evaluate<Def>(values).store(out);
    }
  }
  if (count == 0) return;
  for (int i = 0; i < kArity; ++i) {
    values[i] = (repeated >> i & 1) != 0 ? V(*in[i]) : V::load(in[i], count);
  }
  evaluate<Def>(values).store(out, count);
}

void install() {
  for_each_elementwise_op([]<class Def>(Def) {
    Loop* loops = op_of<Def>().loops;
    if constexpr (computes_in(Def::kRule, kFloat32)) {
      loops[static_cast<size_t>(kFloat32)] = &loop<Def, float>;
      loops[static_cast<size_t>(kFloat64)] = &loop<Def, double>;
    }
    if constexpr (computes_in(Def::kRule, kInt64)) {
      loops[static_cast<size_t>(kInt64)] = &loop<Def, int64_t>;
    }
  });
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {

void install_elementwise_loops() { KEEN_FOR_ISA(install)(); }

}  // namespace keen::detail
#endif
