#pragma once

namespace keen::detail {

// Each gives every elementwise op its loop for one dtype, on the instruction set in use. They are
// the slowest code to compile, so each has a file of its own.
void install_float32_loops();
void install_float64_loops();
void install_int64_loops();

}  // namespace keen::detail
