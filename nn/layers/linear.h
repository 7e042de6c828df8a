#pragma once

#include <keen/nn/module.h>
#include <keen/ops/indexing.h>
#include <keen/ops/matmul.h>

namespace keen::nn {

struct LinearOptions {
  bool bias = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// What add_lora() gives a Linear: a small, trained change to its weight of `scale * up * down`.
struct LowRank : Module {
  LowRank(const Tensor& weight, int64_t rank, double scale, double dropout);

  Parameter down;  ///< [rank, in_features]
  Parameter up;    ///< [out_features, rank], which starts as zeros.
  KEEN_MODULE(down, up)
  double scale;
  double dropout;

  Tensor forward(const Tensor& x) const;
};

/// x * weight^T + bias, over the last dimension of x.
struct Linear : Module {
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;
  std::optional<LowRank> lora;
  KEEN_MODULE(weight, bias, lora)

  Tensor forward(const Tensor& x) const {
    return lora ? linear(x, weight, bias).add((*lora)(x)) : linear(x, weight, bias);
  }
};

struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_idx = {};
  Device device = {};
  Dtype dtype = kFloat32;
};

/// A row of the weight for each index.
struct Embedding : Module {
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  Parameter weight;  ///< [num_embeddings, embedding_dim]
  KEEN_MODULE(weight)

  Tensor forward(const Tensor& indices) const { return embedding(weight, indices, padding_idx_); }

 private:
  int64_t padding_idx_ = -1;
};

}  // namespace keen::nn
