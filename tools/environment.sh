# shellcheck shell=bash
# Provides the programs and libraries that a command needs: from conda-forge where a conda tool is
# on the path, and from the distribution otherwise. All messages go to standard error.

KEEN_CACHE=${KEEN_CACHE:-${XDG_CACHE_HOME:-~/.cache}/keen}

say() { printf 'keen: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

# Prints the conda tool to use, or nothing. KEEN_TOOLCHAIN=system ignores any that is installed.
conda_tool() {
  [[ ${KEEN_TOOLCHAIN:-} == system ]] && return
  local tool
  for tool in micromamba mamba conda; do
    command -v "$tool" && return
  done
  return 0
}

# Prints the packages of tools/env/NAME.txt, one a line.
packages_of() { grep -Ev '^\s*(#|$)' "$KEEN_ROOT/tools/env/$1.txt"; }

# Prints where the conda environment NAME lives. A changed package list gets a new folder.
conda_prefix() { echo "$KEEN_CACHE/env/$1-$(packages_of "$1" | cksum | cut -d' ' -f1)"; }

# Runs a command while holding the lock FILE, so that two runs never install or build at once.
locked() {
  local file=$1
  shift
  mkdir -p "$(dirname "$file")"
  if command -v flock >/dev/null; then
    (flock 9 && "$@" 9>&-) 9>"$file"
  else
    "$@"
  fi
}

create_conda_env() {
  local name=$1 prefix=$2 packages wheels
  [[ -e $prefix/.complete ]] && return
  mapfile -t packages < <(packages_of "$name" | grep -v '^pip:')
  mapfile -t wheels < <(packages_of "$name" | sed -n 's/^pip://p')
  say "installing ${packages[*]} from conda-forge into $prefix"
  # The marker is written last, so whatever an interrupted run left is thrown away here.
  rm -rf "$prefix"
  "$(conda_tool)" create --yes --quiet --prefix "$prefix" --override-channels \
    --channel conda-forge "${packages[@]}" >&2 ||
    fail "could not create the environment; KEEN_TOOLCHAIN=system uses the distribution's packages"
  if ((${#wheels[@]})); then
    say "installing ${wheels[*]} with pip"
    "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore "${wheels[@]}" >&2 ||
      fail "pip could not install ${wheels[*]}"
  fi
  touch "$prefix/.complete"
}

# Makes sure that the conda environment NAME exists, and prints its folder.
conda_env() {
  local prefix
  prefix=$(conda_prefix "$1")
  if [[ ! -e $prefix/.complete ]]; then
    [[ -n $(conda_tool) ]] ||
      fail "this needs $(packages_of "$1" | xargs) from conda-forge: put micromamba, mamba or conda on the path"
    locked "$prefix.lock" create_conda_env "$1" "$prefix" || return
  fi
  echo "$prefix"
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# Whether the Debian package NAME:ARCHITECTURE is installed; a bare NAME is for this machine's.
is_installed() {
  local wanted=${1#*:}
  [[ $1 == *:* ]] || wanted="all|$(dpkg --print-architecture)"
  grep -qxE "($wanted) installed" < <(dpkg-query -W -f '${Architecture} ${db:Status-Status}\n' "$1" 2>/dev/null)
}

# Installs those of the given Debian packages that are missing.
apt_install() {
  local package missing=() as_root=() foreign=(true)
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [[ ${missing[*]} != *:arm64* ]] || foreign=(dpkg --add-architecture arm64)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, please run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]} with apt"
  as_root+=(env DEBIAN_FRONTEND=noninteractive)
  {
    "${as_root[@]}" dpkg --configure -a # Finishes an installation that was interrupted.
    "${as_root[@]}" "${foreign[@]}"
    "${as_root[@]}" apt-get update -qq || say "apt could not refresh its lists; trying those it has"
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
  } >&2 || fail "apt could not install ${missing[*]}"
}

# Without apt we cannot install, so name everything that is missing in one message.
require_system_packages() {
  local missing=() program header
  for program in "${CXX:-c++}" cmake ninja flatc; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  if command -v "${CXX:-c++}" >/dev/null; then
    for header in Abseil:absl/types/span.h fmt:fmt/core.h Highway:hwy/base.h zlib:zlib.h \
      elfutils:elfutils/libdwfl.h nlohmann-json:nlohmann/json.hpp libzip:zip.h DLPack:dlpack/dlpack.h \
      FlatBuffers:flatbuffers/flatbuffers.h CLI11:CLI/CLI.hpp GoogleTest:gmock/gmock.h; do
      echo "#include <${header#*:}>" | "${CXX:-c++}" -std=c++20 -x c++ -E - >/dev/null 2>&1 ||
        missing+=("${header%%:*}")
    done
  fi
  ((${#missing[@]} == 0)) ||
    fail "please install (with headers): ${missing[*]}; or put micromamba on the path"
}

# Puts the build tools on the path. Sets KEEN_PREFIX to the conda environment, or to nothing.
use_toolchain() {
  if [[ -n $(conda_tool) ]]; then
    KEEN_PREFIX=$(conda_env build) || exit
    export PATH=$KEEN_PREFIX/bin:$PATH CXX=$KEEN_PREFIX/bin/g++
    return
  fi
  KEEN_PREFIX=
  if has_apt; then
    local packages
    mapfile -t packages < <(packages_of debian)
    apt_install "${packages[@]}"
    # Its lists are fresh by now, if they had to be.
    if apt-cache policy libdnnl-dev 2>/dev/null | grep -q 'Candidate: 3\.'; then
      apt_install libdnnl-dev
    fi
  else
    require_system_packages
  fi
  cmake --version | awk 'NR == 1 { split($3, v, "."); exit v[1] * 100 + v[2] < 325 }' ||
    fail "Keen needs CMake 3.25 or later; install one, or put micromamba on the path"
}
