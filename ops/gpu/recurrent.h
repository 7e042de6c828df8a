#pragma once

#include <keen/ops/primitives/recurrent.h>

namespace keen::detail::gpu {

/// The statements of a cell's forward step. They read and write with the macros PART0(k) to
/// PART3(k), one for each Row.
const char* forward_source(int64_t cell);

}  // namespace keen::detail::gpu
