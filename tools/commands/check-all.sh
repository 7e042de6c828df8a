# shellcheck shell=bash
# usage: ./run check-all [PART...]
#
# Runs the checks that are too slow for CI.
#
#   conformance  every case of every op against PyTorch, on each instruction set
#   speed        no op is slower than half of PyTorch's speed at a million elements
#   programs     2,000 random programs give the same bits compiled, saved and loaded as eager
#   programs_gpu so do they on the simulated GPU, and 100 come near as whole kernels
#   samples_gpu  and so do the samples of every op
#   large_graph  a graph of over 2 GB is saved, loaded and run, as ONNX too
#   export       the main job reaches 0.91 compiled, and keen run of its export has that accuracy
#   onnx         ONNX's node tests, exports to four opsets in ONNX Runtime, and four real models
#   pretrained   GPT-2, SmolLM2 and ResNet-18 from the hub answer as in transformers and timm
#   perplexity   quantised SmolLM2 and GPT-2 are within 1% of llama.cpp's on the same files, and of float32 at Q8_0
#   precision    the main job reaches 0.91 in bfloat16 and in float16
#   ranks        the main job reaches 0.91 on two ranks, and collectives pass 2^31 elements; needs 16 GB
#   network      so does the main job across two network namespaces; needs root
#   mlir         MLIR's own mlir-opt reads Keen's text, and Keen reads what that prints; needs apt
#   instrument   the libraries build with AddressSanitizer and UndefinedBehaviorSanitizer
#   equip        so do the tests
#   sanitize     the CPU's tests pass in that build
#   sanitize_isa the ops' tests pass in it on the lower instruction sets
#   sanitize_gpu the tests on the simulated GPU pass in it
#   fuzz         two minutes of each of ./run fuzz's targets find nothing
#   failures     every allocation of a compile fails in its turn, where CI tries a seventh
#   threads      the tests of streams, pipelines and graphs that use threads pass under ThreadSanitizer
#   soak         memory is flat over 18 minutes of training with changing shapes, and of eight threads serving
#   cuda         every op in every dtype on the simulated GPU, and again with 64-bit indices
#   nvrtc        the real NVRTC compiles every kernel of the part before
#   faults       35 faults planted across the layers each fail a test; needs user namespaces
#   count_lines  the libraries build with gcov's counters
#   coverage     the tests run at least 90% of their lines, and of the GPU backend's; needs user namespaces
#   opencl       every op in every dtype on PoCL
#   opencl_paths so do the tests of the templates' larger paths, and of CLBlast
#   opencl_least every op in float32 on the least device that Keen accepts
#   opencl_train one epoch of the main job there reaches 0.87
#   hip          every op and path on the simulated AMD GPU, with wavefronts of 64 and of 32
#   hiprtc       the real hipRTC compiles every kernel of the part before
#   new_device   every op in float32 on the tutorial's driver
#   system_build the libraries build with the distribution's toolchain, and so without conda
#   system       the tests and the main job pass in that build
#   arm_build    the library and the ops' tests build for 64-bit Arm; needs apt, and adds arm64 to it
#   arm          they pass on NEON under qemu
#   accuracy     the main job reaches 0.91 on three seeds, and repeats itself exactly
#   compile      a three-line program compiles within 2.5 s, and the library is within 15 MB
#   latency      a script runs in 1.5 s, or unchanged in 0.1 s; the REPL starts in 2 s and answers in 0.2 s
#   install      with the checkout hidden, the main job builds and keeps its speed from each package; needs apt
#   fetch        so it builds by FetchContent of the last commit, and a static program is within 15 MB
#   tidy         clang-tidy on every file

