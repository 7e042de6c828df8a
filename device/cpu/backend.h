#pragma once

#include <keen/device/backend.h>

namespace keen::detail {

Backend& cpu_backend();

}  // namespace keen::detail
