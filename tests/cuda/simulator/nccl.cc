// NCCL among processes on one machine, which leave their messages as files in one folder. A call is
// one item on its stream, which posts all that it sends and then waits for what it receives. So
// that this cannot deadlock, a process's calls run in the order in which they were made.

#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/cuda/simulator/driver.h"
#include "tests/cuda/simulator/numbers.h"
#include "tests/cuda/simulator/operands.h"
#include "tests/cuda/simulator/streams.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct ncclComm {
  std::string folder;
  int rank;
  int size;
  int device;
  /// How many messages have gone to each rank, and come from it.
  std::vector<int> sent = std::vector<int>(size);
  std::vector<int> received = std::vector<int>(size);

  std::string file(int from, int to, int number) const {
    return folder + "/" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(number);
  }

  void post(int to, const char* data, size_t bytes) {
    const std::string path = file(rank, to, sent[to]++);
    std::ofstream(path + ".part", std::ios::binary)
        .write(data, static_cast<std::streamsize>(bytes));
    std::filesystem::rename(path + ".part", path);
  }

  std::vector<char> fetch(int from, size_t bytes) {
    const std::string path = file(from, rank, received[from]++);
    for (int tries = 0; !std::filesystem::exists(path); ++tries) {
      if (tries == 300'000) keen::sim::violation("NCCL: rank %d has not made the call", from);
      usleep(300);
    }
    if (std::filesystem::file_size(path) != bytes)
      keen::sim::violation("NCCL: the ranks' counts differ");
    std::vector<char> data(bytes);
    std::ifstream(path, std::ios::binary).read(data.data(), static_cast<std::streamsize>(bytes));
    std::filesystem::remove(path);
    return data;
  }
};

namespace keen::sim {
namespace {

struct Message {
  int peer;
  char* data;
  size_t bytes;
  /// What comes is combined with what is there.
  bool reduces = false;
};

struct Call {
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  ncclDataType_t type = ncclUint8;
  ncclRedOp_t op = ncclSum;
  std::vector<Message> sends = {};
  std::vector<Message> receives = {};
};

thread_local int group_depth = 0;
thread_local Call grouped;

size_t width_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt8:
    case ncclUint8: return 1;
    case ncclFloat16:
    case ncclBfloat16: return 2;
    case ncclInt32:
    case ncclFloat32: return 4;
    case ncclInt64:
    case ncclFloat64: return 8;
    default: violation("NCCL: the type %d is not simulated", type);
  }
}

template <class T>
T combined(ncclRedOp_t op, T a, T b) {
  switch (op) {
    case ncclSum: return a + b;
    case ncclProd: return a * b;
    case ncclMin: return std::min(a, b);
    case ncclMax: return std::max(a, b);
    default: violation("NCCL: the operator %d is not simulated", op);
  }
}

void combine(const Call& call, char* into, const std::vector<char>& more) {
  const auto each = [&]<class T>(T /*kind*/, const auto& function) {
    for (size_t i = 0; i < more.size() / sizeof(T); ++i) {
      T& value = reinterpret_cast<T*>(into)[i];
      value = function(value, reinterpret_cast<const T*>(more.data())[i]);
    }
  };
  const auto plain = [&](auto a, auto b) { return combined(call.op, a, b); };
  switch (call.type) {
    case ncclInt8: return each(int8_t{}, plain);
    case ncclUint8: return each(uint8_t{}, plain);
    case ncclInt32: return each(int32_t{}, plain);
    case ncclInt64: return each(int64_t{}, plain);
    case ncclFloat32: return each(float{}, plain);
    case ncclFloat64: return each(double{}, plain);
    case ncclFloat16:
      return each(uint16_t{},
                  [&](auto a, auto b) { return to_half(plain(from_half(a), from_half(b))); });
    default:
      return each(uint16_t{}, [&](auto a, auto b) {
        return to_bfloat16(plain(from_bfloat16(a), from_bfloat16(b)));
      });
  }
}

