#pragma once

#include <keen/nn/layers/linear.h>

namespace keen::nn {

/// The keys and values that one attention layer has seen, so that a model that generates need
/// compute only those of each new token.
class KVCache {
 public:
  struct KeysAndValues {
    Tensor keys;
    Tensor values;
  };

  /// Adds rows [batch, heads, length, features], and returns all so far. Unless they require a
  /// gradient, the old rows are not copied each time. A copy of the cache goes on by itself.
  KeysAndValues append(const Tensor& keys, const Tensor& values);
  /// The number of rows so far: the position of the next token.
  int64_t length() const { return length_; }
  /// Forgets the rows after the first `length`, if there are more.
  void truncate(int64_t length);
  void clear() { *this = {}; }

 private:
  /// With room for more rows.
  KeysAndValues memory_;
  /// How many rows of the memory are in use, by this cache or by a copy.
  Tensor filled_;
  int64_t length_ = 0;
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool add_bias_kv = false;    ///< Adds a learnt key and value to every sequence.
  bool add_zero_attn = false;  ///< Adds a key and a value of zeros.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  bool batch_first = false;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// In both masks, true hides a key, and a number is added to its score. With a cache, `keys` counts
/// the cached ones too.
struct MultiheadAttentionCall {
  Tensor key_padding_mask = {};  ///< [batch, keys]
  /// The weights take memory for every pair of query and key, and time: turn them off if you can.
  bool need_weights = true;
  Tensor attn_mask = {};  ///< [queries, keys] or [batch * heads, queries, keys]
  bool average_attn_weights = true;
  /// Hides the keys after each query, with no need of a mask.
  bool is_causal = false;
  KVCache* cache = nullptr;
};

struct AttentionResult {
  Tensor output;
  Tensor weights;  ///< [batch, queries, keys], or with the heads after the batch.

  void for_each_tensor(const auto& use) {
    use(output);
    use(weights);
  }
};

/// Attention over [length, batch, features], [batch, length, features] if `batch_first`, or
/// [length, features]. A query that sees no key attends to nothing, where PyTorch may give NaN.
struct MultiheadAttention : Module {
  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  /// [3 * embed_dim, embed_dim], unless kdim or vdim differs, when the next three take its place.
  Parameter in_proj_weight;
  Parameter q_proj_weight;
  Parameter k_proj_weight;
  Parameter v_proj_weight;
  Parameter in_proj_bias;
  Parameter bias_k;
  Parameter bias_v;
  Linear out_proj;

  AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const MultiheadAttentionCall& call = {}) const;
  AttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const MultiheadAttentionCall& call = {}) const;
  void visit_members(detail::MemberVisitor& visitor) override;

 private:
  struct Heads;

  Heads project(const Tensor& query, const Tensor& key, const Tensor& value) const;
  /// x [..., embed_dim], laid out as the inputs are, as [batch, heads, length, features].
  Tensor as_heads(const Tensor& x) const;
  AttentionResult attend(Heads heads, const MultiheadAttentionCall& call, bool is_batch) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace keen::nn
