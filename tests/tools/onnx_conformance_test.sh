#!/usr/bin/env bash
# usage: onnx_conformance_test.sh WORKER
# ./run conformance --onnx, that a wrong result would not get past it, and that the table is current.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
worker=$1

printf 'table\t%s\n' "$WORK/ops.md" | "$worker" >/dev/null
diff "$WORK/ops.md" "$ROOT/docs/onnx-ops.md" || failed "./run conformance --onnx table renews that page"

if [[ -z ${KEEN_PYTHON:-} ]]; then
  echo "skipped: there is no ONNX Runtime; ./run conformance installs one"
  exit 77
fi
cd "$ROOT"
suite() { OMP_WAIT_POLICY=passive "$KEEN_PYTHON" -B -m tests.conformance.onnx_suite "$@"; }
suite --worker "$worker" nodes samples networks

# This worker runs the model of another test.
printf '#!/bin/sh\nsed -u s/test_sub/test_add/ | "%s"\n' "$worker" >"$WORK/mistaken"
chmod +x "$WORK/mistaken"
if output=$(suite --worker "$WORK/mistaken" nodes --filter '^sub$'); then failed "a sum passed for a difference"; fi
expect_text "WRONG sub: eager gives" "$output"
