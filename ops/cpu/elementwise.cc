// Feeds the elementwise loops from tensors of any strides and dtypes.

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/bool_loops.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/elementwise_loops.h>
#include <keen/ops/cpu/shortcut.h>
#include <keen/ops/cpu/streaming.h>
#include <keen/ops/cpu/walk.h>
#include <keen/ops/primitives/elementwise.h>

#include <algorithm>

namespace keen::detail {
namespace {

/// The elements in a buffer.
constexpr int64_t kBlock = 512;

/// One array of a Walk, as a loop needs it. One that is strided, or not of the loop's dtype, goes
/// through a buffer a block at a time.
class Lane {
 public:
  Lane() = default;
  /// Array 0 is the result.
  Lane(const Tensor& tensor, size_t array, const Walk& walk, const Walk::Cells& cells,
       Dtype compute)
      : data_(elements<char>(tensor)),
        bytes_(tensor.element_size()),
        computed_bytes_(static_cast<int64_t>(element_size(compute))),
        step_(walk.strides(0)[array]),
        array_(array),
        cells_(&cells),
        is_dense_(step_ == cells.count),
        is_repeated_(step_ == 0 && array > 0) {
    for (int64_t cell = 1; cell < cells.count; ++cell) {
      is_dense_ = is_dense_ && cells.offsets[cell][array] == cell;
      is_repeated_ = is_repeated_ && cells.offsets[cell][array] == 0;
    }
    is_buffered_ = tensor.dtype() != compute || !(is_dense_ || is_repeated_);
    convert_ = array == 0 ? converter(tensor.dtype(), compute) : converter(compute, tensor.dtype());
  }

  bool is_buffered() const { return is_buffered_; }
  bool is_repeated() const { return is_repeated_; }
  int64_t element_bytes() const { return bytes_; }
  char* at(int64_t offset, int64_t row) const { return data_ + (offset + row * step_) * bytes_; }

  /// `rows` rows of a run from `first`. The buffer must hold what the call before left there.
  const void* read(int64_t offset, int64_t first, int64_t rows, char* buffer) const {
    if (!is_buffered()) return at(offset, first);
    if (step_ == 0 && first > 0) return buffer;
    if (is_dense_ || is_repeated_) {
      convert_(buffer, 1, at(offset, first), 1, is_repeated_ ? 1 : rows * cells_->count);
      return buffer;
    }
    for (int64_t cell = 0; cell < cells_->count; ++cell) {
      convert_(buffer + cell * computed_bytes_, cells_->count,
               at(offset + cells_->offsets[cell][array_], first), step_, rows);
    }
    return buffer;
  }

  void write(int64_t offset, int64_t first, int64_t rows, const char* buffer) const {
    if (is_dense_) return convert_(at(offset, first), 1, buffer, 1, rows * cells_->count);
    for (int64_t cell = 0; cell < cells_->count; ++cell) {
      convert_(at(offset + cells_->offsets[cell][array_], first), step_,
               buffer + cell * computed_bytes_, cells_->count, rows);
    }
  }

  /// Converts `rows` whole runs, `stride` apart, to or from a buffer in which they have no gaps.
  void move_runs(int64_t offset, int64_t count, int64_t rows, int64_t stride, char* buffer) const {
    if (stride == count * step_) count *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row, buffer += count * computed_bytes_) {
      char* run = at(offset + row * stride, 0);
      array_ == 0 ? convert_(run, step_, buffer, 1, count) : convert_(buffer, 1, run, step_, count);
    }
  }

