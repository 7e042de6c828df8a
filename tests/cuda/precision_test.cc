#include "tests/cuda/derivatives.h"
#include "tests/cuda/simulator/control.h"

namespace keen::test {
namespace {

TEST(CudaPrecision, ScalesSkipsAndStepsWithNoWait) {
  const auto train = [](Device device, bool compiles) {
    manual_seed(0);
    nn::Linear layer(8, 3);
    layer.to(device);
    const Tensor x = randn({4, 8}).to(device);
    optim::AdamW optimizer(layer.parameters(), {.lr = 0.1});
    optim::GradScaler scaler(
        {.init_scale = 0x1p22, .backoff_factor = 0.25, .growth_interval = 100});
    const auto step = [&](const Tensor& input) {
      const Autocast mixed(kFloat16);
      optimizer.zero_grad();
      const Tensor loss = mse_loss(layer(input), input.slice(1, 0, 3));
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
      return loss;
    };
    const auto replay = compile(step);
    long waits = 0;
    for (int i = 0; i < 9; ++i) {
      // The first steps load the kernels.
      if (i == 5) waits = keen_sim_waits();
      compiles ? replay(x) : step(x);
    }
    EXPECT_EQ(keen_sim_waits(), waits);
    EXPECT_LT(scaler.get_scale(), 0x1p21);
    // A plain step goes on from the same count.
    layer.zero_grad();
    layer(x).sum().backward();
    optimizer.step();
    return cat({layer.weight.detach().flatten().cpu(),
                optimizer.state_dict()["groups.0.params.0.step"].view({1})});
  };
  const Tensor expected = train(kCPU, false);
  EXPECT_TRUE(matches(train(kCUDA, false), expected, 2e-3));
  EXPECT_TRUE(matches(train(kCUDA, true), expected, 2e-3));
}

TEST(CudaPrecision, QuantisesAsTheCpuDoesAndMovesPacked) {
  manual_seed(0);
  const Tensor w = randn({5, 256});
  for (const Quantization format : {Quantization::kFloat8E4M3, Quantization::kQ4_0}) {
    const Tensor q = quantize(w, format);
    EXPECT_TRUE(matches(packed_bytes(quantize(w.cuda(), format)), packed_bytes(q)));
    EXPECT_TRUE(packed_bytes(q.cuda()).is_cuda());
    EXPECT_TRUE(matches(q.cuda(), q));
    EXPECT_TRUE(derives_as_on_cpu(
        [&](const Tensors& x) { return linear(x[0], q.to(x[0].device()).to(x[0].dtype())); },
        {randn({3, 256})}));
  }
}

}  // namespace
}  // namespace keen::test
