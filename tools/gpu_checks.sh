# shellcheck shell=bash
# The parts of ./run check-all for the CUDA backend. None needs a GPU.

# Builds, and points Keen at the simulator and at the tests' kernel cache.
use_simulator() {
  conda_env gpu-tests >/dev/null
  configure release
  build_targets keen_command cuda_test cuda_real_test gpu_test
  # nproc goes by OMP_NUM_THREADS.
  export KEEN_JOBS=${KEEN_JOBS:-$(nproc)}
  export KEEN_CUDA_PATH=$BUILD/simulator KEEN_KERNEL_CACHE=$BUILD/tests/cuda/kernels OMP_NUM_THREADS=1
}

# selftest_in_parts DEVICE [FLAG...]
# Runs keen selftest in a process for each core.
selftest_in_parts() {
  seq "$KEEN_JOBS" |
    xargs -P "$KEEN_JOBS" -I {} "$BUILD/bin/keen" selftest --part "{}/$KEEN_JOBS" --device "$@"
}

check_cuda() {
  use_simulator
  rm -rf "$BUILD/every_kernel"
  export KEEN_KERNEL_SOURCES=$BUILD/every_kernel
  selftest_in_parts cuda
  KEEN_SIM_SEED=1 KEEN_CUDA_LIBRARIES=0 KEEN_CUDA_CACHE=0 selftest_in_parts cuda --dtypes float32 --wide-indices
  "$BUILD/bin/cuda_test" --gtest_brief=1
  KEEN_TEST_DEVICE=cuda "$BUILD/bin/gpu_test" --gtest_brief=1
  KEEN_SIM_LARGE=1 KEEN_SIM_SEED=2 "$BUILD/bin/cuda_test" --gtest_brief=1
}

check_nvrtc() {
  use_simulator
  [[ -d $BUILD/every_kernel ]] || fail "the part \"cuda\" must run first, to leave its kernels"
  KEEN_CUDA_PATH=$(conda_prefix gpu-tests)/lib KEEN_TEST_SOURCES=$BUILD/every_kernel \
    "$BUILD/bin/cuda_real_test" --gtest_filter='Nvrtc*'
}
