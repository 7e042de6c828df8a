#include <random>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(InPlace, OnASavedValueIsAnErrorThatNamesBothOps) {
  const Tensor x = leaf({1});
  const Tensor y = x.exp();
  y.add_(1);
  EXPECT_ERROR(kAutograd, "exp needs its result [1], but add has since overwritten it",
               (y + x).backward());
  EXPECT_FALSE(x.grad().defined());

  const Tensor factor = ones({2});
  const Tensor z = (x * factor).sum();
  factor.detach()[1].zero_();
  EXPECT_ERROR(kAutograd, "mul needs its input [2], but copy", z.backward());
}

TEST(InPlace, OnALeafNeedsGradientsOff) {
  const Tensor w = leaf({1, 2});
  EXPECT_ERROR(kAutograd, "to a leaf", w.add_(1));
  EXPECT_ERROR(kAutograd, "to a view of a leaf", w[0].zero_());
  (w * w).sum().backward();
  const NoGradGuard no_grad;
  w.sub_(w.grad() * 0.25);
  w[0].add_(1);
  EXPECT_TRUE(holds(w, {1.5, 1}));
  EXPECT_TRUE(w.is_leaf() && w.requires_grad());
}

TEST(InPlace, OnASliceCutsItsOldGradient) {
  const Tensor x = ones({5}).requires_grad_();
  const Tensor y = x.clone();
  y.slice(0, 0, 2).zero_();
  y.sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0, 0, 1, 1, 1}));
}

TEST(InPlace, PutsAPlainTensorAndItsViewsOnTheTape) {
  const Tensor x = leaf({1, 2});
  const Tensor canvas = zeros({2, 2});
  const Tensor column = canvas.t()[1];
  canvas[0] = x * 3;
  EXPECT_TRUE(canvas.requires_grad() && column.requires_grad());
  column.sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0, 3}));
}

TEST(InPlace, WithNoDerivativeGivesAZeroGradient) {
  const Tensor x = leaf({1});
  (x * 2).gt_(0).backward();
  EXPECT_TRUE(holds(x.grad(), {0}));
}

TEST(InPlace, OnAViewTakenWithGradientsOffIsRefused) {
  const Tensor x = leaf({1, 2});
  const Tensor taped = x * 2;
  const Tensor plain = zeros({2});
  Tensor of_taped;
  Tensor of_plain;
  {
    const NoGradGuard no_grad;
    of_taped = taped[0];
    of_plain = plain[0];
  }
  EXPECT_ERROR(kAutograd, "taken with gradients off", of_taped.zero_());
  EXPECT_ERROR(kAutograd, "taken with gradients off", of_plain.add_(x[0]));
  EXPECT_TRUE(holds(of_plain.add_(1), {1}));
}

TEST(View, CanBeMadeALeaf) {
  const Tensor w = arange(4.0).view({2, 2}).requires_grad_();
  w[1].sum().backward();
  EXPECT_TRUE(holds(w.grad(), {0, 0, 1, 1}));
}

/// A random run of views of one tensor and of writes through them. Returns all the views, joined.
Tensor scramble(const std::vector<Tensor>& inputs, uint32_t seed) {
  std::mt19937 generator(seed);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(generator() % count); };
  std::vector<Tensor> views{seed % 2 == 0 ? inputs[0].clone() : inputs[0].t() * 1};
  for (int step = 0; step < 10; ++step) {
    const Tensor view = views[pick(std::ssize(views))];
    const int64_t dim = view.dim() == 0 ? 0 : pick(view.dim());
    switch (view.dim() == 0 ? 3 + pick(3) : pick(6)) {
      case 0: views.push_back(view.transpose(0, -1)); break;
      case 1: views.push_back(view.select(dim, pick(view.size(dim)))); break;
      case 2: views.push_back(view.slice(dim, pick(view.size(dim)), {}, 1 + pick(2))); break;
      case 3: view.mul_(inputs[1]); break;
      case 4: view.sin_(); break;
      default: view.copy_(views[pick(std::ssize(views))].sum() / 4);
    }
  }
  for (Tensor& view : views) view = view.unsqueeze(-1).flatten();
  return cat(views);
}

TEST(InPlace, ThroughAnyViewsHasTheDerivativesOfFiniteDifferences) {
  manual_seed(0);
  const std::vector<Tensor> inputs{randn({3, 4}, kFloat64).requires_grad_(),
                                   randn({}, kFloat64).requires_grad_()};
  for (uint32_t seed = 0; seed < 60; ++seed) {
    const auto function = [seed](const std::vector<Tensor>& in) { return scramble(in, seed); };
    EXPECT_TRUE(gradcheck(function, inputs)) << seed;
    EXPECT_TRUE(gradgradcheck(function, inputs)) << seed;
  }
}

}  // namespace
}  // namespace keen::test
