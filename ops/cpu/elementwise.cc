// Feeds the elementwise loops from tensors of any strides and dtypes.

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/elementwise_loops.h>
#include <keen/ops/cpu/shortcut.h>
#include <keen/ops/cpu/walk.h>
#include <keen/ops/primitives/elementwise.h>

#include <algorithm>

namespace keen::detail {
namespace {

/// One array of a Walk, as a loop needs it. One that is strided, or not of the loop's dtype, goes
/// through a buffer a block at a time.
struct Lane {
  char* data;
  int64_t element_bytes;
  int64_t step;
  Converter convert;

  char* at(int64_t offset, int64_t i) const { return data + (offset + i * step) * element_bytes; }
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

void elementwise_kernel(const Launch& launch) {
  const auto& op = static_cast<const ElementwiseOp&>(launch.op);
  const Tensor& result = launch.results[0];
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
  const Loop loop = op.loops[static_cast<size_t>(compute)];
  if (op.is(kDivides) && compute == kInt64) check_integer_division(launch);

  std::array<Shape, kMaxOperands + 1> strides;
  strides[0] = strides_of(result);
  for (size_t i = 0; i < op.arity; ++i) {
    const Tensor& input = launch.inputs[i];
    strides[i + 1] = broadcast_strides(sizes_of(input), strides_of(input), sizes_of(result));
  }
  const Walk walk(sizes_of(result), std::span(strides).first(op.arity + 1));

  std::array<Lane, kMaxOperands + 1> lanes{};
  unsigned repeated = 0;
  bool buffered = false;
  for (size_t i = 0; i <= op.arity; ++i) {
    const Tensor& tensor = i == 0 ? result : launch.inputs[i - 1];
    const int64_t step = walk.strides(0)[i];
    lanes[i] = {elements<char>(tensor), tensor.element_size(), step, nullptr};
    if (i > 0 && step == 0) repeated |= 1U << (i - 1);
    if (tensor.dtype() == compute && step <= 1) continue;
    lanes[i].convert =
        i == 0 ? converter(tensor.dtype(), compute) : converter(compute, tensor.dtype());
    buffered = true;
  }

  walk.for_each_run_in_parallel([&](const Walk::PerArray& offsets, int64_t count) {
    constexpr int64_t kBlock = 512;
    alignas(64) std::byte buffers[kMaxOperands + 1][kBlock * sizeof(double)];
    const int64_t block = buffered ? kBlock : count;
    for (int64_t done = 0; done < count; done += block) {
      const int64_t length = std::min(block, count - done);
      const void* operands[kMaxOperands];
      for (size_t i = 1; i <= op.arity; ++i) {
        const Lane& lane = lanes[i];
        operands[i - 1] = lane.at(offsets[i], done);
        if (lane.convert == nullptr) continue;
        lane.convert(buffers[i], 1, operands[i - 1], lane.step, lane.step == 0 ? 1 : length);
        operands[i - 1] = buffers[i];
      }
      void* out = lanes[0].at(offsets[0], done);
      loop(lanes[0].convert != nullptr ? buffers[0] : out, operands, repeated, length);
      if (lanes[0].convert != nullptr) lanes[0].convert(out, lanes[0].step, buffers[0], 1, length);
    }
  });
}

[[maybe_unused]] const bool kKernels = [] {
  install_elementwise_loops();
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
  parallel_for(word(result.numel), kGrain, [&](int64_t begin, int64_t end) {
    const size_t skip = begin * element_size(result.dtype);
    const void* parts[kMaxOperands];
    for (size_t i = 0; i < arity; ++i) {
      parts[i] = static_cast<const char*>(operands[i]) + ((repeated >> i & 1) != 0 ? 0 : skip);
    }
    loop(static_cast<char*>(result.data) + skip, parts, repeated, end - begin);
  });
}

Tensor allocate_large_like(const Header& model, uint8_t flags) {
  Tensor result = allocate_tensor(model.sizes(), model.strides(), model.dtype, kCPU);
  header_of(result).flags |= flags;
  return result;
}

}  // namespace keen::detail
