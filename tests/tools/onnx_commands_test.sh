#!/usr/bin/env bash
# usage: onnx_commands_test.sh FOLDER
# The main job's export, through the keen command and the tutorial. Those first two do not link
# keen::onnx, and so must find it.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
# shellcheck source=tests/tools/banded_images.sh
source "$(dirname "$0")/banded_images.sh"
bin=$1
keen=$bin/keen
cd "$WORK" || exit

"$bin/fashion_mnist" --data . --epochs 4 --batch-size 8 --device cpu --export net.onnx >/dev/null
expect_text "images: uint8 [batch, 1, 28, 28]" "$("$keen" inspect net.onnx)"
expect_text "images: uint8 [3, 1, 28, 28]" "$("$keen" bench net.onnx --size batch=3 --seconds 0)"

cat >source.mlir <<'TEXT'
"graph.format"() {version = 1, outputs = 1} : () -> ()
%x = "graph.constant"() {value = dense<200> : tensor<2x1x28x28xui8>} : () -> tensor<2x1x28x28xui8>
"graph.output"(%x) {name = "images"} : (tensor<2x1x28x28xui8>) -> ()
TEXT
"$keen" run source.mlir --output images.npz
scores=$("$keen" run net.onnx --inputs images.npz)
expect_text "scores = tensor([[" "$scores"
"$keen" translate net.onnx net.keen
"$keen" translate net.keen old.onnx --opset 17
for model in net.keen old.onnx -; do
  [[ $("$keen" run "$model" --inputs images.npz <net.onnx) == "$scores" ]] || failed "$model gives other scores"
done

expect_failure "expected an opset from 17" "$keen" translate net.keen older.onnx --opset 9
expect_failure "only an .onnx file has one" "$keen" translate net.onnx net.mlir --opset 17
expect_failure 'the input "images" is missing' "$keen" run net.onnx
head -c 5000 net.onnx >cut.onnx
expect_failure "cut.onnx: it is not an ONNX model, or it is damaged" "$keen" inspect cut.onnx

output=$("$bin/tutorials/onnx_fine_tuning" net.onnx . tuned.onnx)
expect_text "accuracy before: 0." "$output"
expect_text "accuracy after: 1.000" "$output"
expect_text "accuracy of tuned.onnx: 1.000" "$output"
