#include <keen/ops/attention.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/attention.h>
#include <keen/ops/random.h>

#include <cmath>

namespace keen {
namespace {

using detail::Attention;
using detail::call;
using detail::fail;
using detail::reshaped;
using detail::same;
using detail::sizes_of;

constexpr const char* kOp = "scaled_dot_product_attention";

/// The sizes before the heads.
detail::DimSpan batch_of(const Tensor& x) {
  return sizes_of(x).first(std::max<int64_t>(x.dim() - 3, 0));
}
Dim heads_of(const Tensor& x) { return x.dim() > 2 ? x.sym_size(-3) : Dim(1); }

Shape followed_by(Shape shape, std::initializer_list<Dim> sizes) {
  for (const Dim size : sizes) shape.push_back(size);
  return shape;
}

/// x as [product(batch), heads, rows, columns].
Tensor with_four_dimensions(const Tensor& x, const Shape& batch, Dim heads, Dim rows, Dim columns) {
  const Shape whole = followed_by(batch, {heads, rows, columns});
  return reshaped(same(whole, sizes_of(x)) ? x : x.expand(whole),
                  {detail::product(batch), heads, rows, columns});
}

/// A key or a value with a head for each of the query's.
Tensor for_each_head(const Tensor& x, Dim heads) {
  return same(x.sym_size(1), heads) ? x : x.repeat_interleave(heads / x.sym_size(1), 1);
}

/// The weights before dropout, in ops that have every derivative.
Tensor all_weights(const Attention& op, const Tensor& query, const Tensor& key,
                   const Tensor& mask) {
  Tensor scores = (query * op.scale).matmul(for_each_head(key, query.sym_size(1)).mT());
  if (mask.defined()) scores = std::move(scores) + mask;
  if (op.causal)
    scores = scores.masked_fill(ones(sizes_of(scores).last(2), {kBool, query.device()}).triu(1),
                                -HUGE_VAL);
  const Tensor sees_nothing = isneginf(scores).all(-1, true);
  return scores.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0);
}

Tensor dropped(const Attention& op, const Tensor& weights, const Tensor& seed) {
  if (op.dropout == 0) return weights;
  return weights * call(detail::AttentionKeepOp{weights.sym_sizes(), op.dropout}, seed) *
         op.kept_gain();
}

Tensor additive_mask(const Tensor& mask, const Tensor& query, const Shape& scores) {
  if (mask.dtype() != kBool && mask.dtype() != kFloat32 && mask.dtype() != query.dtype()) {
    fail(ErrorKind::kDtype, kOp, "expected a mask of bool, float32 or {}, but got {}",
         query.dtype(), mask.dtype());
  }
  if (!detail::broadcasts_to(sizes_of(mask), scores))
    fail(ErrorKind::kShape, kOp, "cannot broadcast the mask {} to the scores {}", mask.sym_sizes(),
         scores);
  // What the caller has expanded must not be written out.
  Tensor distinct = mask;
  for (int64_t dim = 0; dim < mask.dim() && !mask.requires_grad(); ++dim) {
    if (same(detail::strides_of(mask)[dim], 0) && detail::known_less(1, mask.sym_size(dim)))
      distinct = distinct.narrow(dim, 0, 1);
  }
  return (mask.dtype() == kBool ? where(distinct, 0.0, -HUGE_VAL) : distinct)
      .to(detail::without_narrowing(query.dtype()));
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, double dropout) {
  detail::check_floating(kOp, query.dtype());
  detail::check_same_dtype(kOp, query, key, value);
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 ||
      !same(query.sym_size(-1), key.sym_size(-1)) || !same(key.sym_size(-2), value.sym_size(-2))) {
    fail(ErrorKind::kShape, kOp,
         "expected [..., queries, features], [..., keys, features] and [..., keys, any], but got "
         "{}, {} and {}",
         query.sym_sizes(), key.sym_sizes(), value.sym_sizes());
  }
  if (!(dropout >= 0 && dropout <= 1))
    fail(ErrorKind::kValue, kOp, "expected dropout_p from 0 to 1, but got {}", dropout);
}

}  // namespace

