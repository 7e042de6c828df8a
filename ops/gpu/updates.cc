// One launch updates up to 48 parameters, whose addresses are among its arguments. The rate, the
// momentum and the counts of steps are on the host, which works out what follows from them. An
// update that may be skipped has its counts on the device, and its kernel works that out itself.

#include <keen/ops/gpu/updates.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/written.h>

#include <cmath>
#include <vector>

namespace keen::detail::gpu {
namespace {

constexpr char kFlushing[] = R"(
// As on the CPU, where denormal moments would be slow.
#if T_BYTES == 4
#define flushed(x) keen_flushed(x, 1.17549435e-38f)
#else
#define flushed(x) keen_flushed(x, 2.2250738585072014e-308)
#endif
DEVICE T keen_flushed(T x, T least) { return fabs(x) < least ? 0 : x; }
)";

constexpr char kRule[] = R"(
    g *= direction;
    if (decay != 0) g = fma(decay, value, g);
#if defined(IS_ADAM)
    const T mean = flushed(fma(first_added, g - moment[0], moment[0]));
    T square = flushed(fma(second_added * g, g, second_kept * moment[1]));
    moment[0] = mean;
    moment[1] = square;
    if (moments == 3) moment[2] = square = moment[2] > square ? moment[2] : square;
    g = mean / fma(sqrt(square), correction, eps);
    value *= shrink;
#elif defined(IS_RMSPROP)
    T square = flushed(fma(added * g, g, kept * moment[0]));
    moment[0] = square;
    if (centered) {
      const T mean = flushed(fma(added, g - moment[1], moment[1]));
      moment[1] = mean;
      square -= mean * mean;
      if (square < 0) square = 0;
    }
    g /= sqrt(square) + eps;
    if (has_velocity) {
      g = flushed(fma(momentum, centered ? moment[2] : moment[1], g));
      if (centered) moment[2] = g; else moment[1] = g;
    }
#elif defined(IS_ADAGRAD)
    const T sum = fma(g, g, moment[0]);
    moment[0] = sum;
    g /= sqrt(sum) + eps;
#else
    if (moments == 1) {
      const T velocity = flushed(fma(momentum, moment[0], correction * g));
      moment[0] = velocity;
      g = nesterov ? fma(momentum, velocity, g) : velocity;
    }
#endif
    value = fma(step_size, g, value);
)";

// Where a kernel cannot take a table of addresses, there is one slot, whose arrays are arguments.
constexpr char kSlotTypes[] = R"(
typedef struct { u64 arrays[5], steps; i64 count, first_block; T step_size, correction; } Slot;
typedef struct { Slot slots[SLOTS]; } Slots;
#if SLOTS > 1
#define MEMBER_OF(slot, type, k) ((GLOBAL type*)(slot).arrays[k])
#define STEPS_OF(slot) (*(GLOBAL i64*)(slot).steps)
#else
#define MEMBER_OF(slot, type, k) ((GLOBAL type*)m##k)
#define STEPS_OF(slot) steps[0]
#endif
)";

constexpr Template kCountSteps{"count_steps", "", R"(
  if (THREAD < used && !skip[0]) ++STEPS_OF(table.slots[THREAD]);
)"};

// The array p only gives its type to those of the slots.
constexpr char kBeforeRule[] = R"(
  int which = 0;
  for (int span = 32; span > 0 && SLOTS > 1; span /= 2) {
    if (which + span < used && table.slots[which + span].first_block <= BLOCK) which += span;
  }
  const Slot slot = table.slots[which];
  T step_size = slot.step_size, correction = slot.correction;
#if SKIPPABLE
  if (skip[0]) return;
  const T step = moments > 0 ? (T)STEPS_OF(slot) : 0;
#if defined(IS_ADAM)
  step_size /= -expm1(step * log_first);
  correction = 1 / sqrt(-expm1(step * log_second));
#elif defined(IS_ADAGRAD)
  step_size /= 1 + (step - 1) * lr_decay;
#elif !defined(IS_RMSPROP)
  correction = step == 1 ? 1 : later_added;
#endif
#endif
  const i64 first = (BLOCK - slot.first_block) * (THREADS * TURNS) + THREAD;
  UNROLL for (int turn = 0; turn < TURNS; ++turn) {
    const i64 i = first + turn * THREADS;
    if (i >= slot.count) break;
    T value = DECODE(p, MEMBER_OF(slot, p_t, 0)[i]), g = DECODE(p, MEMBER_OF(slot, p_t, 1)[i]);
    T moment[3] = {moments > 0 ? MEMBER_OF(slot, T, 2)[i] : 0, moments > 1 ? MEMBER_OF(slot, T, 3)[i] : 0,
                   moments > 2 ? MEMBER_OF(slot, T, 4)[i] : 0};
)";

constexpr char kAfterRule[] = R"(
    MEMBER_OF(slot, p_t, 0)[i] = ENCODE(p, value);
    if (moments > 0) MEMBER_OF(slot, T, 2)[i] = moment[0];
    if (moments > 1) MEMBER_OF(slot, T, 3)[i] = moment[1];
    if (moments > 2) MEMBER_OF(slot, T, 4)[i] = moment[2];
  }
)";

