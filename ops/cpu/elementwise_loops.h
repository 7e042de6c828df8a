#pragma once

namespace keen::detail {

/// Gives every elementwise op its loops, for the instruction set in use.
void install_elementwise_loops();

}  // namespace keen::detail
