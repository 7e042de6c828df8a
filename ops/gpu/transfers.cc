// The kernel of clone() and copy_(), within a GPU, between two, and to and from the host. The
// driver moves runs of bytes; strides and dtypes are seen to on either side.

#include <keen/core/storage.h>
#include <keen/device/card.h>
#include <keen/device/drivers.h>
#include <keen/device/usage.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>
#include <keen/ops/primitives/copies.h>

namespace keen::detail::gpu {
namespace {

/// Pageable memory up to this size goes through a pinned block, so that the host does not wait for
/// the stream. For more, pinning would cost more than the wait.
constexpr int64_t kLargestStaged = int64_t{32} << 20;

bool has_no_gaps(const Tensor& x) {
  return x.is_contiguous() || is_dense(sizes_of(x), strides_of(x));
}

/// Whether the two are the same run of bytes.
bool lie_alike(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || !same(sizes_of(a), sizes_of(b))) return false;
  return (a.is_contiguous() && b.is_contiguous()) ||
         (same(strides_of(a), strides_of(b)) && has_no_gaps(a));
}

Tensor like(const Tensor& x, Device device, Allocator* allocator) {
  const DimSpan sizes = sizes_of(x);
  return new_tensor(sizes, has_no_gaps(x) ? Shape(strides_of(x)) : row_major_strides(sizes),
                    x.dtype(), device, allocator);
}

Tensor like(const Tensor& x, Device device) {
  return like(x, device, backend_for(device).allocator());
}

void move_bytes(const Tensor& to, const Tensor& from) {
  const int64_t bytes = word(extent(sizes_of(from), strides_of(from))) * from.element_size();
  running_queue().copy(header_of(to).data, to.device(), header_of(from).data, from.device(), bytes);
}

/// Waits for a copy to or from pageable memory. If the wait fails, the copy may be under way, so
/// the memory is kept until one succeeds.
void finish_with(GpuQueue& queue, const Tensor& pageable) {
  try {
    queue.finish();
  } catch (...) {
    DriverObjects held{std::make_shared<Tensor>(pageable)};
    gpu_of(queue.device()).discard(held);
    throw;
  }
}

/// Brings `source`, with whatever gaps it has, to the device of `destination`.
void receive(const Tensor& destination, const Tensor& source) {
  if (lie_alike(destination, source)) return move_bytes(destination, source);
  const Tensor bytes =
      temporary(Shape{extent(sizes_of(source), strides_of(source))}, source.dtype());
  move_bytes(bytes, source);
  copy(destination, new_alias(header_of(bytes), sizes_of(source), strides_of(source), 0));
}

void upload(const Tensor& destination, const Tensor& source) {
  const bool is_large = source.numel() * source.element_size() > kLargestStaged;
  GpuQueue& queue = running_queue();
  Allocator* pinned = backend_for(queue.device()).pinned_allocator();
  Tensor staged = source;
  if (!has_no_gaps(source) || !(source.is_pinned() || is_large)) {
    staged = is_large || pinned == nullptr ? like(source, kCPU) : like(source, kCPU, pinned);
    copy_elements(staged, source);
  }
  // The driver does not promise to have read even pageable memory when it returns.
  const auto protect_staged = [&] {
    staged.is_pinned() ? note_use(queue, queue.issue_ticket(), staged, Access::kRead)
                       : finish_with(queue, staged);
  };
  try {
    receive(destination, staged);
  } catch (...) {
    // The bytes may be under way, if it is their conversion that has failed.
    protect_staged();
    throw;
  }
  protect_staged();
}

void download(const Tensor& destination, const Tensor& source) {
  GpuQueue& queue = running_queue();
  const Tensor landing = has_no_gaps(destination) ? destination : like(destination, kCPU);
  if (lie_alike(landing, source)) {
    move_bytes(landing, source);
  } else {
    const Tensor ready = like(landing, queue.device());
    copy(ready, source);
    move_bytes(landing, ready);
  }
  if (landing.is_pinned()) return;
  finish_with(queue, landing);
  throw_unheld_failure();
  if (!landing.is_same(destination)) copy_elements(destination, landing);
}

/// The host converts, for a device that could not.
bool needs_float64(const Tensor& on_host) {
  return on_host.is_cpu() && on_host.dtype() == kFloat64 &&
         !running_queue().properties().has_float64;
}

void copy_kernel(const Launch& launch) {
  const Tensor& destination = launch.results[0];
  const Tensor& source = launch.inputs[launch.inputs.size() - 1];
  if (destination.numel() == 0) return;
  if (needs_float64(destination)) {
    // A pinned one has been ordered with the queue, and not with the host.
    await(destination, Access::kReplace);
    const Tensor narrow = allocate_tensor(sizes_of(source), source.dtype());
    download(narrow, source);
    return copy_elements(destination, narrow);
  }
  if (needs_float64(source) && source.numel() > 1) {
    const Tensor narrow = allocate_tensor(sizes_of(source), destination.dtype());
    copy_elements(narrow, source);
    return upload(destination, narrow);
  }
  if (destination.is_cpu()) return download(destination, source);
  if (source.device() == destination.device() || (source.is_cpu() && source.numel() == 1))
    return copy(destination, source);
  source.is_cpu() ? upload(destination, source) : receive(destination, source);
}

[[maybe_unused]] const bool kKernels = register_gpu_kernel(op_of<CloneOp>(), &copy_kernel) &&
                                       register_gpu_kernel(op_of<CopyOp>(), &copy_kernel);

}  // namespace
}  // namespace keen::detail::gpu
