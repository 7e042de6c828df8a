#!/usr/bin/env bash
# usage: run_test.sh BUILD_FOLDER
# ./run itself: help, mistakes, and scripts.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

for file in "$ROOT"/tools/commands/*.sh; do
  name=$(basename "$file" .sh)
  expect_text "  $name " "$("$ROOT/run" --help)"
  expect_text "usage: ./run $name" "$("$ROOT/run" "$name" --help)"
done
expect_failure 'there is no command "trian"' "$ROOT/run" trian
expect_failure "cannot read the file none.cc" "$ROOT/run" script none.cc
expect_failure "install needs one folder" "$ROOT/run" install

if [[ ! -f $1/settings.txt ]]; then
  echo "skipped in part: ./run script would start a build of its own, since ./run did not make this one"
  exit 77
fi
cd "$WORK"
cat >"my script.cc" <<'SOURCE'
#include <keen/keen.h>
#include <CLI/Version.hpp>
int main(int, char** argv) {
  std::cout << keen::arange(3) * 2 << ' ' << argv[1];
  return 3;
}
SOURCE
status=0
output=$("$ROOT/run" script "my script.cc" "an argument") || status=$?
[[ $status == 3 && $output == "tensor([0, 2, 4]) an argument" ]] ||
  failed "the script gave the status $status and: $output"
