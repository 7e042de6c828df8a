// The paths of the map, reduce, index, random and update kernels that small samples miss.

#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"

namespace keen::test {
namespace {

/// Small integers, whose sums are exact in any order.
Tensor counts(const Shape& shape, Dtype dtype = kFloat32) {
  return randint(-8, 9, shape).to(dtype);
}

TEST(CudaMap, TakesAnyAlignmentTailAndBroadcast) {
  const Tensor a = counts({40, 64}), b = counts({40, 64});
  const std::function<Tensor(const Tensor&, const Tensor&)> forms[] = {
      [](const Tensor& x, const Tensor& y) {
        return x.flatten().slice(0, 0, 1003) + y.flatten().slice(0, 4, 1007);
      },
      [](const Tensor& x, const Tensor& y) {
        return x.flatten().slice(0, 1, 1001) + y.flatten().slice(0, 0, 1000);
      },
      [](const Tensor& x, const Tensor& y) { return x + y[0]; },
      [](const Tensor& x, const Tensor& y) { return x + y.narrow(1, 3, 1); },
      [](const Tensor& x, const Tensor& y) { return x + y[1][1]; },
      [](const Tensor& x, const Tensor& y) { return x.narrow(1, 0, 6) + y.narrow(1, 0, 6); },
      [](const Tensor& x, const Tensor& y) {
        return x.clone().narrow(1, 8, 16).add_(y.narrow(1, 0, 16).to(kInt8));
      },
      [](const Tensor& x, const Tensor& y) {
        return x.view({2, 2, 2, 5, 2, 2, 16}) +
               y.view({2, 2, 2, 5, 2, 2, 16}).permute({5, 4, 2, 3, 1, 0, 6});
      },
  };
  for (const auto& form : forms)
    EXPECT_TRUE(matches(form(a.cuda(), b.cuda()), form(a, b))) << &form - forms;
}

TEST(CudaMap, CompilesNothingForANewSize) {
  const auto work = [](int64_t rows) {
    (ones({rows, 64}, kCUDA).exp() * 2 + ones({64}, kCUDA)).sum(1).cpu();
  };
  work(2);
  const long loaded = keen_sim_calls("cuModuleLoadData");
  for (const int64_t rows : {3, 17, 300}) work(rows);
  EXPECT_EQ(keen_sim_calls("cuModuleLoadData"), loaded);
}

TEST(CudaReduce, SplitsLongRunsInEveryArrangement) {
  const Tensor x = counts({6, 700, 24});
  const auto views = [](const Tensor& y) {
    return std::array{y, y.permute({2, 0, 1}), y.narrow(2, 1, 21),
                      y.view({4200, 1, 24}).narrow(2, 0, 3)};
  };
  const auto here = views(x), there = views(x.cuda());
  for (size_t i = 0; i < here.size(); ++i) {
    for (const Ints& dims : {Ints{}, Ints{0}, Ints{1}, Ints{2}, Ints{0, 2}, Ints{1, 2}}) {
      EXPECT_TRUE(matches(there[i].sum(dims), here[i].sum(dims))) << i << dims;
    }
  }
}

TEST(CudaReduce, SquaresForANormInItsFirstLaunchOnly) {
  EXPECT_TRUE(holds(full({40000}, -2.0F).cuda().norm(), {400}));
}

TEST(CudaReduce, FindsTheFirstOfTiesAndNansAcrossParts) {
  const Tensor x = zeros({3, 20000});
  x[0].slice(0, 9000, 20000, 5000) = 1;
  x[1].slice(0, 12345, 20000, 3000) = kNaN;
  x[2] = -kInf;
  EXPECT_TRUE(holds(x.cuda().argmax(1), {9000, 12345, 0}));
  EXPECT_TRUE(holds(x.cuda().t().contiguous().argmax(0), {9000, 12345, 0}));
  EXPECT_TRUE(holds(x.cuda().amax(1), {1, kNaN, -kInf}));
  EXPECT_TRUE(holds(x.cuda().nansum(1), {3, 0, -kInf}));
  EXPECT_TRUE(matches(x.cuda().t().argmax(), x.t().argmax()));
}

TEST(CudaReduce, KeepsTheDigitsOfALongSum) {
  EXPECT_TRUE(holds(full({1}, 0.1, kCUDA).expand({3000000}).sum(), {300000}, 1e-5));
}

TEST(CudaScatter, LetsTheLastOfRepeatedIndicesWin) {
  const Tensor rows = randint(5, {300}), places = randint(5, {300, 3}), values = randn({300, 3});
  EXPECT_TRUE(matches(zeros({5, 3}, kCUDA).index_put_({rows.cuda()}, values.cuda()),
                      zeros({5, 3}).index_put_({rows}, values)));
  EXPECT_TRUE(matches(zeros({5, 3}, kCUDA).scatter_(0, places.cuda(), values.cuda()),
                      zeros({5, 3}).scatter_(0, places, values)));
}

TEST(CudaScatter, CombinesRepeatedIndices) {
  const Tensor places = randint(7, {40, 3});
  for (const Dtype dtype : {kFloat32, kFloat64, kBFloat16, kInt32}) {
    const Tensor values = randint(1, 3, {40, 3}).to(dtype);
    for (const char* how : {"sum", "prod", "amax", "amin"}) {
      EXPECT_TRUE(
          matches(ones({7, 3}, {dtype, kCUDA}).scatter_reduce(0, places.cuda(), values.cuda(), how),
                  ones({7, 3}, dtype).scatter_reduce(0, places, values, how)))
          << dtype << how;
    }
  }
}

TEST(CudaScatter, AddsInTheCpusOrderIfDeterministic) {
  const Tensor rows = randint(3, {2000}), values = randn({2000, 2}) * 1000;
  set_deterministic(true);
  const Tensor sums = zeros({3, 2}, kCUDA).index_add(0, rows.cuda(), values.cuda());
  set_deterministic(false);
  EXPECT_TRUE(matches(sums, zeros({3, 2}).index_add(0, rows, values)));
}

TEST(CudaScatter, WritesThroughDimensionsThatDoNotMerge) {
  const Tensor i = tensor({0, 2}), j = tensor({1, 3});
  const Tensor x = zeros({4, 3}, kCUDA).t();
  x.index_put_({i.cuda(), j.cuda()}, tensor({5.0, 6.0}, kCUDA));
  EXPECT_TRUE(holds(x, {0, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 6}));
  EXPECT_TRUE(holds(x.index({i.cuda(), j.cuda()}), {5, 6}));
}

TEST(CudaPad, TakesMoreDimensionsThanOneLaunchDoes) {
  const Tensor x = counts({2, 3, 2, 3});
  const Ints widths{1, 0, 0, 2, 1, -1, 2, 1};
  EXPECT_TRUE(matches(pad(x.cuda(), widths, "constant", 9), pad(x, widths, "constant", 9)));
}

TEST(CudaRandom, GivesTheCpusBitsAndLeavesTheGeneratorWhereItWould) {
  const auto draws = [](Device device) {
    manual_seed(0x123456789ABCDEF);
    std::vector<Tensor> all{randint(-5, int64_t{1} << 40, {33}, device)};
    for (const Dtype dtype : {kFloat32, kFloat64, kBFloat16})
      all.push_back(empty({1001}, {dtype, device}).uniform_(-3, 5));
    all.push_back(dropout(ones({99}, device), 0.3, true));
    all.push_back(randn({1001}, device));
    all.push_back(rand({3}));
    return all;
  };
  const std::vector<Tensor> there = draws(kCUDA), here = draws(kCPU);
  // Normal numbers pass through each device's own logarithm and sine.
  for (size_t i = 0; i < here.size(); ++i)
    EXPECT_TRUE(matches(there[i], here[i], i == 5 ? 1e-5 : 0)) << i;
}

template <class Optimizer, class Options>
void expect_steps_like_the_cpus(const Options& options, Dtype dtype) {
  std::vector<Tensor> here, there;
  for (int64_t i = 0; i < 60; ++i) {
    here.push_back((i == 7   ? randn({40, 70}, dtype).t()
                    : i == 9 ? randn({}, dtype)
                             : randn({i % 50}, dtype))
                       .detach()
                       .requires_grad_());
    there.push_back(here.back().detach().cuda().requires_grad_());
  }
  Optimizer first(here, options), second(there, options);
  for (int step = 0; step < 3; ++step) {
    first.zero_grad();
    second.zero_grad();
    // The first parameters start late, so that the counts of steps differ.
    for (size_t i = step == 0 ? 5 : 0; i < here.size(); ++i)
      there[i].mutable_grad() = (here[i].mutable_grad() = randn_like(here[i])).cuda();
    first.step();
    second.step();
  }
  for (size_t i = 0; i < here.size(); ++i)
    EXPECT_TRUE(matches(there[i], here[i], dtype == kFloat64 ? 1e-13 : 1e-6)) << i;
}

TEST(CudaUpdate, StepsManyParametersAsTheCpuDoes) {
  expect_steps_like_the_cpus<optim::SGD>(optim::SGDOptions{.lr = 0.1, .maximize = true}, kFloat32);
  expect_steps_like_the_cpus<optim::SGD>(
      optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.5, .weight_decay = 0.1},
      kFloat32);
  expect_steps_like_the_cpus<optim::SGD>(
      optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true}, kFloat64);
  expect_steps_like_the_cpus<optim::Adam>(
      optim::AdamOptions{.lr = 0.1, .weight_decay = 0.1, .amsgrad = true}, kFloat64);
  expect_steps_like_the_cpus<optim::AdamW>(optim::AdamWOptions{.lr = 0.1}, kFloat32);
  expect_steps_like_the_cpus<optim::RMSprop>(optim::RMSpropOptions{.momentum = 0.5}, kFloat32);
  expect_steps_like_the_cpus<optim::RMSprop>(
      optim::RMSpropOptions{0.1, 0.7, 0.1, 0.2, 0.9, true, true}, kFloat64);
  expect_steps_like_the_cpus<optim::Adagrad>(optim::AdagradOptions{0.1, 0.5, 0.2, 0.3, 0.1, true},
                                             kFloat32);
}

TEST(CudaUpdate, TakesOneLaunchForAModel) {
  std::vector<Tensor> parameters;
  for (int i = 0; i < 48; ++i) {
    parameters.push_back(ones({5}, kCUDA).requires_grad_());
    parameters.back().mutable_grad() = ones({5}, kCUDA);
  }
  optim::AdamW optimizer(parameters);
  const long launches = keen_sim_calls("cuLaunchKernel");
  optimizer.step();
  EXPECT_EQ(keen_sim_calls("cuLaunchKernel"), launches + 1);
}

}  // namespace
}  // namespace keen::test
