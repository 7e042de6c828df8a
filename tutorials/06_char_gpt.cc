// Trains a small GPT to predict the next character of any text, and then lets it write. Run it with
//
//   ./run script tutorials/06_char_gpt.cc FILE [STEPS [CHECKPOINT]]
//
// With a checkpoint, Ctrl-C saves, and the same command goes on from there. A character here is a
// byte, so any encoding will do.

#include <keen/keen.h>

using namespace keen;

constexpr int64_t kBytes = 256;
constexpr int64_t kContext = 128;  // How far back the model sees.
constexpr int64_t kWidth = 128;
constexpr int64_t kBatchSize = 16;

struct Gpt : nn::Module {
  Gpt() {
    const nn::TransformerLayerOptions options{.dim_feedforward = 4 * kWidth,
                                              .dropout = 0,
                                              .activation = "gelu",
                                              .batch_first = true,
                                              .norm_first = true};
    for (int i = 0; i < 4; ++i) blocks.emplace_back(kWidth, /*nhead=*/4, options);
    // One matrix both reads characters and scores them.
    nn::init::normal_(embed.weight, 0, 0.05);
    head.weight = embed.weight;
  }

  nn::Embedding embed{kBytes, kWidth};
  nn::Parameter positions{randn({kContext, kWidth}) * 0.05};
  std::vector<nn::TransformerEncoderLayer> blocks;
  nn::LayerNorm norm{kWidth};
  nn::Linear head{kWidth, kBytes, {.bias = false}};
  KEEN_MODULE(embed, positions, blocks, norm, head)

  // From text [batch, length] to a score for each byte that might come next, [batch, length, 256].
  // With caches, the text goes on from what they have seen.
  Tensor forward(const Tensor& text, nn::KVCache* caches = nullptr) const {
    const int64_t start = caches != nullptr ? caches->length() : 0;
    Tensor x = embed(text) + positions.narrow(0, start, text.size(1));
    for (size_t i = 0; i < blocks.size(); ++i)
      x = blocks[i](x, {.is_causal = true, .cache = caches != nullptr ? &caches[i] : nullptr});
    return head(norm(x));
  }
};

// Draws one character at a time. The caches spare the model the earlier ones, until the context is
// full; then it starts again from the last half.
std::string write(const Gpt& gpt, Tensor text, int64_t count) {
  const NoGradGuard no_grad;
  std::vector<nn::KVCache> caches(gpt.blocks.size());
  Tensor unseen = text;
  for (int64_t i = 0; i < count; ++i) {
    if (caches[0].length() == kContext) {
      for (nn::KVCache& cache : caches) cache.clear();
      unseen = text.slice(1, -kContext / 2);
    }
    const Tensor scores = gpt(unseen, caches.data()).select(1, -1);
    unseen =
        multinomial((scores / 0.7).softmax(1), 1);  // Below 1, the likelier are likelier still.
    text = cat({text, unseen}, 1);
  }
  const std::vector<uint8_t> bytes = text.to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

int main(int argc, char** argv) try {
  const int64_t steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 2000;
  if (argc < 2 || argc > 4 || steps < 1)
    throw std::runtime_error("usage: char_gpt FILE [STEPS [CHECKPOINT]]");
  const Device device = best_device();

  // The file is mapped, and not read, so it may be larger than the memory.
  const Tensor text = data::load_tokens(argv[1], {.dtype = kUInt8});
  const auto batches = data::from_dataset(data::TokenWindows(text, kContext, {.stride = 19}))
                           .shuffle()
                           .repeat()
                           .batch(kBatchSize)
                           .to(device);

  Gpt gpt;
  gpt.to(device);
  optim::AdamW optimizer(gpt.parameters(), {.lr = 3e-3});
  // The rate rises for a twentieth of the steps, and then falls along a line.
  optim::LambdaLR schedule(optimizer, [=](int64_t step) {
    const double done = static_cast<double>(step + 1) / static_cast<double>(steps + 1);
    return std::min(20 * done, std::max(1 - done, 0.0));
  });

  std::optional<Checkpoint> checkpoint;
  if (argc > 3) {
    checkpoint = Checkpoint(
        argv[3],
        {{"gpt", gpt}, {"optimizer", optimizer}, {"schedule", schedule}, {"data", batches}});
    if (checkpoint->resume()) fmt::print("going on from step {}\n", batches.position());
  }

  if (batches.position() < steps) {
    const InterruptGuard interrupt;  // Ctrl-C now ends the training, and not the program.
    ProgressBar progress("training", steps, {.unit = "characters", .initial = batches.position()});
    for (auto [seen, next] : batches) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(gpt(seen).flatten(0, 1), next.flatten());
      loss.backward();
      nn::clip_grad_norm_(gpt.parameters(), 1);
      optimizer.step();
      schedule.step();
      progress.advance(seen.numel(), {{"loss", loss}});

      const bool is_last = batches.position() == steps || interrupt.requested();
      if (checkpoint && (is_last || batches.position() % 200 == 0)) checkpoint->save();
      if (is_last) break;
    }
  }

  gpt.eval();
  std::cout << '\n'
            << write(gpt, text.slice(0, 0, 16).to(device, kInt64).unsqueeze(0), 400) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