 private:
  char* data_ = nullptr;
  int64_t bytes_ = 0;
  int64_t computed_bytes_ = 0;
  int64_t step_ = 0;
  size_t array_ = 0;
  const Walk::Cells* cells_ = nullptr;
  bool is_dense_ = false;
  bool is_repeated_ = false;
  bool is_buffered_ = false;
  Converter convert_ = nullptr;
};

/// Looks at every pair before anything is written, so that a failed op in place changes nothing.
void check_integer_division(const Launch& launch) {
  const DimSpan sizes = sizes_of(launch.results[0]);
  const std::array pair{allocate_tensor(sizes, kInt64), allocate_tensor(sizes, kInt64)};
  for (size_t i = 0; i < pair.size(); ++i) copy_elements(pair[i], launch.inputs[i]);
  const int64_t* a = elements<int64_t>(pair[0]);
  const int64_t* b = elements<int64_t>(pair[1]);
  for (int64_t i = 0, count = pair[0].numel(); i < count; ++i) {
    if (b[i] != 0 && (b[i] != -1 || a[i] != INT64_MIN)) continue;
    fail(ErrorKind::kValue, launch.op.name, "cannot divide the integer {} by {}{}", a[i], b[i],
         b[i] == 0 ? "" : ": the result overflows");
  }
}

/// For arrays that need no buffer. Runs may be short, so little lies between two of them.
void run_directly(const Walk& walk, int64_t cells, std::span<const Lane> lanes, Loop loop,
                  unsigned repeated) {
  const auto run = [&](const Walk::PerArray& offsets, int64_t count, int64_t rows) {
    std::array<char*, Walk::kMaxArrays> next{};
    Walk::PerArray steps{};
    for (size_t i = 0; i < lanes.size(); ++i) {
      next[i] = lanes[i].at(offsets[i], 0);
      if (rows > 1) steps[i] = walk.strides(1)[i] * lanes[i].element_bytes();
    }
    for (int64_t row = 0; row < rows; ++row) {
      const void* const operands[] = {next[1] + row * steps[1], next[2] + row * steps[2],
                                      next[3] + row * steps[3]};
      loop(next[0] + row * steps[0], operands, repeated, count * cells);
    }
  };
  parallel_for(walk.count(), kGrain / cells,
               [&](int64_t begin, int64_t end) { walk.for_each_block(begin, end, run); });
}

/// For short runs that need buffers: several go through the loop together.
void run_joined(const Walk& walk, std::span<const Lane> lanes, Loop loop) {
  const auto run = [&](const Walk::PerArray& offsets, int64_t count, int64_t rows) {
    alignas(64) char buffers[kMaxOperands + 1][kBlock * sizeof(double)];
    const void* const operands[] = {buffers[1], buffers[2], buffers[3]};
    const Walk::PerArray& strides = walk.strides(1);
    for (int64_t done = 0, some = 0; done < rows; done += some) {
      some = std::min(kBlock / count, rows - done);
      const auto move = [&](size_t i) {
        lanes[i].move_runs(offsets[i] + done * strides[i], count, some, strides[i], buffers[i]);
      };
      for (size_t i = 1; i < lanes.size(); ++i) {
        if (done == 0 || strides[i] != 0) move(i);
      }
      loop(buffers[0], operands, 0, some * count);
      move(0);
    }
  };
  parallel_for(walk.count(), kGrain,
               [&](int64_t begin, int64_t end) { walk.for_each_block(begin, end, run); });
}

/// Runs `loop`, which computes in `compute`, on all the elements.
void run_loop(const Launch& launch, Loop loop, Dtype compute) {
  const Tensor& result = launch.results[0];
  const size_t arity = launch.inputs.size();
  std::array<Shape, kMaxOperands + 1> strides;
  strides[0] = strides_of(result);
  for (size_t i = 0; i < arity; ++i) {
    const Tensor& input = launch.inputs[i];
    strides[i + 1] = broadcast_strides(sizes_of(input), strides_of(input), sizes_of(result));
  }
  Walk walk(sizes_of(result), std::span(strides).first(arity + 1));
  const Walk::Cells cells = walk.take_cells();

  std::array<Lane, kMaxOperands + 1> lanes;
  unsigned repeated = 0;
  bool buffered = false;
  for (size_t i = 0; i <= arity; ++i) {
    lanes[i] = Lane(i == 0 ? result : launch.inputs[i - 1], i, walk, cells, compute);
    if (i > 0 && lanes[i].is_repeated()) repeated |= 1U << (i - 1);
    buffered = buffered || lanes[i].is_buffered();
  }
  if (!buffered)
    return run_directly(walk, cells.count, std::span(lanes).first(arity + 1), loop, repeated);
  if (cells.count == 1 && walk.rank() > 1 && walk.size(0) <= kBlock / 4)
    return run_joined(walk, std::span(lanes).first(arity + 1), loop);

  const auto run = [&](const Walk::PerArray& offsets, int64_t count) {
    alignas(64) char buffers[kMaxOperands + 1][kBlock * sizeof(double)];
    const int64_t block = cells.count == 1 ? kBlock : kBlock / cells.count;
    for (int64_t done = 0; done < count; done += block) {
      const int64_t rows = std::min(block, count - done);
      const void* operands[kMaxOperands];
      for (size_t i = 1; i <= arity; ++i)
        operands[i - 1] = lanes[i].read(offsets[i], done, rows, buffers[i]);
      const Lane& out = lanes[0];
      loop(out.is_buffered() ? buffers[0] : out.at(offsets[0], done), operands, repeated,
           rows * cells.count);
      if (out.is_buffered()) out.write(offsets[0], done, rows, buffers[0]);
    }
  };
  walk.for_each_run_in_parallel(run, cells.count);
}

void elementwise_kernel(const Launch& launch) {
  const auto& op = static_cast<const ElementwiseOp&>(launch.op);
  const Dtype common = operand_dtype(op, launch.inputs);
  const Dtype compute = info(common).compute;
  // A comparison sees each operand as a narrow float would hold it, so that half(0.1) == 0.1.
  for (size_t i = 0; i < op.arity && op.rule == DtypeRule::kPredicate && is_narrow_float(common);
       ++i) {
    if (launch.inputs[i].dtype() == common) continue;
    const Tensor rounded = allocate_tensor(sizes_of(launch.inputs[i]), common);
    copy_elements(rounded, launch.inputs[i]);
    const std::array pair{i == 0 ? &rounded : &launch.inputs[0],
                          i == 1 ? &rounded : &launch.inputs[1]};
    return elementwise_kernel({op, launch.attributes, Inputs(pair), launch.results});
  }
  if (common == kBool && op.arity <= 2) return run_loop(launch, loop_for_bools(op), kBool);
  if (op.is(kDivides) && compute == kInt64) check_integer_division(launch);
  run_loop(launch, op.loops[static_cast<size_t>(compute)], compute);
}

/// Asks for `count` bytes that lie some way past `at`, unless they pass `end`. The processor's own
/// prefetcher stops at each page.
void fetch_ahead(const void* memory, int64_t at, int64_t count, int64_t end) {
  constexpr int64_t kAhead = 2048;
  constexpr int64_t kLine = 64;
  if (at + kAhead + count > end) return;
  for (int64_t line = 0; line < count; line += kLine)
    __builtin_prefetch(static_cast<const char*>(memory) + at + kAhead + line);
}

[[maybe_unused]] const bool kKernels = [] {
  install_float32_loops();
  install_float64_loops();
  install_int64_loops();
  for_each_elementwise_op([]<class Def>(Def) {
    register_kernel(op_of<Def>(), kCPU, &elementwise_kernel);
    if (Def::kRule != DtypeRule::kPredicate && Def::kRule != DtypeRule::kSelect &&
        !op_of<Def>().is(kDivides)) {
      op_of<Def>().shortcut = &shortcut<Def::kArity>;
    }
  });
  return true;
}();

}  // namespace

