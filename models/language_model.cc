#include <keen/models/language_model.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/models/gpt2.h>
#include <keen/models/llama.h>
#include <keen/ops/attention.h>
#include <keen/ops/creation.h>

namespace keen::models {

using detail::fail;

int64_t LanguageModel::begin(const Tensor& ids, Cache* cache, size_t layers) const {
  constexpr const char* kOp = "LanguageModel";
  if (ids.dim() != 2)
    fail(ErrorKind::kShape, kOp, "expected ids [batch, length], but got {}", ids.sym_sizes());
  if (cache != nullptr && cache->empty()) cache->resize(layers);
  if (cache != nullptr && cache->size() != layers)
    fail(ErrorKind::kValue, kOp, "the cache has {} layers, and the model {}", cache->size(),
         layers);
  const int64_t start = cache != nullptr && layers > 0 ? cache->back().length() : 0;
  if (detail::known_less(context_length(), start + ids.sym_size(1))) {
    fail(ErrorKind::kShape, kOp, "it can see {} tokens, and these would be {}", context_length(),
         start + ids.sym_size(1));
  }
  // A call that threw may have added to the first layers only.
  for (size_t i = 0; cache != nullptr && i < layers; ++i) (*cache)[i].truncate(start);
  return start;
}

std::unique_ptr<LanguageModel> load_language_model(const std::string& name,
                                                   const PretrainedOptions& options) {
  const Pretrained files(name, options);
  const auto kind = files.config().get<std::string>("model_type");
  if (kind == "gpt2") return std::make_unique<Gpt2>(files);
  if (kind == "llama") return std::make_unique<Llama>(files);
  files.config().refuse("model_type");
}

Tensor causal_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                        nn::KVCache* cache, double dropout) {
  const int64_t start = cache != nullptr ? cache->length() : 0;
  auto [keys, values] =
      cache != nullptr ? cache->append(key, value) : nn::KVCache::KeysAndValues{key, value};
  // The cache goes on writing to rows without a history, so a backward pass needs its own.
  if (cache != nullptr && is_grad_enabled() && query.requires_grad() && !keys.requires_grad()) {
    keys = keys.clone();
    values = values.clone();
  }
  const Dim batch = query.sym_size(0);
  const Dim length = query.sym_size(2);
  const int64_t size = query.size(3);
  if (start > 0 && length == 1) {
    // One token sees every key, so the heads that share some can be rows of one product.
    const Tensor rows = query.reshape({batch, keys.size(1), query.size(1) / keys.size(1), size});
    return scaled_dot_product_attention(rows, keys, values, {.dropout_p = dropout})
        .reshape({batch, 1, query.size(1) * values.size(3)});
  }
  AttentionOptions options{.dropout_p = dropout, .is_causal = start == 0, .enable_gqa = true};
  if (start > 0)
    options.attn_mask = ones({length, start + length}, {kBool, query.device()}).tril(start);
  return scaled_dot_product_attention(query, keys, values, options).transpose(1, 2).flatten(2);
}

}  // namespace keen::models
