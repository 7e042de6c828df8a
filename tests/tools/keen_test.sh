#!/usr/bin/env bash
# usage: keen_test.sh PROGRAM
# The `keen` command: its mistakes, what selftest selects, and that selftest can fail.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
keen=$1
# An empty folder is the whole search for NVIDIA's driver, so this machine has no card.
export KEEN_CUDA_PATH=$WORK

expect_text "Keen $(sed -n 's/^#define KEEN_VERSION "\(.*\)"/\1/p' "$ROOT/core/version.h")" \
  "$("$keen" devices)"
expect_text "--wide-indices" "$("$keen" selftest --help)"
expect_failure "subcommand is required" "$keen"
expect_failure "--device is required" "$keen" selftest
expect_failure "abacus" "$keen" selftest --device abacus
expect_failure "no values" "$keen" selftest --device meta
expect_failure "CUDA" "$keen" selftest --device cuda

selftest() { "$keen" selftest --device cpu "$@"; }
expect_failure "no sample matches" selftest --filter no_such_op
expect_failure "--filter: cannot read" selftest --filter '('
expect_failure '"float" is none of' selftest --dtypes float32,float
expect_failure "no part 3 of 2" selftest --part 3/2

passed() { selftest "$@" | sed -n 's/^selftest on cpu: \([0-9]*\) passed, 0 failed.*/\1/p'; }
[[ $(passed --filter '^softsign$') == 10 ]] || failed "one sample is not run in ten dtypes"
[[ $(passed --filter '^softsign$' --dtypes int8,bfloat16) == 2 ]] || failed "--dtypes is ignored"
whole=$(passed --filter '^pad$')
parts=0
for part in 1 2 3; do parts=$((parts + $(passed --filter '^pad$' --part "$part/3"))); done
((parts == whole)) || failed "the parts have $parts pairs, and the whole has $whole"
share=$(passed --filter '^pad$' --share 0.5 --seed 4)
((share > whole / 4 && share < whole * 3 / 4)) || failed "half of $whole pairs is not $share"
expect_text " 0 failed" "$(selftest --share 0.1 --wide-indices)"

# A C library whose lgamma is at fault, but only on the thread of a stream.
cat >"$WORK/fault.cc" <<'SOURCE'
#include <dlfcn.h>
#include <unistd.h>
#include <cstdlib>
extern "C" double lgamma_r(double x, int* sign) {
  const auto real = reinterpret_cast<double (*)(double, int*)>(dlsym(RTLD_NEXT, "lgamma_r"));
  if (gettid() == getpid()) return real(x, sign);
  if (std::getenv("CRASH") != nullptr) std::abort();
  return real(x, sign) + 1e-9;
}
SOURCE
if ! "${CXX:-c++}" -shared -fPIC "$WORK/fault.cc" -o "$WORK/fault.so"; then
  echo "skipped in part: planting a fault needs a compiler"
  exit 77
fi
faulty() {
  ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 OMP_NUM_THREADS=1 \
    LD_PRELOAD=$WORK/fault.so "$keen" "$@"
}
if report=$(faulty selftest --device cpu --filter '^(lgamma|softsign)$' --dtypes float64); then
  failed "selftest missed a planted fault: $report"
fi
for text in "Keen " "FAILED lgamma #" "sample: lgamma(a)" "inputs: float64 [3, 5]; row-major" \
  "the result: element [0, 0] is " "1 passed, 2 failed"; do
  expect_text "$text" "$report"
done
mapfile -t repeat < <(sed -n '0,/^  repeat: keen /s///p' <<<"$report" | xargs -n 1)
expect_text "0 passed, 1 failed" "$(faulty "${repeat[@]}")"
expect_text "ENDED BY A SIGNAL in lgamma #" "$(
  ulimit -c 0
  CRASH=1 faulty "${repeat[@]}" 2>/dev/null
)"
