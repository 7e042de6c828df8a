# shellcheck shell=bash
# The parts of ./run check-all that measure the tests.

# shellcheck source=tools/relink.sh
source "$KEEN_ROOT/tools/relink.sh"

# Builds as CI does, so that no test is skipped for want of a GPU's tools, MPI or PyTorch.
equip_tests() {
  KEEN_PYTHON=$(conda_env oracle)/bin/python
  export KEEN_PYTHON
  "$KEEN_ROOT/run" test --gpu-tools --show-only >/dev/null
  configure release
}

# plant NAME SOURCE OLD NEW TEST FILTER
# The cases FILTER of ctest's TEST must pass, and fail once each OLD in SOURCE is NEW.
plant() {
  local folder=$BUILD/planted text test=(env "GTEST_FILTER=$6" ctest --test-dir "$BUILD" --no-tests=error -R "^$5\$")
  text=$(<"$KEEN_ROOT/$2")
  [[ $text == *"$3"* ]] || fail "$1: $2 no longer has \"$3\""
  "${test[@]}" >/dev/null || fail "$1: $6 fails with no fault planted"
  rm -rf "$folder"
  mkdir -p "$(dirname "$folder/$2")"
  printf '%s\n' "${text//"$3"/"$4"}" >"$folder/$2"
  relink "$folder" "-O1 -w -Wno-invalid-pch" "$2"
  on_relinked "$folder" true || fail "$1: the library cannot be replaced"
  ! on_relinked "$folder" "${test[@]}" &>/dev/null || fail "$1: $6 did not notice"
  say "$1: noticed by $6"
}

check_faults() {
  equip_tests
  # shellcheck source=tests/planted_faults.sh
  source "$KEEN_ROOT/tests/planted_faults.sh"
}

check_count_lines() {
  equip_tests
  local sources
  mapfile -t sources < <(ninja -C "$BUILD" -t inputs keen_libraries |
    sed -n 's|^CMakeFiles/keen[a-z_]*\.dir/\(.*\.cc\)\.o$|\1|p')
  rm -rf "$BUILD/coverage"
  relink "$BUILD/coverage" "-Og --coverage -fprofile-update=single -Wno-error -Wno-invalid-pch" "${sources[@]}"
}

check_coverage() {
  check_count_lines
  # The rest of the tests repeat these, or are about tools.
  local tests='core|device|dispatch|ops|autograd|graph|io|nn|interop|promises|images|models|onnx(_conformance)?|keen'
  tests+='|graph_commands|distributed(_2|_3|_failures)?|cuda(_twins|_ops|_graphs|_nccl_2)?|hip|opencl|.*_device'
  # Threads would race for the counters.
  OMP_NUM_THREADS=1 on_relinked "$BUILD/coverage" ctest --test-dir "$BUILD" --output-on-failure --no-tests=error \
    -j "${KEEN_JOBS:-$(nproc)}" -R "^($tests)\$"
  "$KEEN_PYTHON" "$KEEN_ROOT/tools/coverage.py" gcov "$BUILD/coverage"
}
