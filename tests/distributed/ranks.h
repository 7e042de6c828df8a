#pragma once

// Every rank runs the same tests, and works out by itself what all should get.

#include <keen/distributed.h>

#include "tests/expect.h"
#include "tests/graph/anywhere.h"

namespace keen::test {

using distributed::ReduceOp;

class Ranks : public testing::Test {
 protected:
  const distributed::Group group_ = distributed::world();
  const int64_t rank_ = group_.rank();
  const int64_t size_ = group_.size();
  const Device device_ = test_device().is_cpu() ? Device() : group_.device();

  /// Whole numbers from -2 to 2, with each rank's own along the first dimension.
  Tensor of_all(Shape shape, Dtype dtype = kFloat64) const {
    shape.insert(0, size_);
    return (randint(5, shape, Generator(1)) - 2).to(device_, dtype);
  }
};

}  // namespace keen::test
