// Chats with a language model. Run it with
//
//   ./run script tutorials/15_chat.cc [MODEL [QUANTIZATION]]
//
// and end it with Ctrl-D. MODEL is a name on Hugging Face, a folder or a GGUF file. By default it
// is HuggingFaceTB/SmolLM2-135M-Instruct, whose 270 MB the first run downloads. It is a very small
// model, and often wrong. With a QUANTIZATION such as q8_0, it answers faster.

#include <keen/keen.h>
#include <keen/models.h>

using namespace keen;
using namespace keen::models;

int main(int argc, char** argv) try {
  if (argc > 3) throw std::runtime_error("usage: chat [MODEL [QUANTIZATION]]");
  const std::string name = argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct";
  const Tokenizer tokenizer = Tokenizer::from_pretrained(name);
  const auto model = load_language_model(name, {.device = best_device()});
  if (argc > 2) quantize(*model, quantization_named(argv[2]));

  const int64_t longest_answer = std::min<int64_t>(400, model->context_length() / 4);
  std::vector<ChatMessage> messages{{"system", "You are a helpful assistant."}};
  PromptCache cache;  // With it, each turn reads only what is new.
  for (std::string line; std::cout << "> " << std::flush && std::getline(std::cin, line);) {
    messages.push_back({"user", line});
    // When the context is full, the oldest question and its answer go.
    while (messages.size() > 2 &&
           std::ssize(tokenizer.encode_chat(messages)) + longest_answer > model->context_length()) {
      messages.erase(messages.begin() + 1, messages.begin() + 3);
    }

    const InterruptGuard interrupt;  // Ctrl-C now ends the answer, and not the program.
    TextStream text(tokenizer);      // A token may end in the middle of a character.
    std::string answer;
    const auto show = [&](int64_t token) {
      const std::string piece = text.add(token);
      std::cout << piece << std::flush;
      answer += piece;
      return !interrupt.requested();
    };
    generate(*model, tokenizer.encode_chat(messages),
             {.max_new_tokens = longest_answer,
              .temperature = 0.4,
              .top_k = 50,
              .top_p = 0.9,
              .cache = &cache,
              .on_token = show});
    std::cout << text.finish() << "\n\n";
    messages.push_back({"assistant", answer});
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
