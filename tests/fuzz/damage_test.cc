// A thousand damaged inputs for each of the fuzzer's targets, the same in every run.

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <random>

#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace keen::fuzz {
namespace {

void damage(std::string& bytes, std::mt19937& random) {
  if (bytes.empty()) return;
  const size_t at = random() % bytes.size();
  const size_t length = 1 + random() % 16;
  const std::array numbers{bytes_of(0), bytes_of(-1), bytes_of(INT32_MAX), bytes_of(INT64_MIN),
                           bytes_of(int64_t{1} << 40)};
  const std::string& number = numbers[random() % numbers.size()];
  switch (random() % 8) {
    case 0: bytes.resize(at); break;
    case 1: bytes.erase(at, length); break;
    case 2: bytes.insert(at, bytes.substr(random() % bytes.size(), length)); break;
    case 3: bytes.replace(at / 4 * 4, number.size(), number); break;
    case 4: bytes.insert(at, length, '9'); break;
    case 5: bytes[at] = static_cast<char>(random()); break;
    default: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
  }
}

class DamagedInput : public testing::TestWithParam<size_t> {
 protected:
  static void SetUpTestSuite() {
    set_log_level(LogLevel::kOff);
    // Each thread takes address space for a stack and an arena.
    set_num_threads(2);
    constexpr rlimit kLimit{rlim_t{2} << 30, rlim_t{2} << 30};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &kLimit), 0);
  }
};

TEST_P(DamagedInput, IsUsedOrRefused) {
  const Target target = all_targets()[GetParam()];
  const Seeds seeds = target.seeds();
  for (size_t i = 0; i < seeds.size(); i += 1 + seeds.size() / 50)
    ASSERT_NO_THROW(target.run(seeds[i])) << "seed " << i;
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  int accepted = 0;
  for (int i = 0; i < 1000; ++i) {
    std::string bytes = seeds[random() % seeds.size()];
    for (int left = 1 + i % 3; left > 0; --left) damage(bytes, random);
    // A hang ends the program with SIGALRM.
    alarm(5);
    accepted += accepts(target, bytes) ? 1 : 0;
    alarm(0);
  }
  EXPECT_GT(accepted, 0) << "no damage got as far as being used";
}

INSTANTIATE_TEST_SUITE_P(Each, DamagedInput, testing::Range<size_t>(0, all_targets().size()),
                         [](const auto& each) { return all_targets()[each.param].name; });

}  // namespace
}  // namespace keen::fuzz
