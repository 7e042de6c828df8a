# shellcheck shell=bash
# usage: ./run install PREFIX | --packages FOLDER
#
# Installs the libraries, the headers and the keen command into PREFIX.
#
# The result can be moved, and needs neither this checkout nor its toolchain. With --packages it writes a
# .tar.gz and a .deb of the same into FOLDER.

case $#:${1:-} in
  1:[!-]* | 2:--packages) ;;
  *) fail "install needs one folder; see ./run install --help" ;;
esac
folder=${*: -1}
{ mkdir -p "$folder" && [[ -w $folder ]]; } || fail "cannot write to $folder"
folder=$(realpath "$folder")
provide_mpi
provide_nccl
configure release
build_targets keen_installable
if (($# == 2)); then
  cpack --config "$BUILD/CPackConfig.cmake" -D "CPACK_OUTPUT_FILE_PREFIX=$folder" -B "$BUILD/packages" >&2 ||
    fail "CPack failed"
else
  cmake --install "$BUILD" --prefix "$folder" >/dev/null || fail "could not install into $folder"
  say "installed; find_package(keen) finds it with -DCMAKE_PREFIX_PATH=$(printf %q "$folder")"
fi
