// A Wasserstein GAN with a gradient penalty learns to draw points from a ring of eight Gaussians.
// Run it with
//
//   ./run script tutorials/19_gan.cc [SEED]
//
// The generator turns noise into points. The critic learns to score real points above those, and
// the generator learns to raise its scores. A GAN's usual failure is to settle on a few of the
// modes, so the program ends by counting them.

#include <keen/keen.h>

#include <numbers>

using namespace keen;

constexpr int64_t kModes = 8;
constexpr double kRadius = 2;
constexpr double kSpread = 0.1;  // The deviation of each Gaussian.

constexpr int64_t kNoise = 2;
constexpr int64_t kWidth = 64;
constexpr int64_t kBatchSize = 128;
constexpr int kRounds = 2000;
constexpr int kCriticSteps = 5;   // In each round, before the generator takes one.
constexpr double kPenalty = 0.1;  // Pictures usually take 10; points in a plane need far less.

// The middle of each Gaussian, [kModes, 2].
Tensor ring() {
  const Tensor angles = arange(kModes) * (2 * std::numbers::pi / kModes);
  return kRadius * stack({cos(angles), sin(angles)}, 1);
}

Tensor draw_real(const Tensor& centres, int64_t count) {
  return centres.index({randint(kModes, {count})}) + kSpread * randn({count, 2});
}

// No batch norm: the penalty needs each score to depend on its own point alone.
nn::Sequential mlp(int64_t inputs, int64_t outputs) {
  return {nn::Linear(inputs, kWidth), nn::ReLU(), nn::Linear(kWidth, kWidth), nn::ReLU(),
          nn::Linear(kWidth, kWidth), nn::ReLU(), nn::Linear(kWidth, outputs)};
}

// The gap between the scores measures a distance only while the critic's slope is at most 1. This
// pulls the slope towards 1, at a random place between each real point and a fake one.
Tensor gradient_penalty(const nn::Sequential& critic, const Tensor& real, const Tensor& fake) {
  const Tensor between = lerp(real, fake, rand({real.size(0), 1})).requires_grad_();
  // With create_graph the slopes have a history, so backward() goes through them to the weights.
  const Tensor slopes = grad(critic(between).sum(), {between}, {.create_graph = true})[0];
  return (slopes.norm(2, 1) - 1).square().mean();
}

// A point is good if it is within three deviations of a centre, as 99% of real ones are. A mode is
// covered if it has a third of its fair share of points.
void report(const Tensor& points, const Tensor& centres) {
  const auto [distance, nearest] = (points.unsqueeze(1) - centres).norm(2, 2).min(1);
  const Tensor good = distance < 3 * kSpread;
  const Tensor counts = bincount(nearest.index({good}), {}, kModes);
  fmt::print("points at each mode: {}\n", counts);
  fmt::print("{} of {} modes are covered, and {:.0f}% of the points are at one\n",
             (counts > points.size(0) / kModes / 3).sum().item<int64_t>(), kModes,
             100 * good.to(kFloat32).mean().item<double>());
}

int main(int argc, char** argv) try {
  manual_seed(argc > 1 ? std::stoull(argv[1]) : 0);
  const Tensor centres = ring();
  nn::Sequential generator = mlp(kNoise, 2);
  nn::Sequential critic = mlp(2, 1);
  // Little momentum, since each network's target moves with the other.
  optim::Adam generator_optimizer(generator.parameters(), {.lr = 2e-3, .betas = {0.5, 0.9}});
  optim::Adam critic_optimizer(critic.parameters(), {.lr = 2e-3, .betas = {0.5, 0.9}});
  optim::CosineAnnealingLR generator_schedule(generator_optimizer, {.T_max = kRounds});
  optim::CosineAnnealingLR critic_schedule(critic_optimizer, {.T_max = kRounds});

  // Neither step needs an argument: a compiled function draws new random numbers in each call.
  const auto critic_step = compile([&] {
    const Tensor real = draw_real(centres, kBatchSize);
    const Tensor fake = generator(randn({kBatchSize, kNoise})).detach();
    const Tensor distance = critic(real).mean() - critic(fake).mean();
    critic_optimizer.zero_grad();
    (kPenalty * gradient_penalty(critic, real, fake) - distance).backward();
    critic_optimizer.step();
    return distance;
  });

  // The gradient goes through the critic, whose weights are frozen meanwhile to save the work.
  const auto generator_step = compile([&] {
    critic.requires_grad_(false);
    generator_optimizer.zero_grad();
    (-critic(generator(randn({kBatchSize, kNoise}))).mean()).backward();
    generator_optimizer.step();
    critic.requires_grad_(true);
  });

  for (int round = 0; round < kRounds; ++round) {
    Tensor distance;
    for (int i = 0; i < kCriticSteps; ++i) distance = critic_step();
    generator_step();
    // Schedules count on the host, so they stay outside the compiled steps.
    generator_schedule.step();
    critic_schedule.step();
    if (round % 200 == 0)
      fmt::print("round {:4}  distance {:.3f}\n", round, distance.item<double>());
  }

  const NoGradGuard no_grad;
  const Tensor points = generator(randn({2000, kNoise}));
  plot(points.select(1, 0), points.select(1, 1),
       {.kind = PlotKind::kScatter, .title = "the generator's points"});
  report(points, centres);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