# shellcheck source=tools/fashion_mnist.sh
source "$KEEN_ROOT/tools/fashion_mnist.sh"
# shellcheck source=tools/backend_checks.sh
source "$KEEN_ROOT/tools/backend_checks.sh"
# shellcheck source=tools/graph_checks.sh
source "$KEEN_ROOT/tools/graph_checks.sh"
# shellcheck source=tools/install_checks.sh
source "$KEEN_ROOT/tools/install_checks.sh"
# shellcheck source=tools/llama_cpp.sh
source "$KEEN_ROOT/tools/llama_cpp.sh"
# shellcheck source=tools/test_checks.sh
source "$KEEN_ROOT/tools/test_checks.sh"

# Runs the main job, and prints what it says without the speeds.
train_and_check() {
  local output
  output=$("$KEEN_ROOT/run" train "$@" | sed 's/ *[0-9]* images\/s//')
  say "train $*: ${output##*$'\n'}"
  awk 'END { exit !(/^test accuracy: / && $3 >= 0.91) }' <<<"$output" || fail "that is below 0.91"
  echo "$output"
}

check_conformance() { "$KEEN_ROOT/run" conformance --seed 0; }

check_speed() { "$KEEN_ROOT/run" conformance --speed; }

check_pretrained() {
  local python
  python=$(conda_env pretrained)/bin/python
  configure release
  build_targets models_test
  KEEN_PYTHON=$python "$BUILD/bin/models_test" --gtest_also_run_disabled_tests --gtest_filter='*Real*'
}

check_perplexity() { compare_with_llama_cpp --perplexity; }

check_precision() {
  train_and_check --precision bf16 >/dev/null
  train_and_check --precision f16 --compile >/dev/null
}

check_ranks() {
  train_and_check --ranks 2 >/dev/null
  provide_mpi
  configure release
  build_targets distributed_test
  "${MPIRUN[@]}" -n 2 "$BUILD/bin/distributed_test" --gtest_also_run_disabled_tests --gtest_filter='*Huge*'
}

check_network() {
  provide_mpi
  configure release
  build_targets distributed_test fashion_mnist
  bash "$KEEN_ROOT/tests/distributed/network_test.sh" "$(command -v mpirun)" "$BUILD/bin" "$(provide_fashion_mnist)"
}

check_instrument() {
  configure sanitize
  build_targets keen_libraries
}

check_equip() {
  configure sanitize
  build_targets
}

sanitized_tests() {
  check_equip
  # AVX-512 code from g++ 14 crashes on AddressSanitizer's fake stack.
  if grep -q avx512f /proc/cpuinfo; then export ASAN_OPTIONS=detect_stack_use_after_return=0; fi
  OMP_WAIT_POLICY=passive ctest --test-dir "$BUILD" --output-on-failure --no-tests=error \
    -j "${KEEN_JOBS:-$(nproc)}" "$@"
}

check_sanitize() { sanitized_tests -LE cuda -E '^ops_'; }

check_sanitize_isa() { sanitized_tests -R '^ops_'; }

check_sanitize_gpu() { sanitized_tests -L cuda; }

check_fuzz() { "$KEEN_ROOT/run" fuzz --seconds 120; }

check_failures() {
  configure release
  build_targets faults_test
  KEEN_FAULT_STEP=1 "$BUILD/bin/faults_test" --gtest_brief=1
}

check_soak() {
  configure release
  build_targets soak_test
  export KEEN_SOAK_SECONDS=${KEEN_SOAK_SECONDS:-1080} OMP_WAIT_POLICY=passive
  printf '%s\n' '*Training*' '*Threads*' | xargs -P 2 -I {} "$BUILD/bin/soak_test" --gtest_brief=1 --gtest_filter={}
}

