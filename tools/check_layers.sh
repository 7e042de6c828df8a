#!/usr/bin/env bash
# usage: check_layers.sh ROOT
# Fails if a file includes a later layer than its own, or if a public header, which is one that
# keen.h or the header of an optional library reaches, has something that cling cannot link or that
# would slow every user's build.
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
cd "$1"

read -ra layers < <(sed -n 's/^set(keen_layers \(.*\))$/\1/p' cmake/library.cmake)
# The last layers are libraries of their own.
layers+=(distributed images models onnx)
faults=0
complain() {
  echo "$*" >&2
  faults=1
}

allowed=
for layer in "${layers[@]}"; do
  allowed+="${allowed:+|}$layer"
  [[ -d $layer ]] || continue
  while read -r line; do
    complain "$line: $layer/ may include only <keen/($allowed)/...>"
  done < <(grep -rnE '^\s*#\s*include\s*(<keen/|")' "$layer" | grep -vE "<keen/($allowed)/[^.]*\.[a-z]*>" |
    # These are built on the public API.
    grep -vE '^(distributed|models)/.*<keen/keen\.h>')
done

if grep -qE '^#include <keen/(distributed|images|models|onnx)' keen.h; then
  complain "keen.h may not include distributed/, images/, models/ or onnx/, which are optional"
fi

headers=$(bash "$tools/install/public_headers.sh" . keen.h distributed.h images.h models.h onnx.h)
for header in $headers; do
  while read -r line; do
    complain "$header:$line: not allowed in a public header"
  done < <(grep -nE '^[^/]*(thread_local|call_once|#\s*include <(absl|hwy|oneapi|onnx|google)/)' "$header")
done
exit "$faults"
