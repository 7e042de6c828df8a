#include <keen/ops/primitives/indexing.h>

#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/walk.h>

#include <algorithm>
#include <cstring>

namespace keen::detail {
namespace {

/// One dimension of a tensor, into which indices point.
struct Axis {
  Axis(const Launch& launch, const Tensor& tensor, int64_t dim)
      : op(launch.op.name), dim(dim), size(size_of(tensor, dim)), stride(stride_of(tensor, dim)) {}

  int64_t checked(int64_t index) const {
    if (index < 0 || index >= size) {
      fail(ErrorKind::kIndex, op, "index {} is out of range for dimension {} of size {}", index,
           dim, size);
    }
    return index;
  }

  const char* op;
  int64_t dim;
  int64_t size;
  int64_t stride;
};

/// Walks `values` and `index`, and `indexed` along all of its dimensions but `dim`.
Walk walk_beside(const Tensor& values, const Tensor& index, const Tensor& indexed, int64_t dim) {
  std::array<Shape, 3> strides{strides_of(values), strides_of(index), strides_of(indexed)};
  strides[2][dim] = 0;
  return {sizes_of(index), strides};
}

void gather_kernel(const Launch& launch) {
  const Tensor& x = launch.inputs[0];
  const Axis axis(launch, x, attributes_of<GatherOp>(launch).dim);
  const Walk walk = walk_beside(launch.results[0], launch.inputs[1], x, axis.dim);
  const Walk::PerArray& steps = walk.strides(0);
  const int64_t* index = elements<int64_t>(launch.inputs[1]);
  with_bits(x.dtype(), [&]<class T>(T) {
    T* out = elements<T>(launch.results[0]);
    const T* in = elements<T>(x);
    walk.for_each_run_in_parallel([&](const Walk::PerArray& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = axis.checked(index[at[1] + i * steps[1]]);
        std::memcpy(out + at[0] + i * steps[0], in + at[2] + i * steps[2] + place * axis.stride,
                    sizeof(T));
      }
    });
  });
}

/// Integers wrap, and for bools it is "or".
template <class T>
T plus(T a, T b) {
  if constexpr (!std::is_integral_v<T>) {
    return a + b;
  } else {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  }
}

/// On one thread, since indices may repeat.
void scatter_add_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  copy_elements(result, launch.inputs[0]);
  const Axis axis(launch, result, attributes_of<ScatterAddOp>(launch).dim);
  const Walk walk = walk_beside(launch.inputs[2], launch.inputs[1], result, axis.dim);
  const Walk::PerArray& steps = walk.strides(0);
  const int64_t* index = elements<int64_t>(launch.inputs[1]);
  with_type(result.dtype(), [&]<class T>(T) {
    T* out = elements<T>(result);
    const T* source = elements<T>(launch.inputs[2]);
    walk.for_each_run(0, walk.count(), [&](const Walk::PerArray& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = axis.checked(index[at[1] + i * steps[1]]);
        T& total = out[at[2] + i * steps[2] + place * axis.stride];
        total = plus(total, source[at[0] + i * steps[0]]);
      }
    });
  });
}

void wide_scatter_add_kernel(const Launch& launch) {
  const Dtype dtype = launch.results[0].dtype();
  if (is_narrow_float(dtype)) return run_widened(dtype, &scatter_add_kernel, launch);
  scatter_add_kernel(launch);
}

void index_select_kernel(const Launch& launch) {
  const Tensor& x = launch.inputs[0];
  const Tensor& result = launch.results[0];
  const Axis axis(launch, x, attributes_of<IndexSelectOp>(launch).dim);
  const Arranged indices(launch.inputs[1]);
  const int64_t* index = indices.data<int64_t>();
  const int64_t picks = size_of(result, axis.dim);
  for (int64_t i = 0; i < picks; ++i) axis.checked(index[i]);
  if (result.numel() == 0) return;

  // A walk over one slice, which serves for all of them.
  Shape slice = sizes_of(x);
  slice[axis.dim] = 1;
  const std::array<Shape, 2> strides{strides_of(result), strides_of(x)};
  const Walk walk(slice, strides);
  const Walk::PerArray& steps = walk.strides(0);
  const Converter copy = converter(x.dtype(), x.dtype());
  const int64_t bytes = x.element_size();
  parallel_for(picks, grain_for(walk.count() * bytes / 4), [&](int64_t begin, int64_t end) {
    walk.for_each_run(0, walk.count(), [&](const Walk::PerArray& at, int64_t count) {
      for (int64_t i = begin; i < end; ++i) {
        copy(elements<char>(result) + (at[0] + i * stride_of(result, axis.dim)) * bytes, steps[0],
             elements<char>(x) + (at[1] + index[i] * axis.stride) * bytes, steps[1], count);
      }
    });
  });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<GatherOp>(&gather_kernel) &&
    register_cpu_kernel<ScatterAddOp>(&wide_scatter_add_kernel) &&
    register_cpu_kernel<IndexSelectOp>(&index_select_kernel);

}  // namespace
}  // namespace keen::detail
