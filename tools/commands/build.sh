# shellcheck shell=bash
# usage: ./run build [TARGET...]
#
# Builds the library, the keen command and the tutorial into build/release.
#
# With micromamba, mamba or conda on the path, the compiler and the libraries come from conda-forge;
# otherwise, or with KEEN_TOOLCHAIN=system, from the distribution. KEEN_JOBS limits the parallel jobs,
# KEEN_WERROR=ON makes warnings errors, and KEEN_CACHE moves what is installed from ~/.cache/keen.

(($#)) || set -- keen keen_command fashion_mnist
configure release
build_targets "$@"
