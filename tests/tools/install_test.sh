#!/usr/bin/env bash
# usage: install_test.sh BUILD_FOLDER COMPILER
# An installation that has been moved serves CMake, pkg-config and keen script, with the system's
# compiler if that is new enough and else with COMPILER.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
build=$1
export CXX=$2 KEEN_CACHE=$WORK/cache
if version=$(/usr/bin/g++ -dumpversion 2>/dev/null) && ((${version%%.*} >= 12)); then CXX=/usr/bin/g++; fi

cd "$WORK"
cmake --install "$build" --prefix first >/dev/null
prefix="$WORK/moved here"
mv first "$prefix"

for folder in "$ROOT" "$build" "$WORK"; do
  # A checkout at /keen is not named by lib/keen.
  if grep -rIlP "((?<![\w~}])|-[IL])\Q$folder/\E" "$prefix"; then failed "those name $folder"; fi
done
if ldd "$prefix"/bin/keen "$prefix"/lib/*.so | grep ' => ' | grep -vF " => $prefix/" | grep -Ev ' => (/usr)?/lib'; then
  failed "those are loaded from outside"
fi
[[ -e $prefix/include/keen/ops/matmul.h && ! -e $prefix/include/keen/ops/cpu ]] || failed "the wrong headers are there"
[[ -s $prefix/share/doc/keen/licences/README.txt ]] || failed "the licences are missing"

symbols() { nm -DC --defined-only "$1" | cut -d' ' -f2-; }
symbols "$prefix/lib/libkeen.so" >exported
if grep -v '^A KEEN' exported | grep -v 'keen::'; then failed "those are not Keen's to export"; fi
if grep -E 'detail::(cpu|gpu|plot)::\w+\(.*@@KEEN$' exported | head | grep .; then failed "those are internal"; fi
# Every function that a user can name is there.
symbols "$build/lib/libkeen.so" | grep '^T keen::' | grep -v 'detail::' | sort -u >wanted
if sed 's/@@KEEN$//' exported | sort -u | comm -13 - wanted | grep .; then failed "those are missing"; fi

# expect_graph PROGRAM...
expect_graph() {
  local output
  output=$("$@" graph.keen)
  [[ $output == "Keen "[0-9]*": tensor(16.)"$'\n'"matmul: "*"(run_graph.cc:12)" ]] || failed "$* gave: $output"
}

cp -r "$ROOT/tests/install/user" "my project"
configure=(cmake -S "my project" -G Ninja --log-level=ERROR "-DCMAKE_PREFIX_PATH=$prefix")
expect_failure 'no component "sound"' "${configure[@]}" -B wrong -DWANTED=sound
"${configure[@]}" -B user >/dev/null
cmake --build user >log || failed "$(<log)"
expect_graph user/run_graph
expect_graph user/run_graph_static
if ldd user/run_graph_static | grep libkeen; then failed "the static program loads that"; fi
expect_text "must link keen::onnx_static" "$(user/run_graph_static graph.onnx)"
if [[ -e $build/lib/libkeen_images.so && -e $build/lib/libkeen_models.so && -e $build/lib/libkeen_onnx.so ]]; then
  expect_text "tensor(16.)" "$(user/run_graph graph.onnx)"
  for program in parts parts_static; do expect_text "[3, 2, 5]tensor([2.])3parts.cc:18" "$("user/$program")"; done
fi

expect_graph "$prefix/bin/keen" script "my project/run_graph.cc"
expect_text "float32 [1, 1, 3, 3]" "$("$prefix/bin/keen" inspect graph.keen)"
if [[ -n ${KEEN_CLING:-} ]]; then
  output=$("$prefix/bin/keen" repl <<<'help("relu"); arange(2)')
  expect_text "Tensor relu(" "$output"
  expect_text "tensor([0, 1])" "$output"
fi

command -v pkg-config >/dev/null || skip "in part, since there is no pkg-config"
PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs keen |
  xargs "$CXX" -std=c++20 -Wall -Wextra -Werror "my project/run_graph.cc" -o by_pkg_config
expect_graph ./by_pkg_config
