#!/usr/bin/env bash
# usage: public_headers.sh ROOT HEADER...
# Prints the headers and all of Keen's that they reach, as paths in ROOT.
set -euo pipefail
cd "$1"
shift

declare -A seen=()
queue=("$@")
for ((at = 0; at < ${#queue[@]}; ++at)); do
  header=${queue[at]}
  [[ -z ${seen[$header]:-} ]] || continue
  seen[$header]=1
  echo "$header"
  mapfile -t -O "${#queue[@]}" queue < <(sed -n 's/^#include <keen\/\(.*\)>$/\1/p' "$header")
done
