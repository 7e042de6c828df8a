// Cases that other libraries got wrong, on the GPU. The expected values are worked out by hand.

#include <keen/ops/cuda/plan_cache.h>
#include <keen/ops/gpu/kernel.h>

#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"

namespace keen::test {
namespace {

Tensor gpu(const detail::Literal& values, Dtype dtype = kFloat32) {
  return tensor(values, {dtype, kCUDA});
}
Tensor variable(const Tensor& x) { return x.cuda().detach().requires_grad_(); }

Tensor gradient_of(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  const Tensor input = variable(x);
  function(input).sum().backward();
  return input.grad();
}

TEST(CudaEdgeCases, GradientsAtSingularPointsAndTies) {
  EXPECT_TRUE(holds(gradient_of(gpu({0}), [](const Tensor& x) { return x.norm(); }), {0}));
  EXPECT_TRUE(
      holds(gradient_of(gpu({1, 1, 1}), [](const Tensor& x) { return x.std(); }), {0, 0, 0}));
  EXPECT_TRUE(
      holds(gradient_of(gpu({-90}), [](const Tensor& x) { return x.sigmoid(); }), {0}, 1e-38));
  EXPECT_TRUE(holds(gpu({-kInf, -kInf}).logsumexp(0), {-kInf}));
  EXPECT_TRUE(holds(
      gradient_of(gpu({-kInf, -kInf}), [](const Tensor& x) { return x.logsumexp(0); }), {0, 0}));
  EXPECT_TRUE(
      holds(gradient_of(gpu({2, 2, 1}), [](const Tensor& x) { return x.amax(); }), {0.5, 0.5, 0}));
}

TEST(CudaEdgeCases, GradientsThroughIndicesBroadcastsAndWindows) {
  EXPECT_TRUE(holds(gradient_of(gpu({7}),
                                [](const Tensor& x) {
                                  return x.gather(0, gpu({0, 0}, kInt64)) * gpu({0.2, 0.3});
                                }),
                    {0.5}, 1e-7));
  const Tensor row = variable(gpu({{1, 2, 3, 4}}));
  EXPECT_TRUE(
      holds(gradient_of(ones({4, 1}), [&](const Tensor& x) { return x * row; }), {10, 10, 10, 10}));
  EXPECT_TRUE(holds(row.grad(), {4, 4, 4, 4}));
  EXPECT_TRUE(holds(gradient_of(ones({1, 1, 4, 4}),
                                [](const Tensor& x) {
                                  return conv2d(x, ones({1, 1, 3, 3}, kCUDA), {}, {.stride = 2});
                                }),
                    {1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(
      holds(gradient_of(gpu({3, 4}), [](const Tensor& x) { return rms_norm(x, {2}, {}, 0); }),
            {0.045255, -0.033941}, 1e-6));
}

TEST(CudaEdgeCases, Writes) {
  const Tensor a = ones({2, 2}, kCUDA);
  EXPECT_ERROR(kAliasing, "overlap", a.add_(a.t()));
  EXPECT_ERROR(kAliasing, "overlap", gpu(1).expand({3}).cos_());
  EXPECT_ERROR(kAutograd, "exp", gradient_of(a, [](const Tensor& x) { return x.exp().add_(1); }));
  const auto overwrite_two = [](const Tensor& x) {
    const Tensor copy = x.clone();
    copy.slice(0, 0, 2) = 0;
    return copy;
  };
  EXPECT_TRUE(holds(gradient_of(ones({5}), overwrite_two), {0, 0, 1, 1, 1}));
}

TEST(CudaEdgeCases, EmptyEqualAndUnitSizes) {
  EXPECT_TRUE(matches(matmul(ones({3, 2, 0}, kCUDA), ones({3, 0, 3}, kCUDA)), zeros({3, 2, 3})));
  const Tensor x = arange(25, kFloat32).view({1, 5, 5});
  EXPECT_TRUE(matches(x.cuda().permute({2, 1, 0}).contiguous(), x.permute({2, 1, 0})));
  for (const int64_t heads : {1, 2}) {
    const Tensor q = randn({1, 2, 3, 4}), k = randn({1, heads, 3, 4});
    EXPECT_TRUE(
        matches(scaled_dot_product_attention(q.cuda(), k.cuda(), k.cuda(), {.enable_gqa = true}),
                scaled_dot_product_attention(q, k, k, {.enable_gqa = true}), 1e-5));
  }
}

TEST(CudaEdgeCases, IndicesOf64Bits) {
  detail::gpu::force_wide_indices(true);
  const Tensor x = ones({2053}, {kUInt8, kCUDA});
  x[-1].fill_(7);
  EXPECT_EQ(x.sum().item<int64_t>(), 2059);
  EXPECT_TRUE(holds(x.slice(0, 2050, 2053, 2).clone(), {1, 7}));
  detail::gpu::force_wide_indices(false);
}

TEST(CudaEdgeCases, NarrowFloats) {
  EXPECT_EQ(ones({4096}, {kFloat16, kCUDA}).sum().item<double>(), 4096);
  EXPECT_EQ(ones({100000}, {kFloat16, kCUDA}).mean().item<double>(), 1);
  EXPECT_TRUE(holds(gpu({0.26914088}).to(kBFloat16), {0.26953125}));
  EXPECT_TRUE(holds(gpu({0x7F800001}, kInt32).view(kFloat32).to(kBFloat16), {kNaN}));
  EXPECT_TRUE(holds(gpu({464, 465, 1e9}).to(kFloat8_e4m3fn), {448, 448, 448}));
  EXPECT_TRUE(holds(gpu({0.1}, kFloat16) == 0.1, {1}));
  EXPECT_LT(rand({10000}, {kBFloat16, kCUDA}).max().item<double>(), 1);
}

TEST(CudaEdgeCases, EveryNarrowFloatConvertsAsOnTheCpu) {
  const Tensor halves = arange(1 << 16).to(kInt16).view(kFloat16);
  const Tensor bytes = arange(256).to(kUInt8);
  for (const Tensor& x :
       {halves, halves.view(kBFloat16), bytes.view(kFloat8_e4m3fn), bytes.view(kFloat8_e5m2)}) {
    EXPECT_TRUE(matches(x.cuda().to(kFloat32), x.to(kFloat32))) << x.dtype();
    const Tensor between = halves.to(kFloat32) * 1.00048828125;
    EXPECT_TRUE(matches(between.cuda().to(x.dtype()), between.to(x.dtype()))) << x.dtype();
  }
}

TEST(CudaEdgeCases, RealsThatFitNoIntegerConvertAsOnTheCpu) {
  const Tensor x = tensor({kNaN, kInf, -kInf, 1e30, 1e19, -1.5, 300.7, 0.0});
  for (const Dtype dtype : {kInt64, kUInt64, kInt32, kUInt8, kBool}) {
    EXPECT_TRUE(matches(x.cuda().to(dtype), x.to(dtype))) << dtype;
  }
  EXPECT_TRUE(matches(x.cuda().to(kUInt64).to(kFloat64), x.to(kUInt64).to(kFloat64)));
}

TEST(CudaEdgeCases, IntegersWrap) {
  const Tensor x = tensor({INT64_MAX, INT64_MIN, INT64_MAX, INT64_MAX - 2});
  const std::function<Tensor(const Tensor&)> forms[] = {
      [](const Tensor& y) { return (y + 3) * y - y; },
      [](const Tensor& y) { return -y.abs(); },
      [](const Tensor& y) { return y.repeat({2}).sum(); },
      [](const Tensor& y) { return y.narrow(0, 2, 2).prod(); },
      [](const Tensor& y) { return y.flip(0).cumsum(0); },
      [](const Tensor& y) { return y.flip(0).cumprod(0); },
      [](const Tensor& y) { return y.view({2, 2}).mm(y.view({2, 2})); }};
  for (const auto& form : forms) EXPECT_TRUE(form(x.cuda()).cpu().equal(form(x))) << &form - forms;
}

TEST(CudaEdgeCases, LargeArgumentsAndNan) {
  EXPECT_TRUE(holds(gelu(gpu({12}, kBFloat16), "tanh"), {12}));
  EXPECT_TRUE(holds(gpu({-1e30, 0, 1e30}).softmax(0), {0, 0, 1}));
  EXPECT_EQ(gpu({3, kNaN, 1, 5}).argmax().item<int>(), 1);
  EXPECT_TRUE(holds(relu(gpu({kNaN})), {kNaN}));
  EXPECT_TRUE(
      holds(binary_cross_entropy_with_logits(gpu({100, 100}), gpu({1, 0}), {.reduction = kNone}),
            {0, 100}, 1e-6));
}

TEST(CudaEdgeCases, ErrorsThatOnlyAKernelCanFind) {
  EXPECT_ERROR(kValue, "cannot divide the integer 7 by 0",
               floor_divide(gpu({7}, kInt64), 0).item());
  EXPECT_ERROR(kValue, "by -1: the result overflows",
               floor_divide(gpu({INT64_MIN}, kInt64), -1).item());
  EXPECT_ERROR(kIndex, "index 10 is out of range for dimension 1 of size 10",
               cross_entropy(zeros({1, 10}, kCUDA), gpu({10}, kInt64)).item());
  EXPECT_ERROR(kIndex, "index -1 is out of range for dimension 0 of size 3",
               embedding(ones({3, 2}, kCUDA), gpu({-1}, kInt64)).cpu());
  EXPECT_ERROR(kIndex, "index -4 is out of range",
               ones({3}, kCUDA).index({gpu({-4}, kInt64)}).cpu());
  EXPECT_ERROR(kIndex, "index 5 is out of range",
               zeros({3}, kCUDA).scatter_(0, gpu({5}, kInt64), 1).cpu());
  EXPECT_ERROR(kValue, "multinomial: expected no line with fewer",
               multinomial(zeros({2}, kCUDA), 1).cpu());
  EXPECT_TRUE(holds(gpu({1}) + 1, {2}));
}

TEST(CudaEdgeCases, ARangeIsCheckedWithoutAWait) {
  const Tensor p = gpu({0.5, 1.5});
  const long waits = keen_sim_waits();
  const Tensor loss = binary_cross_entropy(p, gpu({0, 1}));
  EXPECT_EQ(keen_sim_waits(), waits);
  EXPECT_ERROR(kValue, "binary_cross_entropy: expected an input from 0 to 1, but got 1.5",
               loss.item());
}

TEST(CudaEdgeCases, FullyMaskedAttention) {
  const Tensor mask = gpu({{true, true}, {false, false}}, kBool);
  const Tensor q = variable(randn({1, 1, 2, 4}));
  const Tensor y = scaled_dot_product_attention(q, q, q, {.attn_mask = mask});
  y.sum().backward();
  EXPECT_TRUE(holds(y[0][0][1], {0, 0, 0, 0}));
  EXPECT_TRUE(q.grad().isfinite().all().item<bool>());
}

TEST(CudaEdgeCases, BatchNormAndRecomputation) {
  const Tensor mean = zeros({1}, kCUDA), variance = ones({1}, kCUDA);
  const auto normalise = [&](const Tensor& x, bool training) {
    return batch_norm(x, {}, {}, mean, variance, training);
  };
  EXPECT_ERROR(kShape, "", normalise(gpu({{1}}), true));
  EXPECT_TRUE(holds(normalise(gpu({{1}}), false), {1}, 1e-4));
  gradient_of(gpu({{1}, {3}}), [&](const Tensor& x) {
    return checkpoint([&](const Tensor& y) { return normalise(y, true).square(); }, x);
  });
  EXPECT_TRUE(holds(mean, {0.2}, 1e-6));

  Tensor kept;
  const Tensor gradient = gradient_of(ones({64}), [&](const Tensor& x) {
    return kept = checkpoint([](const Tensor& y) { return dropout(y, 0.5, true); }, x);
  });
  EXPECT_TRUE(matches(gradient, kept));
}

TEST(CudaEdgeCases, AdamOnAHalfWeightWithNoGradient) {
  const Tensor w = variable(ones({1}, kFloat16));
  w.mutable_grad() = zeros_like(w);
  optim::Adam({w}).step();
  EXPECT_TRUE(holds(w, {1}));
}

TEST(CudaEdgeCases, TakeAValueThatIsOneNumberOnTheHost) {
  const Tensor x = tensor({1.F, 2.F, 3.F}, kCUDA);
  EXPECT_TRUE(holds(searchsorted(x, tensor(2.5F)), {2}));
  EXPECT_TRUE(holds(x.index_fill(0, tensor({0, 2}, kCUDA), tensor(7.F)), {7, 2, 7}));
  EXPECT_TRUE(holds(x.clone().index_put_({tensor({1}, kCUDA)}, tensor(9.F)), {1, 9, 3}));
}

TEST(CudaScatter, AddsTransposedNarrowFloatsInFloat32) {
  // In bfloat16, 256 + 1 is 256.
  const Tensor source = tensor({{1.F, 1.F}, {2.F, 4.F}}).to(kCUDA, kBFloat16).t();
  const Tensor x = tensor({{0.F, 256.F}, {5.F, 6.F}}).to(kCUDA, kBFloat16).t();
  EXPECT_TRUE(holds(x.index_add(0, tensor({1, 1}, kCUDA), source), {0, 5, 258, 12}));
}

TEST(CudaPlans, MakeRoomByDroppingTheOneUnusedForLongest) {
  detail::cuda::PlanCache<int, int, 2> cache;
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2, 3}) {
    const int64_t before = metrics().library_plans;
    EXPECT_EQ(cache.find(key), key);
    if (metrics().library_plans > before) made.push_back(key);
  }
  EXPECT_THAT(made, testing::ElementsAre(1, 2, 3, 2, 3));
}

}  // namespace
}  // namespace keen::test
