// Only a processor with bfloat16 instructions sends products this way, so the call is also made in
// float32.

#include <keen/ops/cpu/onednn.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(OneDnn, MultipliesStoredMatricesInEitherLayout) {
#ifdef KEEN_HAS_ONEDNN
  const Tensor a = randn({128, 150}).slice(1, 0, 96);
  const Tensor b = randn({100, 96}).t();
  const Tensor bias = randn({100});
  const Tensor c = empty({128, 100});
  const auto stored = [](const Tensor& x) {
    return detail::StoredMatrix{x.data_ptr(), x.dtype(), x.stride(0), x.stride(1)};
  };
  ASSERT_TRUE(detail::onednn::multiply(
      {128, 100, 96, c.data_ptr(), kFloat32, bias.data_ptr<float>()}, stored(a), stored(b)));
  EXPECT_TRUE(matches(c, (mm(a.to(kFloat64), b.to(kFloat64)) + bias).to(kFloat32), 1e-4));
#else
  GTEST_SKIP() << "this build has no oneDNN";
#endif
}

}  // namespace
}  // namespace keen::test
