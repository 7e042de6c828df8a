# shellcheck shell=bash
# usage: ./run test [ctest's flags]
#
# Builds and runs the tests.
#
# For example, -R autograd runs one group. A test that needs NVRTC, cling or PyTorch is skipped, with
# the reason, where there is none; ./run repl installs cling, and ./run conformance PyTorch.

configure release
build_targets
if [[ -e $(conda_prefix repl)/.complete ]]; then
  KEEN_CLING=$(conda_prefix repl)/bin/cling
  export KEEN_CLING
fi
if [[ -e $(conda_prefix oracle)/.complete ]]; then
  export KEEN_PYTHON=${KEEN_PYTHON:-$(conda_prefix oracle)/bin/python}
fi
exec ctest --test-dir "$BUILD" --output-on-failure --no-tests=error "$@"
