#include <keen/onnx/import/value.h>

#include <fmt/ranges.h>
#include <keen/core/fail.h>
#include <keen/dispatch/tracing.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/checks.h>

#include <algorithm>
#include <bit>

namespace keen::detail::onnx {

Value Value::constant(Tensor known) {
  Value value(std::move(known));
  if (value.kind == kTensor) value.kind = kConstant;
  return value;
}

Value Value::sizes(const std::vector<Dim>& dims, const Shape& shape, Dtype dtype) {
  const Untraced untraced;
  std::vector<int64_t> words(dims.size());
  std::ranges::transform(dims, words.begin(), &word);
  Value value(keen::tensor(words).view(shape));
  if (std::ranges::none_of(dims, &Dim::is_symbolic)) return constant(value.tensor.to(dtype));
  value.kind = kSizes;
  value.sizes_dtype = dtype;
  return value;
}

Value Value::sequence(std::vector<Tensor> tensors) {
  Value value;
  value.kind = kSequence;
  value.items = std::move(tensors);
  return value;
}

std::vector<Dim> Value::dims() const {
  if (kind != kSizes) {
    const std::vector<int64_t> integers = numbers<int64_t>();
    return {integers.begin(), integers.end()};
  }
  const Untraced untraced;
  std::vector<Dim> all;
  for (const int64_t each : tensor.to_vector<int64_t>()) all.push_back(std::bit_cast<Dim>(each));
  return all;
}

template <class T>
std::vector<T> Value::numbers() const {
  if (kind == kSizes) {
    fail(ErrorKind::kTrace, "", "it needs numbers where it gets {}; trace with those sizes fixed",
         fmt::format("{}", fmt::join(dims(), ", ")));
  }
  if (kind == kTensor && trace_listener() != nullptr) {
    fail(ErrorKind::kTrace, "",
         "it takes a size or a setting from a tensor's values, or from a dynamic size by way of "
         "floats, and a trace has neither; call the module eagerly, or trace it with fixed sizes");
  }
  if (!tensor.defined()) fail(ErrorKind::kValue, "", "a tensor that it needs is missing");
  const Untraced untraced;
  return tensor.to_vector<T>();
}

template std::vector<int64_t> Value::numbers() const;
template std::vector<double> Value::numbers() const;

Tensor Value::on(const Setting& setting) const {
  if (kind == kSequence) fail(ErrorKind::kValue, "", "expected a tensor, but got a sequence");
  if (kind == kSizes) {
    std::vector<Tensor> each;
    for (const Dim size : dims()) each.push_back(full({1}, size, {sizes_dtype, setting.device}));
    return cat(each).view(tensor.sym_sizes());
  }
  if (kind != kConstant) return tensor;
  const Untraced untraced;
  const Dtype dtype = setting.dtype(tensor.dtype());
  if (dtype == tensor.dtype()) return tensor.to(setting.device);
  // A mask is often the lowest float32 times 0 or 1, and an infinity times 0 would be NaN.
  const Tensor wide = tensor.to(kFloat64);
  const double most = largest_finite(dtype);
  return where(isinf(wide), wide, clamp(wide, -most, most)).to(setting.device, dtype);
}

}  // namespace keen::detail::onnx
