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

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options) {
  return detail::as_op("mse_loss", [&] {
    detail::check_floating("mse_loss", promote_types(input.dtype(), target.dtype()));
    return detail::computing_wide(input - target, [&](const Tensor& error) {
      return reduce(square(error), options.reduction);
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
