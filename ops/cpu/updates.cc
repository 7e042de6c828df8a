#include <keen/ops/primitives/updates.h>

#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/targets.h>

#include <cmath>
#include <limits>
#include <optional>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/updates.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// A moment whose gradient stays zero decays into denormal numbers, on which some processors are a
/// hundred times slower.
template <class T>
Pack<T> flushed(Pack<T> x) {
  return choose(abs(x) < Pack<T>(std::numeric_limits<T>::min()), Pack<T>(0), x);
}

// `arrays` holds the parameter, its gradient and its moments; one that is not kept is null.

template <class T>
[[gnu::flatten]] void sgd_loop(const SgdOp& op, double rate, double momentum, int64_t step,
                               std::array<T*, 5> arrays, int64_t count) {
  using V = Pack<T>;
  const auto [parameter, gradient, velocity, second, largest] = arrays;
  const V sign(op.maximize ? -1 : 1);
  const V decay(op.weight_decay);
  const V kept(momentum);
  const V added(step == 1 ? 1 : 1 - op.dampening);
  const V descent(-rate);
  const bool decays = op.weight_decay != 0;
  const bool nesterov = op.nesterov;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const V p = V::load(parameter + i, count - i);
    V g = sign * V::load(gradient + i, count - i);
    if (decays) g = mul_add(decay, p, g);
    if (velocity != nullptr) {
      const V v = flushed(mul_add(kept, V::load(velocity + i, count - i), added * g));
      v.store(velocity + i, count - i);
      g = nesterov ? mul_add(kept, v, g) : v;
    }
    mul_add(descent, g, p).store(parameter + i, count - i);
  }
}

template <class T>
[[gnu::flatten]] void adam_loop(const AdamOp& op, double rate, double beta1, int64_t step,
                                std::array<T*, 5> arrays, int64_t count) {
  using V = Pack<T>;
  const auto [parameter, gradient, first, second, largest] = arrays;
  const V sign(op.maximize ? -1 : 1);
  const V decay(op.weight_decay);
  const V shrink(op.decoupled ? 1 - rate * op.weight_decay : 1);
  const V first_added(1 - beta1);
  const V second_kept(op.beta2);
  const V second_added(1 - op.beta2);
  const V descent(-rate / (1 - std::pow(beta1, step)));
  const V unbias(1 / std::sqrt(1 - std::pow(op.beta2, step)));
  const V eps(op.eps);
  const bool decays_gradient = !op.decoupled && op.weight_decay != 0;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t left = count - i;
    const V p = V::load(parameter + i, left);
    V g = sign * V::load(gradient + i, left);
    if (decays_gradient) g = mul_add(decay, p, g);
    V m = V::load(first + i, left);
    m = flushed(mul_add(first_added, g - m, m));
    V v = flushed(mul_add(second_added * g, g, second_kept * V::load(second + i, left)));
    m.store(first + i, left);
    v.store(second + i, left);
    if (largest != nullptr) {
      const V before = V::load(largest + i, left);
      v = choose(before > v, before, v);
      v.store(largest + i, left);
    }
    mul_add(descent, m / mul_add(sqrt(v), unbias, eps), p * shrink).store(parameter + i, left);
  }
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

template <class T, class Def>
void update(const Launch& launch,
            void (*loop)(const Def&, double, double, int64_t, std::array<T*, 5>, int64_t)) {
  const Inputs inputs = launch.inputs;
  const bool has_state = inputs.size() > kMomentum;
  const double rate = *elements<double>(inputs[kRate]);
  const double momentum = has_state ? *elements<double>(inputs[kMomentum]) : 0;
  const int64_t step = has_state ? ++*elements<int64_t>(inputs[kStep]) : 0;

  std::array<std::optional<Arranged>, 5> dense;
  dense[0].emplace(inputs[kParameter]);
  dense[1].emplace(inputs[kGradient]);
  for (size_t i = kFirstMoment; i < inputs.size(); ++i)
    dense[i - kFirstMoment + 2].emplace(inputs[i]);
  parallel_for(inputs[kParameter].numel(), kGrain / 4, [&](int64_t begin, int64_t end) {
    std::array<T*, 5> arrays{};
    for (size_t i = 0; i < dense.size(); ++i) {
      if (const std::optional<Arranged>& array = dense[i]) arrays[i] = array->data<T>() + begin;
    }
    loop(attributes_of<Def>(launch), rate, momentum, step, arrays, end - begin);
  });
  dense[1].reset();
  for (const std::optional<Arranged>& array : dense) {
    if (array) array->write_back();
  }
}

template <class T>
void sgd_kernel(const Launch& launch) {
  update(launch, KEEN_FOR_ISA(sgd_loop<T>));
}

template <class T>
void adam_kernel(const Launch& launch) {
  update(launch, KEEN_FOR_ISA(adam_loop<T>));
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<SgdOp>(&by_floating_dtype<sgd_kernel<float>, sgd_kernel<double>>) &&
    register_cpu_kernel<AdamOp>(&by_floating_dtype<adam_kernel<float>, adam_kernel<double>>);

}  // namespace
}  // namespace keen::detail
#endif
