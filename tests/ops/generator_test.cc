#include "tests/expect.h"

namespace keen::test {
namespace {

/// One of every kind of draw.
Tensor draw_all(const Generator& generator) {
  const Tensor p = full({8}, 0.5);
  return cat({rand({8}, generator), randn({8}, generator), randint(9, {8}, generator),
              randperm(8, generator), normal(p, 2, generator), bernoulli(p, generator),
              multinomial(p, 8, false, generator), multinomial(p, 8, true, generator),
              empty({8}).uniform_(0, 1, generator), empty({8}).normal_(0, 1, generator),
              empty({8}).exponential_(1, generator), empty({8}).random_(0, 9, generator),
              empty({8}).bernoulli_(0.5, generator)});
}

TEST(Generator, GoesOnFromASavedStateAndLeavesTheDefaultAlone) {
  const Tensor untouched = default_generator().get_state();
  const Generator generator(7);
  draw_all(generator);
  const Tensor state = generator.get_state();
  const Generator copy = generator.clone();
  const Tensor next = draw_all(generator);
  EXPECT_FALSE(equal(draw_all(generator), next));
  EXPECT_TRUE(matches(draw_all(copy), next));
  EXPECT_TRUE(matches(draw_all(Generator(1).set_state(state)), next));
  EXPECT_EQ(copy.initial_seed(), 7);
  EXPECT_TRUE(matches(default_generator().get_state(), untouched));
  EXPECT_ERROR(kValue, "but got float32 [2]", generator.set_state(zeros({2})));
}

TEST(Generator, HasTheStreamOfTheDefaultOneWithItsSeed) {
  manual_seed(UINT64_MAX);
  EXPECT_TRUE(matches(rand({5}), rand({5}, Generator(UINT64_MAX))));
  EXPECT_EQ(default_generator().initial_seed(), UINT64_MAX);
}

TEST(Multinomial, NeverDrawsAWeightOfZeroOrAClassTwice) {
  manual_seed(0);
  const Tensor weights = tensor({0.0, 1e-30, 0.0, 3.0, 1.0, 0.0}).expand({5000, 6});
  EXPECT_TRUE(holds(multinomial(weights, 3).sort().values.sum(0), {5000, 15000, 20000}));
  EXPECT_TRUE(holds(bincount(multinomial(weights, 20, true).flatten(), {}, 6) / 1e5,
                    {0, 0, 0, 0.75, 0.25, 0}, 0.01));
  EXPECT_ERROR(kValue, "fewer than the 4 weights", multinomial(weights, 4));
  EXPECT_ERROR(kValue, "fewer than the 1 weights", multinomial(zeros({3}), 2, true));
  for (const double bad : {-1.0, kInf, kNaN})
    EXPECT_ERROR(kValue, "finite weights", multinomial(tensor({1.0, bad}), 1));
}

TEST(Bernoulli, IsCertainAtBothEndsAndRefusesWhatIsNoProbability) {
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    EXPECT_TRUE(holds(bernoulli(tensor({0.0, 1.0}, dtype).expand({10'000, 2})).mean(0), {0, 1}));
  }
  EXPECT_ERROR(kValue, "from 0 to 1, but got 1.5", bernoulli(tensor({0.5, 1.5})));
  EXPECT_ERROR(kValue, "from 0 to 1, but got nan", empty({1}).bernoulli_(kNaN));
  EXPECT_ERROR(kValue, "deviation of at least 0, but got -1", normal(zeros({2}), -1));
}

}  // namespace
}  // namespace keen::test
