#pragma once

#include <keen/device/hardware.h>
#include <keen/device/hip/compiler.h>

namespace keen::detail::hip {

/// Its streams do not synchronise with the null stream.
std::unique_ptr<hardware::Card> open_card(int index, const Compiler& compiler,
                                          std::string architecture);

}  // namespace keen::detail::hip
