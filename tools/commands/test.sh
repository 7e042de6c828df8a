# shellcheck shell=bash
# usage: ./run test [ctest's flags]
#
# Builds and runs the tests.
#
# For example, -R autograd runs one group. A test that needs NVRTC or cling is skipped, with the
# reason, where there is none; ./run repl installs cling.

configure release
build_targets
if [[ -e $(conda_prefix repl)/.complete ]]; then
  KEEN_CLING=$(conda_prefix repl)/bin/cling
  export KEEN_CLING
fi
exec ctest --test-dir "$BUILD" --output-on-failure --no-tests=error "$@"
