#include <keen/onnx/import/node_call.h>
#include <keen/ops/copies.h>
#include <keen/ops/splits.h>

namespace keen::detail::onnx {
namespace {

const Tensors& items_of(const NodeCall& c) {
  if (c.value(0).kind != Value::kSequence) c.refuse("expected a sequence");
  return c.value(0).items;
}

/// The place that an input names, which is `last` by default and at most.
int64_t position_in(const NodeCall& c, size_t input, int64_t last) {
  const int64_t count = std::ssize(items_of(c));
  const int64_t given = c.is_given(input) ? c.integer_in(input) : last;
  const int64_t position = given < 0 ? given + count : given;
  if (position < 0 || position > last)
    c.refuse("the position {} is out of range for {} tensors", given, count);
  return position;
}

Value split_to_sequence(const NodeCall& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x.dim());
  const bool keeps = c.flag("keepdims");
  if (!c.is_given(1)) return Value::sequence(keeps ? split(x, 1, axis) : unbind(x, axis));
  return Value::sequence(c.value(1).tensor.dim() == 0
                             ? split(x, c.integer_in(1), axis)
                             : split_with_sizes(x, c.value(1).numbers<int64_t>(), axis));
}

}  // namespace

void add_sequences(Importers& table) {
  using C = const NodeCall&;
  table.add_unfolded("SequenceEmpty", [](C c) {
    // Its tensors will have dtypes of their own.
    c.accept("dtype");
    return Value::sequence({});
  });
  table.add_unfolded("SequenceConstruct", [](C c) { return Value::sequence(c.tensors()); });
  table.add_unfolded("SplitToSequence", &split_to_sequence);
  table.add("SequenceLength", [](C c) { return Value::sizes({items_of(c).size()}, {}); });
  table.add("SequenceAt",
            [](C c) { return items_of(c)[position_in(c, 1, std::ssize(items_of(c)) - 1)]; });
  table.add("SequenceInsert", [](C c) {
    Tensors items = items_of(c);
    items.insert(items.begin() + position_in(c, 2, std::ssize(items)), c[1]);
    return Value::sequence(items);
  });
  table.add("SequenceErase", [](C c) {
    Tensors items = items_of(c);
    items.erase(items.begin() + position_in(c, 1, std::ssize(items) - 1));
    return Value::sequence(items);
  });
  table.add("ConcatFromSequence",
            [](C c) { return (c.flag("new_axis") ? stack : cat)(items_of(c), c.integer("axis")); });
}

}  // namespace keen::detail::onnx
