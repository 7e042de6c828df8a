# shellcheck shell=bash
# The parts of ./run check-all for the CUDA backend. None needs a GPU.

# shellcheck source=tools/relink.sh
source "$KEEN_ROOT/tools/relink.sh"

# Builds, and points Keen at the simulator and at the tests' kernel cache. Sets SCRATCH to a new folder.
use_simulator() {
  conda_env gpu-tests >/dev/null
  configure release
  build_targets keen_command cuda_test cuda_real_test gpu_test
  # nproc goes by OMP_NUM_THREADS.
  export KEEN_JOBS=${KEEN_JOBS:-$(nproc)}
  export KEEN_CUDA_PATH=$BUILD/simulator KEEN_KERNEL_CACHE=$BUILD/tests/cuda/kernels OMP_NUM_THREADS=1
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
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

# plant NAME SOURCE SED_SCRIPT TESTS
plant() {
  local folder=$SCRATCH/${1// /_} output
  mkdir -p "$(dirname "$folder/$2")"
  sed -E "$3" "$KEEN_ROOT/$2" >"$folder/$2"
  ! cmp -s "$KEEN_ROOT/$2" "$folder/$2" || fail "$1: the edit no longer applies to $2"
  "$BUILD/bin/cuda_test" --gtest_filter="$4" >/dev/null || fail "$1: $4 fails with no fault planted"
  relink "$folder" -Wno-error "$2"
  if output=$(KEEN_KERNEL_CACHE=$SCRATCH/kernels LD_PRELOAD=$folder/libkeen.so \
    "$BUILD/bin/cuda_test" --gtest_filter="$4" --gtest_fail_fast 2>&1); then
    fail "$1: no test noticed"
  fi
  say "$1: noticed by $(sed -n 's/^\[ RUN *\] //p' <<<"$output" | tail -1)"
}

check_faults() {
  use_simulator
  plant "a missing stream wait" device/card_queue.cc '/marker->hold\(/d' 'Cuda/Streams.Wait*'
  plant "a missing barrier" ops/gpu/arrays.cc '/^  BARRIER\(\);/d' 'CudaMemory.*Tiles'
  plant "a write past the end" ops/gpu/map.cc 's/if \(l < filled\) y/if (l <= filled) y/' 'CudaDriver.GivesExact*'
  plant "a swapped leading dimension" ops/cuda/matmul.cc 's/count == 1 \? length : between/count == 1 ? length : count/' '*Product*'
  plant "an early free" device/caching_allocator.cc 's/Block block\{memory, rounded\(bytes\), marks_of\(state\)\}/Block block{memory, rounded(bytes), {}}/' \
    'Cuda/Streams.KeepMemory*'
}

check_coverage() {
  use_simulator
  local sources gcov=gcov
  [[ -z $KEEN_PREFIX ]] || gcov=$(compgen -G "$KEEN_PREFIX/bin/*-gcov" | head -1)
  mapfile -t sources < <(cd "$KEEN_ROOT" &&
    ls device/cuda/*.cc device/{gpu,card,card_queue,drivers,caching_allocator,kernel_cache}.cc ops/{cuda,gpu}/*.cc)
  relink "$SCRATCH" "-O0 --coverage -Wno-error -Wno-invalid-pch" "${sources[@]}"
  (
    export LD_PRELOAD=$SCRATCH/libkeen.so
    "$BUILD/bin/cuda_test" --gtest_brief=1 >/dev/null
    KEEN_TEST_DEVICE=cuda "$BUILD/bin/gpu_test" --gtest_brief=1 >/dev/null
    selftest_in_parts cuda --dtypes float32 >/dev/null
  )
  local source
  for source in "${sources[@]}"; do
    (cd "$BUILD" && "$gcov" --no-output "$SCRATCH/$source.o") >"$SCRATCH/report"
    sed -n "\|/$source'|{n; s|^Lines executed:\(.*\)% of \(.*\)|\1 \2 $source|p; q}" "$SCRATCH/report"
  done >"$SCRATCH/table"
  awk -v files=${#sources[@]} '{ print; run += $1 * $2; all += $2 }
    END { printf "%.1f%% of the %d lines in %d of %d files ran\n", run / all, all, NR, files; exit run / all < 90 || NR != files }' \
    "$SCRATCH/table"
}
