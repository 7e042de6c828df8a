# shellcheck shell=bash
# The parts of ./run check-all that use Keen from outside, with the distribution's compilers.

# shellcheck source=tools/fashion_mnist.sh
source "$KEEN_ROOT/tools/fashion_mnist.sh"

# Sets OUTSIDE to a new folder, with a space in its name, that has a user's project and the data.
prepare_outside() {
  has_apt || fail "the distribution's compilers come from apt"
  local packages
  mapfile -t packages < <(packages_of debian)
  apt_install "${packages[@]}" git pkg-config
  OUTSIDE=$(mktemp -d "${TMPDIR:-/tmp}/keen outside.XXXXXX")
  trap 'rm -rf "$OUTSIDE"' EXIT
  cp -r "$KEEN_ROOT/tests/install/user" "$OUTSIDE/project"
  cp "$KEEN_ROOT/tutorials/03_fashion_mnist.cc" "$OUTSIDE/project/main_job.cc"
  cp -rL "$(provide_fashion_mnist)" "$OUTSIDE/data"
}

# Runs a command in OUTSIDE, where the checkout, its builds and the cache are empty folders.
without_checkout() {
  mkdir -p "$KEEN_CACHE"
  # shellcheck disable=SC2016 # The inner shell expands them.
  env -i -C "$OUTSIDE" PATH=/usr/bin:/bin "HOME=$OUTSIDE" unshare --map-root-user --mount bash -ec '
    for folder in "${@:1:3}"; do [[ ! -d $folder ]] || mount -t tmpfs none "$folder"; done
    exec "${@:4}"' bash "${KEEN_BUILD_ROOT:-$KEEN_ROOT/build}" "$KEEN_ROOT" "$KEEN_CACHE" "$@"
}

# Prints the images a second of one epoch of the main job, which must learn.
speed_of() {
  local output
  output=$("$@" --epochs 1 --data "$OUTSIDE/data")
  awk 'END { exit !(/^test accuracy: / && $3 >= 0.87) }' <<<"$output" || fail "$* ended with: ${output##*$'\n'}"
  grep -oP '\d+(?= images/s)' <<<"$output" | tail -1
}

# build_outside FOLDER CMAKE_FLAGS...
build_outside() {
  without_checkout cmake -S project -B "$1" -G Ninja --log-level=NOTICE "${@:2}" >&2
  without_checkout cmake --build "$1" -j "${KEEN_JOBS:-$(nproc)}" >"$OUTSIDE/log" || fail "$(tail -30 "$OUTSIDE/log")"
  [[ $(without_checkout "$1/run_graph_static" graph.keen) == *"tensor(16.)"*"run_graph.cc:"* ]] ||
    fail "the static program in $1 is wrong"
}

check_install() {
  prepare_outside
  apt_install clang-16
  "$KEEN_ROOT/run" install "$OUTSIDE/prefix"
  "$KEEN_ROOT/run" install --packages "$OUTSIDE/packages"
  mkdir "$OUTSIDE/archive"
  tar -xf "$OUTSIDE"/packages/*.tar.gz -C "$OUTSIDE/archive" --strip-components=1
  dpkg-deb --extract "$OUTSIDE"/packages/*.deb "$OUTSIDE/deb"
  local at_home speed way
  at_home=$(speed_of "$KEEN_ROOT/run" train)
  for way in prefix:g++ archive:g++ deb/usr:clang++-16; do
    build_outside "build-${way%:*}" "-DCMAKE_PREFIX_PATH=$OUTSIDE/${way%:*}" "-DCMAKE_CXX_COMPILER=${way#*:}" \
      -DCMAKE_BUILD_TYPE=Release
    speed=$(speed_of without_checkout "build-${way%:*}/main_job")
    say "$way: $speed images/s, and $at_home in the checkout"
    [[ ! -e $OUTSIDE/prefix/lib/keen/runtime ]] ||
      without_checkout ldd "build-${way%:*}/main_job" | grep -F "libdnnl.so.3 => $OUTSIDE/${way%:*}/" >&2 ||
      fail "it does not load the oneDNN that it came with"
    ((speed * 4 >= at_home * 3)) || fail "that is too slow"
  done
  [[ $(without_checkout env CXX=clang++-16 prefix/bin/keen script project/run_graph.cc graph.keen) == *"tensor(16.)"* ]]
}

check_fetch() {
  prepare_outside
  git clone --quiet --bare "$KEEN_ROOT" "$OUTSIDE/keen.git"
  build_outside build "-DKEEN_URL=file://$OUTSIDE/keen.git" "-DKEEN_COMMIT=$(git -C "$KEEN_ROOT" rev-parse HEAD)" \
    -DKEEN_ONEDNN=OFF
  local speed bytes
  speed=$(speed_of without_checkout build/main_job)
  strip "$OUTSIDE/build/run_graph_static"
  bytes=$(stat -c %s "$OUTSIDE/build/run_graph_static")
  say "fetched: $speed images/s; the static program has $bytes bytes"
  ((bytes < 15000000))
}

# Prints the median milliseconds of five runs of a command, each after the function `before`.
median_of() {
  local before=$1 start
  shift
  for _ in 1 2 3 4 5; do
    "$before"
    start=$(date +%s%N)
    "$@" >/dev/null || exit
    echo $((($(date +%s%N) - start) / 1000000))
  done | sort -n | sed -n 3p
}

check_latency() {
  configure release
  build_targets keen_command keen_libraries keen_repl
  local keen=$BUILD/bin/keen edits=0 edited unchanged prompt cells
  edit() {
    printf '%s\n' '#include <keen/keen.h>' 'using namespace keen;' \
      "int main() { std::cout << matmul(randn({2, 3}), randn({3, $((++edits))})).tanh(); }" >"$BUILD/three.cc"
  }
  type_in() { printf '%s\n' "$@" | "$keen" repl; }
  edit
  "$keen" script "$BUILD/three.cc" >/dev/null
  type_in ''
  edited=$(median_of edit "$keen" script "$BUILD/three.cc")
  unchanged=$(median_of true "$keen" script "$BUILD/three.cc")
  prompt=$(median_of true type_in)
  cells=$(median_of true type_in 'Tensor x = randn({2, 3}).requires_grad_();' 'x.tanh().sum()' \
    'nn::Linear layer{3, 2};' 'layer(x).sum().backward();' 'x.grad().max(1)')
  say "a script runs in $edited ms when edited and $unchanged ms when not; the REPL starts and ends in" \
    "$prompt ms, and a cell takes $(((cells - prompt) / 5)) ms"
  ((edited <= 1500 && unchanged <= 100 && prompt <= 2000 && cells - prompt <= 5 * 200))
}
