#pragma once

#include <keen/models/language_model.h>
#include <keen/models/tokenizer.h>
#include <keen/ops/generator.h>

#include <functional>

namespace keen::models {

/// What a model has seen. Given to one generate() after another, as in a chat, it spares the model
/// the start that a prompt shares with the last one and its answer. It serves one model, with
/// unchanged weights.
struct PromptCache {
  std::vector<int64_t> tokens;
  LanguageModel::Cache layers;
};

struct GenerateOptions {
  int64_t max_new_tokens = 128;
  /// What the logits are divided by. With 0 the likeliest token is taken.
  double temperature = 0;
  /// Unless it is 0, only so many of the likeliest tokens can be drawn.
  int64_t top_k = 0;
  /// Of those, only the likeliest that together have this probability.
  double top_p = 1;
  /// The model's end_tokens() by default. The one that ends a text is not part of it.
  std::optional<std::vector<int64_t>> stop_tokens = {};
  /// default_generator() by default.
  std::optional<Generator> generator = {};
  PromptCache* cache = nullptr;
  /// Sees each token as it comes, and returns whether to go on.
  std::function<bool(int64_t token)> on_token = {};
};

/// The probability that each token is drawn with, from logits [..., vocabulary].
Tensor token_probabilities(const Tensor& logits, const GenerateOptions& options);

/// The tokens that follow the prompt: up to a stop token, max_new_tokens, or the end of the model's
/// context. It leaves the model's mode alone, so call eval() after training.
std::vector<int64_t> generate(const LanguageModel& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options = {});

/// The same from text to text. `on_text` is given each piece of it as it comes.
std::string generate(const LanguageModel& model, const Tokenizer& tokenizer,
                     std::string_view prompt, const GenerateOptions& options = {},
                     const std::function<void(std::string_view)>& on_text = {});

}  // namespace keen::models
