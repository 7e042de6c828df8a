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
  const V added(op.added(momentum, step));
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

template <class T>
[[gnu::flatten]] void rmsprop_loop(const RmspropOp& op, double rate, double momentum,
                                   int64_t /*step*/, std::array<T*, 5> arrays, int64_t count) {
  using V = Pack<T>;
  T* const parameter = arrays[0];
  const T* const gradient = arrays[1];
  T* const square = arrays[2];
  T* const mean = op.centered ? arrays[3] : nullptr;
  T* const velocity = arrays[op.centered ? 4 : 3];
  const V sign(op.maximize ? -1 : 1);
  const V decay(op.weight_decay);
  const V kept(op.alpha);
  const V added(1 - op.alpha);
  const V velocity_kept(momentum);
  const V descent(-rate);
  const V eps(op.eps);
  const bool decays = op.weight_decay != 0;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t left = count - i;
    const V p = V::load(parameter + i, left);
    V g = sign * V::load(gradient + i, left);
    if (decays) g = mul_add(decay, p, g);
    V v = flushed(mul_add(added * g, g, kept * V::load(square + i, left)));
    v.store(square + i, left);
    if (mean != nullptr) {
      V m = V::load(mean + i, left);
      m = flushed(mul_add(added, g - m, m));
      m.store(mean + i, left);
      // Rounding and flushing can take a variance below zero.
      v = v - m * m;
      v = choose(v < V(0), V(0), v);
    }
    g = g / (sqrt(v) + eps);
    if (velocity != nullptr) {
      g = flushed(mul_add(velocity_kept, V::load(velocity + i, left), g));
      g.store(velocity + i, left);
    }
    mul_add(descent, g, p).store(parameter + i, left);
  }
}

template <class T>
[[gnu::flatten]] void adagrad_loop(const AdagradOp& op, double rate, double /*momentum*/,
                                   int64_t step, std::array<T*, 5> arrays, int64_t count) {
  using V = Pack<T>;
  const auto [parameter, gradient, squares, second, third] = arrays;
  const V sign(op.maximize ? -1 : 1);
  const V decay(op.weight_decay);
  const V descent(-op.decayed(rate, step));
  const V eps(op.eps);
  const bool decays = op.weight_decay != 0;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t left = count - i;
    const V p = V::load(parameter + i, left);
    V g = sign * V::load(gradient + i, left);
    if (decays) g = mul_add(decay, p, g);
    const V sum = mul_add(g, g, V::load(squares + i, left));
    sum.store(squares + i, left);
    mul_add(descent, g / (sqrt(sum) + eps), p).store(parameter + i, left);
  }
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

/// Updates the parameter whose members start at input `first`.
template <class T, class Def>
void update(const Launch& launch, size_t first,
            void (*loop)(const Def&, double, double, int64_t, std::array<T*, 5>, int64_t)) {
  const Inputs inputs = launch.inputs;
  const Def& op = attributes_of<Def>(launch);
  const double rate = *elements<double>(inputs[kRate]);
  const double momentum = *elements<double>(inputs[kMomentum]);
  const int64_t step = op.moments > 0 ? ++*elements<int64_t>(inputs[first + kStep]) : 0;

  std::array<std::optional<Arranged>, 5> dense;
  for (size_t member = 0, i = 0; member < op.members(); ++member) {
    if (member != kStep) dense.at(i++).emplace(Arranged::computed(inputs[first + member]));
  }
  parallel_for(inputs[first].numel(), kGrain / 4, [&](int64_t begin, int64_t end) {
    std::array<T*, 5> arrays{};
    for (size_t i = 0; i < dense.size(); ++i) {
      if (const std::optional<Arranged>& array = dense[i]) arrays[i] = array->data<T>() + begin;
    }
    loop(op, rate, momentum, step, arrays, end - begin);
  });
  dense[kGradient].reset();
  for (const std::optional<Arranged>& array : dense) {
    if (array) array->write_back();
  }
}

template <class Def, class ForFloat32, class ForFloat64>
void update_all(const Launch& launch, ForFloat32 for_float32, ForFloat64 for_float64) {
  for (size_t first = kFirstMember; first < launch.inputs.size();
       first += attributes_of<Def>(launch).members()) {
    launch.inputs[first].dtype() == kFloat64 ? update(launch, first, for_float64)
                                             : update(launch, first, for_float32);
  }
}

void sgd_kernel(const Launch& launch) {
  update_all<SgdOp>(launch, KEEN_FOR_ISA(sgd_loop<float>), KEEN_FOR_ISA(sgd_loop<double>));
}

void adam_kernel(const Launch& launch) {
  update_all<AdamOp>(launch, KEEN_FOR_ISA(adam_loop<float>), KEEN_FOR_ISA(adam_loop<double>));
}

void rmsprop_kernel(const Launch& launch) {
  update_all<RmspropOp>(launch, KEEN_FOR_ISA(rmsprop_loop<float>),
                        KEEN_FOR_ISA(rmsprop_loop<double>));
}

void adagrad_kernel(const Launch& launch) {
  update_all<AdagradOp>(launch, KEEN_FOR_ISA(adagrad_loop<float>),
                        KEEN_FOR_ISA(adagrad_loop<double>));
}

template <class Def, Kernel kKernel>
bool register_update() {
  return register_cpu_kernel<Def>(kKernel) &&
         register_cpu_kernel<Skippable<Def>>([](const Launch& launch) {
           if (*elements<bool>(launch.inputs[launch.inputs.size() - 1])) return;
           kKernel({launch.op, launch.attributes, launch.inputs.without_last(), launch.results});
         });
}

[[maybe_unused]] const bool kKernels =
    register_update<SgdOp, sgd_kernel>() && register_update<AdamOp, adam_kernel>() &&
    register_update<RmspropOp, rmsprop_kernel>() && register_update<AdagradOp, adagrad_kernel>();

}  // namespace
}  // namespace keen::detail
#endif
