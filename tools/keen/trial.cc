#include "tools/keen/trial.h"

#include <algorithm>

#include "tools/keen/comparison.h"
#include "tools/samples/evaluation.h"

namespace keen::tool {
namespace {

using test::Sample;
using test::Tensors;

struct Outcome {
  /// As test::evaluate() gives them, but on the CPU.
  Tensors results;
  std::optional<Error> error;
  /// What is wrong whatever the other side gives.
  std::optional<std::string> fault;
};

std::string text_of(const Error& error) { return error.op() + ": " + error.cause(); }

/// Inputs are laid out on the CPU and moved whole, so that they depend on no kernel under test.
class Arguments {
 public:
  Arguments(const Tensors& values, Layout layout, Device device) : layout_(layout) {
    for (const Tensor& x : values) {
      before_.push_back(
          is_scattered() ? test::scattered_memory(x, layout == Layout::kStepped ? 2 : 1) : x);
      memory_.push_back(before_.back().clone().to(device));
    }
  }

  Tensors take() {
    if (layout_ == Layout::kTemporary) return std::exchange(memory_, {});
    Tensors views;
    for (const Tensor& x : memory_)
      views.push_back(is_scattered() ? test::scattered_view(x) : x.detach());
    return views;
  }

  std::optional<std::string> change() const {
    for (size_t i = 0; i < memory_.size(); ++i) {
      if (!have_same_bits(memory_[i].cpu(), before_[i]))
        return fmt::format("the memory of the input {:c} has changed", static_cast<char>('a' + i));
    }
    return {};
  }

 private:
  bool is_scattered() const { return layout_ == Layout::kReversed || layout_ == Layout::kStepped; }

  Layout layout_;
  Tensors before_;
  Tensors memory_;
};

/// Of the tensor at `position` in what test::evaluate() gives.
std::string name_of_result(const Sample& sample, size_t position) {
  std::vector<std::string> variables;
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    if (sample.inputs[i].has_gradient()) variables.emplace_back(1, static_cast<char>('a' + i));
  }
  if (position == 0) return "the result";
  if (position <= variables.size()) return "the gradient of " + variables[position - 1];
  position -= variables.size() + 1;
  variables.emplace_back("the result's gradient");
  return "the second gradient of " + variables[position];
}

Outcome outcome_of(const Sample& sample, const Case& c, const Tensors& inputs,
                   const Stream& stream) {
  Outcome outcome;
  const StreamGuard on(stream);
  try {
    Arguments arguments(inputs, c.layout, stream.device());
    // From one seed, every device draws the same numbers.
    manual_seed(1);
    for (const Tensor& result : test::evaluate(sample, arguments.take(), c.order)) {
      if (result.device() != stream.device()) {
        outcome.fault = fmt::format("{} is on {}", name_of_result(sample, outcome.results.size()),
                                    result.device());
      }
      outcome.results.push_back(result.detach().cpu());
    }
    // An error that a kernel finds may wait for someone to read the result.
    for (const Tensor& result : outcome.results) result.to_vector<double>();
    if (!outcome.fault) outcome.fault = arguments.change();
  } catch (const Error& error) {
    outcome.error = error;
  }
  try {
    stream.synchronize();
  } catch (const Error& error) {
    if (!outcome.error) outcome.error = error;
  }
  if (sample.invariant && !outcome.error) {
    const StreamGuard reference(default_stream());
    outcome.results[0] = sample.invariant(outcome.results[0]);
  }
  return outcome;
}

/// An error that a kernel finds says so at its end, and of several bad elements it may quote any.
bool is_same_refusal(const Error& actual, const Error& expected) {
  if (actual.kind() != expected.kind() || actual.op() != expected.op()) return false;
  const std::string& cause = expected.cause();
  if (actual.cause().find(", in earlier work") == std::string::npos) return actual.cause() == cause;
  return actual.cause().starts_with(cause.substr(0, cause.find(", but got ")));
}

std::optional<std::string> difference_of_errors(const std::optional<Error>& actual,
                                                const std::optional<Error>& expected) {
  if (actual && expected && is_same_refusal(*actual, *expected)) return {};
  return fmt::format("{}, but the CPU {}",
                     actual ? "it throws \"" + text_of(*actual) + '"' : "it gives a result",
                     expected ? "throws \"" + text_of(*expected) + '"' : "gives a result");
}

/// `exact` is empty or has the same results from float64.
std::optional<std::string> difference_of_results(const Sample& sample, Dtype dtype,
                                                 const Tensors& actual, const Tensors& expected,
                                                 const Tensors& exact) {
  if (actual.size() != expected.size()) return "only one of the two results has gradients";
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor precise = i < exact.size() ? exact[i] : Tensor();
    if (const auto found = difference(actual[i], expected[i], precise, dtype))
      return name_of_result(sample, i) + ": " + *found;
  }
  return {};
}

Tensors results_in_float64(const Sample& sample, const Case& c, Tensors inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!sample.inputs[i].dtype) inputs[i] = inputs[i].to(kFloat64);
  }
  return outcome_of(sample, c, inputs, default_stream()).results;
}

}  // namespace

Verdict run_trial(const Sample& sample, const Case& c, const Tensors& inputs,
                  const Stream& stream) {
  const Outcome expected = outcome_of(sample, c, inputs, default_stream());
  const Outcome actual = outcome_of(sample, c, inputs, stream);
  if (actual.error && detail::widest_float(stream.device()) != kFloat64 &&
      actual.error->cause().find("has no float64") != std::string::npos)
    return {.is_beyond_device = true};
  if (expected.error || actual.error) {
    const auto fault = difference_of_errors(actual.error, expected.error);
    if (fault || c.order == 0) return {expected.error.has_value(), fault};
    // It may be only a derivative that both refuse.
    Case lower = c;
    --lower.order;
    return run_trial(sample, lower, inputs, stream);
  }
  if (actual.fault) return {.fault = actual.fault};
  auto fault = difference_of_results(sample, c.dtype, actual.results, expected.results, {});
  // The CPU rounds too, so the two may be further from each other than either is from the truth.
  if (fault && is_floating_point(c.dtype) && c.dtype != kFloat64) {
    fault = difference_of_results(sample, c.dtype, actual.results, expected.results,
                                  results_in_float64(sample, c, inputs));
  }
  return {.fault = fault};
}

std::optional<std::string> why_dead(const Stream& stream) {
  try {
    const StreamGuard on(stream);
    tensor({1}).to(stream.device()).to_vector<int64_t>();
    stream.synchronize();
    return {};
  } catch (const Error& error) {
    return text_of(error);
  }
}

}  // namespace keen::tool
