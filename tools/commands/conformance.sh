# shellcheck shell=bash
# usage: ./run conformance [--filter REGEX] [--share SHARE] [--seed N] [--plant OP] [--speed ...] | --onnx [...]
#
# Compares every op with PyTorch, and then runs the tests of ONNX.
#
#   --filter REGEX  only the ops whose names match
#   --share SHARE   each sample's first case, and this share of its others (1)
#   --seed N        for the inputs and the share (0)
#   --plant OP      makes the derivative of that primitive 1% wrong, so that the run must fail
#   --speed         times each sample at a million elements instead, and fails below 0.5x
#   --backward      with --speed, times the backward pass too
#   --dtype DTYPE   with --speed, times this dtype (float32)
#
# Of an op it compares values, dtypes, shapes, two derivatives, and what is refused. With any of those
# flags, it leaves ONNX out. --onnx runs that alone, and takes:
#
#   PART...         nodes, opsets, samples or networks (all four); models, which fetches real ones;
#                   or table, which writes docs/onnx-ops.md anew
#   --filter REGEX  only the cases whose names match
#   --opset N       for the exports (20)
#   --verbose       also lists what was refused, with the reasons
#
# The first use installs PyTorch from conda-forge, in an environment of its own.

python=$(conda_env oracle)/bin/python
configure release
cd "$KEEN_ROOT" || exit

onnx_suite() {
  # shellcheck source=tools/onnx_models.sh
  source tools/onnx_models.sh
  local models=''
  if [[ " $* " == *" models "* ]]; then models=$(provide_onnx_models) || exit; fi
  build_targets onnx_worker
  OMP_WAIT_POLICY=passive "$python" -B -m tests.conformance.onnx_suite --worker "$BUILD/bin/onnx_worker" --models "$models" "$@"
}

if [[ ${1:-} == --onnx ]]; then
  onnx_suite "${@:2}"
  exit
fi
build_targets conformance_worker

if [[ " $* " == *" --speed "* ]]; then
  # The peer at its best: glibc keeps its memory, and its threads spin between two calls.
  export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 KMP_BLOCKTIME=5
else
  # Several processes take turns on the same cores.
  export OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0
fi
"$python" -B -m tests.conformance --worker "$BUILD/bin/conformance_worker" "$@"
(($#)) || onnx_suite
