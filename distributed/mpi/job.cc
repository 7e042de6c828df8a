// The start and the end of a process that a launcher has started.

#include <keen/core/fail.h>
#include <keen/device/cpu/quota.h>
#include <keen/device/environment.h>
#include <keen/device/threads.h>
#include <keen/distributed/mpi/link.h>
#include <keen/distributed/mpi/watchdog.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>

namespace keen::detail {
namespace {

/// Returns whether it was Keen that started it.
bool start_mpi() {
  int was_started = 0;
  int level = 0;
  KEEN_MPI(MPI_Initialized, &was_started);
  if (was_started != 0) {
    KEEN_MPI(MPI_Query_thread, &level);
  } else {
    // A rank whose peer has died aborts. With a delay the launcher blames the peer, and not it.
    setenv("OMPI_MCA_opal_abort_delay", "3", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
    KEEN_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  }
  if (level < MPI_THREAD_MULTIPLE)
    fail(ErrorKind::kDevice, "world", "Keen needs MPI to be started with MPI_THREAD_MULTIPLE");
  return was_started == 0;
}

MPI_Comm copy_of_world() {
  MPI_Comm copy{};
  KEEN_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &copy);
  KEEN_MPI(MPI_Comm_set_errhandler, copy, MPI_ERRORS_RETURN);
  return copy;
}

/// Divides the cores among the machine's ranks that may run on them. Returns this one's number.
int share_machine(MPI_Comm all) {
  MPI_Comm machine{};
  int rank = 0;
  int size = 0;
  KEEN_MPI(MPI_Comm_split_type, all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  KEEN_MPI(MPI_Comm_rank, machine, &rank);
  KEEN_MPI(MPI_Comm_size, machine, &size);
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> masks(size);
  KEEN_MPI(MPI_Allgather, &own, sizeof(own), MPI_BYTE, masks.data(), sizeof(own), MPI_BYTE,
           machine);
  KEEN_MPI(MPI_Comm_free, &machine);

  int sharers = 0;
  for (cpu_set_t& mask : masks) {
    CPU_AND(&mask, &mask, &own);
    sharers += CPU_COUNT(&mask) > 0 ? 1 : 0;
  }
  const int cores =
      std::min(CPU_COUNT(&own) / std::max(sharers, 1), cores_in_quota().value_or(INT32_MAX) / size);
  if (environment("OMP_NUM_THREADS").empty())
    set_num_threads(std::clamp(cores, 1, get_num_threads()));
  return rank;
}

/// MPI_Finalize calls it first, whoever has called that.
int leave(MPI_Comm /*self*/, int /*key*/, void* world, void* /*extra*/) {
  static bool has_left = false;
  if (!std::exchange(has_left, true)) mpi::meet_at_end(*static_cast<const Ranks*>(world));
  mpi::stop_watchdog();
  return MPI_SUCCESS;
}

constinit pid_t own_process = 0;
constinit bool ends_mpi = false;

/// A rank that has failed must not wait for the others, as MPI_Finalize would.
void at_exit(int status, void* world) {
  if (getpid() != own_process) return;
  if (status != 0) mpi::report(fmt::format("the program has ended with status {}", status));
  int has_ended = 0;
  KEEN_MPI(MPI_Finalized, &has_ended);
  if (status == 0 && ends_mpi && has_ended == 0) {
    leave(nullptr, 0, world, nullptr);
    mpi::within_timeout("the end of MPI", [] { KEEN_MPI(MPI_Finalize); });
  }
  mpi::stop_watchdog();
}

[[noreturn]] void at_terminate() {
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    mpi::end_job(fmt::format("nothing has caught this: {}", error.what()));
  } catch (...) {
    mpi::end_job("nothing has caught an exception that is no std::exception");
  }
  mpi::end_job("std::terminate() has been called");
}

void connect_world(Ranks& world) {
  ends_mpi = start_mpi();
  MPI_Comm all = copy_of_world();
  int rank = 0;
  int size = 0;
  KEEN_MPI(MPI_Comm_rank, all, &rank);
  KEEN_MPI(MPI_Comm_size, all, &size);
  world.rank = rank;
  world.members.resize(size);
  std::iota(world.members.begin(), world.members.end(), 0);
  world.local_rank = share_machine(all);
  mpi::connect(world, all);
  mpi::start_watchdog(copy_of_world());
}

}  // namespace

void join_job(Ranks& world) {
  own_process = getpid();
  mpi::within_timeout("the start of MPI", [&] { connect_world(world); });
  int key = 0;
  const auto never_copy = [](MPI_Comm, int, void*, void*, void*, int* is_copied) {
    return *is_copied = 0;
  };
  KEEN_MPI(MPI_Comm_create_keyval, never_copy, &leave, &key, nullptr);
  KEEN_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, &world);
  on_exit(&at_exit, &world);
  std::set_terminate(&at_terminate);
}

}  // namespace keen::detail
