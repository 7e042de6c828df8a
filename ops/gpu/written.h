#pragma once

// For kernels whose source is written while the program runs. A Kernel knows its template and its
// names by their addresses, so these give ones that last.

#include <keen/ops/gpu/kernel.h>

namespace keen::detail::gpu {

/// "x3", for a lower-case letter and a number below Kernel::kMostParameters.
const char* numbered(char letter, size_t number);

/// Once there are this many, a new template ends all those that no plan or loaded kernel holds.
inline constexpr size_t kMostWritten = 1024;

/// Equal texts give one Template, and so one compilation.
std::shared_ptr<const Template> written_template(const char* name, const char* helpers,
                                                 const std::string& body);
bool has_been_written(const std::string& body);

}  // namespace keen::detail::gpu