void detail::AttentionOp::derive(Backward& b) const {
  if (!is_grad_enabled()) {
    std::array<const Tensor*, 8> inputs{&b.grad(), &b.result(0), &b.result(1)};
    for (size_t i = 0; i < b.input_count(); ++i) inputs.at(3 + i) = &b.input(i);
    std::array<Tensor, 3> gradients;
    const AttentionGradOp op{*this};
    dispatch(op_of<AttentionGradOp>(), &op, Inputs({inputs.data(), 3 + b.input_count()}),
             gradients.data());
    for (size_t i = 0; i < gradients.size(); ++i) b.set(i, std::move(gradients[i]));
    return;
  }
  const Tensor& query = b.input(0);
  const Dim heads = query.sym_size(1);
  const Tensor seed = dropout > 0 ? b.input(b.input_count() - 1) : Tensor();
  const auto over_shared_heads = [&](size_t i, const Tensor& gradient) {
    const DimSpan sizes = b.input_sizes(i);
    b.set(i, same(sizes[1], heads) ? gradient
                                   : gradient.unflatten(1, {sizes[1], heads / sizes[1]}).sum(2));
  };
  const Tensor weights = all_weights(*this, query, b.input(1), masked ? b.input(3) : Tensor());
  const Tensor pull =
      dropped(*this, b.grad().matmul(for_each_head(b.input(2), heads).mT()), seed) * weights;
  const Tensor scores = (pull - weights * pull.sum(-1, true)) * scale;
  if (b.needs(0)) b.set(0, scores.matmul(for_each_head(b.input(1), heads)));
  if (b.needs(1)) over_shared_heads(1, scores.mT().matmul(query));
  if (b.needs(2)) over_shared_heads(2, dropped(*this, weights, seed).mT().matmul(b.grad()));
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (detail::autocasts()) {
    AttentionOptions with_wide_mask = options;
    with_wide_mask.attn_mask = detail::autocast_wide(options.attn_mask);
    return detail::narrowing(scaled_dot_product_attention, query, key, value, with_wide_mask);
  }
  return detail::as_op(kOp, [&] {
    check_operands(query, key, value, options.dropout_p);
    const Shape batch = detail::broadcast_shapes(
        kOp, detail::broadcast_shapes(kOp, batch_of(query), batch_of(key)), batch_of(value));
    const Dim shared =
        detail::broadcast_shapes(kOp, Shape{heads_of(key)}, Shape{heads_of(value)})[0];
    const Dim heads = !options.enable_gqa && same(heads_of(query), 1) ? shared : heads_of(query);
    if (!same(shared, heads) && !same(shared, 1) &&
        !(options.enable_gqa && shared > 0 && heads % shared == 0)) {
      fail(ErrorKind::kShape, kOp, "the query has {} heads, but the key and the value have {}{}",
           heads, shared,
           options.enable_gqa ? ", which does not divide that" : "; set enable_gqa to share them");
    }
    const Dim queries = query.sym_size(-2);
    const Dim keys = key.sym_size(-2);
    const Dim features = query.sym_size(-1);
    Shape shape = followed_by(batch, {heads, queries, keys});
    if (std::max({query.dim(), key.dim(), value.dim()}) == 2) shape.erase(0);

    const Dtype wide = detail::without_narrowing(query.dtype());
    const Tensor q = with_four_dimensions(query.to(wide), batch, heads, queries, features);
    const Tensor k = with_four_dimensions(key.to(wide), batch, shared, keys, features);
    const Tensor v = with_four_dimensions(value.to(wide), batch, shared, keys, value.sym_size(-1));
    Tensor mask;
    if (options.attn_mask.defined())
      mask = with_four_dimensions(additive_mask(options.attn_mask, query, shape), batch, heads,
                                  queries, keys);
    const Tensor seed = options.dropout_p > 0 ? randint(INT64_MAX, {1}, query.device()) : Tensor();
    const double scale =
        options.scale ? *options.scale : 1 / std::sqrt(std::max<int64_t>(features.value(), 1));
    const detail::AttentionOp op{{scale, options.is_causal, mask.defined(), options.dropout_p}};

    Tensor result;
    if (mask.defined() && mask.requires_grad() && is_grad_enabled()) {
      result = dropped(op, all_weights(op, q, k, mask), seed).matmul(for_each_head(v, heads));
    } else if (mask.defined()) {
      result = (seed.defined() ? call(op, q, k, v, mask, seed) : call(op, q, k, v, mask))[0];
    } else {
      result = (seed.defined() ? call(op, q, k, v, seed) : call(op, q, k, v))[0];
    }
    shape.back() = value.sym_size(-1);
    return reshaped(result, shape).to(query.dtype());
  });
}

Tensor rope(const Tensor& x, const RopeOptions& options) {
  return detail::as_op("rope", [&] {
    detail::check_floating("rope", x.dtype());
    if (x.dim() < 2)
      fail(ErrorKind::kShape, "rope", "expected [..., length, features], but got {}",
           x.sym_sizes());
    const int64_t features = x.size(-1);
    const int64_t dims = options.dims.value_or(features);
    if (dims % 2 != 0 || dims < 0 || dims > features) {
      fail(ErrorKind::kShape, "rope",
           "expected an even number of the {} features to turn, but got {}", features, dims);
    }
    if (!(options.base > 0))
      fail(ErrorKind::kValue, "rope", "expected a positive base, but got {}", options.base);
    const TensorOptions exact{detail::widest_float(x.device()), x.device()};
    const Tensor positions =
        options.positions.defined() ? options.positions.to(exact) : arange(x.sym_size(-2), exact);
    if (!detail::broadcasts_to(sizes_of(positions), sizes_of(x).first(x.dim() - 1))) {
      fail(ErrorKind::kShape, "rope", "cannot broadcast the positions {} to the rows of {}",
           positions.sym_sizes(), x.sym_sizes());
    }
    const Tensor angles = (positions + options.offset).unsqueeze(-1) *
                          pow(options.base, arange(0, -dims, -2, exact) / dims);
    return detail::computing_wide(x, [&](const Tensor& wide) {
      const Tensor cosines = cos(angles).to(wide.dtype());
      const Tensor sines = sin(angles).to(wide.dtype());
      const Tensor a =
          options.interleaved ? wide.slice(-1, 0, dims, 2) : wide.narrow(-1, 0, dims / 2);
      const Tensor b =
          options.interleaved ? wide.slice(-1, 1, dims, 2) : wide.narrow(-1, dims / 2, dims / 2);
      const Tensor turned = stack({addcmul(a * cosines, b, -sines), addcmul(b * cosines, a, sines)},
                                  options.interleaved ? -1 : -2)
                                .flatten(-2);
      return dims == features ? detail::as_new(turned)
                              : cat({turned, wide.narrow(-1, dims, features - dims)}, -1);
    });
  });
}

}  // namespace keen
