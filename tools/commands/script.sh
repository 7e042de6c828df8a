# shellcheck shell=bash
# usage: ./run script FILE.cc [arguments]
#
# Compiles one C++ file against Keen and runs it.
#
# Only the program writes to standard output, and its exit status is this command's.

(($#)) || fail "script needs a C++ file; see ./run script --help"
[[ -f $1 && -r $1 ]] || fail "cannot read the file $1"
configure release </dev/null
build_targets keen_libraries </dev/null
# The libraries that came with the toolchain, such as CLI11, are there to be included.
[[ -z $KEEN_PREFIX ]] || export CPLUS_INCLUDE_PATH=$KEEN_PREFIX/include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}
exec "$BUILD/share/keen/tools/launch/script.sh" "$@"
