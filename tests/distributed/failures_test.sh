#!/usr/bin/env bash
# usage: failures_test.sh MPIRUN FAILING_RANK DEVICE
# However a rank fails, the job ends with its number and the cause.
# shellcheck source=tests/distributed/launching.sh
source "$(dirname "$0")/launching.sh"

program=$2 device=$3
# The limit only keeps a hang from hanging the tests.
launch() { timeout -k 5 100 "${MPIRUN[@]}" -n 3 "$program" "$1" "$device"; }

# expect_end WAY TEXT...
expect_end() {
  local status=0 text
  launch "$1" >"$WORK/output" 2>&1 || status=$?
  ((status != 0 && status != 124)) || failed "$1 ended with $status: $(<"$WORK/output")"
  for text in "${@:2}"; do expect_text "$text" "$(<"$WORK/output")"; done
}

if [[ $device == cuda ]]; then
  KEEN_CHECK_COLLECTIVES=1 expect_end differ "calls differ" "broadcast from rank 0 of float32 [2] on cuda"
  KEEN_SIM_NCCL_BREAKS=1 expect_end broken "keen: rank" "a transfer between GPUs has failed: a remote error"
  exit
fi
expect_end throw "rank 1 of 3: nothing has caught this: out of luck"
expect_end return "rank 1 of 3: the program has ended with status 3"
expect_end die "rank 1" "signal 9"
expect_end end "calls differ" "the end of the program"
expect_end differ "calls differ" "all_reduce(sum) of float32 [2] on cpu" "broadcast from rank 0 of float32 [2] on cpu"
expect_end send "rank 1 of 3" "receive from rank 0 of int32 [2] on cpu has been sent float32 [2]"
expect_end branch "rank 1 of 3: a parameter has a gradient on another rank"
expect_end stall "waited for over 1 s" "rank 1 has not made the call"
expect_end stop "rank 1 does not answer"
KEEN_TIMEOUT=2 expect_end absent "the start of MPI has taken over 2 s"
launch linger >/dev/null || failed "a rank may not work on after the others have ended"
KEEN_TIMEOUT=soon expect_failure 'KEEN_TIMEOUT is "soon"' "$program" none cpu
SLURM_STEP_NUM_TASKS=2 expect_failure "srun --mpi=pmix" "$program" none cpu
