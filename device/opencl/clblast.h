#pragma once

#include <keen/device/hardware.h>
#include <keen/device/opencl/api.h>

namespace keen::detail::opencl {

/// Returns false, having enqueued nothing that matters, if CLBlast is missing or does not suit.
bool multiply_in_clblast(cl_command_queue queue, const hardware::Product& product);

/// Its file, or why there is none.
std::string describe_clblast();

}  // namespace keen::detail::opencl
