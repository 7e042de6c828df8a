// One launch updates up to 48 parameters, whose addresses are among its arguments. The rate, the
// momentum and the counts of steps are on the host, which works out what follows from them. An
// update that may be skipped has its counts on the device, and its kernel works that out itself.

#include <keen/ops/primitives/updates.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>

#include <cmath>
#include <vector>

namespace keen::detail::gpu {
namespace {

constexpr char kSlotTypes[] = R"(
typedef struct { u64 arrays[5], steps; i64 count, first_block; T step_size, correction; } Slot;
typedef struct { Slot slots[SLOTS]; } Slots;
)";

constexpr Template kCountSteps{"count_steps", "", R"(
  if (THREAD < used && !skip[0]) ++*(GLOBAL i64*)table.slots[THREAD].steps;
)"};

// The array p only gives its type to those of the slots.
constexpr Template kUpdate{"update", R"(
#define MOMENT(k) ((GLOBAL T*)slot.arrays[2 + (k)])[i]
// As on the CPU, where denormal moments would be slow.
DEVICE T flushed(T x) { return fabs(x) < (T_BYTES == 4 ? (T)1.17549435e-38f : (T)2.2250738585072014e-308) ? 0 : x; }
)",
                           R"(
  int which = 0;
  for (int span = 32; span > 0; span /= 2) {
    if (which + span < used && table.slots[which + span].first_block <= BLOCK) which += span;
  }
  Slot slot = table.slots[which];
#if SKIPPABLE
  if (skip[0]) return;
  const T step = (T)*(GLOBAL const i64*)slot.steps;
#if defined(IS_ADAM)
  slot.step_size /= -expm1(step * log_first);
  slot.correction = 1 / sqrt(-expm1(step * log_second));
#elif defined(IS_ADAGRAD)
  slot.step_size /= 1 + (step - 1) * lr_decay;
#elif !defined(IS_RMSPROP)
  slot.correction = step == 1 ? 1 : later_added;
#endif
#endif
  GLOBAL p_t* parameter = (GLOBAL p_t*)slot.arrays[0];
  GLOBAL const p_t* gradient = (GLOBAL const p_t*)slot.arrays[1];
  const i64 first = (BLOCK - slot.first_block) * (THREADS * TURNS) + THREAD;
  UNROLL for (int turn = 0; turn < TURNS; ++turn) {
    const i64 i = first + turn * THREADS;
    if (i >= slot.count) break;
    T value = DECODE(p, parameter[i]), g = direction * DECODE(p, gradient[i]);
    if (decay != 0) g = fma(decay, value, g);
#if defined(IS_ADAM)
    const T mean = flushed(fma(first_added, g - MOMENT(0), MOMENT(0)));
    T square = flushed(fma(second_added * g, g, second_kept * MOMENT(1)));
    MOMENT(0) = mean;
    MOMENT(1) = square;
    if (moments == 3) MOMENT(2) = square = MOMENT(2) > square ? MOMENT(2) : square;
    g = mean / fma(sqrt(square), slot.correction, eps);
    value *= shrink;
#elif defined(IS_RMSPROP)
    T square = flushed(fma(added * g, g, kept * MOMENT(0)));
    MOMENT(0) = square;
    if (centered) {
      const T mean = flushed(fma(added, g - MOMENT(1), MOMENT(1)));
      MOMENT(1) = mean;
      square -= mean * mean;
      if (square < 0) square = 0;
    }
    g /= sqrt(square) + eps;
    if (has_velocity) {
      GLOBAL T* velocity = centered ? &MOMENT(2) : &MOMENT(1);
      *velocity = g = flushed(fma(momentum, *velocity, g));
    }
#elif defined(IS_ADAGRAD)
    const T sum = fma(g, g, MOMENT(0));
    MOMENT(0) = sum;
    g /= sqrt(sum) + eps;
#else
    if (moments == 1) {
      const T velocity = flushed(fma(momentum, MOMENT(0), slot.correction * g));
      MOMENT(0) = velocity;
      g = nesterov ? fma(momentum, velocity, g) : velocity;
    }
#endif
    parameter[i] = ENCODE(p, fma(slot.step_size, g, value));
  }
)"};

constexpr size_t kSlots = 48;
constexpr int64_t kTurns = 4;

template <class T>
struct Slot {
  std::array<void*, 5> arrays;
  void* steps;
  int64_t count;
  int64_t first_block;
  T step_size;
  T correction;
};

struct Settings {
  double rate;
  double momentum;
  Dtype dtype;
};

/// What depends on a parameter's count of steps.
struct Factors {
  double step_size;
  double correction = 1;
};

Factors factors(const SgdOp& op, const Settings& s, int64_t step) {
  return {-s.rate, op.added(s.momentum, step)};
}
Factors factors(const AdamOp& op, const Settings& s, int64_t step) {
  return {-s.rate / (1 - std::pow(s.momentum, step)), 1 / std::sqrt(1 - std::pow(op.beta2, step))};
}
Factors factors(const RmspropOp& /*op*/, const Settings& s, int64_t /*step*/) { return {-s.rate}; }
Factors factors(const AdagradOp& op, const Settings& s, int64_t step) {
  return {-op.decayed(s.rate, step)};
}

void describe(const SgdOp& op, const Settings& s, Kernel& kernel) {
  kernel.number("decay", op.weight_decay, s.dtype)
      .number("momentum", s.momentum, s.dtype)
      .number("later_added", op.added(s.momentum, 2), s.dtype)
      .size("nesterov", op.nesterov);
}

