#include <keen/ops/primitives/scattering.h>

#include <keen/device/one_thread.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/places.h>
#include <keen/ops/cpu/walk.h>

#include <cmath>

namespace keen::detail {
namespace {

/// The strides of `index` and `values`, and those of `indexed` along all of its dimensions but
/// `dim`.
std::array<Shape, 3> strides_beside(const Tensor& values, const Tensor& index,
                                    const Tensor& indexed, int64_t dim) {
  std::array<Shape, 3> strides{strides_of(values), strides_of(index), strides_of(indexed)};
  strides[2][dim] = 0;
  return strides;
}

void gather_kernel(const Launch& launch) {
  const Tensor& x = launch.inputs[0];
  const int64_t dim = attributes_of<GatherOp>(launch).dim;
  Walk walk(sizes_of(launch.inputs[1]),
            strides_beside(launch.results[0], launch.inputs[1], x, dim));

  with_bits(x.dtype(), [&]<class T>(T) {
    walk.for_each_long_run([&](const Walk::PerArray& at, int64_t count) {
      const Axis axis{launch.op.name, dim, size_of(x, dim)};
      const int64_t stride = stride_of(x, dim);
      const Walk::PerArray steps = walk.strides(0);
      T* out = elements<T>(launch.results[0]) + at[0];
      const int64_t* index = elements<int64_t>(launch.inputs[1]) + at[1];
      const T* in = elements<T>(x) + at[2];
      for (int64_t i = 0; i < count; ++i) {
        Assign()(out + i * steps[0],
                 in + i * steps[2] + axis.checked(index[i * steps[1]]) * stride);
      }
    });
  });
}

struct Multiply {
  template <class T>
  void operator()(T* to, const T* from) const {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const Wide product = static_cast<Wide>(*to) * static_cast<Wide>(*from);
    *to = static_cast<T>(product);
  }
};

template <bool kLargest>
struct KeepExtremum {
  template <class T>
  void operator()(T* to, const T* from) const {
    if (std::isnan(*from)) [[unlikely]] {
      *to = *from;
      return;
    }
    // On values and not on references, the choice needs no branch.
    const T old = *to;
    const T value = *from;
    *to = (kLargest ? value > old : value < old) ? value : old;
  }
};

/// Combines `count` elements of the source, from the offsets `at`, into the result.
using ScatterRun = void (*)(const Launch& launch, const Walk::PerArray& at, Walk::PerArray steps,
                            int64_t count);

template <class Combine, class T>
void scatter_run(const Launch& launch, const Walk::PerArray& at, Walk::PerArray steps,
                 int64_t count) {
  const Tensor& result = launch.results[0];
  const int64_t dim = attributes_of<Scatter>(launch).dim;
  const Axis axis{launch.op.name, dim, size_of(result, dim)};
  const int64_t stride = stride_of(result, dim);
  const T* source = elements<T>(launch.inputs[2]) + at[0];
  const int64_t* index = elements<int64_t>(launch.inputs[1]) + at[1];
  T* out = elements<T>(result) + at[2];
  for (int64_t i = 0; i < count; ++i) {
    Combine()(out + i * steps[2] + axis.checked(index[i * steps[1]]) * stride,
              source + i * steps[0]);
  }
}

/// So that an op in place that fails has written nothing.
void check_all(const Axis axis, const Tensor& index) {
  const Walk walk(sizes_of(index), std::array<Shape, 1>{strides_of(index)});
  walk.for_each_run_in_parallel([&, axis](const Walk::PerArray& at, int64_t count) {
    const int64_t* first = elements<int64_t>(index) + at[0];
    for (int64_t i = 0, step = walk.strides(0)[0]; i < count; ++i) axis.checked(first[i * step]);
  });
}

void scatter_all(const Launch& launch, ScatterRun run) {
  const Tensor& result = launch.results[0];
  const Tensor& index = launch.inputs[1];
  const int64_t dim = attributes_of<Scatter>(launch).dim;
  if (result.is_same(launch.inputs[0])) {
    check_all({launch.op.name, dim, size_of(result, dim)}, index);
  } else {
    copy_elements(result, launch.inputs[0]);
  }
  if (index.numel() == 0) return;

  // Indices may repeat along `dim`, so threads share out another dimension.
  const std::array strides = strides_beside(launch.inputs[2], index, result, dim);
  int64_t split = 0;
  while (split < index.dim() && (split == dim || size_of(index, split) == 1)) ++split;
  const bool splits = split < index.dim();
  const int64_t length = splits ? size_of(index, split) : 1;
  // Threads that write to the same cache lines are slower than one.
  const int64_t least =
      splits
          ? divide_up(128, std::max<int64_t>(stride_of(result, split), 1) * result.element_size())
          : 1;
  parallel_for(length, std::max(least, grain_for(index.numel() / length)),
               [&](int64_t begin, int64_t end) {
                 Shape sizes = sizes_of(index);
                 if (splits) sizes[split] = end - begin;
                 Walk walk(sizes, strides);
                 // On one thread, long runs keep the order along each dimension.
                 const OneThreadGuard alone;
                 walk.for_each_long_run([&](Walk::PerArray at, int64_t count) {
                   for (size_t i = 0; splits && i < strides.size(); ++i)
                     at[i] += begin * word(strides[i][split]);
                   run(launch, at, walk.strides(0), count);
                 });
               });
}

void scatter_kernel(const Launch& launch) {
  with_bits(launch.results[0].dtype(),
            [&]<class T>(T) { scatter_all(launch, &scatter_run<Assign, T>); });
}

template <class Combine>
void combining_kernel(const Launch& launch) {
  const Dtype dtype = launch.results[0].dtype();
  if (is_narrow_float(dtype)) return run_widened(dtype, &combining_kernel<Combine>, launch);
  with_plain_type(dtype, [&]<class T>(T) { scatter_all(launch, &scatter_run<Combine, T>); });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<GatherOp>(&gather_kernel) &&
    register_cpu_kernel<ScatterOp>(&scatter_kernel) &&
    register_cpu_kernel<ScatterAddOp>(&combining_kernel<Add>) &&
    register_cpu_kernel<ScatterProdOp>(&combining_kernel<Multiply>) &&
    register_cpu_kernel<ScatterMaxOp>(&combining_kernel<KeepExtremum<true>>) &&
    register_cpu_kernel<ScatterMinOp>(&combining_kernel<KeepExtremum<false>>);

}  // namespace
}  // namespace keen::detail
