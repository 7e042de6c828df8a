#!/usr/bin/env bash
# The layer check passes on the project, and fails on a copy with each kind of fault.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

check() { bash "$ROOT/tools/check_layers.sh" "$1"; }

# expect_fault FILE LINE MESSAGE
expect_fault() {
  cp -r "$ROOT"/{cmake,core,device,dispatch,ops,autograd,graph,io,nn,distributed,images,models,onnx,*.h} "$WORK"
  echo "$2" >>"$WORK/$1"
  expect_failure "$3" check "$WORK"
}

check "$ROOT"
expect_fault core/dim.cc '#include <keen/ops/views.h>' 'core/ may include only'
expect_fault ops/views.cc '#include "../nn/module.h"' 'ops/ may include only'
expect_fault io/idx.cc '#include <keen/keen.h>' 'io/ may include only'
expect_fault core/dim.h 'extern thread_local int x;' 'not allowed in a public header'
expect_fault ops/views.h '#include <keen/core/pool.h>' 'core/pool.h'
expect_fault nn/module.cc '#include <keen/images/transforms.h>' 'nn/ may include only'
expect_fault keen.h '#include <keen/images.h>' 'keen.h may not include distributed/, images/'
expect_fault images/transforms.h '#include <hwy/highway.h>' 'not allowed in a public header'
