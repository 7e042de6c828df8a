#include <keen/ops/random.h>

#include <keen/ops/composing.h>
#include <keen/ops/draws.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/random.h>
#include <keen/ops/searching.h>

#include <cmath>
#include <limits>

namespace keen {
namespace {

using detail::as_op;
using detail::check_range;
using detail::draw;
using detail::fail;
using detail::has_values;

Tensor uniform(const Shape& shape, double from, double to, const TensorOptions& options,
               GeneratorArg generator) {
  const detail::UniformOp op{shape, from, to, options.dtype.value_or(kFloat32),
                             options.device.value_or(kCPU)};
  return detail::finish_new(draw(op, generator), options);
}

/// Numbers from [0, 1) with the shape of `like`, no coarser than float32.
Tensor uniform_like(const Tensor& like, GeneratorArg generator) {
  return uniform(like.sym_sizes(), 0, 1,
                 {like.dtype() == kFloat64 ? kFloat64 : kFloat32, like.device()}, generator);
}

/// Waiting times at the rate 1, none of which is 0.
Tensor waiting_times(const Tensor& like, GeneratorArg generator) {
  return clamp_min(-log1p(-uniform_like(like, generator)),
                   like.dtype() == kFloat64 ? 0x1p-54 : 0x1p-25);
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
      fail(ErrorKind::kValue, op, "{} cannot hold every integer from {} to {}", dtype, first, last);
    }
  });
}

}  // namespace

Tensor rand(const Shape& shape, const Generator& generator, const TensorOptions& options) {
  return as_op("rand", [&] { return uniform(shape, 0, 1, options, generator); });
}

Tensor randn(const Shape& shape, const Generator& generator, const TensorOptions& options) {
  return as_op("randn", [&] { return normal(0, 1, shape, generator, options); });
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options) {
  const Dtype dtype = options.dtype.value_or(kInt64);
  if (low < high) check_holds("randint", dtype, low, high - 1);
  const detail::RandintOp op{shape, low, high, options.device.value_or(kCPU)};
  return detail::finish_new(draw(op, generator).to(dtype), options);
}

Tensor randperm(Dim n, const Generator& generator, const TensorOptions& options) {
  const Dtype dtype = options.dtype.value_or(kInt64);
  if (dtype != kInt64) check_holds("randperm", dtype, 0, n.value() - 1);
  const detail::RandpermOp op{n, options.device.value_or(kCPU)};
  return detail::finish_new(draw(op, generator).to(dtype), options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return rand(shape, default_generator(), options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return randn(shape, default_generator(), options);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(low, high, shape, default_generator(), options);
}

Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, options);
}

Tensor randint(int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options) {
  return randint(0, high, shape, generator, options);
}

Tensor randperm(Dim n, const TensorOptions& options) {
  return randperm(n, default_generator(), options);
}

Tensor rand_like(const Tensor& like, const TensorOptions& options) {
  return rand(like.sym_sizes(), detail::options_like(like, options));
}

Tensor randn_like(const Tensor& like, const TensorOptions& options) {
  return randn(like.sym_sizes(), detail::options_like(like, options));
}

Tensor randint_like(const Tensor& like, int64_t low, int64_t high, const TensorOptions& options) {
  return randint(low, high, like.sym_sizes(), detail::options_like(like, options));
}

Tensor randint_like(const Tensor& like, int64_t high, const TensorOptions& options) {
  return randint_like(like, 0, high, options);
}

Tensor normal(double mean, double std, const Shape& shape, GeneratorArg generator,
              const TensorOptions& options) {
  const detail::NormalOp op{shape, mean, std, options.dtype.value_or(kFloat32),
                            options.device.value_or(kCPU)};
  return detail::finish_new(draw(op, generator), options);
}

Tensor normal(const Operand& mean, const Operand& std, GeneratorArg generator) {
  return as_op("normal", [&] {
    const Tensor* model = mean.tensor() != nullptr ? mean.tensor() : std.tensor();
    if (model == nullptr)
      fail(ErrorKind::kValue, "normal",
           "with a number for both the mean and the deviation, give a shape too");
    detail::check_floating("normal", model->dtype());
    const NoGradGuard no_grad;
    const Tensor deviation = detail::value_like(*model, std);
    check_range("normal", "a deviation of at least 0", deviation, HUGE_VAL);
    const Shape shape =
        detail::broadcast_shapes("normal", detail::sizes_of(*model), detail::sizes_of(deviation));
    return addcmul(detail::value_like(*model, mean),
                   normal(0, 1, shape, generator, model->options()), deviation);
  });
}

