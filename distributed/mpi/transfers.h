#pragma once

#include <keen/distributed/mpi/library.h>
#include <keen/distributed/ranks.h>

namespace keen::detail::mpi {

/// MPI counts in int, so more than this goes in pieces. Tests lower it.
extern constinit int64_t most_bytes_at_once;

inline int peer_of(int64_t rank) {
  return rank == CollectiveOp::kNobody ? MPI_PROC_NULL : static_cast<int>(rank);
}

/// Moves the data of a call on the CPU, and blocks until it has.
void transfer(MPI_Comm communicator, const Ranks& ranks, const CollectiveOp& call, const Tensor& x,
              const Tensor& result);

}  // namespace keen::detail::mpi
