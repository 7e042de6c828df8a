#pragma once

#include <keen/models/pretrained.h>
#include <keen/nn/layers/attention.h>

#include <memory>

namespace keen::models {

/// A model that scores the next token after each of a sequence. generate() works with any.
class LanguageModel : public nn::Module {
 public:
  /// One for each layer. It starts empty, and the model fills it.
  using Cache = std::vector<nn::KVCache>;

  /// From ids [batch, length] to logits [batch, length, vocabulary]. With a cache, the ids go on
  /// from those that it has seen.
  Tensor forward(const Tensor& ids, Cache* cache = nullptr) const {
    return logits(features(ids, cache));
  }
  Tensor operator()(const Tensor& ids, Cache* cache = nullptr) const { return forward(ids, cache); }

  /// The two halves of forward(), between which are [batch, length, width].
  virtual Tensor features(const Tensor& ids, Cache* cache) const = 0;
  virtual Tensor logits(const Tensor& features) const = 0;

  /// The most tokens that it can see.
  virtual int64_t context_length() const = 0;
  /// Those that end a text.
  virtual std::vector<int64_t> end_tokens() const { return {}; }

 protected:
  /// The position of the first of `ids`. It gives the cache its layers, and throws if they do not
  /// fit.
  int64_t begin(const Tensor& ids, Cache* cache, size_t layers) const;
};

/// A Gpt2 or a Llama, whichever its config says.
std::unique_ptr<LanguageModel> load_language_model(const std::string& name,
                                                   const PretrainedOptions& options = {});

/// Attention of each token to itself and to those before it, which with a cache includes all in
/// that. The operands are [batch, heads, length, size], where keys and values may have fewer heads,
/// and the result is [batch, length, heads * size].
Tensor causal_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                        nn::KVCache* cache, double dropout = 0);

}  // namespace keen::models
