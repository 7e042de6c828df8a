#include <keen/distributed/mpi/transfers.h>

#include <cstring>

namespace keen::detail::mpi {
namespace {

using distributed::ReduceOp;

constexpr int kDataTag = 1;

/// Of those that reduced_as() gives.
MPI_Datatype type_of(Dtype dtype) {
  switch (dtype) {
    case kFloat32: return MPI_FLOAT;
    case kFloat64: return MPI_DOUBLE;
    case kInt64: return MPI_INT64_T;
    case kInt32: return MPI_INT32_T;
    case kInt8: return MPI_INT8_T;
    default: return MPI_UINT8_T;
  }
}

MPI_Op operator_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::kProduct: return MPI_PROD;
    case ReduceOp::kMin: return MPI_MIN;
    case ReduceOp::kMax: return MPI_MAX;
    default: return MPI_SUM;
  }
}

/// Calls `body(offset, bytes)` on pieces that cover `total` bytes.
template <class Body>
void in_pieces(int64_t total, const Body& body) {
  for (int64_t at = 0; at < total; at += most_bytes_at_once)
    body(at, static_cast<int>(std::min(most_bytes_at_once, total - at)));
}

/// Some bytes of each rank's part, where the parts are `stride` bytes apart.
class Strided {
 public:
  Strided(int bytes, int64_t stride) {
    MPI_Datatype run{};
    KEEN_MPI(MPI_Type_contiguous, bytes, MPI_BYTE, &run);
    KEEN_MPI(MPI_Type_create_resized, run, 0, stride, &type_);
    KEEN_MPI(MPI_Type_commit, &type_);
    KEEN_MPI(MPI_Type_free, &run);
  }
  Strided(const Strided&) = delete;
  Strided& operator=(const Strided&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the symbol has been found.
  ~Strided() { KEEN_MPI(MPI_Type_free, &type_); }

  MPI_Datatype type() const { return type_; }

 private:
  MPI_Datatype type_ = nullptr;
};

}  // namespace

constinit int64_t most_bytes_at_once = int64_t{1} << 28;

void transfer(MPI_Comm communicator, const Ranks& ranks, const CollectiveOp& call, const Tensor& x,
              const Tensor& result) {
  const auto* in = static_cast<const char*>(header_of(x).data);
  auto* out = static_cast<char*>(header_of(result).data);
  const auto total = static_cast<int64_t>(x.nbytes());
  const int64_t part = total / ranks.size();
  const auto width = static_cast<int>(element_size(x.dtype()));
  MPI_Datatype type = type_of(x.dtype());
  MPI_Op op = operator_of(call.reduce_op());
  if (total == 0) return;
  switch (call.kind) {
    case CollectiveOp::kBroadcast:
      if (call.from == ranks.rank) std::memcpy(out, in, total);
      return in_pieces(total, [&](int64_t at, int bytes) {
        KEEN_MPI(MPI_Bcast, out + at, bytes, MPI_BYTE, peer_of(call.from), communicator);
      });
    case CollectiveOp::kAllGather:
      return in_pieces(total, [&](int64_t at, int bytes) {
        const Strided parts(bytes, total);
        KEEN_MPI(MPI_Allgather, in + at, bytes, MPI_BYTE, out + at, 1, parts.type(), communicator);
      });
    case CollectiveOp::kAllToAll:
      return in_pieces(part, [&](int64_t at, int bytes) {
        const Strided parts(bytes, part);
        KEEN_MPI(MPI_Alltoall, in + at, 1, parts.type(), out + at, 1, parts.type(), communicator);
      });
    case CollectiveOp::kReduceScatter:
      if (total <= most_bytes_at_once) {
        return KEEN_MPI(MPI_Reduce_scatter_block, in, out, static_cast<int>(part / width), type, op,
                        communicator);
      }
      for (int root = 0; root < ranks.size(); ++root) {
        in_pieces(part, [&](int64_t at, int bytes) {
          KEEN_MPI(MPI_Reduce, in + root * part + at, out + at, bytes / width, type, op, root,
                   communicator);
        });
      }
      return;
    case CollectiveOp::kExchange:
      return in_pieces(total, [&](int64_t at, int bytes) {
        const bool receives = call.from != CollectiveOp::kNobody;
        KEEN_MPI(MPI_Sendrecv, in + at, bytes, MPI_BYTE, peer_of(call.to), kDataTag,
                 receives ? out + at : nullptr, receives ? bytes : 0, MPI_BYTE, peer_of(call.from),
                 kDataTag, communicator, MPI_STATUS_IGNORE);
      });
    default:
      return in_pieces(total, [&](int64_t at, int bytes) {
        KEEN_MPI(MPI_Allreduce, in + at, out + at, bytes / width, type, op, communicator);
      });
  }
}

}  // namespace keen::detail::mpi
