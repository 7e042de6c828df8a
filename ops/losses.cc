#include <keen/ops/losses.h>

#include <keen/ops/autocast.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/loss_parts.h>
#include <keen/ops/primitives/limits.h>
#include <keen/ops/primitives/special.h>

#include <cmath>
#include <numbers>

namespace keen {
namespace {

using detail::fail;
using detail::in_floating_point;
using detail::reduce_losses;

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
  Tensor scores = log_probabilities.gather(classes, index.unsqueeze(classes)).view(expected);
  Tensor weights = counted;
  if (options.weight.defined()) {
    detail::check_shape(op, "weight", options.weight, {log_probabilities.sym_size(classes)});
    weights = options.weight.to(scores.dtype()).index_select(0, index.flatten()).view(expected);
    weights = where(counted, std::move(weights), 0);
    scores = scores * weights;
  }
  if (smoothing > 0)
    scores = add(scores * (1 - smoothing),
                 weigh(op, log_probabilities, options.weight).mean(classes), smoothing);
  Tensor losses = where(counted, -std::move(scores), 0);
  if (options.reduction != kMean) return reduce_losses(std::move(losses), options.reduction);
  return losses.sum() / weights.sum();
}

template <class Penalty>
Tensor loss_of_difference(const char* op, const Tensor& input, const Tensor& target,
                          Reduction reduction, const Penalty& penalty) {
  return in_floating_point(
      op,
      [&](const Tensor& x, const Tensor& y) { return reduce_losses(penalty(x - y), reduction); },
      input, target);
}

Tensor weighted(const char* op, Tensor losses, const Tensor& weight, const Tensor& input) {
  if (weight.defined()) losses = std::move(losses) * weight.to(input.dtype());
  if (!detail::same(detail::sizes_of(losses), detail::sizes_of(input))) {
    fail(ErrorKind::kShape, op, "the weights must broadcast to {}, but make it {}",
         input.sym_sizes(), losses.sym_sizes());
  }
  return losses;
}

Tensor huber(const char* op, const Tensor& input, const Tensor& target, double delta,
             double divisor, Reduction reduction) {
  return in_floating_point(
      op,
      [&](const Tensor& x, const Tensor& y) {
        Tensor losses = reduce_losses(detail::apply<detail::HuberOp>(x, y, delta), reduction);
        return divisor == 1 ? losses : std::move(losses) / divisor;
      },
      input, target);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options) {
  return loss_of_difference("mse_loss", input, target, options.reduction,
                            [](Tensor error) { return square(std::move(error)); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options) {
  return loss_of_difference("l1_loss", input, target, options.reduction,
                            [](Tensor error) { return abs(std::move(error)); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  if (!(options.delta > 0))
    fail(ErrorKind::kValue, "huber_loss", "expected a positive delta, but got {}", options.delta);
  return huber("huber_loss", input, target, options.delta, 1, options.reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options) {
  const double beta = options.beta;
  if (!(beta >= 0))
    fail(ErrorKind::kValue, "smooth_l1_loss", "expected a beta of at least 0, but got {}", beta);
  if (beta > 0) return huber("smooth_l1_loss", input, target, beta, beta, options.reduction);
  return detail::as_op("smooth_l1_loss",
                       [&] { return l1_loss(input, target, {options.reduction}); });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  constexpr const char* kOp = "binary_cross_entropy_with_logits";
  return detail::as_op(kOp, [&] {
    detail::check_floating(kOp, logits.dtype());
    detail::check_shape(kOp, "target", target, logits.sym_sizes());
    return detail::computing_wide(detail::autocast_wide(logits), [&](const Tensor& x) {
      const Tensor y = target.to(x.dtype());
      const Tensor& boost = options.pos_weight;
      const Tensor positive = boost.defined() ? y * boost.to(x.dtype()) : y;
      return reduce_losses(
          weighted(kOp, (y - 1) * log_sigmoid(-x) - positive * log_sigmoid(x), options.weight, x),
          options.reduction);
    });
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  constexpr const char* kOp = "binary_cross_entropy";
  return in_floating_point(
      kOp,
      [&](const Tensor& x, const Tensor& y) {
        detail::check_shape(kOp, "target", y, x.sym_sizes());
        detail::check_range(kOp, "an input from 0 to 1", x, 1);
        detail::check_range(kOp, "a target from 0 to 1", y, 1);
        return reduce_losses(
            weighted(kOp, detail::apply<detail::BinaryCrossEntropyOp>(x, y), options.weight, x),
            options.reduction);
      },
      input, target);
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        const SoftMarginLossOptions& options) {
  constexpr const char* kOp = "soft_margin_loss";
  return in_floating_point(
      kOp,
      [&](const Tensor& x, const Tensor& y) {
        return reduce_losses(-log_sigmoid(x * y.expand_as(x)), options.reduction);
      },
      input, target);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  return in_floating_point(
      "kl_div",
      [&](const Tensor& x, const Tensor& y) {
        Tensor losses = options.log_target ? exp(y) * (y - x) : xlogy(y, y) - y * x;
        if (options.reduction != kBatchMean)
          return reduce_losses(std::move(losses), options.reduction);
        return losses.sum() / (x.dim() > 0 ? x.sym_size(0) : Dim(1));
      },
      input, target);
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNllLossOptions& options) {
  return in_floating_point(
      "poisson_nll_loss",
      [&](const Tensor& x, const Tensor& y) {
        Tensor losses = options.log_input ? exp(x) - y * x : x - y * log(x + options.eps);
        if (options.full) {
          const Tensor count = where(y > 1, y, 1);
          losses =
              std::move(losses) +
              where(y > 1, count * log(count) - count + 0.5 * log(2 * std::numbers::pi * count), 0);
        }
        return reduce_losses(std::move(losses), options.reduction);
      },
      input, target);
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         const GaussianNllLossOptions& options) {
  constexpr const char* kOp = "gaussian_nll_loss";
  return in_floating_point(
      kOp,
      [&](const Tensor& x, const Tensor& y, Tensor variance) {
        if (variance.dim() == x.dim() - 1) variance = variance.unsqueeze(-1);
        if (variance.dim() != x.dim() ||
            !detail::broadcasts_to(detail::sizes_of(variance), detail::sizes_of(x))) {
          fail(ErrorKind::kShape, kOp, "the variances {} do not fit the input {}", var.sym_sizes(),
               x.sym_sizes());
        }
        detail::check_range(kOp, "variances of at least 0", variance, HUGE_VAL);
        // As in PyTorch, raising a variance to eps leaves it its gradient.
        variance =
            where(variance < options.eps, variance - variance.detach() + options.eps, variance);
        const double constant = options.full ? std::log(2 * std::numbers::pi) : 0;
        return reduce_losses(0.5 * (square(x - y) / variance + (log(variance) + constant)),
                             options.reduction);
      },
      input, target, var);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  return detail::as_op("nll_loss", [&] {
    return detail::computing_wide(detail::autocast_wide(input), [&](const Tensor& wide) {
      return label_loss("nll_loss", wide, target, options, 0);
    });
  });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  constexpr const char* kOp = "cross_entropy";
  return detail::as_op(kOp, [&] {
    const int64_t classes = class_dimension(kOp, logits);
    // Probabilities and their weights take part in promotion, and labels and theirs do not.
    Dtype dtype = logits.dtype();
    for (const Tensor* other : {&target, &options.weight}) {
      if (target.is_floating_point() && other->defined())
        dtype = promote_types(dtype, other->dtype());
    }
    const Dtype wide = detail::without_narrowing(dtype);
    if (detail::autocasts()) dtype = wide;
    if (logits.dtype() != wide) return cross_entropy(logits.to(wide), target, options).to(dtype);
    const double smoothing = options.label_smoothing;
    if (!(smoothing >= 0 && smoothing <= 1)) {
      fail(ErrorKind::kValue, kOp, "expected label_smoothing from 0 to 1, but got {}", smoothing);
    }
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
    Tensor probabilities = target.to(wide);
    if (smoothing > 0) {
      probabilities = probabilities * (1 - smoothing) +
                      full({}, smoothing, logits.options()) / logits.sym_size(classes);
    }
    return reduce_losses(
        -(weigh(kOp, log_probabilities, options.weight) * probabilities).sum(classes),
        options.reduction);
  });
}

}  // namespace keen