check_threads() {
  configure threads
  build_targets device_test cuda_test graph_test nn_test soak_test
  # ThreadSanitizer does not see the synchronisation inside libgomp. The limit holds for tests that
  # call set_num_threads() too.
  export OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 TSAN_OPTIONS=halt_on_error=1
  "$BUILD/bin/device_test" --gtest_brief=1 --gtest_filter='*Stream*'
  "$BUILD/bin/graph_test" --gtest_brief=1 --gtest_filter='*Threads*:*Streams*:*Async*'
  "$BUILD/bin/nn_test" --gtest_brief=1 --gtest_filter='Pipeline*'
  KEEN_SOAK_SECONDS=60 "$BUILD/bin/soak_test" --gtest_brief=1 --gtest_filter='*Threads*'
  KEEN_CUDA_PATH=$BUILD/simulator KEEN_KERNEL_CACHE=$BUILD/tests/cuda/kernels \
    "$BUILD/bin/cuda_test" --gtest_brief=1 --gtest_filter='*Stream*:CudaMemory*'
}

check_system_build() {
  export KEEN_TOOLCHAIN=system KEEN_WERROR=ON KEEN_BUILD_ROOT=$KEEN_ROOT/build/system
  configure release
  build_targets keen_libraries
}

check_system() {
  check_system_build
  "$KEEN_ROOT/run" test
  train_and_check --seed 0 >/dev/null
}

check_arm_build() {
  has_apt || fail "the cross compiler comes from apt"
  local packages
  mapfile -t packages < <(packages_of arm)
  apt_install "${packages[@]}"
  export KEEN_TOOLCHAIN=system KEEN_WERROR=ON KEEN_CUDA=OFF
  configure arm
  build_targets core_test ops_test autograd_test
}

check_arm() {
  check_arm_build
  OMP_WAIT_POLICY=passive ctest --test-dir "$BUILD" --output-on-failure --no-tests=error \
    -j "${KEEN_JOBS:-$(nproc)}" -R '^(core|ops|autograd)$'
}

check_accuracy() {
  local first again
  first=$(train_and_check --seed 0)
  again=$(train_and_check --seed 0)
  [[ $first == "$again" ]] || fail "two runs with one seed differ"
  train_and_check --seed 1 >/dev/null
  train_and_check --seed 2 >/dev/null
}

check_compile() {
  configure release
  build_targets keen
  local PREFIX=$BUILD
  # shellcheck source=cmake/settings.sh.in
  source "$BUILD/share/keen/settings.sh"
  printf '%s\n' '#include <keen/keen.h>' 'using namespace keen;' \
    'int main() { std::cout << matmul(randn({2, 3}), randn({3, 2})).tanh(); }' >"$BUILD/three.cc"
  local milliseconds
  milliseconds=$(median_of true "${CXX:-c++}" "${USER_FLAGS[@]}" -O2 "$BUILD/three.cc" "${USER_LIBRARIES[@]}" -o "$BUILD/three")
  strip -o "$BUILD/stripped.so" "$BUILD/lib/libkeen.so"
  local bytes
  bytes=$(wc -c <"$BUILD/stripped.so")
  say "three lines compile and link in $milliseconds ms (median of 5); the library is $bytes bytes"
  ((milliseconds <= 2500 && bytes <= 15000000))
}

check_tidy() { "$KEEN_ROOT/run" lint tidy; }

(($#)) || set -- conformance speed programs programs_gpu samples_gpu large_graph export onnx mlir \
  pretrained perplexity precision ranks network \
  instrument equip sanitize sanitize_isa sanitize_gpu fuzz failures threads soak \
  cuda nvrtc faults count_lines coverage opencl opencl_paths opencl_least opencl_train hip hiprtc new_device \
  system_build system arm_build arm accuracy compile latency \
  install fetch tidy
for part in "$@"; do
  declare -F "check_$part" >/dev/null || fail "there is no part \"$part\"; see ./run check-all --help"
done
failed=()
for part in "$@"; do
  say "check-all: $part"
  # In a condition, bash would ignore a failure in the middle of the part.
  set +e
  (
    set -e
    "check_$part"
  )
  status=$?
  set -e
  ((status == 0)) || failed+=("$part")
done
((${#failed[@]} == 0)) || fail "check-all: failed: ${failed[*]}"
say "check-all: passed: $*"
