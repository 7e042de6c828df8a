#include <keen/nn/layers/attention.h>

#include <keen/nn/layers/weights.h>
#include <keen/ops/activations.h>
#include <keen/ops/attention.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/checks.h>
#include <keen/ops/rearranging.h>

namespace keen::nn {
namespace {

using detail::fail;
using detail::same;
using detail::sizes_of;

constexpr const char* kName = "MultiheadAttention";

void check_fits(const Tensor& memory, const Tensor& rows, Dim length) {
  detail::check_rank("KVCache", "key or value", rows, 4);
  if (!same(rows.sym_size(2), length))
    fail(ErrorKind::kShape, "KVCache", "got {} keys, but {} values", length, rows.sym_size(2));
  if (!memory.defined()) return;
  if (memory.size(0) != rows.size(0) || memory.size(1) != rows.size(1) ||
      memory.size(3) != rows.size(3) || memory.dtype() != rows.dtype() ||
      memory.device() != rows.device()) {
    fail(ErrorKind::kShape, "KVCache",
         "cannot add {} {} on {} to {} [{}, {}, any, {}] on {}; clear() it for a new batch",
         rows.dtype(), rows.sizes(), rows.device(), memory.dtype(), memory.size(0), memory.size(1),
         memory.size(3), memory.device());
  }
}

/// Adds `mask`, in which true hides a key, to what there is to add to the scores.
void add_mask(Tensor& sum, const Tensor& mask, Dtype dtype) {
  if (mask.dtype() != kBool && !mask.is_floating_point())
    fail(ErrorKind::kDtype, kName, "expected a mask of bools or reals, but got {}", mask.dtype());
  const Tensor term = (mask.dtype() == kBool ? where(mask, -HUGE_VAL, 0.0) : mask).to(dtype);
  sum = sum.defined() ? sum + term : term;
}

/// The caller's two masks as one to add to `scores`, which is [batch, heads, queries, keys].
Tensor joined_masks(const MultiheadAttentionCall& call, const Shape& scores, bool is_batch,
                    Dtype dtype) {
  Tensor sum;
  if (const Tensor& mask = call.attn_mask; mask.defined()) {
    const bool is_shared = mask.dim() < 3;
    detail::check_shape(kName, "attn_mask", mask,
                        is_shared ? Shape{scores[2], scores[3]}
                                  : Shape{scores[0] * scores[1], scores[2], scores[3]});
    add_mask(sum, is_shared ? mask : detail::reshaped(mask, scores), dtype);
  }
  if (const Tensor& mask = call.key_padding_mask; mask.defined()) {
    detail::check_shape(kName, "key_padding_mask", mask,
                        is_batch ? Shape{scores[0], scores[3]} : Shape{scores[3]});
    add_mask(sum, mask.unsqueeze(-2).unsqueeze(-2), dtype);
  }
  return sum;
}

Tensor weights_of(const Tensor& query, const Tensor& key, const Tensor& mask) {
  return detail::computing_wide(query, [&](const Tensor& wide) {
    const Tensor scores = (wide / std::sqrt(query.size(3))).matmul(key.to(wide.dtype()).mT());
    if (!mask.defined()) return scores.softmax(-1);
    const Tensor sees_nothing = isneginf(mask).all(-1, true);
    return (scores + mask.masked_fill(sees_nothing, 0)).softmax(-1).masked_fill(sees_nothing, 0);
  });
}

}  // namespace

KVCache::KeysAndValues KVCache::append(const Tensor& keys, const Tensor& values) {
  detail::refuse_in_trace("KVCache", "its length is counted on the host, so use it outside");
  return detail::as_op("KVCache", [&]() -> KeysAndValues {
    check_fits(memory_.keys, keys, keys.sym_size(-2));
    check_fits(memory_.values, values, keys.sym_size(-2));
    const int64_t length = length_ + keys.size(2);
    const bool is_recorded =
        is_grad_enabled() &&
        (keys.requires_grad() || values.requires_grad() ||
         (length_ > 0 && (memory_.keys.requires_grad() || memory_.values.requires_grad())));
    const bool has_room = !is_recorded && filled_.defined() && length <= memory_.keys.size(2) &&
                          filled_.item<int64_t>() == length_;
    const auto extended = [&](const Tensor& memory, const Tensor& rows) {
      if (is_recorded) return length_ == 0 ? rows : cat({memory.narrow(2, 0, length_), rows}, 2);
      Tensor room = memory;
      if (!has_room) {
        room = rows.new_empty({rows.size(0), rows.size(1), 2 * length, rows.size(3)});
        if (length_ > 0) room.narrow(2, 0, length_).copy_(memory.narrow(2, 0, length_));
      }
      room.narrow(2, length_, rows.size(2)).copy_(rows);
      return room;
    };
    memory_ = {extended(memory_.keys, keys), extended(memory_.values, values)};
    if (!has_room) filled_ = is_recorded ? Tensor() : empty({}, kInt64);
    if (filled_.defined()) filled_.fill_(length);
    length_ = length;
    return {memory_.keys.narrow(2, 0, length), memory_.values.narrow(2, 0, length)};
  });
}

void KVCache::truncate(int64_t length) {
  if (length < 0)
    fail(ErrorKind::kValue, "KVCache", "expected a length of at least 0, but got {}", length);
  // The next rows go to new memory, since they no longer follow what is filled.
  length_ = std::min(length_, length);
}

struct MultiheadAttention::Heads {
  Tensor query;
  Tensor key;
  Tensor value;
};

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(embed_dim, embed_dim, {options.bias, options.device, options.dtype}),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0)
    fail(ErrorKind::kValue, kName, "cannot split {} features into {} heads", embed_dim, num_heads);
  detail::check_probability(kName, options.dropout);
  const detail::WeightMaker make(kName, options);
  const auto xavier = [&](int64_t out, int64_t in) {
    return make.uniform({out, in}, static_cast<double>(out + in) / 6);
  };
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = xavier(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = xavier(embed_dim, embed_dim);
    k_proj_weight = xavier(embed_dim, kdim);
    v_proj_weight = xavier(embed_dim, vdim);
  }
  if (options.bias) {
    in_proj_bias = make.constant({3 * embed_dim}, 0);
    out_proj.bias = make.constant({embed_dim}, 0);
  }
  if (options.add_bias_kv) {
    bias_k = make.normal({1, 1, embed_dim}, 1 / std::sqrt(embed_dim));
    bias_v = make.normal({1, 1, embed_dim}, 1 / std::sqrt(embed_dim));
  }
}

