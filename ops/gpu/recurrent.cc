// Each step is a product, by whichever kernel the device has for one, and one launch of the cell.

#include <keen/ops/gpu/recurrent.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>
#include <keen/ops/gpu/term.h>
#include <keen/ops/primitives/matmul.h>

namespace keen::detail::gpu {
namespace {

// A cell's source reads and writes with the macros PART0 to PART6, one for each Row. `h`
// is a copy of the first state, for the product.
constexpr Template kForward{"recurrent", R"(
#define PART0(k) x[(now * GATES + (k)) * hidden + j]
#define PART1(k) recurrent[(row * GATES + (k)) * hidden + j]
#define PART2(k) states[(k) * count + i]
#define PART3(k) kept[(note * KEPT + STATES + (k)) * hidden + j]
)",
                            R"(
  FOR_EACH(i, count) {
    const Index row = QUOTIENT(i, width), hidden = width.size, j = i - row * hidden;
    const Index now = first_row + row, note = first_note + row;
    if (t < lengths[row]) {
      for (int s = 0; s < STATES; ++s) PART3(s - STATES) = PART2(s);
      CELL
      outputs[now * hidden + j] = h[i] = PART2(0);
    } else {
      for (int k = 0; k < KEPT; ++k) PART3(k - STATES) = 0;
      outputs[now * hidden + j] = 0;
    }
  }
)"};

// `through` is what the last product gave back to the first state. The launch after the last step
// only adds that.
constexpr Template kBackward{"recurrent_grad", R"(
#define PART2(k) kept[(now * KEPT + (k)) * hidden + j]
#define PART3(k) PART2(STATES + (k))
#define PART4(k) dx[(now * GATES + (k)) * hidden + j]
#define PART5(k) dr[(now * GATES + (k)) * hidden + j]
#define PART6(k) pulls[(k) * count + i]
)",
                             R"(
  FOR_EACH(i, count) {
    const Index row = QUOTIENT(i, width), hidden = width.size, j = i - row * hidden;
    const Index now = first_row + row;
    PART6(0) += through[i];
    if (is_past) continue;
    if (t < lengths[row]) {
      PART6(0) += outputs_grad[now * hidden + j];
      CELL
    } else {
      for (int k = 0; k < GATES; ++k) PART4(k) = PART5(k) = 0;
    }
    for (int k = 0; k < GATES; ++k) gates[(row * GATES + k) * hidden + j] = PART5(k);
  }
)"};

/// Writes a step as source, with its stores last.
struct SourceStep {
  static std::string place(Row row, int part) {
    return fmt::format("PART{}({})", static_cast<int>(row), part);
  }
  Term get(Row row, int part) { return {&body, body.define("T", place(row, part))}; }
  void put(Row row, int part, const Term& value) {
    stores += fmt::format("  {} = {};\n", place(row, part), value.text());
  }
  static Term zero() { return Term(0); }
  static Term one() { return Term(1); }
  static Term sigmoid(const Term& x) { return Term(1) / (Term(1) + exp(-x)); }
  static Term tanh(const Term& x) { return gpu::tanh(x); }
  static Term if_positive(const Term& x, const Term& y) { return choose(x <= Term(0), Term(0), y); }

  Body body;
  std::string stores;
};

template <bool kIsBackward>
const char* source_of(int64_t cell) {
  return with_cell(cell, []<class Kind>(Kind) {
    // Never destroyed: kernels know it by its address.
    static const auto* const text = [] {
      SourceStep io;
      kIsBackward ? Kind::backward(io) : Kind::forward(io);
      auto* line = new std::string(io.body.text() + io.stores);
      std::erase(*line, '\n');
      return line;
    }();
    return text->c_str();
  });
}

template <bool kIsBackward>
void describe(const Recurrence& op, Dtype dtype, Kernel& kernel) {
  kernel.type("T", dtype)
      .text("CELL", source_of<kIsBackward>(op.cell))
      .constant("GATES", op.gates())
      .constant("STATES", op.states())
      .constant("KEPT", op.kept());
}

