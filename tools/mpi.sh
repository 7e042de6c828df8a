# shellcheck shell=bash
# Open MPI and NCCL, which only a job of several ranks needs. Call these before configure.

# Installs Open MPI, and puts its mpirun on the path.
provide_mpi() {
  use_toolchain
  if [[ -n $KEEN_PREFIX ]]; then
    local prefix
    prefix=$(conda_env mpi) || exit
    PATH=$prefix/bin:$PATH
  elif has_apt; then
    apt_install openmpi-bin libopenmpi-dev
  fi
  command -v mpirun >/dev/null || fail "this needs Open MPI's mpirun on the path, and its mpi.h"
}

provide_nccl() {
  use_toolchain
  if [[ -n $KEEN_PREFIX && ${KEEN_CUDA:-ON} == ON && $(uname -m) == x86_64 ]]; then conda_env nccl >/dev/null; fi
}

# Open MPI, and NCCL too if this machine has a GPU.
provide_what_ranks_need() {
  provide_mpi
  if [[ -e /dev/nvidiactl ]]; then
    provide_nccl
    local nccl
    nccl=$(if_installed nccl)
    [[ -z $nccl ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl/lib
  fi
}

# By itself mpirun refuses root and more ranks than cores, and pins a rank to one core.
MPIRUN=(mpirun --allow-run-as-root --oversubscribe --bind-to none)
# It also gives every rank a terminal, wherever the output goes.
[[ -t 1 ]] || MPIRUN+=(-x TERM=dumb)

# Sets ARGUMENTS to the given ones less --ranks N, and LAUNCHER to what starts that many.
# shellcheck disable=SC2034
take_ranks() {
  local ranks=1
  ARGUMENTS=() LAUNCHER=()
  while (($#)); do
    case $1 in
      --ranks=*) ranks=${1#*=} ;;
      --ranks) ranks=${2:-} && shift $(($# > 1)) ;;
      *) ARGUMENTS+=("$1") ;;
    esac
    shift
  done
  [[ $ranks =~ ^[1-9][0-9]{0,3}$ ]] || fail "--ranks needs a number from 1 to 9999, and not \"$ranks\""
  ((ranks > 1)) || return 0
  provide_what_ranks_need
  # On one machine TCP is of no use, and complains where there is no network.
  LAUNCHER=("${MPIRUN[@]}" --host "localhost:$ranks" --mca btl ^tcp -n "$ranks")
}
