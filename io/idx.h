#pragma once

#include <keen/core/tensor.h>

#include <string>

namespace keen {

/// Reads an IDX file, the format of MNIST, gzipped or not. Signed 8-bit and 16-bit numbers become
/// int32. A file that is missing, cut, damaged or longer than its header says is an error.
Tensor load_idx(const std::string& path);

}  // namespace keen