Tensor bernoulli(const Tensor& p, GeneratorArg generator) {
  return as_op("bernoulli", [&] {
    detail::check_floating("bernoulli", p.dtype());
    const Tensor chances = p.detach();
    check_range("bernoulli", "probabilities from 0 to 1", chances, 1);
    return (uniform_like(p, generator) < chances).to(p.dtype());
  });
}

Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement,
                   GeneratorArg generator) {
  constexpr const char* kOp = "multinomial";
  return as_op(kOp, [&] {
    detail::check_floating(kOp, weights.dtype());
    if (weights.dim() != 1 && weights.dim() != 2)
      fail(ErrorKind::kShape, kOp, "expected a vector or a matrix, but got {}",
           weights.sym_sizes());
    const int64_t needed = replacement ? 1 : num_samples;
    if (num_samples < 1 || detail::known_less(weights.sym_size(-1), needed)) {
      fail(ErrorKind::kValue, kOp, "cannot draw {} of {} classes{}", num_samples,
           weights.sym_size(-1), replacement ? "" : " without replacement");
    }
    const Tensor w = weights.detach();
    check_range(kOp, "finite weights of at least 0", w, DBL_MAX);
    if (has_values(w)) {
      const Tensor short_lines =
          ((needed == 1 ? w.amax(-1).sign() : w.count_nonzero(-1)) < needed).sum();
      if (w.device().is_gpu()) {
        check_range(kOp, "no line with fewer weights above 0 than it needs", short_lines, 0);
      } else if (short_lines.item<bool>()) {
        fail(ErrorKind::kValue, kOp, "a line has fewer than the {} weights above 0 that it needs",
             needed);
      }
    }
    if (!replacement && num_samples > 1) {
      // In a race of waiting times at these rates, the order of arrival is that of drawing one by
      // one.
      const Tensor wide = w.to(detail::without_narrowing(w.dtype()));
      return (log(wide) - log(waiting_times(wide, generator))).topk(num_samples).indices;
    }
    const Tensor edges = w.cumsum(-1, detail::widest_float(w.device()));
    Shape shape = w.sym_sizes();
    shape.back() = num_samples;
    // From (0, total], so that a class of no width is never the first to reach it.
    // A device without float64 has the host draw, so that a seed still gives the same.
    const Device drawer = edges.dtype() == kFloat64 ? w.device() : Device();
    const Tensor shares = 1 - uniform(shape, 0, 1, {kFloat64, drawer}, generator);
    const Tensor points = shares.to(edges.device(), edges.dtype()) * edges.narrow(-1, -1, 1);
    return searchsorted(edges, points);
  });
}

const Tensor& Tensor::uniform_(double from, double to, GeneratorArg generator) const {
  as_op("uniform", [&] { copy_(uniform(sym_sizes(), from, to, options(), generator)); });
  return *this;
}

const Tensor& Tensor::normal_(double mean, double std, GeneratorArg generator) const {
  as_op("normal", [&] { copy_(normal(mean, std, sym_sizes(), generator, options())); });
  return *this;
}

const Tensor& Tensor::exponential_(double lambd, GeneratorArg generator) const {
  as_op("exponential", [&] {
    detail::check_floating("exponential", dtype());
    if (!(lambd > 0))
      fail(ErrorKind::kValue, "exponential", "expected a positive rate, but got {}", lambd);
    copy_(waiting_times(*this, generator) / lambd);
  });
  return *this;
}

const Tensor& Tensor::random_(int64_t from, int64_t to, GeneratorArg generator) const {
  as_op("random", [&] { copy_(randint(from, to, sym_sizes(), *generator, options())); });
  return *this;
}

const Tensor& Tensor::bernoulli_(const Operand& p, GeneratorArg generator) const {
  as_op("bernoulli", [&] {
    const Tensor chances =
        p.tensor() != nullptr ? p.tensor()->detach() : full({}, p.number(), kFloat64);
    check_range("bernoulli", "probabilities from 0 to 1", chances, 1);
    copy_(uniform_like(*this, generator) < chances);
  });
  return *this;
}

}  // namespace keen
