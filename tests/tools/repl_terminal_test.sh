#!/usr/bin/env bash
# usage: repl_terminal_test.sh KEEN_COMMAND
# Runs repl_terminal.py.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

[[ -n ${KEEN_CLING:-} ]] || skip "KEEN_CLING names no cling; ./run repl installs one"
python=$(command -v "${KEEN_PYTHON:-python3}") || skip "there is no Python to type with"
cd "$WORK"
XDG_STATE_HOME=$WORK "$python" -B "$ROOT/tests/tools/repl_terminal.py" "$1"
