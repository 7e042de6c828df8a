// Keen's side of the comparison with llama.cpp. It does what llama-bench and llama-perplexity do.

#include <keen/keen.h>
#include <keen/models.h>

#include <chrono>
#include <fstream>
#include <sstream>

namespace {

using namespace keen;
using models::LanguageModel;

constexpr int64_t kPrompt = 512;
constexpr int64_t kDecoded = 128;

/// Tokens a second, for `count` random ones in calls of `step`. As the peer's, it samples nothing.
double speed(const LanguageModel& model, int64_t count, int64_t step) {
  const Tensor ids = randint(1000, {1, count});
  const auto start = std::chrono::steady_clock::now();
  LanguageModel::Cache cache;
  for (int64_t done = 0; done < count; done += step)
    model.logits(model.features(ids.narrow(1, done, step), &cache).select(1, -1));
  return static_cast<double>(count) /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024;
}

/// Of the second half of each whole run of kPrompt tokens.
double perplexity(const LanguageModel& model, const Tensor& tokens) {
  constexpr int64_t kFirst = kPrompt / 2;
  std::vector<Tensor> losses;
  for (const Tensor& run : tokens.unfold(0, kPrompt, kPrompt).unbind()) {
    const Tensor features = model.features(run.unsqueeze(0), nullptr)[0];
    losses.push_back(
        cross_entropy(model.logits(features.slice(0, kFirst, -1)), run.slice(0, kFirst + 1)));
  }
  return stack(losses).mean().exp().item<double>();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 4) throw std::runtime_error("usage: bench_llama MODEL THREADS [TEXT]");
  set_num_threads(std::stoi(argv[2]));
  const NoGradGuard no_grad;
  const auto model = models::load_language_model(argv[1]);
  const auto tokenizer = models::Tokenizer::from_pretrained(argv[1]);
  if (argc > 3) {
    std::stringstream text;
    text << std::ifstream(argv[3]).rdbuf();
    fmt::print("{}\n", perplexity(*model, tensor(tokenizer.encode(text.str()))));
    return 0;
  }
  // Each comes after a warm-up, as the peer's does.
  speed(*model, kPrompt, kPrompt);
  const double prompt = speed(*model, kPrompt, kPrompt);
  speed(*model, 1, 1);
  const double decoding = speed(*model, kDecoded, 1);
  fmt::print("{} {} {}\n", prompt, decoding, peak_resident_bytes());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
