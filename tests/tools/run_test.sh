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

# A library that is also there for a cross compiler is not installed again, and that one alone is not enough.
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
if has_apt; then
  native=$(dpkg --print-architecture)
  printf 'Package: %s\nStatus: install ok installed\nArchitecture: %s\nMulti-Arch: same\nVersion: 1\n\n' \
    both "$native" both m68k foreign m68k >"$WORK/status"
  found=$(for name in both both:m68k foreign foreign:m68k none; do
    if DPKG_ADMINDIR=$WORK is_installed "$name"; then echo "$name"; fi
  done)
  [[ $found == $'both\nboth:m68k\nforeign:m68k' ]] || failed "these count as installed: $found"
fi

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
