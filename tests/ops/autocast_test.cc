#include <thread>

#include "tests/expect.h"
#include "tools/samples/samples.h"

namespace keen::test {
namespace {

TEST(Autocast, FollowsPyTorchsLists) {
  const Tensor wide = rand({4, 4}) * 0.5 + 0.1;
  const Tensor labels = arange(4);
  for (const Dtype dtype : {kBFloat16, kFloat16}) {
    const Tensor x = wide.to(dtype);
    const Tensor images = wide.view({1, 1, 4, 4});
    const Autocast mixed(dtype);
    int number = 0;
    for (const Tensor& y : {matmul(wide, x),
                            mm(wide, wide),
                            bmm(wide.unsqueeze(0), x.unsqueeze(0)),
                            mv(wide, wide[0]),
                            addmm(wide, x, wide),
                            linear(x, wide, wide[0]),
                            einsum("ij,jk->ik", {wide, x}),
                            conv1d(images[0].transpose(0, 1), wide.view({4, 1, 4})),
                            conv2d(images, images),
                            conv_transpose2d(images, images),
                            prelu(x, wide[0]),
                            scaled_dot_product_attention(wide, x, wide, {.attn_mask = wide}),
                            nn::LSTM(4, 4)(wide).output,
                            nn::GRUCell(4, 4)(x),
                            relu(x),
                            gelu(x),
                            x + x,
                            x.mean(),
                            x.var(),
                            x.sum(dtype),
                            x.softmax(1, dtype),
                            dot(x[0], x[0]),
                            x.clone().exp_(),
                            max_pool2d(x.unsqueeze(0), 2),
                            nn::BatchNorm1d(4)(x),
                            nn::InstanceNorm1d(4)(x)}) {
      EXPECT_EQ(y.dtype(), dtype) << "narrow " << number++;
    }
    for (const Tensor& y : {exp(x),
                            log(x),
                            log1p(x),
                            rsqrt(x),
                            x.reciprocal(),
                            x.pow(2),
                            pow(2, x),
                            square(x),
                            tan(x),
                            softplus(x),
                            x.sum(),
                            x.prod(1),
                            x.cumsum(0),
                            x.cumprod(0),
                            x.norm(),
                            x.logsumexp(1),
                            x.softmax(0),
                            log_softmax(x, 1),
                            layer_norm(x, {4}, wide[0]),
                            rms_norm(x, {4}),
                            group_norm(x, 2),
                            normalize(x),
                            cross_entropy(x, labels),
                            nll_loss(x, labels),
                            mse_loss(x, x),
                            kl_div(x, x),
                            binary_cross_entropy_with_logits(x, x),
                            cosine_similarity(x, x),
                            det(x),
                            linalg_solve(x, wide),
                            interpolate(x.unsqueeze(0), {.scale_factor = 2.0}),
                            x + wide,
                            cat({x, wide}),
                            dot(x[0], wide[0]),
                            x.scatter_add(0, labels.unsqueeze(0), wide),
                            x.index_put({labels}, wide),
                            relu(wide)}) {
      EXPECT_EQ(y.dtype(), kFloat32) << "wide " << number++;
    }
    EXPECT_EQ(mm(wide.to(kFloat64), wide.to(kFloat64)).dtype(), kFloat64);
    EXPECT_EQ(outer(labels, labels).mm(labels.unsqueeze(1)).dtype(), kInt64);
    EXPECT_EQ(wide.clone().addmm_(wide, wide).dtype(), kFloat32);
  }
}

TEST(Autocast, LeavesEveryOpAndItsGradientNearFloat32s) {
  for (const Sample& sample : table()) {
    if ((sample.properties & (kRandom | kEagerOnly)) != 0) continue;
    for (const Dtype given : {kFloat32, kFloat16}) {
      SCOPED_TRACE(fmt::format("{} of {}: {}", sample.name, given, sample.torch));
      const auto outcome = [&](bool is_mixed) {
        Tensors inputs;
        for (const Array& array : draw_inputs(sample, 3, 5, kFloat32, 1)) {
          const Input& input = sample.inputs[inputs.size()];
          const Tensor x = tensor(array.values, input.dtype.value_or(kFloat16)).view(array.sizes);
          inputs.push_back(
              x.to(input.dtype.value_or(given)).detach().requires_grad_(input.has_gradient()));
        }
        const Autocast mixed(kFloat16, is_mixed);
        Tensors handles = inputs;
        Tensors all{sample.op(handles)};
        if (all[0].requires_grad()) all[0].backward(wave_like(all[0]));
        for (const Tensor& input : inputs) {
          if (input.grad().defined()) all.push_back(input.grad());
        }
        return all;
      };
      const Tensors expected = outcome(false);
      const Tensors actual = outcome(true);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < actual.size(); ++i) {
        if (expected[i].numel() == 0) continue;
        const Tensor scale = expected[i].to(kFloat64).nan_to_num(0, 0, 0).abs().max().clamp_min(1);
        EXPECT_TRUE(matches(actual[i].to(kFloat64) / scale, expected[i].to(kFloat64) / scale,
                            2 * tolerance(kFloat16)))
            << i;
      }
    }
  }
}

TEST(Autocast, LeavesWritesInPlaceAndPowersAlone) {
  const Autocast autocast(kFloat16);
  const Tensor a = ones({1, 1});
  EXPECT_TRUE(holds(full({1, 1}, 1e5).addmm_(a, a), {100001}));
  EXPECT_EQ(matrix_power(a, 3).dtype(), kFloat32);
}

TEST(Autocast, NestsAndBelongsToItsThread) {
  const Tensor x = ones({2, 2});
  {
    const Autocast outer(kBFloat16);
    EXPECT_EQ((Autocast(kFloat16), mm(x, x)).dtype(), kFloat16);
    EXPECT_EQ((Autocast(kFloat16, false), mm(x, x)).dtype(), kFloat32);
    EXPECT_ERROR(kShape, "inner sizes", mm(x, ones({3, 3})));
    EXPECT_EQ(mm(x, x).dtype(), kBFloat16);
    std::jthread([&] { EXPECT_EQ(mm(x, x).dtype(), kFloat32); });
  }
  EXPECT_FALSE(is_autocast_enabled());
  EXPECT_ERROR(kDtype, "expected bfloat16 or float16", Autocast(kFloat64));
}

TEST(NarrowProduct, SumsInFloat32AcrossItsTiles) {
  manual_seed(0);
  for (const Dtype dtype : {kBFloat16, kFloat16}) {
    for (const Ints& s : {Ints{1, 70, 4100}, Ints{200, 300, 600}, Ints{3, 1, 33}}) {
      const Tensor a = randn({s[2], s[0]}, dtype).t();
      const Tensor b = randn({s[1], s[2]}, dtype);
      const Tensor bias = randn({s[1]}, dtype);
      const Tensor exact = linear(a.to(kFloat64), b.to(kFloat64), bias.to(kFloat64));
      // One rounding of the result.
      EXPECT_TRUE(
          matches(linear(a, b, bias).to(kFloat64), exact, dtype == kFloat16 ? 0x1p-10 : 0x1p-7));
    }
  }
}

}  // namespace
}  // namespace keen::test
