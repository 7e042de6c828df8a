#!/usr/bin/env bash
# usage: script_test.sh KEEN_COMMAND
# keen script compiles when it must, and only then.
# shellcheck disable=SC2016 # A file has a dollar in its name.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
keen=$1
# shellcheck source=cmake/settings.sh.in
PREFIX=${keen%/bin/keen} source "${keen%/bin/keen}/share/keen/settings.sh"

mkdir "$WORK/a folder"
cd "$WORK/a folder"
export KEEN_CACHE="$WORK/the cache" CXX="$WORK/counting compiler"
printf '#!/usr/bin/env bash\necho "$*" >>%q\nexec %q "$@"\n' "$WORK/calls" "$BUILT_WITH" >"$CXX"
chmod +x "$CXX"

# expect_run OUTPUT PROGRAMS_COMPILED COMMAND...
expect_run() {
  : >"$WORK/calls"
  local output
  output=$("${@:3}")
  [[ $output == "$1" ]] || failed "expected \"$1\", but ${*:3} gave: $output"
  [[ $(grep -c -- '-MT program' "$WORK/calls") == "$2" ]] || failed "expected $2 compilations in: $(<"$WORK/calls")"
}

echo 'constexpr int kSize = 2;' >'my $size #1.h'
cat >main.cc <<'SOURCE'
// A comment.
#include <cstdlib>
#include <keen/keen.h>
#include "my $size #1.h"
int main(int argc, char** argv) try {
  std::cout << keen::arange(kSize) << (argc > 1 ? argv[1] : "");
  if (argc > 2) keen::ones({2}) + keen::ones({3});
} catch (const keen::Error& error) {
  std::cout << error.place();
  return 3;
}
SOURCE
expect_run "tensor([0, 1])" 1 "$keen" script main.cc
expect_text "-x c++-header" "$(<"$WORK/calls")"
expect_run "tensor([0, 1])--help" 0 "$keen" script main.cc --help
echo 'constexpr int kSize = 3;' >'my $size #1.h'
expect_run "tensor([0, 1, 2])" 1 "$keen" script main.cc
[[ $(<"$WORK/calls") != *c++-header* ]] || failed "the header was precompiled again"
status=0
output=$("$keen" script main.cc " a b " more) || status=$?
[[ $status == 3 && $output == "tensor([0, 1, 2]) a b main.cc:7" ]] || failed "it gave $status and: $output"

echo nonsense >'my $size #1.h'
expect_failure "could not compile main.cc" "$keen" script main.cc
expect_failure "could not compile main.cc" "$keen" script main.cc
expect_failure "cannot read the file none.cc" "$keen" script none.cc
CXX=no-such-compiler expect_failure 'no compiler "no-such-compiler"' "$keen" script main.cc
expect_text "usage: keen script" "$("$keen" script --help)"

echo '#define WORD "near"' >word.h
cat >direct <<'SOURCE'
#!/usr/bin/env -S keen script
#include <iostream>
#include "word.h"
int main() { std::cout << WORD << __LINE__ << std::cin.rdbuf(); }
SOURCE
chmod +x direct
cd ..
PATH=${keen%/*}:$PATH expect_run "near4 piped" 1 "a folder/direct" <<<" piped"
ln -s "a folder/direct" link
expect_run "near4" 0 "$keen" script link </dev/null
echo 'int number(); int main() { __builtin_printf("%d", number()); }' >calls.cc
for number in 1 2; do
  echo "int number() { return $number; }" >number.cc
  LDFLAGS=number.cc expect_run "$number" 1 "$keen" script calls.cc
done
CXXFLAGS="-O0 -DUNUSED" expect_run "near4" 1 "$keen" script "a folder/direct" </dev/null

cat >misuse.cc <<'SOURCE'
#include <keen/keen.h>
int main() {
  auto step = keen::compile([](keen::Tensor x) { return std::pair{x, x}; });
  step(keen::ones({}));
  step(3);
}
SOURCE
expect_failure "must return a Tensor or a std::vector" "$keen" script misuse.cc
expect_failure "takes only tensors; pass a number as" "$keen" script misuse.cc

# What a file defines before it includes Keen must hold within Keen's headers too.
cat >defines.cc <<'SOURCE'
#define NDEBUG
#include <keen/keen.h>
int main() { std::cout << "ran"; }
SOURCE
expect_run ran 1 "$keen" script defines.cc
[[ $(<"$WORK/calls") != *-include* ]] || failed "it took the precompiled header"

for part in images models onnx; do [[ -e ${keen%/bin/keen}/lib/libkeen_$part.so ]] || exit 0; done
expect_run "[3, 2, 5]tensor([2.])3parts.cc:18" 1 "$keen" script "$ROOT/tests/install/user/parts.cc"
