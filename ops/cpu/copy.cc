#include <keen/ops/cpu/copy.h>

#include <keen/core/storage.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/streaming.h>
#include <keen/ops/cpu/transpose.h>
#include <keen/ops/cpu/walk.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace keen::detail {
namespace {

/// Copies where the destination is dense along dimension 0 of the walk and the source along
/// `across`.
template <class T>
void copy_transposed(Walk walk, size_t across, T* to, const T* from) {
  constexpr int64_t kTile = 64;
  const int64_t rows = walk.size(across);
  const int64_t columns = walk.size(0);
  const int64_t to_stride = walk.strides(across)[0];
  const int64_t from_stride = walk.strides(0)[1];
  const int64_t bands = divide_up(rows, kTile);
  const bool streams = outgrows_cache(walk.count() * sizeof(T));
  walk.skip(0);
  walk.skip(across);
  const auto copy_band = [&](int64_t band, const Walk::PerArray& offsets) {
    const int64_t r = band * kTile;
    const int64_t height = std::min(kTile, rows - r);
    std::optional<Streamer> streamer;
    if (streams) streamer.emplace();
    for (int64_t c = 0; c < columns; c += kTile) {
      const int64_t width = std::min(kTile, columns - c);
      const T* source = from + offsets[1] + c * from_stride + r;
      T* target = to + offsets[0] + r * to_stride + c;
      if (!streamer) {
        transpose_block(height, width, source, from_stride, target, to_stride);
        continue;
      }
      // The next tile's runs are too short and too far apart for the processor to foresee.
      for (int64_t i = kTile; i < std::min(2 * kTile, columns - c); ++i) {
        for (int64_t j = 0; j < height; j += 64 / sizeof(T))
          __builtin_prefetch(source + i * from_stride + j);
      }
      alignas(64) T tile[kTile * kTile];
      transpose_block(height, width, source, from_stride, tile, kTile);
      for (int64_t i = 0; i < height; ++i)
        streamer->copy(target + i * to_stride, tile + i * kTile, width * sizeof(T));
    }
  };
  const int64_t grain = grain_for(std::min(kTile, rows) * columns);
  parallel_for(walk.count() * bands, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      walk.for_each_run(
          task / bands, task / bands + 1,
          [&](const Walk::PerArray& offsets, int64_t) { copy_band(task % bands, offsets); });
    }
  });
}

/// Dense runs of kBytes to twice that, each in two moves that may overlap.
template <int64_t kBytes>
void copy_short_runs(const Walk& walk, int64_t size, char* to, const char* from) {
  const auto copy = [&](const Walk::PerArray& offsets, int64_t, int64_t rows) {
    const int64_t last = walk.size(0) * size - kBytes;
    const int64_t to_stride = walk.strides(1)[0] * size;
    const int64_t from_stride = walk.strides(1)[1] * size;
    char* const out = to + offsets[0] * size;
    const char* const in = from + offsets[1] * size;
    for (int64_t row = 0; row < rows; ++row) {
      std::memmove(out + row * to_stride, in + row * from_stride, kBytes);
      std::memmove(out + row * to_stride + last, in + row * from_stride + last, kBytes);
    }
  };
  const int64_t length = walk.size(0);
  parallel_for(walk.count() / length, grain_for(length), [&](int64_t begin, int64_t end) {
    walk.for_each_block(begin * length, end * length, copy);
  });
}

void copy_kernel(const Launch& launch) {
  copy_elements(launch.results[0], launch.inputs[launch.inputs.size() - 1]);
}

void flip_kernel(const Launch& launch) { copy_elements(launch.results[0], flipped(launch)); }

void triangle_kernel(const Launch& launch) {
  const auto& op = attributes_of<TriangleOp>(launch);
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  const Arranged x(launch.inputs[0]);
  const int64_t rows = result.size(-2);
  const int64_t columns = result.size(-1);
  const int64_t bytes = result.element_size();
  parallel_for(result.numel() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t edge =
          std::clamp<int64_t>(row % rows + op.diagonal + (op.upper ? 0 : 1), 0, columns);
      const int64_t left = row * columns * bytes;
      const int64_t right = left + edge * bytes;
      char* out = elements<char>(result);
      std::memset(out + (op.upper ? left : right), 0, (op.upper ? edge : columns - edge) * bytes);
      const int64_t kept = op.upper ? right : left;
      std::memcpy(out + kept, x.data<char>() + kept, (op.upper ? columns - edge : edge) * bytes);
    }
  });
}

