#!/usr/bin/env bash
# usage: with_ranks.sh MPIRUN COUNT COMMAND...
# shellcheck source=tests/distributed/launching.sh
source "$(dirname "$0")/launching.sh"

KEEN_TEST_RANKS=$2 "${MPIRUN[@]}" -n "${@:2}"
