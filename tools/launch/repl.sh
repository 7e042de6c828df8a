#!/usr/bin/env bash
# usage: keen repl [cling's flags]
#
# Starts cling, a C++ interpreter, with Keen loaded.
#
# An expression without a semicolon prints itself, help() explains, and .q leaves. It reads piped input
# too. The first use installs cling from conda-forge, about 3 GB, unless KEEN_CLING names a cling 1.2.
set -euo pipefail

# shellcheck source=tools/launch/cache.sh
source "${BASH_SOURCE[0]%/*}/cache.sh"

if [[ ${1:-} == -h || ${1:-} == --help ]]; then exec sed -n '2,/^set/s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"; fi
if [[ -n ${KEEN_CLING:-} ]]; then
  cling=$(command -v "$KEEN_CLING") || fail "there is no \"$KEEN_CLING\", which KEEN_CLING names"
  cling=$(realpath "$cling")
else
  cling=$(conda_env repl </dev/null)/bin/cling
fi
home=${cling%/bin/*}
runtime=$KEEN_ROOT/tools/repl/runtime

# conda's cling brings the compiler whose standard library it is meant for.
compiler=$(compgen -G "$home/bin/*-conda-linux-gnu-g++" || echo "${CXX:-c++}")
flags=(-std=c++20 "${REPL_FLAGS[@]}" -nostdinc++)
while read -r folder; do
  flags+=(-isystem "$folder")
done < <("$compiler" -x c++ -E -v /dev/null 2>&1 | sed -n '/^#include </,/^End/s|^ \(/.*/c++.*\)|\1|p')

make_library() {
  say "preparing the REPL, which takes a quarter of a minute, once"
  local libraries=()
  if "$compiler" -isystem "$home/include" -include histedit.h -x c++ -E /dev/null &>/dev/null; then
    libraries=("-L$home/lib" -ledit -Xlinker -rpath -Xlinker "$home/lib")
  fi
  "$compiler" -std=c++20 -shared -fPIC -fno-rtti -w -isystem "$home/include" "$runtime"/*.cc \
    "${libraries[@]}" -o "$1" >&2 && printf '%s\n' "$runtime"/*.{cc,h} "$cling"
}

make_header() {
  "$cling" "${flags[@]}" -x c++-header "$runtime/prelude.h" -o "$1" 2>"$ENTRY/log" >&2 ||
    { cat "$ENTRY/log" >&2 && return 1; }
  # The folder too, for the optional parts that may come and go.
  find -L "$PREFIX/include/keen" "$runtime" -name '*.h' -o -name '*.def' -o -name keen
  echo "$cling"
}

# Prints a string literal of C++.
literal() { printf 'R"path(%s)path"' "$1"; }

libraries=()
for part in _distributed _images _models _onnx _repl; do
  if [[ -e $PREFIX/lib/libkeen$part.so ]]; then libraries+=(-l "$PREFIX/lib/libkeen$part.so"); fi
done
find_entry repl "$cling"
cached libkeen_cling.so make_library || fail "could not compile the REPL against $home, which must be cling 1.2"
libraries+=(-l "$ENTRY/libkeen_cling.so")

# A flag that changes how the headers compile gets a precompiled header of its own.
for flag in "$@"; do
  if [[ $flag =~ ^-([DU].|[Ofm]|std=) ]]; then flags+=("$flag"); fi
done
find_entry prelude "$cling" "${flags[@]}"
cached prelude.pch make_header || fail "cling could not compile Keen's headers"

history=${XDG_STATE_HOME:-~/.local/state}/keen/history
mkdir -p "${history%/*}" 2>/dev/null || true
# A constant or a lambda would else get its value only when it is first used.
flags+=(-fkeep-persistent-storage-variables)
exec {errors}>&2
# cling always warns that the standard library is not the very release that it was built with.
exec "$cling" --nologo "${flags[@]}" -Xclang -include-pch -Xclang "$ENTRY/prelude.pch" \
  -Werror=return-type -Werror=uninitialized -Wno-unused-value "${libraries[@]}" \
  "keen_repl_start(gCling, $errors, $(literal "$PREFIX"), $(literal "$history"));" "$@" \
  2> >(grep -Ev 'CheckABICompatibility|standard library (mismatch|version)' >&2)