Tensor MultiheadAttention::as_heads(const Tensor& x) const {
  const Tensor split = x.unflatten(-1, {num_heads_, embed_dim_ / num_heads_});
  if (x.dim() == 2) return split.transpose(0, 1).unsqueeze(0);
  return options_.batch_first ? split.transpose(1, 2) : split.permute({1, 2, 0, 3});
}

MultiheadAttention::Heads MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                                      const Tensor& value) const {
  const int64_t batch = options_.batch_first ? 0 : 1;
  if (query.dim() < 2 || query.dim() > 3 || key.dim() != query.dim() ||
      value.dim() != query.dim() ||
      !same(sizes_of(key).first(key.dim() - 1), sizes_of(value).first(key.dim() - 1)) ||
      (query.dim() == 3 && !same(query.sym_size(batch), key.sym_size(batch)))) {
    fail(ErrorKind::kShape, kName,
         "expected a query, a key and a value {}, with one batch and a value for each key, but got "
         "{}, {} and {}",
         options_.batch_first ? "[batch, length, features]" : "[length, batch, features]",
         query.sym_sizes(), key.sym_sizes(), value.sym_sizes());
  }
  // Three products and not one: their gradients then need no joining, which costs more than it
  // saves.
  const auto part = [&](const Tensor& x, const Tensor& own, int64_t index) {
    const auto third = [&](const Tensor& all) {
      return all.defined() ? all.narrow(0, index * embed_dim_, embed_dim_) : all;
    };
    return as_heads(linear(x, own.defined() ? own : third(in_proj_weight), third(in_proj_bias)));
  };
  return {part(query, q_proj_weight, 0), part(key, k_proj_weight, 1),
          part(value, v_proj_weight, 2)};
}

