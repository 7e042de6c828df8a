#!/usr/bin/env bash
# usage: graph_commands_test.sh PROGRAM
# `keen run`, `translate`, `inspect` and `bench`, on graphs that are written here by hand.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
keen=$1
export KEEN_CUDA_PATH=$WORK
cd "$WORK" || exit

cat >source.mlir <<'TEXT'
"graph.format"() {version = 1, outputs = 1} : () -> ()
%x = "graph.constant"() {value = dense<[[1.0, -2.0], [3.0, 4.0], [-5.0, 6.0]]> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
"graph.output"(%x) {name = "x"} : (tensor<3x2xf32>) -> ()
TEXT
cat >model.mlir <<'TEXT'
"graph.format"() {version = 1, outputs = 2} : () -> ()
"graph.size"() {name = "rows", min = 1, max = 1000} : () -> ()
%x = "graph.input"() {name = "x", sizes = ["rows", 2]} : () -> tensor<?x2xf32>
%w = "graph.constant"() {value = dense<[10.0, 100.0]> : tensor<2xf32>} : () -> tensor<2xf32>
%r = "keen.relu"(%x) : (tensor<?x2xf32>) -> tensor<?x2xf32>
%y = "keen.mul"(%r, %w) : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
%s = "keen.sum"(%y) {dims = [], keepdim = false} : (tensor<?x2xf32>) -> tensor<f32>
"graph.output"(%y) {name = "y"} : (tensor<?x2xf32>) -> ()
"graph.output"(%s) {name = "total"} : (tensor<f32>) -> ()
TEXT
for file in x.npy x.npz x.safetensors; do "$keen" run source.mlir --output "$file"; done
total="total = tensor(1040.)"

"$keen" translate model.mlir model.keen
"$keen" translate model.keen again.mlir
"$keen" translate - again.keen <again.mlir
cmp model.keen again.keen || failed "the text has lost something"
for model in model.mlir model.keen; do
  for inputs in x.npy x.npz x.safetensors; do
    expect_text "$total" "$("$keen" run "$model" --inputs "$inputs")"
  done
  expect_text "$total" "$("$keen" run - --input x=x.npy < <(cat "$model"))"
done
expect_text "$total" "$("$keen" run --input x=- model.keen --device cpu < <(cat x.npy))"
expect_text "$total" "$("$keen" run model.keen --inputs - < <(cat x.npz))"
"$keen" run model.keen --inputs x.npz --output out.npz
expect_failure 'there is no input "y"; the graph takes x: float32 [rows, 2]' "$keen" run model.keen --inputs out.npz
expect_failure 'the input "x" is missing' "$keen" run model.keen
expect_failure "given twice" "$keen" run model.keen --inputs x.npz --input x=x.npy
expect_failure "expected NAME=FILE" "$keen" run model.keen --input x.npy
expect_failure "only one file" "$keen" run - --inputs - <model.mlir
expect_failure "gives 2; use .npz" "$keen" run model.keen --inputs x.npz --output out.npy
expect_failure "absent.keen: cannot open" "$keen" run absent.keen
expect_failure "x.npz: it is neither" "$keen" run x.npz
expect_failure "it is a graph" "$keen" run model.keen --inputs model.keen
expect_failure "CUDA" "$keen" run model.keen --inputs x.npz --device cuda
expect_failure "ends in .keen, .mlir or .onnx" "$keen" translate model.keen model.txt
sed 's/f32/f64/g' source.mlir | "$keen" run - --output double.npy
expect_failure 'input 0 ("x") must be float32 [rows, 2] on cpu, but is float64 [3, 2]' "$keen" run model.keen --inputs double.npy

report=$("$keen" inspect model.keen --size rows=500 --ops)
for text in "input   x: float32 [rows, 2] on cpu" "output  total: float32 [] on cpu" "size    rows: from 1 to 1000" \
  "ops     3: 1 mul, 1 relu, 1 sum" "weights 8 bytes in 1 constants" \
  "memory  4.0 kB of arena and 4.0 kB of results, for 3 kernels on the CPU at rows = 500" "= relu(%0)"; do
  expect_text "$text" "$report"
done
expect_text 'label="relu\nfloat32 [rows, 2]"' "$("$keen" inspect model.keen --dot)"
expect_failure "rows is from 1 to 1000" "$keen" inspect model.keen --size rows=0
expect_failure 'no dynamic size "batch"' "$keen" bench model.keen --size batch=2

# A graph for a GPU can be looked at and run with none.
sed '/graph.input\|graph.constant/s/} : ()/, device = "cuda:0"} : ()/' model.mlir >gpu.mlir
expect_text "on cuda:0" "$("$keen" inspect gpu.mlir)"
expect_failure "runs the graph on another" "$keen" run gpu.mlir --inputs x.npz
expect_text "$total" "$("$keen" run gpu.mlir --inputs x.npz --device cpu)"

report=$("$keen" bench model.keen --size rows=7 --callers 3 --seconds 0.05)
for text in "x: float32 [7, 2]" "by 3 caller(s)" "p50 " "p99 " "runs/s"; do expect_text "$text" "$report"; done
expect_text "x: float32 [3, 2]" "$("$keen" bench model.keen --inputs x.npy --seconds 0)"

# Any program can be profiled, and can say what it does.
report=$(KEEN_PROFILE=trace.json KEEN_LOG=info "$keen" run model.keen --inputs x.npz 2>&1)
for text in "GFLOP/s" "ms in ops" "keen: info: plan device=cpu kernels=3 rows=3"; do expect_text "$text" "$report"; done
expect_text '"cat":"graph","name":"relu"' "$(<trace.json)"
expect_text "there is no folder" "$(KEEN_PROFILE=absent/trace.json "$keen" run model.keen --inputs x.npz 2>&1)"
expect_text "KEEN_LOG=loud" "$(KEEN_LOG=loud "$keen" run model.keen --inputs x.npz 2>&1)"
