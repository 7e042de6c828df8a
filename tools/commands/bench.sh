# shellcheck shell=bash
# usage: ./run bench [OPTION...] | --files | --graphs | --llama [--threads N] [--rounds N] | --ranks | --whole --device D
#
# Times Keen and LibTorch side by side.
#
#   --filter REGEX  only the workloads whose names match
#   --json FILE     also writes the results there, in Google Benchmark's format
#   --compare FILE  shows the ratios of a run that --json saved, and fails if one has lost a quarter
#   --threads N     for both sides (one for each core)
#   --avx2          holds every side to AVX2
#   --rounds N      how often each side is timed, in turns; the median counts (15, in a sweep 5)
#   --batches N     makes the batch of each step N times as large (1)
#   --sweep         times 200 single ops at drawn shapes, dtypes and layouts instead
#   --seed N        draws another sweep (0)
#   --onnx          times two ONNX models beside ONNX Runtime instead
#   --llama         times a quantised language model beside llama.cpp instead, which it builds first
#   --ranks         times two ranks beside one and beside PyTorch's, and the links between ranks, instead
#   --graphs        times the compilation of graphs and the executor's overhead instead
#   --whole         times small graphs on a GPU as one kernel and as many instead
#   --files         times the loading of CSV and safetensors files instead; needs 1 GB in TMPDIR
#
# The first use installs LibTorch from conda-forge, in an environment of its own.

if [[ ${1:-} =~ ^--(files|graphs|whole)$ ]]; then
  provide_opencl_if_asked "$@"
  configure release
  build_targets "bench_${1#--}"
  exec "$BUILD/bin/bench_${1#--}" "${@:2}"
fi
if [[ ${1:-} == --llama ]]; then
  # shellcheck source=tools/llama_cpp.sh
  source "$KEEN_ROOT/tools/llama_cpp.sh"
  compare_with_llama_cpp "${@:2}"
  exit
fi
if [[ ${1:-} == --ranks ]]; then
  provide_mpi
  configure release
  build_targets bench_ranks
  cd "$KEEN_ROOT" || exit
  exec "$(conda_env oracle)/bin/python" -B -m bench.ranks.compare "$BUILD/bin/bench_ranks" "${MPIRUN[@]}"
fi
peer=$(conda_env peer)
[[ -n $(conda_tool) ]] || fail "the benchmarks need micromamba, mamba or conda on the path"
configure release
if ! grep -qx "KEEN_LIBTORCH:PATH=$peer" "$BUILD/CMakeCache.txt"; then
  locked "$BUILD.lock" cmake --log-level=NOTICE "-DKEEN_LIBTORCH=$peer" "$BUILD" >&2
fi
if [[ " $* " == *" --onnx "* ]]; then
  # shellcheck source=tools/onnx_models.sh
  source "$KEEN_ROOT/tools/onnx_models.sh"
  KEEN_MODELS=$(provide_onnx_models)
  PATH=$(conda_env oracle)/bin:$PATH
  export KEEN_MODELS
  build_targets bench bench_limits onnx_keen
else
  build_targets benchmarks
fi
exec "$BUILD/bin/bench" "$@"
