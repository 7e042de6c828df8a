#include <keen/distributed/ranks.h>

#include <absl/strings/numbers.h>
#include <keen/core/fail.h>
#include <keen/device/environment.h>
#include <keen/dispatch/tracing.h>
#include <keen/ops/creation.h>

#include <map>
#include <mutex>

namespace keen {
namespace detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<int64_t, Ranks> groups;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

double first_timeout() {
  const std::string text = environment("KEEN_TIMEOUT");
  double seconds = 600;
  if (!text.empty() && !(absl::SimpleAtod(text, &seconds) && seconds > 0))
    fail(ErrorKind::kValue, "world", R"(KEEN_TIMEOUT is "{}", and not seconds above 0)", text);
  return seconds;
}

/// Throws for a launcher that Open MPI cannot talk to: each rank would take itself for the only
/// one.
bool was_launched() {
  if (!environment("OMPI_COMM_WORLD_SIZE").empty() || !environment("PMIX_RANK").empty())
    return true;
  for (const char* name : {"PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::string count = environment(name); !count.empty() && count != "1") {
      fail(ErrorKind::kDevice, "world",
           "{} is {}, but the launcher offers no PMIx; use Open MPI's mpirun, or srun --mpi=pmix",
           name, count);
    }
  }
  return false;
}

}  // namespace

const Stream& Ranks::stream_on(Device device) {
  std::optional<Stream>& stream = device.is_cpu() ? host_stream : gpu_stream;
  if (!stream) stream.emplace(device);
  if (stream->device() != device) {
    fail(ErrorKind::kDevice, CollectiveOp::kName,
         "the tensor is on {}, but this rank has joined the group with {}", device,
         stream->device());
  }
  return *stream;
}

Ranks& add_ranks(Ranks ranks) {
  const Untraced untraced;
  ranks.trace_token = zeros({}, kInt64);
  if (ranks.size() > 1) ranks.host_stream.emplace();
  const std::scoped_lock lock(registry().mutex);
  return registry().groups[ranks.id] = std::move(ranks);
}

Ranks& ranks_with(int64_t id) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().groups.find(id);
  if (found == registry().groups.end()) {
    fail(ErrorKind::kValue, CollectiveOp::kName,
         "this process has no group {}; a graph with a collective runs only in its own job", id);
  }
  return found->second;
}

int64_t unused_group_id() {
  const std::scoped_lock lock(registry().mutex);
  return registry().groups.rbegin()->first + 1;
}

JobSettings& job_settings() {
  const auto is_on = [](const std::string& text) { return !text.empty() && text != "0"; };
  static JobSettings settings{first_timeout(), is_on(environment("KEEN_CHECK_COLLECTIVES"))};
  return settings;
}

}  // namespace detail

distributed::Group distributed::world() {
  static detail::Ranks& ranks = []() -> detail::Ranks& {
    detail::job_settings();
    detail::Ranks& world = detail::add_ranks({});
    if (detail::was_launched()) detail::join_job(world);
    if (world.size() > 1) world.host_stream.emplace();
    return world;
  }();
  return Group(ranks);
}

void distributed::set_timeout(double seconds) {
  if (!(seconds > 0))
    detail::fail(ErrorKind::kValue, "set_timeout", "expected seconds above 0, but got {}", seconds);
  detail::job_settings().timeout = seconds;
}

void distributed::set_checking(bool checks) { detail::job_settings().checks = checks; }

}  // namespace keen
