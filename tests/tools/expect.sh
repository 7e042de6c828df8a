# shellcheck shell=bash
# What the shell tests share: the project's ROOT, a temporary folder WORK, two checks, and skip.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
WORK=$(mktemp -d)
export ROOT
trap 'rm -rf "$WORK"' EXIT

failed() {
  printf 'FAILED: %s\n' "$*" >&2
  exit 1
}

# expect_text TEXT OUTPUT
expect_text() { [[ $2 == *"$1"* ]] || failed "expected \"$1\" in: $2"; }

# expect_failure TEXT COMMAND...: the command must fail, with TEXT on standard error.
expect_failure() {
  local text=$1 errors
  shift
  if errors=$("$@" 2>&1 >/dev/null); then failed "$* succeeded"; fi
  expect_text "$text" "$errors"
}

# skip REASON
skip() {
  echo "skipped: $*"
  exit 77
}
