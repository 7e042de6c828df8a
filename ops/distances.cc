#include <keen/ops/distances.h>

#include <keen/ops/elementwise.h>
#include <keen/ops/loss_parts.h>
#include <keen/ops/views.h>

namespace keen {

using detail::fail;
using detail::in_floating_point;
using detail::reduce_losses;

namespace {

void check_ranks(const char* op, const Tensor& a, const Tensor& b, const Tensor& c) {
  if (a.dim() != b.dim() || a.dim() != c.dim()) {
    fail(ErrorKind::kShape, op, "expected three tensors of one rank, but got {}, {} and {}",
         a.sym_sizes(), b.sym_sizes(), c.sym_sizes());
  }
}

}  // namespace

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  return in_floating_point(
      "cosine_similarity",
      [&](const Tensor& x, const Tensor& y) {
        const std::vector<Tensor> both = broadcast_tensors({x, y});
        // As in PyTorch, the gradient of a short vector's length is that of its true length.
        const auto length = [&](const Tensor& v) {
          const Tensor norm = v.norm(2, dim);
          return where(norm < eps, norm - norm.detach() + eps, norm);
        };
        return (both[0] * both[1]).sum(dim) / length(both[0]) / length(both[1]);
      },
      a, b);
}

Tensor pairwise_distance(const Tensor& a, const Tensor& b, double p, double eps, bool keepdim) {
  return in_floating_point(
      "pairwise_distance",
      [&](const Tensor& x, const Tensor& y) { return (x - y + eps).norm(p, -1, keepdim); }, a, b);
}

Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                           const MarginLossOptions& options) {
  return in_floating_point(
      "margin_ranking_loss",
      [&](const Tensor& x, const Tensor& y, const Tensor& sign) {
        check_ranks("margin_ranking_loss", x, y, sign);
        return reduce_losses(clamp_min((y - x) * sign + options.margin, 0), options.reduction);
      },
      a, b, target);
}

Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                             const MarginLossOptions& options) {
  constexpr const char* kOp = "cosine_embedding_loss";
  return in_floating_point(
      kOp,
      [&](const Tensor& x, const Tensor& y, const Tensor& sign) {
        if (sign.dim() > 1 || x.dim() != sign.dim() + 1 || y.dim() != x.dim()) {
          fail(ErrorKind::kShape, kOp,
               "expected two matrices and a vector, or two vectors and a number, but got {}, {} "
               "and {}",
               x.sym_sizes(), y.sym_sizes(), sign.sym_sizes());
        }
        constexpr double kEps = 1e-12;
        const Tensor cosine =
            (x * y).sum(-1) / sqrt((square(x).sum(-1) + kEps) * (square(y).sum(-1) + kEps));
        return reduce_losses(where(sign == 1, 1 - cosine,
                                   where(sign == -1, clamp_min(cosine - options.margin, 0), 0)),
                             options.reduction);
      },
      a, b, target);
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& options) {
  return in_floating_point(
      "hinge_embedding_loss",
      [&](const Tensor& x, const Tensor& sign) {
        return reduce_losses(
            where(sign != 1, clamp_min(options.margin - x, 0), 0) + where(sign != -1, x, 0),
            options.reduction);
      },
      input, target);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options) {
  constexpr const char* kOp = "triplet_margin_loss";
  if (!(options.margin > 0))
    fail(ErrorKind::kValue, kOp, "expected a positive margin, but got {}", options.margin);
  return in_floating_point(
      kOp,
      [&](const Tensor& a, const Tensor& near, const Tensor& far) {
        check_ranks(kOp, a, near, far);
        const auto distance = [&](const Tensor& x, const Tensor& y) {
          return pairwise_distance(x, y, options.p, options.eps);
        };
        const Tensor gap =
            options.swap ? minimum(distance(a, far), distance(near, far)) : distance(a, far);
        return reduce_losses(clamp_min(options.margin + distance(a, near) - gap, 0),
                             options.reduction);
      },
      anchor, positive, negative);
}

}  // namespace keen
