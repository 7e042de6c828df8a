# shellcheck shell=bash
# The parts of ./run check-all for graphs.

# shellcheck source=tools/fashion_mnist.sh
source "$KEEN_ROOT/tools/fashion_mnist.sh"

check_programs() {
  configure release
  build_targets graph_test
  KEEN_PROGRAMS=2000 "$BUILD/bin/graph_test" --gtest_brief=1 --gtest_filter='*RandomPrograms*'
}

# graphs_on_simulator FILTER
graphs_on_simulator() {
  use_simulator
  build_targets graph_test
  seq 0 $((KEEN_JOBS - 1)) | KEEN_TEST_DEVICE=cuda KEEN_PROGRAMS=2000 KEEN_WHOLE_PROGRAMS=100 xargs -P "$KEEN_JOBS" -I {} \
    env GTEST_TOTAL_SHARDS="$KEEN_JOBS" GTEST_SHARD_INDEX={} \
    "$BUILD/bin/graph_test" --gtest_brief=1 --gtest_filter="$1"
}

check_programs_gpu() { graphs_on_simulator '*RandomProgramsAnywhere*'; }

check_samples_gpu() { graphs_on_simulator '*SamplesAnywhere*'; }

check_large_graph() {
  configure release
  build_targets graph_test onnx_test
  export KEEN_LARGE_FILES=1
  "$BUILD/bin/graph_test" --gtest_brief=1 --gtest_filter='GraphFiles*'
  "$BUILD/bin/onnx_test" --gtest_brief=1 --gtest_filter='*Past2GB'
}

check_export() {
  configure release
  build_targets keen_command
  local graph=$BUILD/exported.keen trained batch again
  trained=$(train_and_check --compile --export "$graph" | tail -1)
  for batch in 1000 1; do
    again=$("$(conda_env oracle)/bin/python" "$KEEN_ROOT/tests/tools/exported_accuracy.py" \
      "$BUILD/bin/keen" "$graph" "$(provide_fashion_mnist)" "$batch")
    say "keen run at batch $batch: $again"
    [[ $again == "$trained" ]] || fail "that is not what the training run measured"
  done
}

check_onnx() {
  "$KEEN_ROOT/run" conformance --onnx nodes opsets samples networks models
  local opset
  for opset in 17 23 26; do "$KEEN_ROOT/run" conformance --onnx samples networks --opset "$opset"; done
}

check_mlir() {
  configure release
  build_targets keen_command
  local opt=/usr/lib/llvm-16/bin/mlir-opt keen=$BUILD/bin/keen graph
  [[ -x $opt ]] || apt_install mlir-16-tools
  [[ -f $BUILD/exported.keen ]] || fail "the part \"export\" must run first, to leave its graph"
  for graph in "$KEEN_ROOT/tests/graph/graph_v1.keen" "$BUILD/exported.keen"; do
    "$keen" translate "$graph" "$BUILD/ours.mlir"
    "$opt" --allow-unregistered-dialect --mlir-print-op-generic "$BUILD/ours.mlir" -o "$BUILD/theirs.mlir"
    "$keen" translate "$BUILD/theirs.mlir" "$BUILD/again.mlir"
    # mlir-opt prints no places.
    sed 's/ loc(.*//' "$BUILD/ours.mlir" | cmp - "$BUILD/again.mlir"
  done
}
