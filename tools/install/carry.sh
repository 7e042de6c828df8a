#!/usr/bin/env bash
# usage: carry.sh PREFIX FMT LIBRARY... -- HEADER...
# Copies into PREFIX/lib/keen the library FMT, and all that the LIBRARYs load from outside the system's
# folders. It adds the licences of those and of the HEADERs' packages, and prints the files it wrote.
set -euo pipefail

KEEN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environment.sh
source "$KEEN_ROOT/tools/environment.sh"
# shellcheck source=tools/install/notices.sh
source "$KEEN_ROOT/tools/install/notices.sh"

prefix=$1 fmt=$2 libraries=()
shift 2
while [[ $1 != -- ]]; do
  libraries+=("$1")
  shift
done
shift
others=("$@")

licences=share/doc/keen/licences
rm -rf "${prefix:?}/lib/keen" "${prefix:?}/$licences"
listing=$(libraries_of "${libraries[@]}")
while read -r name path; do
  path=$(realpath "$path")
  [[ $name != libkeen*.so ]] || continue
  [[ $name == "${fmt##*/}" || ! $path =~ ^(/usr)?/lib(64)?/ ]] || continue
  folder=$prefix/lib/keen
  # A program takes these only if its compiler's are older.
  if [[ $name == libstdc++.so* || $name == libgcc_s.so* ]]; then folder+=/runtime; fi
  install -D -m 644 "$path" "$folder/${path##*/}"
  [[ ${path##*/} == "$name" ]] || ln -s "${path##*/}" "$folder/$name"
  others+=("$path")
done <<<"$listing"

mkdir -p "$prefix/$licences"
write_notices "$prefix/$licences" "${others[@]}"
cd "$prefix"
find lib/keen "$licences" ! -type d
