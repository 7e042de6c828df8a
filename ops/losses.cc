#include <keen/ops/losses.h>

#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/checks.h>

namespace keen {
namespace {

using detail::fail;

Tensor reduce(Tensor losses, Reduction reduction) {
  if (reduction == kNone) return losses;
  return reduction == kSum ? losses.sum() : losses.mean();
}

int64_t class_dimension(const char* op, const Tensor& input) {
  detail::check_floating(op, input.dtype());
  if (input.dim() == 0) fail(ErrorKind::kShape, op, "the input is 0-d, so it has no classes");
  return input.dim() == 1 ? 0 : 1;
}

/// `scores` times the weight of each class, if there is one.
Tensor weigh(const char* op, const Tensor& scores, const Tensor& weight) {
  if (!weight.defined()) return scores;
  const int64_t classes = class_dimension(op, scores);
  detail::check_shape(op, "weight", weight, {scores.sym_size(classes)});
  Shape along = Shape::filled(scores.dim(), 1);
  along[classes] = scores.sym_size(classes);
  return scores * weight.to(scores.dtype()).view(along);
}

/// The loss of labels, with `smoothing` of each label's probability spread over all the classes.
Tensor label_loss(const char* op, const Tensor& log_probabilities, const Tensor& labels,
                  const NllLossOptions& options, double smoothing) {
  const int64_t classes = class_dimension(op, log_probabilities);
  Shape expected = log_probabilities.sym_sizes();
  expected.erase(classes);
  if (labels.is_floating_point() || labels.dtype() == kBool) {
    fail(ErrorKind::kDtype, op, "expected integer labels, but got {}", labels.dtype());
  }
  if (!detail::same(detail::sizes_of(labels), expected)) {
    fail(ErrorKind::kShape, op, "the input {} needs labels of shape {}, but got {}",
         log_probabilities.sym_sizes(), expected, labels.sym_sizes());
  }

  const Tensor counted = labels != options.ignore_index;
  const Tensor index = labels.to(kInt64) * counted;
  const Tensor weighted = weigh(op, log_probabilities, options.weight);
  Tensor scores = weighted.gather(classes, index.unsqueeze(classes)).view(expected);
  if (smoothing > 0) scores = add(scores * (1 - smoothing), weighted.mean(classes), smoothing);
  Tensor losses = where(counted, -std::move(scores), 0);
  if (options.reduction != kMean) return reduce(std::move(losses), options.reduction);
  if (!options.weight.defined()) return losses.sum() / counted.sum();
  const Tensor weights = options.weight.to(losses.dtype()).index_select(0, index.flatten());
  return losses.sum() / where(counted.flatten(), weights, 0).sum();
}

template <class Penalty>
Tensor loss_of_difference(const char* op, const Tensor& input, const Tensor& target,
                          Reduction reduction, const Penalty& penalty) {
  return detail::as_op(op, [&] {
    detail::check_floating(op, promote_types(input.dtype(), target.dtype()));
    const Dtype dtype = promote_types(input.dtype(), target.dtype());
    if (!detail::is_narrow_float(dtype)) return reduce(penalty(input - target), reduction);
    return reduce(penalty(input.to(kFloat32) - target.to(kFloat32)), reduction).to(dtype);
  });
}

Tensor huber(const Tensor& error, double delta) {
  const Tensor near = error.clamp(-delta, delta);
  return near * add(error, near, -0.5);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options) {
  return loss_of_difference("mse_loss", input, target, options.reduction,
                            [](const Tensor& error) { return square(error); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options) {
  return loss_of_difference("l1_loss", input, target, options.reduction,
                            [](const Tensor& error) { return abs(error); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  if (!(options.delta > 0))
    fail(ErrorKind::kValue, "huber_loss", "expected a positive delta, but got {}", options.delta);
  return loss_of_difference("huber_loss", input, target, options.reduction,
                            [&](const Tensor& error) { return huber(error, options.delta); });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options) {
  const double beta = options.beta;
  if (!(beta >= 0))
    fail(ErrorKind::kValue, "smooth_l1_loss", "expected a beta of at least 0, but got {}", beta);
  return loss_of_difference(
      "smooth_l1_loss", input, target, options.reduction,
      [&](const Tensor& error) { return beta == 0 ? abs(error) : huber(error, beta) / beta; });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  constexpr const char* kOp = "binary_cross_entropy_with_logits";
  return detail::as_op(kOp, [&] {
    detail::check_floating(kOp, logits.dtype());
    detail::check_shape(kOp, "target", target, logits.sym_sizes());
    return detail::computing_wide(logits, [&](const Tensor& x) {
      const Tensor y = target.to(x.dtype());
      const Tensor& boost = options.pos_weight;
      const Tensor positive = boost.defined() ? y * boost.to(x.dtype()) : y;
      Tensor losses = (y - 1) * log_sigmoid(-x) - positive * log_sigmoid(x);
      if (options.weight.defined()) losses = std::move(losses) * options.weight.to(x.dtype());
      if (!detail::same(detail::sizes_of(losses), detail::sizes_of(x))) {
        fail(ErrorKind::kShape, kOp, "the weights must broadcast to {}, but make it {}",
             x.sym_sizes(), losses.sym_sizes());
      }
      return reduce(std::move(losses), options.reduction);
    });
  });
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  return detail::as_op("nll_loss", [&] {
    return detail::computing_wide(input, [&](const Tensor& wide) {
      return label_loss("nll_loss", wide, target, options, 0);
    });
  });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  constexpr const char* kOp = "cross_entropy";
  return detail::as_op(kOp, [&] {
    if (logits.dtype() == kFloat16 || logits.dtype() == kBFloat16) {
      return cross_entropy(logits.to(kFloat32), target, options).to(logits.dtype());
    }
    const double smoothing = options.label_smoothing;
    if (!(smoothing >= 0 && smoothing <= 1)) {
      fail(ErrorKind::kValue, kOp, "expected label_smoothing from 0 to 1, but got {}", smoothing);
    }
    const int64_t classes = class_dimension(kOp, logits);
    const Tensor log_probabilities = logits.log_softmax(classes);
    if (!target.is_floating_point()) {
      return label_loss(kOp, log_probabilities, target,
                        {options.weight, options.ignore_index, options.reduction}, smoothing);
    }
    if (!detail::same(detail::sizes_of(target), detail::sizes_of(logits))) {
      fail(ErrorKind::kDtype, kOp,
           "the target {} is {}, so it must be probabilities of shape {}; labels are integers",
           target.sym_sizes(), target.dtype(), logits.sym_sizes());
    }
    Tensor probabilities = target;
    if (smoothing > 0) {
      probabilities = target * (1 - smoothing) +
                      full({}, smoothing, target.options()) / logits.sym_size(classes);
    }
    return reduce(-(weigh(kOp, log_probabilities, options.weight) * probabilities).sum(classes),
                  options.reduction);
  });
}

}  // namespace keen
