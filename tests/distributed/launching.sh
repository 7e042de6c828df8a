# shellcheck shell=bash
# For a test whose first argument is mpirun's path. It is skipped if that is no program.

# shellcheck source=tests/tools/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/expect.sh"
# shellcheck source=tools/mpi.sh
source "$ROOT/tools/mpi.sh"

[[ -x $1 ]] || skip "Keen was built without Open MPI; ./run test --gpu-tools installs it"
PATH=${1%/*}:$PATH
# A killed job leaves its files behind. Open MPI never frees some of its memory.
export TMPDIR=$WORK ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 KEEN_TIMEOUT=120
