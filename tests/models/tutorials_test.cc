// The tutorials on pretrained models, each on a small random one.

#include <keen/images.h>
#include <keen/models.h>

#include <sstream>

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// What it writes, and "failed" if it does.
std::string output_of(const Folder& folder, const std::string& command,
                      const std::string& input = "") {
  folder.write("input", input);
  const std::string line =
      fmt::format("cd '{}' && (HF_HUB_OFFLINE=1 '{}'/{} || echo failed) <input >output 2>&1",
                  folder.path(), KEEN_TUTORIALS, command);
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor)
  EXPECT_EQ(std::system(line.c_str()), 0);
  std::stringstream text;
  text << std::ifstream(folder.path() + "/output").rdbuf();
  return text.str();
}

/// Its tokens are the letters, a space and ChatML's two marks.
void write_language_model(const Folder& folder) {
  manual_seed(0);
  const models::Llama model({.vocabulary = 29,
                             .width = 64,
                             .layers = 1,
                             .heads = 2,
                             .key_value_heads = 1,
                             .head_size = 32,
                             .hidden = 64,
                             .ties_embedding = false});
  save(model.state_dict(), folder.path() + "/model.safetensors");
  folder.write(
      "config.json",
      R"({"model_type": "llama", "vocab_size": 29, "max_position_embeddings": 80, "hidden_size": 64,
      "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 64})");
  std::string vocabulary = R"("Ġ": 26)";
  for (char letter = 'a'; letter <= 'z'; ++letter)
    vocabulary += fmt::format(R"(, "{}": {})", letter, letter - 'a');
  folder.write("tokenizer.json",
               R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "added_tokens": [{"id": 27, "content": "<|im_start|>", "special": true}, {"id": 28, "content": "<|im_end|>", "special": true}],
      "model": {"merges": [], "vocab": {)" +
                   vocabulary + "}}}");
}

TEST(Tutorial, NamesTheClassOfAPhoto) {
  const Folder folder;
  const models::ResNet net({.classes = 2});
  net.fc.weight.detach().zero_();
  net.fc.bias.detach().copy_(tensor({0.25, 0.75}).log());
  save(net.state_dict(), folder.path() + "/model.safetensors");
  folder.write("config.json",
               R"({"architecture": "resnet18", "num_classes": 2, "id2label": {"1": "cat"}})");
  save_image(rand({3, 30, 40}), folder.path() + "/photo.png");
  EXPECT_EQ(output_of(folder, "classify_photo photo.png ."), " 75.0%  cat\n 25.0%  class 0\n");
  EXPECT_THAT(output_of(folder, "classify_photo none.png ."), ContainsRegex("none.png.*failed"));
}

TEST(Tutorial, ChatsPastTheEndOfItsContext) {
  const Folder folder;
  write_language_model(folder);
  EXPECT_THAT(output_of(folder, "chat . q8_0", "hi\nho\nha\nhe\n"),
              testing::MatchesRegex("(> [a-z ]+\n\n){4}> \n"));
}

TEST(Tutorial, FineTunesOverQuantisedWeights) {
  const Folder folder;
  write_language_model(folder);
  std::string text;
  for (int i = 0; i < 40; ++i) text += "quick brown fox ";
  folder.write("text", text);
  const std::string output = output_of(folder, "lora text 100 q4_0 .");
  ASSERT_THAT(output, testing::Not(HasSubstr("failed")));
  const auto loss = [&](const std::string& when) {
    return std::stod(output.substr(output.find(when) + when.size()));
  };
  EXPECT_LT(loss("after: "), loss("before: ") / 2) << output;
  EXPECT_TRUE(
      load(folder.path() + "/text.lora.safetensors").contains("layers.0.mlp.up_proj.lora.up"));
  EXPECT_THAT(output_of(folder, "lora text 1 q9 ."), ContainsRegex("expected one of int8.*failed"));
}

}  // namespace
}  // namespace keen::test
