// With KEEN_TEST_DRIVER=opencl or hip, that driver stands behind the name "cuda". The tests of the
// templates' larger paths then run on it as they are.

#include <keen/device/drivers.h>
#include <keen/device/environment.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

std::string chosen_driver() { return detail::environment("KEEN_TEST_DRIVER"); }

[[maybe_unused]] const bool kIsReplaced = [] {
  if (chosen_driver().empty()) return false;
  detail::replace_driver(kCUDA,
                         chosen_driver() == "hip" ? detail::hip_driver() : detail::opencl_driver());
  return true;
}();

TEST(CudaKernels, RunOnTheDriverThatWasChosen) {
  const std::string first = chosen_driver().empty() ? "cuda" : chosen_driver();
  EXPECT_THAT(detail::describe_gpus(kCUDA), testing::StartsWith(first + ' '));
}

}  // namespace
}  // namespace keen::test
