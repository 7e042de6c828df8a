#include <keen/ops/random.h>

#include <keen/dispatch/call.h>
#include <keen/ops/primitives/random.h>

#include <limits>

namespace keen {
namespace {

/// Never destroyed, so that it outlives every static that draws from it.
const Tensor& generator_state() {
  static const auto* const state = new Tensor(tensor({0, 0}));
  return *state;
}

Tensor uniform(const Shape& shape, double from, double to, const TensorOptions& options) {
  const detail::UniformOp op{shape, from, to, options.dtype.value_or(kFloat32),
                             options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op, generator_state()), options);
}

Tensor normal(const Shape& shape, double mean, double deviation, const TensorOptions& options) {
  const detail::NormalOp op{shape, mean, deviation, options.dtype.value_or(kFloat32),
                            options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op, generator_state()), options);
}

/// Throws unless `dtype` holds every integer from `first` to `last` exactly.
void check_holds(const char* op, Dtype dtype, int64_t first, int64_t last) {
  detail::with_type(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    int digits = Limits::digits;
    if constexpr (detail::IsMinifloat<T>) digits = T::kDigits;
    const int64_t most = digits >= 63 ? INT64_MAX : (int64_t{1} << digits) - Limits::is_integer;
    const int64_t least = std::is_unsigned_v<T> ? 0 : -most - Limits::is_integer;
    if (first < least || last > most) {
      detail::fail(ErrorKind::kValue, op, "{} cannot hold every integer from {} to {}", dtype,
                   first, last);
    }
  });
}

}  // namespace

void manual_seed(uint64_t seed) {
  generator_state().copy_(tensor({static_cast<int64_t>(seed), 0}));
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return detail::as_op("rand", [&] { return uniform(shape, 0, 1, options); });
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return detail::as_op("randn", [&] { return normal(shape, 0, 1, options); });
}

Tensor rand_like(const Tensor& like, const TensorOptions& options) {
  return rand(like.sym_sizes(), detail::options_like(like, options));
}

Tensor randn_like(const Tensor& like, const TensorOptions& options) {
  return randn(like.sym_sizes(), detail::options_like(like, options));
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  const Dtype dtype = options.dtype.value_or(kInt64);
  if (low < high) check_holds("randint", dtype, low, high - 1);
  const detail::RandintOp op{shape, low, high, options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op, generator_state()).to(dtype), options);
}

Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, options);
}

Tensor randperm(Dim n, const TensorOptions& options) {
  const Dtype dtype = options.dtype.value_or(kInt64);
  if (dtype != kInt64) check_holds("randperm", dtype, 0, n.value() - 1);
  const detail::RandpermOp op{n, options.device.value_or(kCPU)};
  return detail::finish_new(detail::call(op, generator_state()).to(dtype), options);
}

const Tensor& Tensor::uniform_(double from, double to) const {
  detail::as_op("uniform", [&] { copy_(uniform(sym_sizes(), from, to, options())); });
  return *this;
}

const Tensor& Tensor::normal_(double mean, double std) const {
  detail::as_op("normal", [&] { copy_(normal(sym_sizes(), mean, std, options())); });
  return *this;
}

}  // namespace keen