void product_into(const Tensor& result, const MatmulOp& def,
                  std::span<const Tensor* const> inputs) {
  const Op& op = op_of<MatmulOp>();
  op.kernel_for(result.device(), result.dtype())({op, &def, Inputs(inputs), {&result, 1}});
}

/// The first of some row-major states.
Tensor first_of(const Tensor& states) {
  const Tensor first = temporary(sizes_of(states).subspan(1), states.dtype());
  static constexpr Template kFirst{"recurrent_state", "", "FOR_EACH(i, count) to[i] = from[i];"};
  Kernel(kFirst)
      .out("to", first)
      .in("from", states)
      .size("count", first.numel())
      .launch_over(first.numel());
  return first;
}

void forward_kernel(const Launch& launch) {
  const auto& op = attributes_of<Recurrence>(launch);
  const Tensor& states = launch.results[2];
  if (states.numel() == 0) return;
  const Tensor x = dense(launch.inputs[0]);
  const Tensor lengths = dense(launch.inputs[4]);
  const int64_t steps = size_of(x, 0);
  const int64_t batch = size_of(x, 1);
  copy(states, launch.inputs[3]);
  if (steps == 0) fill(launch.results[1], 0);
  const Tensor h = first_of(states);
  const Tensor recurrent = temporary(sizes_of(x).subspan(1), x.dtype());
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t t = op.reverse ? steps - 1 - step : step;
    product_into(recurrent, {.transpose_a = false, .transpose_b = true},
                 std::array{&h, &launch.inputs[1], &launch.inputs[2]});
    Kernel kernel(kForward);
    describe<false>(op, x.dtype(), kernel);
    kernel.in("x", x)
        .in("recurrent", recurrent)
        .in("lengths", lengths)
        .out("states", states)
        .out("h", h)
        .out("outputs", launch.results[0])
        .out("kept", launch.results[1])
        .size("t", t)
        .size("first_row", t * batch)
        .size("first_note", op.keeps ? t * batch : 0)
        .size("count", h.numel())
        .divisor("width", size_of(h, 1))
        .launch_over(h.numel());
  }
}

void gradient_kernel(const Launch& launch) {
  const auto& op = attributes_of<Recurrence>(launch);
  const Tensor& dx = launch.results[0];
  const Tensor& pulls = launch.results[2];
  copy(pulls, launch.inputs[1]);
  if (dx.numel() == 0) return;
  const Tensor outputs_grad = dense(launch.inputs[0]);
  const Tensor kept = dense(launch.inputs[2]);
  const Tensor lengths = dense(launch.inputs[4]);
  const int64_t steps = size_of(dx, 0);
  const Tensor gates = temporary(sizes_of(dx).subspan(1), dx.dtype());
  const Tensor through = temporary(sizes_of(pulls).subspan(1), dx.dtype());
  fill(through, 0);
  for (int64_t step = 0; step <= steps; ++step) {
    const int64_t t = step == steps ? 0 : op.reverse ? step : steps - 1 - step;
    Kernel kernel(kBackward);
    describe<true>(op, dx.dtype(), kernel);
    kernel.in("outputs_grad", outputs_grad)
        .in("kept", kept)
        .in("lengths", lengths)
        .in("through", through)
        .out("pulls", pulls)
        .out("dx", dx)
        .out("dr", op.cell == kGruCell ? launch.results[1] : dx)
        .out("gates", gates)
        .size("t", t)
        .size("is_past", step == steps)
        .size("first_row", t * size_of(dx, 1))
        .size("count", through.numel())
        .divisor("width", size_of(through, 1))
        .launch_over(through.numel());
    if (step < steps)
      product_into(through, {.transpose_a = false, .transpose_b = false},
                   std::array{&gates, &launch.inputs[3]});
  }
}

[[maybe_unused]] const bool kKernels = register_gpu_kernel<RecurrentOp, forward_kernel>() &&
                                       register_gpu_kernel<RecurrentGradOp, gradient_kernel>();

}  // namespace

const char* forward_source(int64_t cell) { return source_of<false>(cell); }

}  // namespace keen::detail::gpu
