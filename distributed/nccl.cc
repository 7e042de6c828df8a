#include <keen/distributed/nccl.h>

#include <keen/core/fail.h>
#include <keen/device/cuda/library.h>
#include <keen/device/gpu.h>
#include <nccl.h>

namespace keen::detail {
namespace {

using distributed::ReduceOp;

struct Nccl {
  cuda::Library library{"libnccl.so.2"};
  KEEN_IMPORT(ncclGetUniqueId);
  KEEN_IMPORT(ncclCommInitRank);
  KEEN_IMPORT(ncclCommGetAsyncError);
  KEEN_IMPORT(ncclGetErrorString);
  KEEN_IMPORT(ncclGetLastError);
  KEEN_IMPORT(ncclAllReduce);
  KEEN_IMPORT(ncclBroadcast);
  KEEN_IMPORT(ncclAllGather);
  KEEN_IMPORT(ncclReduceScatter);
  KEEN_IMPORT(ncclSend);
  KEEN_IMPORT(ncclRecv);
  KEEN_IMPORT(ncclGroupStart);
  KEEN_IMPORT(ncclGroupEnd);
};

const Nccl& nccl() {
  static const auto* const table = new Nccl;
  if (!table->library.usable()) fail(ErrorKind::kDevice, "nccl", "{}", table->library.problem());
  return *table;
}

void check(ncclResult_t result, const char* function) {
  if (result == ncclSuccess) return;
  fail(ErrorKind::kDevice, "nccl", "{} has failed: {}: {}", function,
       nccl().ncclGetErrorString(result), nccl().ncclGetLastError(nullptr));
}

#define KEEN_NCCL(function, ...) check(nccl().function(__VA_ARGS__), #function)

/// Of those that reduced_as() gives.
ncclDataType_t type_of(Dtype dtype) {
  switch (dtype) {
    case kFloat16: return ncclFloat16;
    case kBFloat16: return ncclBfloat16;
    case kFloat32: return ncclFloat32;
    case kFloat64: return ncclFloat64;
    case kInt64: return ncclInt64;
    case kInt32: return ncclInt32;
    case kInt8: return ncclInt8;
    default: return ncclUint8;
  }
}

ncclRedOp_t operator_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::kProduct: return ncclProd;
    case ReduceOp::kMin: return ncclMin;
    case ReduceOp::kMax: return ncclMax;
    default: return ncclSum;
  }
}

class NcclLink final : public GpuLink {
 public:
  NcclLink(const Ranks& ranks, Device device, const ncclUniqueId& id)
      : size_(static_cast<int>(ranks.size())), device_(device) {
    // It takes the device from the context, which is current inside a kernel.
    check(nccl().ncclCommInitRank(&communicator_, size_, id, static_cast<int>(ranks.rank)),
          "ncclCommInitRank, which needs a GPU for each rank,");
  }

  std::function<bool()> enqueue(const CollectiveOp& call, const Tensor& x,
                                const Tensor& result) override {
    if (x.device() != device_) {
      fail(ErrorKind::kDevice, call.name(),
           "the tensor is on {}, but this rank has joined the group with {}", x.device(), device_);
    }
    GpuQueue& queue = running_queue();
    if (x.numel() > 0) launch(call, x, result, static_cast<cudaStream_t>(queue.native_handle()));
    return [this, &queue, ticket = queue.issue_ticket()] {
      ncclResult_t state = ncclSuccess;
      KEEN_NCCL(ncclCommGetAsyncError, communicator_, &state);
      check(state, "a transfer between GPUs");
      return queue.poll(ticket);
    };
  }

 private:
  void launch(const CollectiveOp& call, const Tensor& x, const Tensor& result,
              cudaStream_t stream) const {
    const auto* in = static_cast<const char*>(header_of(x).data);
    auto* out = static_cast<char*>(header_of(result).data);
    const auto bytes = static_cast<size_t>(x.nbytes());
    const auto count = static_cast<size_t>(result.numel());
    const ncclDataType_t type = type_of(x.dtype());
    const ncclRedOp_t op = operator_of(call.reduce_op());
    const auto to = static_cast<int>(call.to);
    const auto from = static_cast<int>(call.from);
    switch (call.kind) {
      case CollectiveOp::kBroadcast:
        return KEEN_NCCL(ncclBroadcast, in, out, bytes, ncclUint8, from, communicator_, stream);
      case CollectiveOp::kAllGather:
        return KEEN_NCCL(ncclAllGather, in, out, bytes, ncclUint8, communicator_, stream);
      case CollectiveOp::kReduceScatter:
        return KEEN_NCCL(ncclReduceScatter, in, out, count, type, op, communicator_, stream);
      case CollectiveOp::kAllToAll:
        KEEN_NCCL(ncclGroupStart);
        for (int peer = 0; peer < size_; ++peer) {
          const size_t part = bytes / size_;
          KEEN_NCCL(ncclSend, in + peer * part, part, ncclUint8, peer, communicator_, stream);
          KEEN_NCCL(ncclRecv, out + peer * part, part, ncclUint8, peer, communicator_, stream);
        }
        return KEEN_NCCL(ncclGroupEnd);
      case CollectiveOp::kExchange:
        KEEN_NCCL(ncclGroupStart);
        if (to >= 0) KEEN_NCCL(ncclSend, in, bytes, ncclUint8, to, communicator_, stream);
        if (from >= 0) KEEN_NCCL(ncclRecv, out, bytes, ncclUint8, from, communicator_, stream);
        return KEEN_NCCL(ncclGroupEnd);
      default: return KEEN_NCCL(ncclAllReduce, in, out, count, type, op, communicator_, stream);
    }
  }

  int size_;
  Device device_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::string nccl_path() { return nccl().library.path(); }

std::unique_ptr<GpuLink> start_nccl(const Ranks& ranks, Device device,
                                    const std::function<void(std::span<char>)>& broadcast) {
  nccl();
  ncclUniqueId id{};
  if (ranks.rank == 0) KEEN_NCCL(ncclGetUniqueId, &id);
  broadcast(id.internal);
  return std::make_unique<NcclLink>(ranks, device, id);
}

}  // namespace keen::detail
