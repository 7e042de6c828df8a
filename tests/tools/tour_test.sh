#!/usr/bin/env bash
# usage: tour_test.sh FOLDER
# The short tutorials, whose programs are in FOLDER, print what their comments promise.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

output=$("$1/first_steps" "$WORK/fit.svg")
for text in "tensor([ 6., 15.])" "the slope at 3: tensor(6.)" "the fit is close: true" "┤"; do
  expect_text "$text" "$output"
done
expect_text ">network</text>" "$(<"$WORK/fit.svg")"

output=$("$1/autograd")
for text in "2x: tensor([2., 4., 6.])" "2x + 1: tensor([3., 5., 7.])" "6x: tensor([ 6., 12., 18.])" \
  "retained: tensor([20., 40., 60.])" "clipped: tensor([200., 250., 250.])" \
  "straight through: tensor([0., 4.])" "tensor([[6., 4.]," "[4., 0.]])" "along (1, 1): tensor(16.)" \
  "the block ran 2 times" "the derivative of sqrt, called at 02_autograd.cc:"; do
  expect_text "$text" "$output"
done

output=$("$1/custom_op")
for text in "smoothed: tensor([4.0000, 2.0000, 1.0000, 8.5000])" \
  "gradient: tensor([0.9375, 0.8750, 0.7500, 0.5000])" "both derivatives hold: true" \
  "smooth(%0, decay=0.5, reverse=false)" "smooth: there is no kernel for int64 on cpu"; do
  expect_text "$text" "$output"
done

output=$("$1/compiling")
for text in "the same loss: true" "2 traces" "but is float32 [7, 2]" "1 trace:" "once exp("; do
  expect_text "$text" "$output"
done

output=$("$1/serving" "$WORK/model.keen")
for text in "input   features: float32 [batch, 16] on cpu" "400 answers, 0 wrong" "in the background: true" \
  'input 0 ("features") must be float32 [batch, 16]'; do
  expect_text "$text" "$output"
done

output=$("$1/profiling" "$WORK/trace.json")
for text in "GFLOP/s" "Net.layers.2 " "9 products a step" "retraces 2" "reason=\"input 0 must be"; do
  expect_text "$text" "$output"
done

output=$("$1/devices")
for text in "the same draws: true" "the product saw the ones: true" "the side stream has come this far" \
  "the call returned" "index_select: index 64 is out of range" "0 bytes are cached"; do
  expect_text "$text" "$output"
done

output=$("$1/physics_informed")
awk 'END { exit !(/^largest error: 0\./ && $3 < 0.01) }' <<<"$output" || failed "it did not solve the equation: $output"
