# shellcheck shell=bash
# The parts of ./run check-all for OpenCL, HIP and a driver from outside. None needs a GPU.

# shellcheck source=tools/gpu_checks.sh
source "$KEEN_ROOT/tools/gpu_checks.sh"

# Runs the tests of the templates' larger paths, which name CUDA, on another driver.
templates_on() {
  local suites='CudaKernels*:CudaAttention*:CudaLinalg*:CudaMap*:CudaPad*:CudaPooling*:CudaReduce*'
  suites+=':CudaResampling*:CudaRows*:CudaScans*:CudaScatter*:CudaSorting*:*GpuConvolution*:*GpuProduct*'
  seq 0 $((KEEN_JOBS - 1)) | KEEN_TEST_DRIVER=$1 KEEN_CUDA_LIBRARIES=0 xargs -P "$KEEN_JOBS" -I {} \
    env GTEST_TOTAL_SHARDS="$KEEN_JOBS" GTEST_SHARD_INDEX={} \
    "$BUILD/bin/cuda_test" --gtest_brief=1 --gtest_filter="$suites"
}

# As use_simulator, with OpenCL on PoCL and the tests' caches for it.
use_pocl() {
  provide_pocl
  use_simulator
  [[ -z $POCL ]] || export KEEN_OPENCL_PATH=$POCL/lib
  export KEEN_KERNEL_CACHE=$BUILD/tests/opencl/kernels POCL_CACHE_DIR=$BUILD/tests/opencl/pocl
}

check_opencl() {
  use_pocl
  selftest_in_parts opencl
}

check_opencl_paths() {
  use_pocl
  build_targets opencl_test
  POCL_DEVICES="cpu cpu" templates_on opencl
  KEEN_TEST_DEVICE=opencl "$BUILD/bin/opencl_test" --gtest_brief=1 --gtest_also_run_disabled_tests \
    --gtest_filter='OpenCl.*'
}

check_opencl_least() {
  use_pocl
  KEEN_OPENCL_LEAST=1 selftest_in_parts opencl --dtypes float32
}

check_opencl_train() {
  local output
  output=$("$KEEN_ROOT/run" train --device opencl --epochs 1)
  say "in $SECONDS s, ${output##*$'\n'}"
  awk 'END { exit !(/^test accuracy: / && $3 >= 0.87) }' <<<"$output" || fail "that is below 0.87"
}

check_hip() {
  use_simulator
  rm -rf "$BUILD/every_hip_kernel"
  export KEEN_HIP_PATH=$BUILD/simulator KEEN_KERNEL_CACHE=$BUILD/tests/hip/kernels
  local wavefront
  for wavefront in 64 32; do
    export KEEN_SIM_WAVE=$wavefront KEEN_KERNEL_SOURCES=$BUILD/every_hip_kernel/$wavefront
    selftest_in_parts hip
    templates_on hip
    KEEN_CUDA_PATH=/nowhere KEEN_TEST_DEVICE=hip "$BUILD/bin/gpu_test" --gtest_brief=1
  done
}

check_hiprtc() {
  provide_rocm
  use_simulator
  build_targets hip_real_test
  [[ -d $BUILD/every_hip_kernel ]] || fail "the part \"hip\" must run first, to leave its kernels"
  KEEN_HIP_PATH=$(conda_env rocm)/lib
  export KEEN_HIP_PATH KEEN_KERNEL_CACHE=$BUILD/tests/hip/kernels KEEN_TEST_SOURCES=$BUILD/every_hip_kernel
  seq "$KEEN_JOBS" | xargs -P "$KEEN_JOBS" -I {} env KEEN_TEST_PART="{}/$KEEN_JOBS" \
    "$BUILD/bin/hip_real_test" --gtest_filter='*EveryKernel*'
  "$BUILD/bin/hip_real_test" --gtest_filter='-*EveryKernel*'
}

check_new_device() {
  use_simulator
  build_targets fibres
  KEEN_KERNEL_CACHE=$BUILD/tests/fibres selftest_in_parts fibres --dtypes float32 \
    --driver "$BUILD/bin/tutorials/libfibres.so"
}
