#pragma once

#include <keen/core/tensor.h>

#include <string>

namespace keen {

/// Reads an IDX file, the format of MNIST, gzipped or not. A file that is missing, cut, damaged or
/// longer than its header says is an error.
Tensor load_idx(const std::string& path);

}  // namespace keen