const Template& update_template() {
  static const auto* const body = new std::string(std::string(kBeforeRule) + kRule + kAfterRule);
  static const Template source{"update", "", body->c_str()};
  return source;
}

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

Settings settings_of(Inputs inputs, Dtype dtype) {
  return {*elements<double>(inputs[kRate]), *elements<double>(inputs[kMomentum]), dtype};
}

/// Moves a count on the host on.
template <class Def>
Factors next_factors(const Def& op, const Settings& settings, const Tensor& steps) {
  return factors(op, settings, op.moments > 0 ? ++*elements<int64_t>(steps) : 0);
}

template <class Def>
Kernel& describe_rule(const Def& op, const Settings& settings, Kernel& kernel) {
  describe(op, settings, kernel);
  return kernel.include(kFlushing)
      .size("moments", op.moments)
      .number("direction", op.maximize ? -1 : 1, settings.dtype);
}

/// Updates the parameters whose members are the inputs from `first`, as many as a launch takes, and
/// returns the next input. `skip` is undefined unless the update is skippable.
template <class T, class Def>
size_t update_some(Inputs inputs, const Tensor& skip, const Def& op, size_t first) {
  const Tensor& model = inputs[first];
  const Settings settings = settings_of(inputs, model.dtype());
  const bool has_table = takes_tables(running_queue().properties());
  // Those of the last slot.
  std::array<Tensor, 5> members;
  members.fill(model);
  const Tensor* steps = nullptr;
  std::array<Slot<T>, kSlots> slots{};
  /// Row-major stand-ins, with the input that each is for.
  std::vector<std::pair<Tensor, size_t>> copies;
  size_t used = 0;
  int64_t blocks = 0;
  for (; first < inputs.size() && used < (has_table ? kSlots : 1); first += op.members()) {
    steps = &inputs[first + kStep];
    Factors by_step{-settings.rate};
    if (!skip.defined()) {
      by_step = next_factors(op, settings, *steps);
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
      if (!has_table) members.at(array) = *x;
      slot.arrays.at(array++) = header_of(*x).data;
    }
  }
  const auto with_slots = [&](Kernel& kernel) -> Kernel& {
    if (skip.defined()) kernel.in("skip", skip);
    kernel.type("T", model.dtype())
        .constant("SLOTS", has_table ? kSlots : 1)
        .include(kSlotTypes)
        .size("used", used);
    if (has_table) return kernel.structure("table", "Slots", slots);
    if (skip.defined()) kernel.out("steps", *steps);
    for (size_t i = 0; i < members.size(); ++i) kernel.out(numbered('m', i), members[i]);
    return kernel.structure("table", "Slots", slots[0]);
  };
  if (skip.defined() && op.moments > 0) {
    Kernel counting(kCountSteps);
    with_slots(counting).launch(1, 64);
  }
  Kernel kernel(update_template());
  with_slots(describe_rule(op, settings, kernel))
      .constant("SKIPPABLE", skip.defined())
      .constant("TURNS", kTurns)
      .in("p", model)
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

template <class T, class Def>
void describe_inline(const Launch& launch, Dtype type, Kernel& kernel) {
  const Def& op = attributes_of<Def>(launch);
  const Settings settings = settings_of(launch.inputs, type);
  std::array<T, 2 * kMostInlineUpdates> all{};
  for (size_t first = kFirstMember, i = 0; first < launch.inputs.size(); first += op.members()) {
    const Factors by_step = next_factors(op, settings, launch.inputs[first + kStep]);
    all.at(i++) = static_cast<T>(by_step.step_size);
    all.at(i++) = static_cast<T>(by_step.correction);
  }
  describe_rule(op, settings, kernel)
      .constant("FACTORS", all.size())
      .include("typedef struct { T of[FACTORS]; } Factors;\n")
      .structure("factors", "Factors", all);
}

template <class Def>
constexpr UpdateRule kRuleOf{
    [](const void* attributes) { return static_cast<const Def*>(attributes)->moments; },
    [](const Launch& launch, Dtype type, Kernel& kernel) {
      type == kFloat64 ? describe_inline<double, Def>(launch, type, kernel)
                       : describe_inline<float, Def>(launch, type, kernel);
    }};

template <class Def>
bool register_update() {
  return register_gpu_kernel(op_of<Def>(), &update_kernel<Def>) &&
         register_gpu_kernel(op_of<Skippable<Def>>(), &update_kernel<Def>);
}

[[maybe_unused]] const bool kKernels = register_update<SgdOp>() && register_update<AdamOp>() &&
                                       register_update<RmspropOp>() && register_update<AdagradOp>();

}  // namespace

const char* const kUpdateRule = kRule;

const UpdateRule* update_rule_of(const Op& op) {
  return &op == &op_of<SgdOp>()       ? &kRuleOf<SgdOp>
         : &op == &op_of<AdamOp>()    ? &kRuleOf<AdamOp>
         : &op == &op_of<RmspropOp>() ? &kRuleOf<RmspropOp>
         : &op == &op_of<AdagradOp>() ? &kRuleOf<AdagradOp>
                                      : nullptr;
}

}  // namespace keen::detail::gpu
