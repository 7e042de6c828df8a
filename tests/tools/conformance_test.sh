#!/usr/bin/env bash
# usage: conformance_test.sh WORKER
# A seeded share of ./run conformance, and that a wrong derivative would not get past it.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

if [[ -z ${KEEN_PYTHON:-} ]]; then
  echo "skipped: there is no PyTorch; ./run conformance installs one, or KEEN_PYTHON names a Python that has it"
  exit 77
fi

cd "$ROOT"
conformance() { OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0 "$KEEN_PYTHON" -B -m tests.conformance --worker "$worker" "$@"; }
worker=$1

conformance --share 0.25 --seed 0

# The second op is reached only by a second derivative.
for planted in "layer_norm layer_norm gradient" "tanh_grad tanh second gradient"; do
  read -r primitive op what <<<"$planted"
  if output=$(conformance --share 0 --plant "$primitive" --filter "^$op\$"); then
    failed "a wrong derivative of $primitive passed"
  fi
  expect_text "| $what: tensor" "$output"
done
