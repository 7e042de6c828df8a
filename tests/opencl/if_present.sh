#!/usr/bin/env bash
# usage: if_present.sh KEEN COMMAND...
# Runs the command, or exits with 77 and the reason if there is no OpenCL device.
set -euo pipefail
devices=$("$1" devices)
if ! grep '^opencl:0: ' <<<"$devices" | grep -qv 'not available'; then
  grep '^opencl' <<<"$devices"
  exit 77
fi
exec "${@:2}"
