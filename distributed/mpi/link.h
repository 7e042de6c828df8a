#pragma once

#include <keen/distributed/mpi/library.h>
#include <keen/distributed/ranks.h>

namespace keen::detail::mpi {

/// Gives `ranks` a link over `communicator`, which is of its members.
void connect(Ranks& ranks, MPI_Comm communicator);

/// Waits until all ranks have come to their end. One that makes another call instead ends the job.
void meet_at_end(const Ranks& world);

}  // namespace keen::detail::mpi
