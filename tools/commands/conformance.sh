# shellcheck shell=bash
# usage: ./run conformance [--filter REGEX] [--share SHARE] [--seed N] [--plant OP] [--speed ...]
#
# Compares every op with PyTorch: values, dtypes, shapes, two derivatives, and what is refused.
#
#   --filter REGEX  only the ops whose names match
#   --share SHARE   each sample's first case, and this share of its others (1)
#   --seed N        for the inputs and the share (0)
#   --plant OP      makes the derivative of that primitive 1% wrong, so that the run must fail
#   --speed         times each sample at a million elements instead, and fails below 0.5x
#   --backward      with --speed, times the backward pass too
#   --dtype DTYPE   with --speed, times this dtype (float32)
#
# The first use installs PyTorch from conda-forge, in an environment of its own.

python=$(conda_env oracle)/bin/python
configure release
build_targets conformance_worker

if [[ " $* " == *" --speed "* ]]; then
  # The peer at its best: glibc keeps its memory, and its threads spin between two calls.
  export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 KMP_BLOCKTIME=5
else
  # Several processes take turns on the same cores.
  export OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0
fi
cd "$KEEN_ROOT" || exit
exec "$python" -B -m tests.conformance --worker "$BUILD/bin/conformance_worker" "$@"
