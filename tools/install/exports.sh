#!/usr/bin/env bash
# usage: exports.sh OUTPUT LIBRARY USER...
# Writes a version script that hides all of LIBRARY but:
#   KEEN          what the public headers declare, or their inline code calls: the symbols all of whose
#                 names occur in those headers
#   KEEN_PRIVATE  what else the USERs, Keen's other libraries and its command, take from it
set -euo pipefail
output=$1 library=$2
shift 2
root=$(cd "$(dirname "$0")/../.." && pwd)
nm=${NM:-nm}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

bash "$root/tools/install/public_headers.sh" "$root" keen.h distributed.h images.h models.h onnx.h |
  (cd "$root" && xargs sed 's|//.*||; /^#include/d') >"$work/code"
grep -oE '\w+' "$work/code" >"$work/words"
# Of most namespaces within detail, the headers only name a type. Those with a function are open.
awk '/^namespace / { inner = sub(/^namespace (keen::)?detail::/, "") ? $1 : "" }
     /^} *$/ { inner = "" }
     inner != "" && /\(/ { print "namespace " inner }' "$work/code" >>"$work/words"
# Each has its own copy of an inline function, but they must share an inline variable.
"$nm" -D "$@" | awk 'NF > 1 && $(NF - 1) !~ /^[TW]$/ { print $NF }' >"$work/used"
"$nm" -D --defined-only --no-sort "$library" | cut -d' ' -f3 >"$work/symbols"
"$nm" -D --defined-only --no-sort --demangle "$library" | cut -d' ' -f3- >"$work/names"

paste "$work/symbols" "$work/names" | awk -F '\t' -v words="$work/words" -v used="$work/used" '
  function is_public(name,    parts, count, i) {
    while (match(name, /keen(::~?[A-Za-z_0-9]+)+/)) {
      count = split(substr(name, RSTART, RLENGTH), parts, /::~?/)
      name = substr(name, RSTART + RLENGTH)
      for (i = 2; i <= count; ++i) {
        # Macros make the names of the in-place forms.
        if (!(parts[i] in is_word) && !(sub(/_$/, "", parts[i]) && parts[i] in is_word)) return 0
      }
    }
    return 1
  }
  function is_in_open_namespace(name) {
    if (!sub(/^([^(<]* )?keen::detail::/, "", name) || name !~ /^[a-z_]+::/) return 1
    return ("namespace " substr(name, 1, index(name, ":") - 1)) in is_word
  }
  BEGIN {
    while ((getline line <words) > 0) is_word[line] = 1
    while ((getline line <used) > 0) is_used[line] = 1
  }
  $1 !~ /^_Z(T[VISTHW]|Thn[0-9]+_|GVZ?|Z)?N[KRO]*4keen/ { next }
  is_in_open_namespace($2) && is_public($2) { public = public "    " $1 ";\n"; next }
  $1 in is_used { private = private "    " $1 ";\n" }
  END {
    printf "KEEN {\n  global:\n%s  local: *;\n};\n", public
    if (private != "") printf "KEEN_PRIVATE {\n  global:\n%s};\n", private
  }' >"$work/script"
mkdir -p "$(dirname "$output")"
mv "$work/script" "$output"
