#!/usr/bin/env bash
# usage: flags_test.sh FOLDER
# Each command of a release, whose programs are in FOLDER, still has each of its flags.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
export PATH=$1:$ROOT:$PATH

while IFS=: read -r command flags; do
  read -ra words <<<"$command"
  help=$("${words[@]}" --help </dev/null)
  for flag in $flags; do
    grep -qE -- "(^|[ [,])$flag([] ,=]|$)" <<<"$help" || failed "$command has lost $flag"
  done
done < <(cat "$ROOT"/tests/promises/flags_v*.txt)
