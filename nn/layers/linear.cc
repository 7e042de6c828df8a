#include <keen/nn/layers/linear.h>

#include <keen/dispatch/modes.h>
#include <keen/nn/layers/weights.h>
#include <keen/ops/activations.h>
#include <keen/ops/elementwise.h>

namespace keen::nn {

LowRank::LowRank(const Tensor& weight, int64_t rank, double scale, double dropout)
    : scale(scale), dropout(dropout) {
  // The steps of so small a matrix would be lost in a narrow dtype.
  const detail::WeightMaker make(
      "LowRank",
      LinearOptions{.device = weight.device(), .dtype = detail::info(weight.dtype()).compute});
  down = make.uniform({rank, weight.size(1)}, static_cast<double>(weight.size(1)));
  up = make.constant({weight.size(0), rank}, 0);
}

Tensor LowRank::forward(const Tensor& x) const {
  const Tensor kept =
      keen::dropout(is_autocast_enabled() ? x : x.to(down.dtype()), dropout, is_training());
  const Tensor change = linear(linear(kept, down) * scale, up);
  return is_autocast_enabled() ? change : change.to(x.dtype());
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  const detail::WeightMaker make("Linear", options);
  const auto fan = static_cast<double>(in_features);
  weight = make.uniform({out_features, in_features}, fan);
  if (options.bias) bias = make.uniform({out_features}, fan);
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(detail::WeightMaker("Embedding", options).normal({num_embeddings, embedding_dim}, 1)) {
  if (!options.padding_idx) return;
  padding_idx_ = *options.padding_idx + (*options.padding_idx < 0 ? num_embeddings : 0);
  if (padding_idx_ < 0 || padding_idx_ >= num_embeddings) {
    detail::fail(ErrorKind::kIndex, "Embedding", "padding_idx {} is not one of the {} rows",
                 *options.padding_idx, num_embeddings);
  }
  weight.detach()[padding_idx_].zero_();
}

}  // namespace keen::nn
