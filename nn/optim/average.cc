#include <keen/nn/optim/average.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/module.h>
#include <keen/nn/optim/state.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>

#include <algorithm>
#include <exception>

namespace keen::optim {
namespace {

using detail::fail;

constexpr char kName[] = "WeightAverage";

/// Finds the persistent floating-point buffers of a module and of all within it, each once.
class BufferFinder final : public detail::MemberVisitor {
 public:
  static std::vector<Tensor> of(const nn::Module& module) {
    BufferFinder finder;
    const_cast<nn::Module&>(module).visit_members(finder);
    return std::move(finder.found_);
  }

 private:
  void visit(const std::string& /*name*/, nn::Module& module) override {
    module.visit_members(*this);
  }
  void visit(const std::string& /*name*/, nn::Parameter& /*parameter*/) override {}
  void visit(const std::string& /*name*/, nn::Buffer& buffer) override {
    if (!buffer.defined() || !buffer.persistent() || !buffer.is_floating_point()) return;
    const auto is_same = [&](const Tensor& other) { return other.is_same(buffer); };
    if (std::ranges::none_of(found_, is_same)) found_.push_back(buffer);
  }

  std::vector<Tensor> found_;
};

std::vector<Tensor> weights_of(const nn::Module& module, bool use_buffers) {
  std::vector<Tensor> weights = module.parameters();
  if (use_buffers) {
    for (const Tensor& buffer : BufferFinder::of(module)) weights.push_back(buffer);
  }
  return weights;
}

}  // namespace

WeightAverage::WeightAverage(std::vector<Tensor> weights, const WeightAverageOptions& options)
    : decay_(options.decay),
      first_buffer_(weights.size()),
      weights_(std::move(weights)),
      count_(detail::saved_count(0)) {
  const double decay = decay_.value_or(0);
  detail::check_that(decay >= 0 && decay <= 1, kName, "a decay from 0 to 1", decay);
  if (weights_.empty()) fail(ErrorKind::kValue, kName, "there are no weights to average");
  const NoGradGuard no_grad;
  for (const Tensor& weight : weights_) {
    if (!weight.defined() || !weight.is_floating_point()) {
      fail(ErrorKind::kValue, kName, "weight {} is {}", averages_.size(),
           weight.defined() ? "not floating-point" : "undefined");
    }
    // A quantised weight does not learn, and to round its values again would change it.
    averages_.push_back(weight.is_quantized()
                            ? weight
                            : empty_like(weight, detail::state_options(weight)).copy_(weight));
  }
}

WeightAverage::WeightAverage(const nn::Module& module, const WeightAverageOptions& options)
    : WeightAverage(weights_of(module, options.use_buffers), options) {
  if (!options.use_buffers) return;
  module_ = &module;
  first_buffer_ = module.parameters().size();
}

WeightAverage::WeightAverage(WeightAverage&& other) noexcept = default;
WeightAverage& WeightAverage::operator=(WeightAverage&& other) noexcept = default;
WeightAverage::~WeightAverage() = default;

void WeightAverage::find_buffers() const {
  if (module_ == nullptr) return;
  const std::vector<Tensor> buffers = BufferFinder::of(*module_);
  if (!std::ranges::equal(buffers, std::span(averages_).subspan(first_buffer_), {}, &Tensor::sizes,
                          &Tensor::sizes)) {
    fail(ErrorKind::kShape, kName, "the module's buffers have changed in number or in shape");
  }
  std::ranges::copy(buffers, weights_.begin() + static_cast<ptrdiff_t>(first_buffer_));
}

void WeightAverage::update() {
  detail::refuse_in_trace(kName, "update the average outside it");
  if (guards_ > 0)
    fail(ErrorKind::kValue, kName, "update() under an AverageGuard would average the averages");
  find_buffers();
  const NoGradGuard no_grad;
  const Tensor count = count_.to(kFloat64);
  const Tensor share =
      decay_ ? where(count == 0, 1, detail::saved_number(1 - *decay_)) : 1 / (count + 1);
  for (size_t i = 0; i < weights_.size(); ++i) {
    Tensor& average = averages_[i];
    if (average.is_quantized()) continue;
    detail::follow(average, weights_[i]);
    const Tensor weight = weights_[i].to(average.dtype());
    if (i < first_buffer_) {
      average.lerp_(weight, share);
    } else {
      // Between a mask's infinities, lerp() would give NaN.
      average.copy_(where(average == weight, weight, lerp(average, weight, share)));
    }
  }
  count_.add_(1);
}

int64_t WeightAverage::n_averaged() const { return count_.item<int64_t>(); }

void WeightAverage::copy_to_weights() const {
  detail::refuse_in_trace(kName, "put the averages in before it");
  find_buffers();
  const NoGradGuard no_grad;
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (!weights_[i].is_quantized()) weights_[i].copy_(averages_[i]);
  }
}

StateDict WeightAverage::state_dict() const {
  StateDict state = detail::state_of_kind(kName);
  state["n_averaged"] = count_;
  for (size_t i = 0; i < averages_.size(); ++i) {
    if (!averages_[i].is_quantized()) state[fmt::format("averages.{}", i)] = averages_[i];
  }
  return state;
}

void WeightAverage::check_state_dict(const StateDict& state) const {
  detail::check_saved(kName, state_dict(), state);
}

void WeightAverage::load_state_dict(const StateDict& state) {
  detail::refuse_in_trace(kName, "load the state before it");
  check_state_dict(state);
  find_buffers();
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (!averages_[i].is_quantized()) detail::follow(averages_[i], weights_[i]);
  }
  detail::copy_saved(state_dict(), state);
}

AverageGuard::AverageGuard(WeightAverage& average) : average_(average) {
  average.find_buffers();
  const NoGradGuard no_grad;
  for (const Tensor& weight : average.weights_)
    originals_.push_back(weight.is_quantized() ? Tensor() : weight.clone());
  average.copy_to_weights();
  ++average.guards_;
}

AverageGuard::~AverageGuard() noexcept(false) {
  --average_.guards_;
  const NoGradGuard no_grad;
  const bool is_unwinding = std::uncaught_exceptions() > 0;
  try {
    const auto put_back = [&](size_t i) {
      if (originals_[i].defined()) average_.weights_[i].copy_(originals_[i]);
    };
    for (size_t i = 0; i < average_.first_buffer_; ++i) put_back(i);
    average_.find_buffers();
    for (size_t i = average_.first_buffer_; i < originals_.size(); ++i) put_back(i);
  } catch (...) {
    if (!is_unwinding) throw;
  }
}

}  // namespace keen::optim
