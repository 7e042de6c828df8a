#!/usr/bin/env bash
# usage: keen script FILE.cc [arguments]
#
# Compiles one C++ file against Keen, unless it and its includes are unchanged, and runs it.
#
# Only the program writes to standard output, and its exit status is this command's. CXX names the
# compiler, and CXXFLAGS and LDFLAGS add to its flags. The file may start with
#
#   #!/usr/bin/env -S keen script
set -euo pipefail

# shellcheck source=tools/launch/cache.sh
source "${BASH_SOURCE[0]%/*}/cache.sh"

(($#)) || fail "script needs a C++ file; see keen script --help"
if [[ $1 == -h || $1 == --help ]]; then exec sed -n '2,/^set/s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"; fi
[[ -f $1 && -r $1 ]] || fail "cannot read the file $1"
name=$1
shift
# Its includes are beside the file itself, and not beside a link to it.
script=$(realpath -- "$name")

find_compiler() {
  local candidate
  for candidate in "$BUILT_WITH" c++ g++ clang++; do
    command -v "$candidate" && return
  done
  fail "script needs a C++ compiler, g++ 12 or clang 16 or later: install one, or name it in CXX"
}

if [[ -z ${CXX:-} ]]; then
  compiler=("$(find_compiler)")
elif [[ -f $CXX ]]; then
  compiler=("$CXX")
else
  read -ra compiler <<<"$CXX"
fi
compiler_file=$(command -v "${compiler[0]}") || fail "there is no compiler \"${compiler[0]}\", which CXX names"
read -ra extra_flags <<<"${CXXFLAGS:-}"
read -ra extra_libraries <<<"${LDFLAGS:-}"
compile=("${compiler[@]}" "${USER_FLAGS[@]}" -O2 "${extra_flags[@]}")
settings=("$compiler_file" "${compile[@]}" "${CXXFLAGS:+$PWD}" "${CPATH:-}" "${CPLUS_INCLUDE_PATH:-}")

make_header() {
  echo '#include <keen/keen.h>' >"$ENTRY/keen.h"
  "${compile[@]}" -x c++-header "$ENTRY/keen.h" -MD -MT header -MF "$ENTRY/rule" -o "$1" >&2 &&
    inputs_in "$ENTRY/rule" && echo "$compiler_file"
}

# Whether only comments and system headers come before keen.h, so that it may as well come first.
starts_with_keen() {
  awk '/^#include <keen\/keen\.h>/ { found = 1; exit }
       in_comment || /^[ \t]*\/\*/ { in_comment = !/\*\//; next }
       !/^[ \t\r]*($|\/\/|#!|#include <)/ { exit }
       END { exit !found }' "$script"
}

# Only of a carried libstdc++ that is newer than the compiler's own.
runtime_flags() {
  local carried=$PREFIX/lib/keen/runtime/libstdc++.so.6 own
  [[ -e $carried ]] || return 0
  own=$("${compiler[@]}" -print-file-name=libstdc++.so)
  if realpath -m "$own" "$carried" | sed 's|.*/||' | sort -V -C; then
    printf '%s\n' "$carried" -Xlinker -rpath -Xlinker "${carried%/*}"
  fi
}

make_program() {
  local folder=$ENTRY source=$script header=() runtime word
  if starts_with_keen; then
    find_entry header "${settings[@]}"
    cached keen.h.gch make_header || return
    header=(-include "$ENTRY/keen.h")
    # A compiler does not list what it finds there.
    cat "$ENTRY/inputs"
    ENTRY=$folder
  fi
  if [[ $(head -c 2 "$script") == '#!' ]]; then
    local quoted=${script//\\/\\\\}
    mkdir -p "$folder/copy"
    source=$folder/copy/source.cc
    { printf '#line 2 "%s"\n' "${quoted//\"/\\\"}" && tail -n +2 "$script"; } >"$source"
  fi
  mapfile -t runtime < <(runtime_flags)
  "${compile[@]}" "${header[@]}" -iquote "${script%/*}/" -MD -MT program -MF "$folder/rule" \
    -x c++ -c "$source" -o "$folder/program.o" >&2 &&
    "${compile[@]}" "$folder/program.o" "${extra_libraries[@]}" "${runtime[@]}" "${USER_LIBRARIES[@]}" -o "$1" >&2 &&
    inputs_in "$folder/rule" || return
  for word in "$script" "$compiler_file" "$PREFIX/lib/libkeen.so" "${extra_libraries[@]}"; do
    if [[ -f $word ]]; then echo "$word"; fi
  done
}

# The user's flags may name relative paths.
find_entry script "$script" "${settings[@]}" "${LDFLAGS:+$LDFLAGS $PWD}" "${LIBRARY_PATH:-}" "${CPATH:+$PWD}"
cached program make_program || fail "could not compile $name"
exec -a "$name" "$ENTRY/program" "$@"