void describe(const AdamOp& op, const Settings& s, Kernel& kernel) {
  kernel.constant("IS_ADAM", 1)
      .number("decay", op.decoupled ? 0 : op.weight_decay, s.dtype)
      .number("shrink", op.decoupled ? 1 - s.rate * op.weight_decay : 1, s.dtype)
      .number("first_added", 1 - s.momentum, s.dtype)
      .number("log_first", std::log(s.momentum), s.dtype)
      .number("log_second", std::log(op.beta2), s.dtype)
      .number("second_kept", op.beta2, s.dtype)
      .number("second_added", 1 - op.beta2, s.dtype)
      .number("eps", op.eps, s.dtype);
}

void describe(const RmspropOp& op, const Settings& s, Kernel& kernel) {
  kernel.constant("IS_RMSPROP", 1)
      .number("decay", op.weight_decay, s.dtype)
      .number("kept", op.alpha, s.dtype)
      .number("added", 1 - op.alpha, s.dtype)
      .number("eps", op.eps, s.dtype)
      .number("momentum", s.momentum, s.dtype)
      .size("centered", op.centered)
      .size("has_velocity", op.has_velocity());
}

void describe(const AdagradOp& op, const Settings& s, Kernel& kernel) {
  kernel.constant("IS_ADAGRAD", 1)
      .number("lr_decay", op.lr_decay, s.dtype)
      .number("decay", op.weight_decay, s.dtype)
      .number("eps", op.eps, s.dtype);
}

/// Updates the parameters whose members are the inputs from `first`, as many as a launch takes, and
/// returns the next input. `skip` is undefined unless the update is skippable.
template <class T, class Def>
size_t update_some(Inputs inputs, const Tensor& skip, const Def& op, size_t first) {
  const Tensor& model = inputs[first];
  const Settings settings{*elements<double>(inputs[kRate]), *elements<double>(inputs[kMomentum]),
                          model.dtype()};
  std::array<Slot<T>, kSlots> slots{};
  /// Row-major stand-ins, with the input that each is for.
  std::vector<std::pair<Tensor, size_t>> copies;
  size_t used = 0;
  int64_t blocks = 0;
  for (; first < inputs.size() && used < kSlots; first += op.members()) {
    const Tensor* steps = &inputs[first + kStep];
    Factors by_step{-settings.rate};
    if (!skip.defined()) {
      by_step = factors(op, settings, op.moments > 0 ? ++*elements<int64_t>(*steps) : 0);
    } else if (steps->is_cpu()) {
      fail(ErrorKind::kDevice, Def::kName, "expected the count of steps on {}", model.device());
    }
    Slot<T>& slot = slots[used++];
    slot = {{},
            skip.defined() ? header_of(*steps).data : nullptr,
            inputs[first].numel(),
            blocks,
            static_cast<T>(by_step.step_size),
            static_cast<T>(by_step.correction)};
    blocks += divide_up(slot.count, kThreads * kTurns);
    for (size_t member = 0, array = 0; member < op.members(); ++member) {
      if (member == kStep) continue;
      const Tensor* x = &inputs[first + member];
      if (!x->is_contiguous() || x->is_cpu())
        x = &copies.emplace_back(dense(on_device(*x)), first + member).first;
      slot.arrays.at(array++) = header_of(*x).data;
    }
  }
  const auto with_slots = [&](Kernel& kernel) -> Kernel& {
    if (skip.defined()) kernel.in("skip", skip);
    return kernel.type("T", model.dtype())
        .constant("SLOTS", kSlots)
        .include(kSlotTypes)
        .structure("table", "Slots", slots)
        .size("used", used);
  };
  if (skip.defined() && op.moments > 0) {
    Kernel counting(kCountSteps);
    with_slots(counting).launch(1, 64);
  }
  Kernel kernel(kUpdate);
  describe(op, settings, kernel);
  with_slots(kernel)
      .constant("SKIPPABLE", skip.defined())
      .constant("TURNS", kTurns)
      .in("p", model)
      .size("moments", op.moments)
      .number("direction", op.maximize ? -1 : 1, model.dtype())
      .launch(blocks);
  for (const auto& [stand_in, input] : copies) {
    if (op.writes(input)) copy(inputs[input], stand_in);
  }
  return first;
}

template <class Def>
void update_kernel(const Launch& launch) {
  const Def& op = attributes_of<Def>(launch);
  const bool is_skippable = &launch.op != &op_of<Def>();
  const Inputs inputs = is_skippable ? launch.inputs.without_last() : launch.inputs;
  const Tensor skip = is_skippable ? on_device(launch.inputs[inputs.size()]) : Tensor();
  for (size_t first = kFirstMember; first < inputs.size();) {
    first = inputs[first].dtype() == kFloat64 ? update_some<double>(inputs, skip, op, first)
                                              : update_some<float>(inputs, skip, op, first);
  }
}

template <class Def>
bool register_update() {
  return register_gpu_kernel(op_of<Def>(), &update_kernel<Def>) &&
         register_gpu_kernel(op_of<Skippable<Def>>(), &update_kernel<Def>);
}

[[maybe_unused]] const bool kKernels = register_update<SgdOp>() && register_update<AdamOp>() &&
                                       register_update<RmspropOp>() && register_update<AdagradOp>();

}  // namespace
}  // namespace keen::detail::gpu
