#include <keen/ops/primitives/padding.h>

#include <keen/core/pool.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>

#include <algorithm>
#include <cstring>

namespace keen::detail {
namespace {

constexpr int64_t kOutside = -1;

/// The index that stands in for `index`, which may be beyond an edge.
int64_t source_of(int64_t index, int64_t size, Border border) {
  if (index >= 0 && index < size) return index;
  switch (border) {
    case Border::kReflect: return index < 0 ? -index : 2 * (size - 1) - index;
    case Border::kReplicate: return index < 0 ? 0 : size - 1;
    case Border::kCircular: return index < 0 ? index + size : index - size;
    default: return kOutside;
  }
}

/// Where in x each row of the result starts, or kOutside.
void locate_rows(const PadOp& op, const Tensor& x, const Tensor& result, int64_t* starts) {
  starts[0] = 0;
  for (int64_t dim = 0, count = 1; dim < x.dim() - 1; count *= size_of(result, dim++)) {
    const int64_t length = size_of(result, dim);
    const Scratch<int64_t> sources(length);
    for (int64_t i = 0; i < length; ++i)
      sources[i] = source_of(i - op.before[dim], size_of(x, dim), static_cast<Border>(op.border));
    // From the last, so that no start is overwritten before it is read.
    for (int64_t row = count - 1, stride = stride_of(x, dim); row >= 0; --row) {
      const int64_t start = starts[row];
      for (int64_t i = 0; i < length; ++i) {
        starts[row * length + i] =
            start == kOutside || sources[i] == kOutside ? kOutside : start + sources[i] * stride;
      }
    }
  }
}

/// The rows of x must be consecutive.
template <class Bits>
void pad_rows(const PadOp& op, const Tensor& x, const Tensor& result, Bits value) {
  const int64_t size = x.size(-1);
  const int64_t length = result.size(-1);
  const int64_t before = op.before.back();
  const int64_t first = std::max<int64_t>(before, 0);
  const int64_t last = std::min(before + size, length);
  const auto border = static_cast<Border>(op.border);
  const Scratch<int64_t> starts(result.numel() / length);
  locate_rows(op, x, result, starts.data());
  parallel_for(result.numel() / length, grain_for(length),
               [=, &x, &result, &starts](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   Bits* out = elements<Bits>(result) + row * length;
                   if (starts[row] == kOutside) {
                     for (int64_t i = 0; i < length; ++i)
                       std::memcpy(out + i, &value, sizeof(Bits));
                     continue;
                   }
                   const Bits* in = elements<Bits>(x) + starts[row];
                   const auto fill_edge = [&](int64_t from, int64_t to) {
                     for (int64_t i = from; i < to; ++i) {
                       const int64_t source = source_of(i - before, size, border);
                       std::memcpy(out + i, source == kOutside ? &value : in + source,
                                   sizeof(Bits));
                     }
                   };
                   fill_edge(0, first);
                   std::memcpy(out + first, in + (first - before), (last - first) * sizeof(Bits));
                   fill_edge(last, length);
                 }
               });
}

void pad_kernel(const Launch& launch) {
  const auto& op = attributes_of<PadOp>(launch);
  const Tensor& result = launch.results[0];
  Tensor x = launch.inputs[0];
  const Tensor value = allocate_tensor({}, result.dtype());
  with_type(result.dtype(), [&]<class T>(T) { *elements<T>(value) = op.value.to<T>(); });
  if (result.numel() == 0 || x.numel() == 0) return copy_elements(result, value);
  if (x.dim() == 0) return copy_elements(result, x);
  if (x.stride(-1) != 1) {
    x = allocate_tensor(sizes_of(x), x.dtype());
    copy_elements(x, launch.inputs[0]);
  }
  with_bits(x.dtype(), [&]<class Bits>(Bits bits) {
    std::memcpy(&bits, elements<char>(value), sizeof(Bits));
    pad_rows(op, x, result, bits);
  });
}

[[maybe_unused]] const bool kKernels = register_cpu_kernel<PadOp>(&pad_kernel);

}  // namespace
}  // namespace keen::detail
