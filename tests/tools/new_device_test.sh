#!/usr/bin/env bash
# usage: new_device_test.sh KEEN FOLDER
# The driver of tutorials/18_new_device.cc, whose program and library are in FOLDER, runs Keen's ops.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
command -v c++ >/dev/null || { echo "there is no c++ on the path" && exit 77; }

expect_text "on fibres:0 the gradient is the CPU's: true" "$("$2/new_device")"
expect_text "fibres:0: fibres on one core" "$("$1" devices --driver "$2/libfibres.so")"
expect_text " 0 failed" "$("$1" selftest --driver "$2/libfibres.so" --device fibres --dtypes float32 \
  --filter '^(cumsum|gather|softmax)$')"
# Attention's kernels name a type that the system's headers have too.
expect_text " 0 failed" "$("$1" selftest --driver "$2/libfibres.so" --device fibres --dtypes float32 \
  --filter '^attention$' --part 1/4)"
cp "$2/libfibres.so" "$WORK/again.so"
expect_text 'the name "fibres" is taken' "$("$1" devices --driver "$2/libfibres.so" --driver "$WORK/again.so" 2>&1 || true)"
expect_text 'unknown device "fibres"' "$("$1" selftest --device fibres 2>&1 || true)"
