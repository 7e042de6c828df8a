#pragma once

#include <keen/core/tensor.h>

#include <string>

namespace keen::data {

struct LabelledImages {
  Tensor images;  ///< uint8 [count, 1, 28, 28]
  Tensor labels;  ///< int64 [count], from 0 to 9
};

struct Mnist {
  LabelledImages train;
  LabelledImages test;
};

/// Reads MNIST or Fashion-MNIST from the four IDX files in `folder`, which have the names that
/// their publishers gave them, with or without ".gz". An error names the file and what is wrong
/// with it.
Mnist load_mnist(const std::string& folder);

}  // namespace keen::data
