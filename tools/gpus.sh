# shellcheck shell=bash
# What stands in for GPUs, or checks their code, on a machine that has none.

# Installs PoCL, and sets POCL to its prefix, or to nothing if it is the distribution's.
provide_pocl() {
  use_toolchain
  POCL=
  if [[ -n $KEEN_PREFIX ]]; then
    POCL=$(conda_env pocl) || exit
  elif has_apt; then
    apt_install pocl-opencl-icd
  else
    fail "there is no OpenCL platform: install your GPU's driver or PoCL, or put micromamba on the path"
  fi
}

# If the arguments ask for an OpenCL device and this machine has none, points Keen at PoCL.
provide_opencl_if_asked() {
  [[ " $* " =~ \ --device[\ =]opencl[\ :] && -z ${KEEN_OPENCL_PATH:-} ]] || return 0
  configure release
  build_targets keen_command
  [[ $("$BUILD/bin/keen" devices) != *$'\n'opencl:0* ]] || return 0
  provide_pocl
  [[ -z $POCL ]] || export KEEN_OPENCL_PATH=$POCL/lib
}

# For programs whose wishes are unknown: offers the PoCL that has been installed, unless the machine
# has a platform of its own.
offer_pocl() {
  local pocl
  pocl=$(if_installed pocl)
  if [[ -n $pocl && -z ${KEEN_OPENCL_PATH:-}${OCL_ICD_VENDORS:-}${OCL_ICD_FILENAMES:-} ]] &&
    ! compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null; then
    export KEEN_OPENCL_PATH=$pocl/lib
  fi
}

# Prints the folder of AMD's headers, if provide_rocm has found them.
hip_headers() {
  if [[ -d $KEEN_CACHE/hip-headers ]]; then echo "$KEEN_CACHE/hip-headers/usr/include"; fi
}

# conda-forge has no such headers, and to install Debian's would bring in a compiler.
unpack_hip_headers() {
  [[ -z $(hip_headers) ]] || return 0
  local draft=$KEEN_CACHE/hip-headers.draft
  rm -rf "$draft" && mkdir -p "$draft"
  if ((EUID == 0)) && ! apt-cache show libamdhip64-dev &>/dev/null; then apt-get update -qq >&2 || true; fi
  if (cd "$draft" && apt-get download -qq libamdhip64-dev 2>/dev/null && dpkg -x ./*.deb .); then
    mv "$draft" "$KEEN_CACHE/hip-headers"
  else
    say "apt has no libamdhip64-dev, so the check against AMD's headers will be skipped"
  fi
}

# Installs the real hipRTC and runtime, and the headers that Keen's declarations are held against.
provide_rocm() {
  use_toolchain
  [[ $(uname -m) == x86_64 ]] || return 0
  [[ -z $KEEN_PREFIX ]] || conda_env rocm >/dev/null
  if has_apt; then locked "$KEEN_CACHE/hip-headers.lock" unpack_hip_headers; fi
}
