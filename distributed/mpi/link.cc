// Before a transfer the ranks meet, and compare a hash of their calls. A rank that waits for the
// others there sleeps; once all have come, MPI's blocking collectives are its fastest.

#include <keen/distributed/mpi/link.h>

#include <keen/core/fail.h>
#include <keen/device/queues.h>
#include <keen/distributed/mpi/transfers.h>
#include <keen/distributed/mpi/watchdog.h>
#include <keen/distributed/nccl.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace keen::detail::mpi {
namespace {

constexpr int kHeaderTag = 0;

/// The largest hash and the largest complement are each other's complement if all are the same.
class Meeting {
 public:
  void begin(MPI_Comm communicator, const std::string& call, MPI_Request& request) {
    words_[0] = static_cast<int64_t>(std::hash<std::string>()(call));
    words_[1] = ~words_[0];
    KEEN_MPI(MPI_Iallreduce, MPI_IN_PLACE, words_, 2, MPI_INT64_T, MPI_MAX, communicator, &request);
  }
  bool agrees() const { return words_[0] == ~words_[1]; }

 private:
  int64_t words_[2] = {};
};

class MpiLink final : public Link {
 public:
  MpiLink(Ranks& ranks, MPI_Comm communicator) : ranks_(ranks), communicator_(communicator) {}

  MPI_Comm communicator() const { return communicator_; }

  void run(const CollectiveOp& call, const Tensor& x, const Tensor& result) override {
    if (!x.is_cpu()) return run_on_gpu(call, x, result);
    follow_own_stream();
    const Watched watched(wait_of(call, x));
    meet(call, x, watched);
    transfer(communicator_, ranks_, call, x, result);
    if (call.kind == CollectiveOp::kConfirm &&
        std::memcmp(header_of(x).data, header_of(result).data, x.nbytes()) != 0) {
      end_job(
          "a parameter has a gradient on another rank, but none in this rank's compiled step; "
          "call zero_grad(false) on gradients that exist, or do not compile the step");
    }
  }

  void split(int64_t colour, Ranks& part) override {
    const Watched watched({ranks_.id, ranks_.members, "split"});
    MPI_Comm communicator{};
    KEEN_MPI(MPI_Comm_split, communicator_, static_cast<int>(colour), 0, &communicator);
    connect(part, communicator);
  }

 private:
  /// A graph's call runs on its caller, and comes after the eager ones before it.
  void follow_own_stream() const {
    const StreamGuard guard(ranks_.stream_on(kCPU));
    current_queue(kCPU).finish();
  }

  Wait wait_of(const CollectiveOp& call, const Tensor& x) const {
    std::span<const int> peers = ranks_.members;
    if (call.kind == CollectiveOp::kExchange &&
        std::min(call.to, call.from) == CollectiveOp::kNobody)
      peers = peers.subspan(std::max(call.to, call.from), 1);
    return {ranks_.id, peers, call.describe(x)};
  }

  void meet(const CollectiveOp& call, const Tensor& x, const Watched& watched) const {
    if (call.kind != CollectiveOp::kExchange) return meet_all(call.describe(x), watched);
    char own[256] = "";
    char theirs[sizeof(own)] = "";
    describe_tensor(x).copy(own, sizeof(own) - 1);
    MPI_Request requests[2];
    KEEN_MPI(MPI_Issend, own, sizeof(own), MPI_BYTE, peer_of(call.to), kHeaderTag, communicator_,
             &requests[0]);
    KEEN_MPI(MPI_Irecv, theirs, sizeof(theirs), MPI_BYTE, peer_of(call.from), kHeaderTag,
             communicator_, &requests[1]);
    wait_for(requests);
    if (call.from != CollectiveOp::kNobody && std::strcmp(theirs, own) != 0)
      end_job(
          fmt::format("the ranks' calls differ: {} has been sent {}", call.describe(x), theirs));
  }

  void meet_all(const std::string& call, const Watched& watched) const {
    Meeting meeting;
    MPI_Request request{};
    meeting.begin(communicator_, call, request);
    wait_for({&request, 1});
    if (!meeting.agrees()) watched.give_up();
  }

  void run_on_gpu(const CollectiveOp& call, const Tensor& x, const Tensor& result) {
    if (nccl_ == nullptr && call.kind == CollectiveOp::kExchange && ranks_.size() > 2) {
      fail(ErrorKind::kDevice, call.name(),
           "NCCL starts at a group's first call on a GPU, which all ranks must make; call "
           "all_reduce() on one before");
    }
    if (nccl_ == nullptr || job_settings().checks) {
      follow_own_stream();
      const Watched watched(wait_of(call, x));
      meet(call, x, watched);
      if (nccl_ == nullptr) {
        nccl_ = start_nccl(ranks_, x.device(), [&](std::span<char> bytes) {
          KEEN_MPI(MPI_Bcast, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0,
                   communicator_);
        });
      }
    }
    Wait wait = wait_of(call, x);
    {
      // NCCL's host side waits too, when it first connects two ranks.
      const Watched watched(wait);
      wait.is_over = nccl_->enqueue(call, x, result);
    }
    wait.start = std::chrono::steady_clock::now();
    watch(std::move(wait));
  }

  Ranks& ranks_;
  MPI_Comm communicator_;
  std::unique_ptr<GpuLink> nccl_;
};

struct Links {
  std::mutex mutex;
  std::vector<const MpiLink*> all;
};

Links& links() {
  static auto* const instance = new Links;
  return *instance;
}

}  // namespace

void connect(Ranks& ranks, MPI_Comm communicator) {
  auto link = std::make_unique<MpiLink>(ranks, communicator);
  const std::scoped_lock lock(links().mutex);
  links().all.push_back(link.get());
  ranks.link = std::move(link);
}

void meet_at_end(const Ranks& world) {
  wait_for_queues(kCPU);
  const std::string call = "the end of the program";
  const Watched watched(
      {.group = world.id, .peers = world.members, .call = call, .is_patient = true});
  const std::scoped_lock lock(links().mutex);
  std::vector<Meeting> meetings(links().all.size());
  std::vector<MPI_Request> requests(meetings.size());
  for (size_t i = 0; i < meetings.size(); ++i)
    meetings[i].begin(links().all[i]->communicator(), call, requests[i]);
  wait_for(requests);
  if (!std::ranges::all_of(meetings, &Meeting::agrees)) watched.give_up();
}

}  // namespace keen::detail::mpi
