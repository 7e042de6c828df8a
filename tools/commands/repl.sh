# shellcheck shell=bash
# usage: ./run repl [cling's flags]
#
# Starts cling, a C++ interpreter, with Keen loaded.
#
# An expression without a semicolon prints itself, help() explains, and .q leaves. It reads piped input
# too. The first use installs cling from conda-forge, about 3 GB.

configure release </dev/null
offer_pocl
build_targets keen_libraries keen_repl </dev/null
exec "$BUILD/share/keen/tools/launch/repl.sh" "$@"