void launch(const Call& call) {
  const std::lock_guard guard(machine_lock());
  Stream& stream = find_stream(call.stream);
  const int device = call.communicator->device;
  require(stream.device == device, ncclInvalidArgument);
  Allocations memory;
  for (const auto* messages : {&call.sends, &call.receives}) {
    for (const Message& message : *messages) {
      require(message.peer >= 0 && message.peer < call.communicator->size, ncclInvalidArgument);
      memory.push_back(reachable(device, message.data, message.bytes, "NCCL", "a buffer"));
    }
  }
  auto& last_call = immortal<Clock>();
  order_after(stream, last_call);
  enqueue(stream, {"NCCL", memory, [call] {
                     for (const Message& m : call.sends)
                       call.communicator->post(m.peer, m.data, m.bytes);
                     for (const Message& m : call.receives) {
                       const std::vector<char> data = call.communicator->fetch(m.peer, m.bytes);
                       m.reduces ? combine(call, m.data, data)
                                 : void(std::memcpy(m.data, data.data(), m.bytes));
                     }
                   }});
  last_call = end_of(stream);
}

/// `add(call, peer, bytes)` adds the messages for one rank, of `count` elements each.
template <class Add>
ncclResult_t collective(const char* name, Call call, size_t count, const Add& add) {
  return answer<ncclResult_t>(name, [&] {
    for (int peer = 0; peer < call.communicator->size; ++peer)
      add(call, peer, count * width_of(call.type));
    launch(call);
  });
}

ncclResult_t add_to_group(const char* name, std::vector<Message>& messages, const Message& message,
                          ncclComm_t communicator, cudaStream_t stream) {
  return answer<ncclResult_t>(name, [&] {
    if (group_depth == 0) violation("%s: only calls inside a group are simulated", name);
    grouped.communicator = communicator;
    grouped.stream = stream;
    messages.push_back(message);
  });
}

char* at(const void* data, size_t offset = 0) {
  return static_cast<char*>(const_cast<void*>(data)) + offset;
}

}  // namespace
}  // namespace keen::sim

using namespace keen::sim;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return answer<ncclResult_t>(__func__, [&] {
    *id = {};
    (std::filesystem::temp_directory_path() / "ncclXXXXXX")
        .string()
        .copy(id->internal, sizeof(*id) - 1);
    require(mkdtemp(id->internal) != nullptr, ncclSystemError);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  return answer<ncclResult_t>(__func__, [&] {
    require(rank >= 0 && rank < size && std::filesystem::is_directory(id.internal),
            ncclInvalidArgument);
    *communicator =
        new ncclComm{id.internal, rank, size, device_for_handle(ncclUnhandledCudaError)};
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* state) {
  *state = setting("KEEN_SIM_NCCL_BREAKS", 0) != 0 ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "a remote error" : "an error";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return "simulated"; }

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return collective(__func__, {communicator, stream, type, op}, count,
                    [&](Call& call, int peer, size_t bytes) {
                      call.sends.push_back({peer, at(in), bytes});
                      call.receives.push_back({peer, at(out), bytes, peer > 0});
                    });
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return collective(__func__, {communicator, stream, type, op}, count,
                    [&](Call& call, int peer, size_t bytes) {
                      call.sends.push_back({peer, at(in, peer * bytes), bytes});
                      call.receives.push_back({peer, at(out), bytes, peer > 0});
                    });
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective(__func__, {communicator, stream, type}, count,
                    [&](Call& call, int peer, size_t bytes) {
                      call.sends.push_back({peer, at(in), bytes});
                      call.receives.push_back({peer, at(out, peer * bytes), bytes});
                    });
}

ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective(__func__, {communicator, stream, type}, count,
                    [&](Call& call, int peer, size_t bytes) {
                      if (communicator->rank == root) call.sends.push_back({peer, at(in), bytes});
                      if (peer == root) call.receives.push_back({peer, at(out), bytes});
                    });
}

ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_to_group(__func__, grouped.sends, {peer, at(in), count * width_of(type)}, communicator,
                      stream);
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_to_group(__func__, grouped.receives, {peer, at(out), count * width_of(type)},
                      communicator, stream);
}

ncclResult_t ncclGroupStart() {
  return answer<ncclResult_t>(__func__, [] { ++group_depth; });
}

ncclResult_t ncclGroupEnd() {
  return answer<ncclResult_t>(__func__, [] {
    require(group_depth > 0, ncclInvalidUsage);
    if (--group_depth == 0 && grouped.communicator != nullptr) launch(std::exchange(grouped, {}));
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
