// Stands in for mpi/ in a build that has no mpi.h.

#include <keen/core/fail.h>
#include <keen/distributed/ranks.h>

namespace keen::detail {

void join_job(Ranks& /*world*/) {
  fail(ErrorKind::kDevice, "world",
       "a launcher has started this program, but Keen was built without Open MPI's mpi.h; see "
       "docs/distributed.md");
}

}  // namespace keen::detail
