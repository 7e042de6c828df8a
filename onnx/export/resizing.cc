#include <keen/onnx/export/op_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/resampling.h>

#include <cmath>

namespace keen::detail::onnx {
namespace {

Term times_matrix(const OpCall& c, int64_t dim, Term matrix) {
  Integers order;
  for (int64_t each = 0; each < c.rank(0); ++each) order.push_back(each);
  std::swap(order[dim], order.back());
  const Term x = for_arithmetic(c[0]);
  return permute(node("MatMul", {permute(x, order), cast(matrix, dtype_of(x))}), order);
}

/// [from, to]: which elements each window of an adaptive pool has.
Term areas(Builder& b, Dim from, Dim to) {
  const Term place = unsqueeze(count_to(b, from), {1}) * scalar(b, to);
  const Term start = count_to(b, to) * scalar(b, from);
  return node("And", {start < place + scalar(b, to), place < start + scalar(b, from)});
}

/// The op on a row of numbers, or on all the rows of an identity.
Tensor applied(ResampleOp op, const Tensor& rows) {
  op.dim = 1;
  return call(op, rows);
}

Term standard_resize(const ResampleOp& op, const OpCall& c) {
  const auto filter = static_cast<Filter>(op.filter);
  const bool is_nearest = filter <= Filter::kNearestExact;
  const char* mapping = filter == Filter::kNearest ? "asymmetric"
                        : op.align_corners         ? "align_corners"
                                                   : "half_pixel";
  return node("Resize", {for_arithmetic(c[0]), {}, {}, c.b.sizes(sizes_of(c.result()))},
              {{"mode", is_nearest                  ? "nearest"
                        : filter == Filter::kLinear ? "linear"
                                                    : "cubic"},
               {"coordinate_transformation_mode", mapping},
               {"nearest_mode", filter == Filter::kNearest ? "floor" : "round_prefer_ceil"}});
}

Term resample(const ResampleOp& op, const OpCall& c) {
  const auto filter = static_cast<Filter>(op.filter);
  const bool is_fixed = !op.from.is_symbolic() && !op.to.is_symbolic();
  if (filter == Filter::kArea && !op.transposed) {
    if (same(op.to, 1)) return reduce("ReduceMean", for_arithmetic(c[0]), {op.dim}, true);
    if (!is_fixed) {
      const Term members = cast(areas(c.b, op.from, op.to), info(c.result().dtype()).compute);
      return times_matrix(c, op.dim, members / reduce("ReduceSum", members, {0}, true));
    }
  }
  const bool is_whole = op.step > 0 && 1 / op.step == std::round(1 / op.step);
  const bool has_own_step = op.step != 0 && !op.align_corners && !is_whole;
  const bool is_plain =
      !op.transposed && !has_own_step && filter != Filter::kArea && filter <= Filter::kCubic;
  if (filter <= Filter::kNearestExact && is_fixed && !op.transposed &&
      (!is_plain || op.to % op.from != 0)) {
    // A runtime may round a place otherwise.
    const Tensor places =
        applied(
            op,
            arange(op.from, c.result().dtype() == kFloat64 ? kFloat64 : kFloat32).unsqueeze(0))[0]
            .to(kInt64);
    return node("Gather", {c[0], c.b.constant(places)}, {{"axis", op.dim}});
  }
  if (is_plain) return standard_resize(op, c);
  if (!is_fixed) throw NoTranslation{"with this filter or scale, of a size that is dynamic"};
  // It is linear.
  return times_matrix(c, op.dim,
                      c.b.constant(applied(op, eye(op.transposed ? op.to : op.from,
                                                   info(c.result().dtype()).compute))));
}

/// Each window's elements in a row of their own, among others that cannot win.
Term adaptive_argmax(const AdaptiveArgmaxOp& op, const OpCall& c) {
  const Term x = unsqueeze(for_arithmetic(c[0]), {op.dim + 1});
  Shape shape = Shape::filled(c.rank(0) + 1 - op.dim, 1);
  shape[0] = c.sizes(0)[op.dim];
  shape[1] = op.size;
  const Term members = reshape(areas(c.b, shape[0], op.size), shape);
  return node("ArgMax", {choose(members, x, like(x, -HUGE_VAL))},
              {{"axis", op.dim}, {"keepdims", 0}}, kInt64);
}

}  // namespace

void add_resizing(Exporters& table) {
  table.add<ResampleOp>(&resample);
  table.add<AdaptiveArgmaxOp>(&adaptive_argmax);
}

}  // namespace keen::detail::onnx
