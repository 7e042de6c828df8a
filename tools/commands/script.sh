# shellcheck shell=bash
# usage: ./run script [--ranks N] FILE.cc [arguments]
#
# Compiles one C++ file against Keen and runs it.
#
# Only the program writes to standard output, and its exit status is this command's. --ranks starts
# that many processes under mpirun, which it installs.

LAUNCHER=()
if [[ ${1:-} == --ranks ]]; then
  take_ranks "$1" "${2:-}"
  shift 2
fi
(($#)) || fail "script needs a C++ file; see ./run script --help"
[[ -f $1 && -r $1 ]] || fail "cannot read the file $1"
configure release </dev/null
offer_pocl
build_targets keen_libraries </dev/null
# The libraries that came with the toolchain, such as CLI11, are there to be included.
[[ -z $KEEN_PREFIX ]] || export CPLUS_INCLUDE_PATH=$KEEN_PREFIX/include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}
exec "${LAUNCHER[@]}" "$BUILD/share/keen/tools/launch/script.sh" "$@"
