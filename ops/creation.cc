#include <keen/ops/creation.h>

#include <keen/core/storage.h>
#include <keen/dispatch/call.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/creation.h>

#include <cmath>
#include <cstring>

namespace keen {
namespace detail {
namespace {

/// The shape that the first item of each list suggests.
Shape outline(const Literal& literal) {
  Shape shape;
  for (const Literal* first = &literal; first != nullptr && first->is_list();) {
    shape.push_back(first->items().size());
    first = first->items().empty() ? nullptr : first->items().data();
  }
  return shape;
}

void flatten(const Literal& literal, const Shape& shape, size_t depth, std::vector<Scalar>& out) {
  const bool fits = depth == shape.size()
                        ? !literal.is_list()
                        : literal.is_list() && shape[depth] == literal.items().size();
  if (!fits) {
    fail(
        ErrorKind::kShape, "tensor",
        "the braces are ragged: their first items have the shape {}, but another at depth {} is {}",
        shape, depth,
        literal.is_list() ? fmt::format("a list of {}", literal.items().size()) : "a number");
  }
  if (!literal.is_list()) out.push_back(literal.value());
  for (const Literal& item : literal.items()) flatten(item, shape, depth + 1, out);
}

class CallbackLender final : public Lender {
 public:
  ~CallbackLender() override {
    if (deleter) deleter();
  }

  std::function<void()> deleter;
};

Tensor filled(const char* op, const Shape& shape, Scalar value, Dtype dtype,
              const TensorOptions& options) {
  const FullOp full{shape, value, options.dtype.value_or(dtype), options.device.value_or(kCPU)};
  return as_op(op, [&] { return finish_new(call(full), options); });
}

Dim count_steps(Scalar start, Scalar end, Scalar step, bool real) {
  const auto stride = step.to<double>();
  if (stride == 0 || !std::isfinite(stride)) {
    fail(ErrorKind::kValue, "arange", "expected a finite step other than 0, but got {}", step);
  }
  if (!real && (start.is_symbolic() || end.is_symbolic())) {
    return larger(-((start.to<Dim>() - end.to<Dim>()) / step.to<Dim>()), 0);
  }
  // A long double holds every int64 exactly.
  const auto exact = [](Scalar value) { return value.to<long double>(); };
  const long double steps = real ? std::ceil((end.to<double>() - start.to<double>()) / stride)
                                 : std::ceil((exact(end) - exact(start)) / exact(step));
  if (!(steps >= 0 && steps < 0x1p62)) {
    fail(ErrorKind::kValue, "arange", "cannot get from {} to {} in steps of {}", start, end, step);
  }
  return static_cast<int64_t>(steps);
}

}  // namespace

Tensor copy_from_host(const void* data, size_t count, Dtype dtype, const TensorOptions& options) {
  const Tensor copy = allocate_tensor(Shape{count}, dtype);
  if (count > 0) std::memcpy(elements<char>(copy), data, count * element_size(dtype));
  return finish_new(copy.to(options.device.value_or(kCPU), options.dtype.value_or(dtype)), options);
}

Tensor borrow_from_host(void* data, size_t count, Dtype dtype, const Shape& shape,
                        std::function<void()> deleter) {
  check_sizes("from_span", shape);
  if (product(shape) != count) {
    fail(ErrorKind::kShape, "from_span", "the shape {} has {} elements, but the span has {}", shape,
         product(shape), count);
  }
  auto lender = std::make_unique<CallbackLender>();
  std::function<void()>& kept = lender->deleter;
  Tensor result = borrow_memory(data, shape, dtype, std::move(lender));
  // Last, since the memory is still the caller's if anything throws.
  kept = std::move(deleter);
  return result;
}

}  // namespace detail

Tensor tensor(const detail::Literal& values, const TensorOptions& options) {
  const Shape shape = detail::outline(values);
  std::vector<Scalar> numbers;
  detail::flatten(values, shape, 0, numbers);
  Dtype dtype = numbers.empty() ? kFloat32 : kBool;
  for (const Scalar number : numbers) dtype = promote_types(dtype, number.dtype());
  const Tensor result = detail::allocate_tensor(shape, options.dtype.value_or(dtype));
  detail::with_type(result.dtype(), [&]<class T>(T) {
    T* next = detail::elements<T>(result);
    for (const Scalar number : numbers) *next++ = detail::checked_number<T>("tensor", number);
  });
  return detail::finish_new(result.to(options.device.value_or(kCPU)), options);
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  const detail::EmptyOp op{shape, options.dtype.value_or(kFloat32), options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op), options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return detail::filled("zeros", shape, 0, kFloat32, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return detail::filled("ones", shape, 1, kFloat32, options);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return detail::filled("full", shape, value, value.dtype(), options);
}

Tensor empty_like(const Tensor& like, const TensorOptions& options) {
  return empty(like.sym_sizes(), detail::options_like(like, options));
}

Tensor zeros_like(const Tensor& like, const TensorOptions& options) {
  return zeros(like.sym_sizes(), detail::options_like(like, options));
}

Tensor ones_like(const Tensor& like, const TensorOptions& options) {
  return ones(like.sym_sizes(), detail::options_like(like, options));
}

Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options) {
  return full(like.sym_sizes(), value, detail::options_like(like, options));
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const bool real =
      start.is_floating_point() || end.is_floating_point() || step.is_floating_point();
  const detail::ArangeOp op{detail::count_steps(start, end, step, real), start, step,
                            options.dtype.value_or(real ? kFloat32 : kInt64),
                            options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op), options);
}

Tensor arange(Scalar start, Scalar end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  return detail::as_op("linspace", [&] {
    const double step = steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0;
    const Tensor result = detail::call(detail::ArangeOp{
        steps, start, step, options.dtype.value_or(kFloat32), options.device.value_or(kCPU)});
    if (steps > 1) result[-1] = end;  // Exactly, whatever the steps add up to.
    return detail::finish_new(result, options);
  });
}

Tensor eye(Dim n, const TensorOptions& options) { return detail::identity(n, n, options); }

Tensor detail::identity(Dim rows, Dim columns, const TensorOptions& options) {
  check_sizes("eye", Shape{rows, columns});
  const Tensor result = zeros({rows, columns}, {options.dtype, options.device});
  result.fill_diagonal_(1);
  return detail::finish_new(result, options);
}

}  // namespace keen
