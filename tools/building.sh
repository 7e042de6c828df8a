# shellcheck shell=bash
# Configures and builds with CMake. All output goes to standard error.

# Sets BUILD to the folder of a preset, and configures it if its settings have changed. The rest of
# the arguments go to CMake. KEEN_BUILD_ROOT moves the folders from ./build.
configure() {
  local preset=$1
  shift
  use_toolchain
  BUILD=${KEEN_BUILD_ROOT:-$KEEN_ROOT/build}/$preset
  local cuda='' onnx='' opencl=''
  if [[ -n $KEEN_PREFIX && ${KEEN_CUDA:-ON} == ON && $(uname -m) == x86_64 ]]; then
    cuda=$(conda_env cuda) || exit
  fi
  if [[ -n $KEEN_PREFIX && ${KEEN_OPENCL:-ON} == ON && $(uname -m) == x86_64 ]]; then
    opencl=$(conda_env opencl) || exit
  fi
  if [[ -n $KEEN_PREFIX && ${KEEN_ONNX:-ON} == ON ]]; then
    onnx=$(conda_env onnx) || exit
  fi
  local settings=("-DCMAKE_PREFIX_PATH=$KEEN_PREFIX" "-DKEEN_WERROR=${KEEN_WERROR:-OFF}"
    "-DKEEN_CUDA=${KEEN_CUDA:-ON}" "-DKEEN_CUDA_ROOT=$cuda" "-DKEEN_GPU_TOOLS=$(if_installed gpu-tests)"
    "-DKEEN_OPENCL=${KEEN_OPENCL:-ON}" "-DKEEN_OPENCL_ROOT=$opencl" "-DKEEN_POCL_ROOT=$(if_installed pocl)"
    "-DKEEN_ROCM_ROOT=$(if_installed rocm)" "-DKEEN_HIP_HEADERS=$(hip_headers)"
    "-DKEEN_MPI_ROOT=$(if_installed mpi)" "-DKEEN_NCCL_ROOT=$(if_installed nccl)"
    "-DKEEN_ONNX=${KEEN_ONNX:-ON}" "-DKEEN_ONNX_ROOT=$onnx" "-DKEEN_FUZZ_ROOT=$(if_installed fuzz)" "$@")
  locked "$BUILD.lock" configure_unless_done "$preset" "${settings[@]}"
}

# Prints the folder of a conda environment that only some commands install, if one has.
if_installed() {
  if [[ -n $KEEN_PREFIX && -e $(conda_prefix "$1")/.complete ]]; then conda_prefix "$1"; fi
}

configure_unless_done() {
  local preset=$1 stamp=$BUILD/settings.txt
  shift
  local wanted="$KEEN_ROOT ${CXX:-} $*"
  [[ -f $stamp && -f $BUILD/build.ninja && $(<"$stamp") == "$wanted" ]] && return
  rm -f "$stamp"
  cmake -S "$KEEN_ROOT" -B "$BUILD" --preset "$preset" --fresh --log-level=NOTICE "$@" >&2 ||
    fail "CMake could not configure $BUILD"
  echo "$wanted" >"$stamp"
}

# Builds the given targets in BUILD, or the default ones. Says nothing if there is nothing to do.
build_targets() { locked "$BUILD.lock" run_ninja "$@" || fail "the build failed"; }

run_ninja() {
  # Each job may need most of a gigabyte, so there are no more of them than cores.
  NINJA_STATUS='keen: [%f/%t] ' ninja -C "$BUILD" -j "${KEEN_JOBS:-$(nproc)}" "$@" 2>&1 |
    sed -u '/^ninja: \(Entering directory\|no work to do\)/d; /Re-checking globbed directories/d' >&2
}
