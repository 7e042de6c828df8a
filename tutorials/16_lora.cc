// Teaches a pretrained language model the manner of a text, by training 2% as many numbers as it
// has. Run it with
//
//   ./run script tutorials/16_lora.cc FILE [STEPS [QUANTIZATION [MODEL]]]
//
// With a QUANTIZATION such as q4_0, and not "none", the frozen weights take a seventh of the
// memory. What was learnt is saved beside the text, as FILE.lora.safetensors.

#include <keen/keen.h>
#include <keen/models.h>

using namespace keen;
using namespace keen::models;

constexpr int64_t kContext = 64;
constexpr int64_t kBatchSize = 4;

Tensor loss_of(const LanguageModel& model, const Tensor& seen, const Tensor& next) {
  return cross_entropy(model(seen).flatten(0, 1), next.flatten());
}

// The mean loss on the first few windows of the tokens.
double judge(const LanguageModel& model, const Tensor& tokens) {
  const NoGradGuard no_grad;
  const int64_t rows = std::min((tokens.numel() - 1) / kContext, 2 * kBatchSize);
  const auto from = [&](int64_t first) {
    return tokens.narrow(0, first, rows * kContext).view({rows, kContext});
  };
  return loss_of(model, from(0), from(1)).item<double>();
}

int main(int argc, char** argv) try {
  const int64_t steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 60;
  if (argc < 2 || argc > 5 || steps < 1)
    throw std::runtime_error("usage: lora FILE [STEPS [QUANTIZATION [MODEL]]]");
  const std::string path = argv[1];
  const std::vector<uint8_t> bytes =
      data::load_tokens(path, {.dtype = kUInt8}).to_vector<uint8_t>();
  const std::string name = argc > 4 ? argv[4] : "HuggingFaceTB/SmolLM2-135M-Instruct";
  const Device device = best_device();

  // The last tenth of the text is kept back, to see whether the model learns or only memorises.
  const Tokenizer tokenizer = Tokenizer::from_pretrained(name);
  const Tensor tokens =
      tensor(tokenizer.encode(std::string(bytes.begin(), bytes.end()))).to(device);
  const int64_t kept_back = std::max(tokens.numel() / 10, kContext + 1);
  if (tokens.numel() < kept_back + kContext + kBatchSize)
    throw std::runtime_error(
        fmt::format("{} has only {} tokens, too few to learn from", path, tokens.numel()));
  const Tensor studied = tokens.slice(0, 0, -kept_back), unseen = tokens.slice(0, -kept_back);

  const auto model = load_language_model(name, {.device = device});
  if (argc > 3 && std::string(argv[3]) != "none") quantize(*model, quantization_named(argv[3]));
  fmt::print("loss on unseen text before: {:.3f}\n", judge(*model, unseen));

  // This freezes the model, and gives each Linear a small change, which is what learns.
  optim::AdamW optimizer(nn::add_lora(*model, {.rank = 8, .alpha = 16}), {.lr = 5e-4});
  model->train();
  ProgressBar progress("training", steps, {.unit = "tokens"});
  const auto batches = data::from_dataset(data::TokenWindows(studied, kContext, {.stride = 1}))
                           .shuffle()
                           .repeat()
                           .batch(kBatchSize);
  for (auto [seen, next] : batches) {
    optimizer.zero_grad();
    const Tensor loss = loss_of(*model, seen, next);
    loss.backward();
    optimizer.step();
    progress.advance(seen.numel(), {{"loss", loss}});
    if (batches.position() == steps) break;
  }
  save(nn::lora_state_dict(*model), path + ".lora.safetensors");

  model->eval();
  fmt::print("loss on unseen text after: {:.3f}\n\n", judge(*model, unseen));
  const std::string opening = tokenizer.decode(unseen.slice(0, 0, 8).to_vector<int64_t>());
  std::cout << opening;
  generate(*model, tokenizer, opening, {.max_new_tokens = 60, .temperature = 0.7, .top_p = 0.9},
           [](std::string_view text) { std::cout << text << std::flush; });
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
