# shellcheck shell=bash
# usage: ./run test [--gpu-tools] [ctest's flags]
#
# Builds and runs the tests.
#
# For example, -R autograd runs one group, and -L cuda, -L hip or -L opencl those of a GPU backend, which need no GPU.
# A test that needs NVRTC, cuRAND, PoCL, ROCm, MPI, NCCL, cling or PyTorch is skipped, with the reason, where there is
# none. --gpu-tools installs the first six, ./run repl cling, and ./run conformance PyTorch.

if [[ ${1:-} == --gpu-tools ]]; then
  conda_env gpu-tests >/dev/null
  provide_pocl
  provide_rocm
  provide_mpi
  provide_nccl
  shift
fi
configure release
build_targets
if [[ -e $(conda_prefix repl)/.complete ]]; then
  KEEN_CLING=$(conda_prefix repl)/bin/cling
  export KEEN_CLING
fi
if [[ -e $(conda_prefix oracle)/.complete ]]; then
  export KEEN_PYTHON=${KEEN_PYTHON:-$(conda_prefix oracle)/bin/python}
fi
exec ctest --test-dir "$BUILD" --output-on-failure --no-tests=error -j "${KEEN_JOBS:-$(nproc)}" "$@"
