#!/usr/bin/env bash
# usage: pack.sh BUILD_FOLDER DATA_FOLDER ARCHIVE
# Packs the programs of a finished build with all that they need but glibc. KEEN_PREFIX is the conda
# environment that they were built with, if any.
set -euo pipefail

KEEN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environment.sh
source "$KEEN_ROOT/tools/environment.sh"
# shellcheck source=tools/fashion_mnist.sh
source "$KEEN_ROOT/tools/fashion_mnist.sh"
# shellcheck source=tools/install/notices.sh
source "$KEEN_ROOT/tools/install/notices.sh"

PROGRAMS=(keen fashion_mnist bench_gpu)
MOST_BYTES=$((55 * 1024 * 1024))
# Ubuntu 24.04's.
NEWEST_GLIBC=2.39

(($# == 3)) || fail "usage: pack.sh BUILD_FOLDER DATA_FOLDER ARCHIVE"
build=$1 data=$2 archive=$3
for tool in patchelf strip readelf xz; do
  command -v "$tool" >/dev/null || fail "packing needs $tool"
done
has_fashion_mnist "$data" || fail "$data does not have Fashion-MNIST's four gzipped files"
work=$(mktemp -d)
trap 'rm -rf "$work" "$archive.partial"' EXIT
top=$work/keen-bundle
mkdir -p "$top"/{bin,lib,data,gpu_table,licences}

# carry FILE NAME. An RPATH, unlike a RUNPATH, comes before the LD_LIBRARY_PATH that a machine with
# CUDA often has, and that may hold an older libstdc++.
carry() {
  install -m 755 "$1" "$top/$2"
  strip --strip-unneeded "$top/$2"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$top/$2"
}

for program in "${PROGRAMS[@]}"; do
  [[ -x $build/bin/$program ]] || fail "$build/bin/$program has not been built"
  carry "$build/bin/$program" "bin/$program"
done
libraries=$(libraries_of "${PROGRAMS[@]/#/$build/bin/}")
others=("${KEEN_PREFIX:-/usr}"/include/{CLI/CLI.hpp,flatbuffers/flatbuffers.h})
while read -r name path; do
  carry "$path" "lib/$name"
  [[ $name == libkeen*.so* ]] || others+=("$path")
done <<<"$libraries"

libraries=$(libraries_of "$top"/bin/*)
if grep -vF " $top/" <<<"$libraries" >&2; then fail "these are still loaded from outside the bundle"; fi
glibc=$(readelf --version-info --wide "$top"/{bin,lib}/* | grep -oP 'Name: GLIBC_\K[0-9.]+' | sort -V | tail -1)
[[ $(printf '%s\n' "$glibc" "$NEWEST_GLIBC" | sort -V | tail -1) == "$NEWEST_GLIBC" ]] ||
  fail "this build needs glibc $glibc, and Ubuntu 24.04 has $NEWEST_GLIBC; build with micromamba on the path"

for entry in "${FASHION_MNIST_FILES[@]}"; do install -m 644 "$data/${entry%:*}" "$top/data"; done
install -m 644 "$KEEN_ROOT"/bench/gpu/*.py "$top/gpu_table"
install -m 755 "$KEEN_ROOT/tools/bundle/check.sh" "$top/check"
git -C "$KEEN_ROOT" describe --always --dirty >"$top/commit.txt" 2>/dev/null ||
  echo unknown >"$top/commit.txt"
write_notices "$top/licences" "${others[@]}"
[[ -z $UNKNOWN_LICENCES ]] || fail "a bundle needs every licence; remove ${KEEN_PREFIX:-those packages} to install anew"
install -D -m 644 "$KEEN_ROOT/LICENSE" "$top/licences/keen/LICENSE"
install -D -m 644 "$KEEN_ROOT/tools/bundle/fashion-mnist-licence.txt" "$top/licences/fashion-mnist/LICENSE"

say "compressing"
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -cf - keen-bundle |
  xz --threads=0 --x86 --lzma2=preset=6 >"$archive.partial"
bytes=$(stat -c %s "$archive.partial")
((bytes < MOST_BYTES)) || fail "the bundle has $bytes bytes, and must stay under $MOST_BYTES"
mv "$archive.partial" "$archive"
say "wrote $archive, $(numfmt --to=iec-i --format=%.1f --suffix=B "$bytes")"
