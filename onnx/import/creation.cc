#include <keen/dispatch/tracing.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/random.h>
#include <keen/ops/softmax.h>

#include <cmath>

namespace keen::detail::onnx {
namespace {

Tensor constant(const NodeCall& c) {
  if (c.has("value")) return c.get<Tensor>("value");
  if (c.has("value_int")) return tensor(c.integer("value_int"));
  if (c.has("value_float")) return tensor(c.real("value_float"));
  if (c.has("value_ints")) return tensor(c.get<Integers>("value_ints"));
  if (c.has("value_floats")) return tensor(c.get<std::vector<double>>("value_floats"), kFloat32);
  c.refuse("only numbers are supported");
}

Tensor constant_of_shape(const NodeCall& c) {
  const Shape shape = c.value(0).dims();
  if (!c.has("value")) return zeros(shape, c.options(c.setting().dtype(kFloat32)));
  const Value value = Value::constant(c.get<Tensor>("value"));
  const Scalar number = [&] {
    const Untraced untraced;
    return value.on({kCPU, c.setting().real}).item();
  }();
  return full(shape, number, c.options(c.setting().dtype(value.dtype())));
}

Tensor range(const NodeCall& c) {
  // It counts in float64 or int64, which is at least as wide.
  c.accept("stash_type");
  const Dtype dtype = c.setting().dtype(c.value(0).dtype());
  if (is_floating_point(dtype)) {
    const double start = c.real_in(0);
    const double step = c.real_in(2);
    // In the op's own precision, or a limit that a step just reaches could be passed.
    const double steps = (c.real_in(1) - start) / step;
    const double count = std::ceil(dtype == kFloat64 ? steps
                                                     : static_cast<float>(c.real_in(1) - start) /
                                                           static_cast<float>(step));
    if (!(count < 0x1p60)) c.refuse("there is no range from {} in steps of {}", start, step);
    return (arange(std::max(count, 0.0), c.options(kFloat64)) * step + start).to(dtype);
  }
  const Dim start = c.size_in(0);
  const int64_t step = c.integer_in(2);
  const Dim limit = c.size_in(1);
  return arange(start, step > 0 ? larger(limit, start) : smaller(limit, start), step,
                c.options(dtype));
}

Tensor eye_like(const NodeCall& c) {
  const Tensor x = c[0];
  if (x.dim() != 2) c.refuse("expected a matrix, but got {}", x.sym_sizes());
  const TensorOptions counts = c.options(kInt64);
  const Tensor offsets = arange(x.sym_size(1), counts) - arange(x.sym_size(0), counts).unsqueeze(1);
  return (offsets == c.integer("k")).to(c.dtype("dtype", x.dtype()));
}

Tensor one_hot(const NodeCall& c) {
  const Tensor indices = c[0].to(kInt64);
  const double given = c.real_in(1);
  if (!(given >= 0 && given < 0x1p60)) c.refuse("the depth {} is out of range", given);
  const auto depth = static_cast<int64_t>(given);
  const int64_t axis = c.axis(indices.dim() + 1);
  const Tensor wrapped = c.opset() >= 11 ? where(indices < 0, indices + depth, indices) : indices;
  const Tensor is_hot = wrapped.unsqueeze(-1) == arange(depth, c.options(kInt64));
  const Tensor values = c[2];
  return where(is_hot, values[1], values[0]).movedim(-1, axis);
}

/// The standard leaves the generator open, so no runtime's draws for a seed could be matched.
void refuse_seed(const NodeCall& c) {
  if (c.has("seed"))
    c.refuse("the attribute seed is not supported; manual_seed() repeats Keen's draws");
}

Tensor room_for_draws(const NodeCall& c) {
  refuse_seed(c);
  if (!c.is_given(0)) return empty(c.get<Integers>("shape"), c.options(c.dtype("dtype", kFloat32)));
  return empty_like(c[0], c.dtype("dtype", c[0].dtype()));
}

}  // namespace

void add_creation(Importers& table) {
  using C = const NodeCall&;
  table.add("Constant", &constant);
  table.add("ConstantOfShape", &constant_of_shape);
  table.add("Range", &range);
  table.add("EyeLike", &eye_like);
  table.add("OneHot", &one_hot);
  for (const char* op : {"RandomNormal", "RandomNormalLike"})
    table.add_unfolded(
        op, [](C c) { return Tensor(room_for_draws(c).normal_(c.real("mean"), c.real("scale"))); });
  for (const char* op : {"RandomUniform", "RandomUniformLike"})
    table.add_unfolded(
        op, [](C c) { return Tensor(room_for_draws(c).uniform_(c.real("low"), c.real("high"))); });
  // The standard's function body gives 1 with the opposite probability.
  table.add_unfolded("Bernoulli", [](C c) {
    refuse_seed(c);
    return bernoulli(c[0]).to(c.dtype("dtype", c[0].dtype()));
  });
  table.add_unfolded("Multinomial", [](C c) {
    refuse_seed(c);
    return multinomial(softmax(c[0], -1), c.integer("sample_size"), true)
        .to(c.dtype("dtype", kInt32));
  });
}

}  // namespace keen::detail::onnx
