#!/usr/bin/env bash
# usage: manual_test.sh BUILD_FOLDER COMPILER
# Every block of C++ in the README and the manual compiles, and the README's program runs. The
# reference is left out: its blocks are the headers' own declarations.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
PREFIX=$1
# shellcheck source=cmake/settings.sh.in
source "$PREFIX/share/keen/settings.sh"

pages=(README.md)
cd "$ROOT"
for page in docs/*.md; do
  part=$(basename "$page" .md)
  [[ $part =~ ^(images|models|onnx)$ && ! -e $PREFIX/lib/libkeen_$part.so ]] || pages+=("$page")
done

# A block with a main() is a program. One that starts with a struct stands in a namespace, and any
# other in a function, where the names of tests/manual/given.h are known.
awk -v folder="$WORK" '
  /^```(c\+\+|cxx|cc|c)$/ { print FILENAME ": call the language cpp, so that it is compiled"; exit 1 }
  /^```cpp$/ { is_inside = 1; code = ""; place = "#line " FNR + 1 " \"" FILENAME "\"\n"; next }
  is_inside && !/^```$/ { code = code (/^#!/ ? "" : $0) "\n" }
  is_inside && /^```$/ {
    is_inside = 0
    if (code ~ /int main\(/) {
      printf "%s%s", place, code >(folder "/program_" ++programs ".cc")
      next
    }
    outer = FILENAME ~ /extending/ ? "keen::detail::" : ""
    is_type = code ~ /^struct /
    printf "namespace %sblock_%d { %s\n%s%s%s }\n", outer, ++blocks, is_type ? "" : "auto run() {", place, code,
      is_type ? "" : "}" >(folder "/blocks.cc")
  }' "${pages[@]}"

compile=("$2" "${USER_FLAGS[@]}" -Wall -Wextra -Werror -Wno-unused)
cd "$WORK"
[[ $(grep -c '^namespace' blocks.cc) -ge 30 ]] || failed "the blocks were not found"
"${compile[@]}" -fsyntax-only -include "$ROOT/tests/manual/given.h" blocks.cc
for program in program_*.cc; do "${compile[@]}" -fsyntax-only "$program"; done
"${compile[@]}" program_1.cc "${USER_LIBRARIES[@]}" -o readme
expect_text "loss" "$(./readme)"
