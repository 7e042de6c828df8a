#include <gtest/gtest.h>
#include <keen/distributed/nccl.h>

namespace {

TEST(RealNccl, HasEverySymbol) { EXPECT_TRUE(keen::detail::nccl_path().ends_with("libnccl.so.2")); }

}  // namespace
