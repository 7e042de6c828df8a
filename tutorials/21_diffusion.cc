// A diffusion model (DDPM) learns to draw small pictures of boxes. Run it with
//
//   ./run script tutorials/21_diffusion.cc [SEED [STEPS]]
//
// Noise is added to a picture in kLevels small steps, until nothing else is left. A U-Net learns to
// tell the noise from the picture at any level. To draw, it starts from pure noise and steps back.

#include <keen/keen.h>

using namespace keen;

constexpr int64_t kSide = 8;
constexpr int64_t kLevels = 50;
constexpr int64_t kWidth = 16;  // Channels at the full size; there are twice as many at half of it.
constexpr int64_t kTime = 32;   // The length of a level's embedding.
constexpr int64_t kBatchSize = 32;

// The outlines of all 144 boxes whose sides are 4 to 6 long, as 1 on -1: [144, 1, kSide, kSide].
Tensor draw_boxes() {
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (int64_t length = 4; length <= 6; ++length)
    for (int64_t end = length; end <= kSide; ++end) spans.emplace_back(end - length, end);
  std::vector<Tensor> boxes;
  for (const auto& [top, bottom] : spans) {
    for (const auto& [left, right] : spans) {
      boxes.push_back(full({1, kSide, kSide}, -1.0));
      boxes.back().index_put_({0, Slice(top, bottom), Slice(left, right)}, 1);
      boxes.back().index_put_({0, Slice(top + 1, bottom - 1), Slice(left + 1, right - 1)}, -1);
    }
  }
  return stack(boxes);
}

struct ResidualBlock : nn::Module {
  ResidualBlock(int64_t in, int64_t out)
      : first(nn::GroupNorm(4, in), nn::SiLU(), nn::Conv2d(in, out, 3, {.padding = 1})),
        second(nn::GroupNorm(4, out), nn::SiLU(), nn::Conv2d(out, out, 3, {.padding = 1})),
        shift(kTime, out) {
    if (in != out) shortcut.emplace(in, out, 1);
  }

  nn::Sequential first, second;
  nn::Linear shift;  // Tells each channel the level.
  std::optional<nn::Conv2d> shortcut;
  KEEN_MODULE(first, second, shift, shortcut)

  Tensor forward(const Tensor& x, const Tensor& time) const {
    const Tensor h = first(x) + shift(time).index({Ellipsis, None, None});
    return second(h) + (shortcut ? (*shortcut)(x) : x);
  }
};

// Lets every pixel look at every other.
struct AttentionBlock : nn::Module {
  nn::GroupNorm norm{4, 2 * kWidth};
  nn::MultiheadAttention attention{2 * kWidth, /*num_heads=*/2, {.batch_first = true}};
  KEEN_MODULE(norm, attention)

  Tensor forward(const Tensor& x) const {
    const Tensor pixels = norm(x).flatten(2).transpose(1, 2);  // [batch, pixels, channels]
    const Tensor seen = attention(pixels, pixels, pixels, {.need_weights = false}).output;
    return x + seen.transpose(1, 2).reshape(x.sizes());
  }
};

struct UNet : nn::Module {
  nn::Sequential embed{nn::Linear(kTime, kTime), nn::SiLU(), nn::Linear(kTime, kTime), nn::SiLU()};
  nn::Conv2d stem{1, kWidth, 3, {.padding = 1}};
  ResidualBlock encoder{kWidth, kWidth};
  nn::Conv2d down{kWidth, 2 * kWidth, 3, {.stride = 2, .padding = 1}};
  ResidualBlock middle{2 * kWidth, 2 * kWidth};
  AttentionBlock attention;
  nn::ConvTranspose2d up{2 * kWidth, kWidth, 2, {.stride = 2}};
  ResidualBlock decoder{2 * kWidth, kWidth};
  nn::Sequential head{nn::GroupNorm(4, kWidth), nn::SiLU(),
                      nn::Conv2d(kWidth, 1, 3, {.padding = 1})};
  KEEN_MODULE(embed, stem, encoder, down, middle, attention, up, decoder, head)

  // Guesses the noise in the pictures x, of which each has a level of its own.
  Tensor forward(const Tensor& x, const Tensor& level) const {
    // A level becomes the sines and cosines of many multiples of it.
    const Tensor angles = level.unsqueeze(1) * exp(linspace(0, -5, kTime / 2));
    const Tensor time = embed(cat({sin(angles), cos(angles)}, 1));
    const Tensor skip = encoder(stem(x), time);
    const Tensor coarse = attention(middle(down(skip), time));
    return head(decoder(cat({up(coarse), skip}, 1), time));
  }
};

// Step t replaces the share beta[t] of the variance with noise. Up to there, kept[t] of it is left.
struct Diffusion {
  Tensor beta = linspace(0.04, 0.5, kLevels).square();
  Tensor kept = cumprod(1 - beta, 0);

  Tensor loss(const UNet& net, const Tensor& pictures) const {
    const Tensor level = randint(kLevels, {pictures.size(0)});
    const Tensor share = kept.index({level}).view({-1, 1, 1, 1});
    const Tensor noise = randn_like(pictures);
    return mse_loss(net(sqrt(share) * pictures + sqrt(1 - share) * noise, level), noise);
  }

  Tensor sample(const UNet& net, int64_t count) const {
    const NoGradGuard no_grad;
    Tensor x = randn({count, 1, kSide, kSide});
    for (int64_t t = kLevels - 1; t >= 0; --t) {
      // Guess the picture, and draw the level before this one from between that guess and x.
      const Tensor noise = net(x, full({count}, t));
      const Tensor guess = ((x - sqrt(1 - kept[t]) * noise) / sqrt(kept[t])).clamp(-1, 1);
      const Tensor before = t > 0 ? kept[t - 1] : ones({});
      x = (sqrt(before) * beta[t] * guess + sqrt(1 - beta[t]) * (1 - before) * x) / (1 - kept[t]);
      x += sqrt(beta[t] * (1 - before) / (1 - kept[t])) * randn_like(x);
    }
    return x;
  }
};

int main(int argc, char** argv) try {
  manual_seed(argc > 1 ? std::stoull(argv[1]) : 0);
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 800;
  const Tensor boxes = draw_boxes();
  const Diffusion diffusion;
  UNet net;
  optim::Adam optimizer(net.parameters());
  optim::OneCycleLR schedule(optimizer, {.max_lr = 0.01, .total_steps = steps});

  const auto train = compile([&] {
    optimizer.zero_grad();
    const Tensor loss = diffusion.loss(net, boxes.index({randint(boxes.size(0), {kBatchSize})}));
    loss.backward();
    optimizer.step();
    return loss;
  });
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor loss = train();
    schedule.step();
    if (step % 100 == 0) fmt::print("step {:4}  loss {:.4f}\n", step, loss.item<double>());
  }

  const Tensor samples = diffusion.sample(net, 64);
  // Dark on white, since show() puts white lines between the pictures.
  show(-samples.slice(0, 0, 8), {.title = "samples", .min = -1, .max = 1});

  // The pixels in which each sample differs from the nearest box: a blank picture has 12. Drawing
  // one box every time would score 0, so count the different boxes too.
  const auto [wrong, box] = ((samples > 0).unsqueeze(1) != (boxes > 0)).sum({2, 3, 4}).min(1);
  fmt::print("{:.1f} wrong pixels in a sample, and {} different boxes in {} samples\n",
             wrong.to(kFloat32).mean().item<double>(), unique(box).values.size(0), samples.size(0));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
