#include <keen/device/cpu/crowding.h>

#include <gtest/gtest.h>

namespace keen::test {
namespace {

using std::chrono_literals::operator""ms;

/// Eight threads, on a clock of the test's own.
class Crowding : public testing::Test {
 protected:
  /// Lets 25 ms pass so many times, and returns the team then.
  int after(int reports, std::chrono::milliseconds waited) {
    for (int i = 0; i < reports; ++i) {
      now_ += 25ms;
      EXPECT_TRUE(crowding_.is_due(now_));
      crowding_.report(now_, waited, crowding_.team_of(8));
      EXPECT_FALSE(crowding_.is_due(now_ + 1ms));
    }
    return crowding_.team_of(8);
  }

 private:
  detail::Crowding crowding_;
  detail::Crowding::Time now_;
};

TEST_F(Crowding, KeepsTheTeamThroughShortWaitsAndOneBurst) {
  EXPECT_EQ(after(100, 5ms), 8);
  EXPECT_EQ(after(1, 20ms), 8);
  EXPECT_EQ(after(1, 0ms), 8);
  EXPECT_EQ(after(1, 20ms), 8);
}

TEST_F(Crowding, HalvesTheTeamWhileItWaits) {
  EXPECT_EQ(after(2, 12ms), 4);
  EXPECT_EQ(after(2, 12ms), 2);
  EXPECT_EQ(after(10, 12ms), 1);
}

TEST_F(Crowding, GivesTheThreadsBack) {
  ASSERT_EQ(after(4, 12ms), 2);
  EXPECT_EQ(after(19, 0ms), 2);
  EXPECT_EQ(after(1, 0ms), 4);
  EXPECT_EQ(after(20, 0ms), 8);
  EXPECT_EQ(after(100, 0ms), 8);
}

}  // namespace
}  // namespace keen::test