AttentionResult MultiheadAttention::attend(Heads heads, const MultiheadAttentionCall& call,
                                           bool is_batch) const {
  auto& [query, key, value] = heads;
  const int64_t earlier = call.cache != nullptr ? call.cache->length() : 0;
  const Shape scores{query.sym_size(0), num_heads_, query.sym_size(2), key.sym_size(2) + earlier};
  const Dtype wide = detail::without_narrowing(query.dtype());
  Tensor mask = joined_masks(call, scores, is_batch, wide);
  // One new key is the last that there is, so no query need be kept from any.
  bool is_causal = call.is_causal && !(earlier > 0 && same(key.sym_size(2), 1));
  if (call.cache != nullptr) {
    const auto all = call.cache->append(key, value);
    // The cache goes on writing to rows without a history, so the backward pass needs its own.
    const bool must_copy = is_grad_enabled() && !all.keys.requires_grad() &&
                           !all.values.requires_grad() &&
                           (query.requires_grad() || (mask.defined() && mask.requires_grad()));
    key = must_copy ? all.keys.clone() : all.keys;
    value = must_copy ? all.values.clone() : all.values;
  }

  const int64_t extra = int64_t{bias_k.defined()} + int64_t{options_.add_zero_attn};
  if (is_causal && (earlier > 0 || extra > 0 || call.need_weights)) {
    add_mask(mask, ones({scores[2], scores[3]}, {kBool, query.device()}).triu(earlier + 1), wide);
    is_causal = false;
  }
  const auto lengthened = [&](const Tensor& rows, const Tensor& learnt) {
    const Tensor all =
        learnt.defined() ? cat({rows, as_heads(learnt).expand({scores[0], -1, -1, -1})}, 2) : rows;
    return options_.add_zero_attn ? pad(all, {0, 0, 0, 1}) : all;
  };
  key = lengthened(key, bias_k);
  value = lengthened(value, bias_v);
  if (extra > 0 && mask.defined()) mask = pad(mask, {0, extra});

  const double p = is_training() ? options_.dropout : 0;
  if (!call.need_weights)
    return {scaled_dot_product_attention(query, key, value, {mask, p, is_causal}), {}};
  const Tensor weights = dropout(weights_of(query, key, mask), p, true);
  return {weights.matmul(value), call.average_attn_weights ? weights.mean(1) : weights};
}

AttentionResult MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                            const Tensor& value,
                                            const MultiheadAttentionCall& call) const {
  return detail::as_op(kName, [&] {
    const bool is_batch = query.dim() == 3;
    auto [heads, weights] = attend(project(query, key, value), call, is_batch);
    heads = options_.batch_first || !is_batch ? heads.transpose(1, 2) : heads.permute({2, 0, 1, 3});
    if (!is_batch && weights.defined()) weights = weights.squeeze(0);
    return AttentionResult{out_proj(detail::reshaped(heads, query.sym_sizes())), weights};
  });
}

AttentionResult MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                               const Tensor& value,
                                               const MultiheadAttentionCall& call) const {
  return detail::call_forward(*this, query, key, value, call);
}

void MultiheadAttention::visit_members(detail::MemberVisitor& visitor) {
  KEEN_VISIT_MEMBERS(visitor, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight,
                     in_proj_bias, bias_k, bias_v, out_proj);
}

}  // namespace keen::nn
