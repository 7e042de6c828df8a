# shellcheck shell=bash
# Runs clang-tidy, which takes several seconds a file, on no more files than it must.

# Prints the project's files that SOURCE is made of: itself, and all that it includes.
made_of() {
  local -A seen=()
  local queue=("$1") file
  while ((${#queue[@]})); do
    file=${queue[0]}
    queue=("${queue[@]:1}")
    [[ -f $file && -z ${seen[$file]:-} ]] || continue
    seen[$file]=1
    echo "$file"
    mapfile -t -O "${#queue[@]}" queue < <(
      sed -nE "s|^#include <keen/(.*)>.*|\1|p; s|^#include \"(.*)\".*|${file%/*}/\1\n\1|p" "$file"
    )
  done
}

# tidy_one CLANG_TIDY STAMP SOURCE
tidy_one() {
  local output
  if output=$("$1" -p "$BUILD" --quiet "${TIDY_FLAGS[@]}" "$3" 2>&1); then
    touch "$2"
  else
    grep -v 'warnings\? generated\.$' <<<"$output" >&2
    touch "$BUILD/tidy.failed"
  fi
}

# tidy CLANG_TIDY [COMMIT]
tidy() {
  local tool=$1 since=$2 stamps=$KEEN_CACHE/tidy changed='' source stamp
  local -a parts
  configure release
  # The sources that only the benchmarks and the REPL build need the peer's headers and cling's.
  local peer cling
  peer=$(conda_env peer) && cling=$(conda_env repl) || return
  locked "$BUILD.lock" cmake --log-level=NOTICE "-DKEEN_LIBTORCH=$peer" "-DKEEN_CLING_ROOT=$cling" "$BUILD" \
    >/dev/null || return
  # clang-tidy is not the compiler, so it must be told where that one finds headers.
  TIDY_FLAGS=(--extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-gch)
  while read -r folder; do
    folder=$(realpath "$folder")
    # g++'s own headers, which have its intrinsics, come last, for what clang lacks.
    if [[ $folder == */lib/gcc/* && $folder != *c++* ]]; then
      TIDY_FLAGS+=("--extra-arg=-idirafter$folder")
    elif [[ $folder != /usr/include && $folder != */sysroot/* ]]; then
      TIDY_FLAGS+=("--extra-arg=-isystem$folder")
    fi
  done < <("${CXX:-c++}" -x c++ -E -v /dev/null 2>&1 | sed -n 's/^ \(\/[^ ]*\)$/\1/p')
  if [[ -n $since ]]; then
    changed=$(git diff --name-only "$since" -- && git ls-files --others --exclude-standard) || return
    if grep -q '\.clang-tidy$' <<<"$changed"; then since=; fi
  fi

  mkdir -p "$stamps"
  rm -f "$BUILD/tidy.failed"
  for source in $(files '*.cc'); do
    grep -q "/$source\"" "$BUILD/compile_commands.json" || continue
    mapfile -t parts < <(made_of "$source")
    if [[ -n $since ]] && ! printf '%s\n' "${parts[@]}" | grep -qxFf <(echo "$changed"); then
      continue
    fi
    stamp=$stamps/$(cat .clang-tidy tests/.clang-tidy tools/env/*.txt "${parts[@]}" | sha256sum | cut -c1-32)
    [[ -e $stamp ]] && continue
    while (($(jobs -rp | wc -l) >= ${KEEN_JOBS:-$(nproc)})); do wait -n || true; done
    tidy_one "$tool" "$stamp" "$source" &
  done
  wait
  [[ ! -e $BUILD/tidy.failed ]]
}
