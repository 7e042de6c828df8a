#include <keen/core/geometry.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/normalization.h>
#include <keen/ops/rearranging.h>

namespace keen::detail::onnx {
namespace {

Ints dims_from(int64_t first, int64_t rank) {
  Ints dims;
  for (int64_t dim = first; dim < rank; ++dim) dims.push_back(dim);
  return dims;
}

/// Keen works statistics out in float32 or wider.
Tensor as_stashed(const NodeCall& c, const Tensor& x) {
  return c.integer("stash_type", 0) == code_of(kFloat64) ? x.to(kFloat64) : x;
}

Tensors normalize_batch(const NodeCall& c) {
  const Tensor x = c[0].dim() == 1 ? c[0].unsqueeze(1) : c[0];
  const Dtype wide = info(x.dtype()).compute;
  const Tensor mean = c[3].to(wide);
  const Tensor variance = c[4].to(wide);
  const double momentum = c.real("momentum");
  const bool trains = c.opset() < 14 ? c.wants(1) : c.flag("training_mode");
  const Tensor y = batch_norm(x, c[1].to(wide), c[2].to(wide), trains ? Tensor() : mean.detach(),
                              trains ? Tensor() : variance.detach(), trains, 0, c.real("epsilon"));
  const Tensor result = c[0].dim() == 1 ? y.squeeze(1) : y;
  if (!trains) return {result};
  Ints dims = dims_from(0, x.dim());
  dims.erase(1);
  return {result, lerp(x.to(wide).mean(dims), mean, momentum).to(c[3].dtype()),
          lerp(x.to(wide).var(dims, 0), variance, momentum).to(c[4].dtype())};
}

Tensors normalize_layer(const NodeCall& c) {
  const Tensor x = as_stashed(c, c[0]);
  const int64_t axis = c.axis(x.dim());
  const Shape shape = sizes_of(x).subspan(axis);
  const double epsilon = c.real("epsilon");
  const Tensor scale = c[1].to(x.dtype());
  const Tensor bias = c.is_given(2) ? c[2].to(x.dtype()) : Tensor();
  Tensor y;
  if (same(sizes_of(scale), shape) && (!bias.defined() || same(sizes_of(bias), shape))) {
    y = layer_norm(x, shape, scale, bias, epsilon);
  } else {
    y = layer_norm(x, shape, {}, {}, epsilon) * scale;
    if (bias.defined()) y = y + bias;
  }
  if (!c.wants(1) && !c.wants(2)) return {y.to(c[0].dtype())};
  const Tensor wide = x.to(info(x.dtype()).compute);
  const Ints dims = dims_from(axis, x.dim());
  const Dtype stash = c.dtype("stash_type", kFloat32);
  return {y.to(c[0].dtype()), wide.mean(dims, true).to(stash),
          rsqrt(wide.var(dims, 0, true) + epsilon).to(stash)};
}

Tensor normalize_rms(const NodeCall& c) {
  const Tensor x = as_stashed(c, c[0]);
  const Shape shape = sizes_of(x).subspan(c.axis(x.dim()));
  const Tensor scale = c[1];
  const bool fits = same(sizes_of(scale), shape);
  const Tensor y = rms_norm(x, shape, fits ? scale : Tensor(), c.real("epsilon"));
  return (fits ? y : y * scale).to(scale.dtype());
}

Tensor normalize_groups(const NodeCall& c) {
  const Tensor x = as_stashed(c, c[0]);
  const int64_t groups = c.integer("num_groups");
  // Opset 18 has a scale and a bias for each group.
  const auto by_channel = [&](const Tensor& each) {
    return (c.opset() < 21 ? each.repeat_interleave(x.sym_size(1) / groups) : each).to(x.dtype());
  };
  return group_norm(x, groups, by_channel(c[1]), by_channel(c[2]), c.real("epsilon"))
      .to(c[0].dtype());
}

Tensor normalize_locally(const NodeCall& c) {
  const Tensor x = c[0].movedim(1, -1);
  const int64_t size = c.integer("size");
  if (size < 1) c.refuse("expected a size of at least 1, but got {}", size);
  const Tensor means = pad(x.square(), {(size - 1) / 2, size / 2}).unfold(-1, size, 1).mean(-1);
  return (x / pow(means * c.real("alpha") + c.real("bias"), c.real("beta"))).movedim(-1, 1);
}

}  // namespace

void add_normalization(Importers& table) {
  using C = const NodeCall&;
  table.add("BatchNormalization", &normalize_batch);
  table.add("LayerNormalization", &normalize_layer);
  table.add("RMSNormalization", &normalize_rms);
  table.add("GroupNormalization", &normalize_groups);
  table.add("InstanceNormalization",
            [](C c) { return group_norm(c[0], c[0].size(1), c[1], c[2], c.real("epsilon")); });
  table.add("LRN", &normalize_locally);
  table.add("LpNormalization", [](C c) {
    const Tensor x = c[0];
    const Tensor length = x.norm(c.integer("p"), c.axis(x.dim()), true);
    return x / where(length == 0, 1, length);
  });
}

}  // namespace keen::detail::onnx
