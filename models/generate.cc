#include <keen/models/generate.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/views.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace keen::models {
namespace {

using detail::fail;

constexpr const char* kOp = "generate";
/// A longer prompt is read in parts, so that its temporaries stay small.
constexpr size_t kMostAtOnce = 512;

void check(const GenerateOptions& o) {
  if (!(o.temperature >= 0) || std::isinf(o.temperature))
    fail(ErrorKind::kValue, kOp, "expected a finite temperature of at least 0, but got {}",
         o.temperature);
  if (!(o.top_p > 0 && o.top_p <= 1))
    fail(ErrorKind::kValue, kOp, "expected a top_p above 0 and up to 1, but got {}", o.top_p);
  if (o.top_k < 0)
    fail(ErrorKind::kValue, kOp, "expected a top_k of at least 0, but got {}", o.top_k);
  if (o.max_new_tokens < 0)
    fail(ErrorKind::kValue, kOp, "expected a max_new_tokens of at least 0, but got {}",
         o.max_new_tokens);
}

/// Shows the model what its cache lacks of `tokens`, and returns the logits of the next.
Tensor read(const LanguageModel& model, Device device, std::span<const int64_t> tokens,
            PromptCache& cache) {
  Tensor features;
  while (cache.tokens.size() < tokens.size()) {
    const auto part = tokens.subspan(cache.tokens.size(),
                                     std::min(kMostAtOnce, tokens.size() - cache.tokens.size()));
    features = model.features(tensor(std::vector(part.begin(), part.end())).unsqueeze(0).to(device),
                              &cache.layers);
    cache.tokens.insert(cache.tokens.end(), part.begin(), part.end());
  }
  return model.logits(features.select(1, -1))[0];
}

int64_t draw(const Tensor& logits, const GenerateOptions& options) {
  const auto best = logits.argmax().item<int64_t>();
  if (std::isnan(logits[best].item<double>()))
    fail(ErrorKind::kValue, kOp, "the model's logits are NaN");
  if (options.temperature == 0) return best;
  return token_probabilities(logits, options)
      .multinomial(1, /*replacement=*/true,
                   options.generator ? *options.generator : default_generator())
      .item<int64_t>();
}

}  // namespace

Tensor token_probabilities(const Tensor& logits, const GenerateOptions& options) {
  check(options);
  const Tensor wide = logits.to(detail::info(logits.dtype()).compute);
  if (options.temperature == 0) return zeros_like(wide).scatter_(-1, wide.argmax(-1, true), 1);
  const Tensor scores = (wide - wide.amax(-1, true)) / std::max(options.temperature, 1e-30);
  if (options.top_k == 0 && options.top_p == 1) return scores.softmax(-1);
  const int64_t count = scores.size(-1);
  const auto [best, places] =
      scores.topk(options.top_k > 0 ? std::min(options.top_k, count) : count);
  Tensor kept = best.softmax(-1);
  if (options.top_p < 1) {
    // The bound must not round to 0, which would drop the likeliest token too.
    const Tensor is_dropped = kept.cumsum(-1) - kept >= std::max(options.top_p, 1e-30);
    kept = best.masked_fill(is_dropped, -HUGE_VAL).softmax(-1);
  }
  return zeros_like(scores).scatter_(-1, places, kept);
}

std::vector<int64_t> generate(const LanguageModel& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options) {
  check(options);
  const int64_t room = model.context_length() - std::ssize(prompt);
  if (prompt.empty()) fail(ErrorKind::kValue, kOp, "the prompt has no token to go on from");
  if (room <= 0) {
    fail(ErrorKind::kShape, kOp,
         "the prompt has {} tokens, and with its answer the model can see {}", prompt.size(),
         model.context_length());
  }
  const NoGradGuard no_grad;
  const std::vector<Tensor> parameters = model.parameters();
  const Device device = parameters.empty() ? Device() : parameters[0].device();
  const std::vector<int64_t> stops =
      options.stop_tokens ? *options.stop_tokens : model.end_tokens();

  PromptCache own;
  PromptCache& cache = options.cache != nullptr ? *options.cache : own;
  // The last token is read in any case, for its logits.
  cache.tokens.erase(
      std::mismatch(cache.tokens.begin(), cache.tokens.end(), prompt.begin(), prompt.end() - 1)
          .first,
      cache.tokens.end());
  for (nn::KVCache& layer : cache.layers) layer.truncate(std::ssize(cache.tokens));

  std::vector<int64_t> tokens = prompt;
  for (int64_t left = std::min(options.max_new_tokens, room); left > 0; --left) {
    const int64_t token = draw(read(model, device, tokens, cache), options);
    if (std::ranges::find(stops, token) != stops.end()) break;
    tokens.push_back(token);
    if (options.on_token && !options.on_token(token)) break;
  }
  return {tokens.begin() + std::ssize(prompt), tokens.end()};
}

std::string generate(const LanguageModel& model, const Tokenizer& tokenizer,
                     std::string_view prompt, const GenerateOptions& options,
                     const std::function<void(std::string_view)>& on_text) {
  std::string text;
  const auto add = [&](const std::string& piece) {
    text += piece;
    if (on_text && !piece.empty()) on_text(piece);
  };
  TextStream stream(tokenizer);
  GenerateOptions streaming = options;
  streaming.on_token = [&](int64_t token) {
    add(stream.add(token));
    return !options.on_token || options.on_token(token);
  };
  generate(model, tokenizer.encode(prompt), streaming);
  add(stream.finish());
  return text;
}

}  // namespace keen::models