void cat_kernel(const Launch& launch) {
  const int64_t dim = attributes_of<CatOp>(launch).dim;
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  Strided part{elements<char>(result), result.dtype(), strides_of(result)};
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const Tensor& input = launch.inputs[i];
    copy_elements(sizes_of(input), part, input);
    part.data = static_cast<char*>(part.data) +
                size_of(input, dim) * stride_of(result, dim) * result.element_size();
  }
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<CloneOp>(&copy_kernel) && register_cpu_kernel<CopyOp>(&copy_kernel) &&
    register_cpu_kernel<FlipOp>(&flip_kernel) && register_cpu_kernel<CatOp>(&cat_kernel) &&
    register_cpu_kernel<TriangleOp>(&triangle_kernel);

}  // namespace

void copy_elements(DimSpan sizes, const Strided& destination, const Tensor& source) {
  const std::array strides{destination.strides,
                           broadcast_strides(sizes_of(source), strides_of(source), sizes)};
  Walk walk(sizes, strides);
  if (walk.count() == 0) return;
  const Walk::PerArray& steps = walk.strides(0);
  if (destination.dtype == source.dtype() && steps[0] == 1 && steps[1] > 1 && walk.size(0) >= 4) {
    for (size_t across = 1; across < walk.rank(); ++across) {
      if (walk.strides(across)[1] != 1 || walk.size(0) * walk.size(across) < 64) continue;
      return with_bits(source.dtype(), [&]<class T>(T) {
        copy_transposed(walk, across, static_cast<T*>(destination.data), elements<T>(source));
      });
    }
  }
  char* to = static_cast<char*>(destination.data);
  const char* from = elements<char>(source);
  if (const int64_t bytes = walk.size(0) * source.element_size();
      destination.dtype == source.dtype() && steps[0] == 1 && steps[1] == 1 && walk.rank() > 1 &&
      walk.size(1) >= 8 && bytes >= 8 && bytes <= 32) {
    return (bytes < 16 ? copy_short_runs<8> : copy_short_runs<16>)(walk, source.element_size(), to,
                                                                   from);
  }
  Converter run = converter(destination.dtype, source.dtype());
  alignas(8) char value[8];
  if (source.numel() == 1) {
    run(value, 1, from, 1, 1);
    from = value;
    run = converter(destination.dtype, destination.dtype);
  }
  const auto to_size = static_cast<int64_t>(element_size(destination.dtype));
  const int64_t from_size = source.element_size();
  walk.for_each_long_run([&](const Walk::PerArray& offsets, int64_t count) {
    run(to + offsets[0] * to_size, steps[0], from + offsets[1] * from_size, steps[1], count);
  });
}

void copy_elements(const Tensor& destination, const Tensor& source) {
  copy_elements(sizes_of(destination),
                {elements<char>(destination), destination.dtype(), strides_of(destination)},
                source);
}

Tensor flipped(const Launch& launch) {
  const Header& x = header_of(launch.inputs[0]);
  const uint32_t mask = dimension_mask(FlipOp::kName, attributes_of<FlipOp>(launch).dims, x.rank);
  Shape strides = x.strides();
  Dim last = 0;
  for (size_t dim = 0; dim < x.rank; ++dim) {
    if ((mask >> dim & 1) == 0) continue;
    last += (x.sizes()[dim] - 1) * strides[dim];
    strides[dim] = -strides[dim];
  }
  return new_alias(x, x.sizes(), strides, last);
}

void fill_zeros(const Tensor& dense) {
  char* data = elements<char>(dense);
  parallel_for(dense.numel() * dense.element_size(), 16 * kGrain,
               [&](int64_t begin, int64_t end) { std::memset(data + begin, 0, end - begin); });
}

void fill_elements(const Tensor& destination, double value) {
  const Tensor number = allocate_tensor({}, kFloat64);
  *elements<double>(number) = value;
  copy_elements(destination, number);
}

Arranged::Arranged(const Tensor& tensor) : original_(tensor) {
  if (tensor.is_contiguous()) return;
  copy_ = allocate_tensor(sizes_of(tensor), tensor.dtype());
  copy_elements(copy_, tensor);
}

Arranged::Arranged(const Tensor& tensor, const Ints& order) : original_(tensor) {
  const DimSpan sizes = sizes_of(tensor);
  const Shape strides = strides_in_order(sizes, order);
  bool fits = true;
  for (size_t i = 0; i < sizes.size(); ++i) {
    fits = fits && (same(sizes[i], 1) || same(strides[i], strides_of(tensor)[i]));
  }
  if (fits) return;
  copy_ = allocate_tensor(sizes, strides, tensor.dtype(), kCPU);
  copy_elements(copy_, tensor);
}

Arranged Arranged::computed(const Tensor& tensor) {
  Arranged result(tensor);
  const Dtype compute = info(tensor.dtype()).compute;
  if (compute == tensor.dtype()) return result;
  result.copy_ = allocate_tensor(sizes_of(tensor), compute);
  copy_elements(result.copy_, tensor);
  return result;
}

void Arranged::write_back() const {
  if (copy_.defined()) copy_elements(original_, copy_);
}

}  // namespace keen::detail