void run_in_parallel(Loop loop, const Header& result, const void* const* operands, size_t arity,
                     unsigned repeated) {
  const auto bytes = static_cast<int64_t>(element_size(result.dtype));
  char* out = static_cast<char*>(result.data);
  const auto compute = [&](void* to, int64_t first, int64_t count) {
    const void* parts[kMaxOperands];
    for (size_t i = 0; i < arity; ++i)
      parts[i] =
          static_cast<const char*>(operands[i]) + ((repeated >> i & 1) != 0 ? 0 : first * bytes);
    loop(to, parts, repeated, count);
  };
  const bool streams = outgrows_cache(word(result.numel) * bytes) &&
                       std::count(operands, operands + arity, out) == 0;
  parallel_for(word(result.numel), kGrain, [&](int64_t begin, int64_t end) {
    if (!streams) return compute(out + begin * bytes, begin, end - begin);
    // Small, so that fetching, computing and storing overlap.
    alignas(64) char block[1024];
    const int64_t length = std::ssize(block) / bytes;
    const bool prefetches = gains_from_prefetching();
    const Streamer streamer;
    for (int64_t first = begin, count = 0; first < end; first += count) {
      count = std::min(length - first % length, end - first);
      for (size_t i = 0; prefetches && i < arity; ++i) {
        if ((repeated >> i & 1) == 0)
          fetch_ahead(operands[i], first * bytes, std::ssize(block), end * bytes);
      }
      compute(block, first, count);
      streamer.copy(out + first * bytes, block, count * bytes);
    }
  });
}

Tensor allocate_large_like(const Header& model, uint8_t flags) {
  Tensor result = allocate_tensor(model.sizes(), model.strides(), model.dtype, kCPU);
  header_of(result).flags |= flags;
  return result;
}

}  // namespace keen::detail
