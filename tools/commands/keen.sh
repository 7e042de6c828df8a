# shellcheck shell=bash
# usage: ./run keen COMMAND [arguments]
#
# Builds and runs the command-line tool, build/release/bin/keen.
#
#   run MODEL            runs a graph on tensors from files
#   translate FROM TO    converts a graph between .keen, .mlir and .onnx
#   inspect MODEL        shows its signature, ops and memory, or draws it
#   bench MODEL          measures its latency and throughput
#   script FILE.cc       as ./run script
#   repl                 as ./run repl
#   devices              says which devices were found, and why others were not
#   selftest --device D  runs every op on D against the CPU
#
# ./run keen COMMAND --help has each one's flags. --device opencl installs PoCL if there is no platform.

provide_opencl_if_asked "$@"
configure release
offer_pocl
build_targets keen_command keen_libraries keen_repl
exec "$BUILD/bin/keen" "$@"
