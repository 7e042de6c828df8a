// Keen's answers beside those of transformers and timm. The real models are for `./run check-all
// pretrained`.

#include <keen/models.h>

#include "tests/expect.h"
#include "tests/folder.h"
#include "tests/interop/python.h"

namespace keen::test {
namespace {

using models::Tokenizer;

std::string text_of(const Tensor& bytes) {
  const std::vector<uint8_t> values = bytes.to_vector<uint8_t>();
  return {values.begin(), values.end()};
}

/// The largest difference, as a share of the largest expected value. It is printed, for the record.
double distance(const std::string& what, const Tensor& actual, const Tensor& expected) {
  const auto share = ((actual - expected).abs().max() / expected.abs().max()).item<double>();
  fmt::print("{}: {:.1e} apart\n", what, share);
  return share;
}

void expect_same_ids(const Tokenizer& tokenizer, const StateDict& expected) {
  const StateDict texts = expected.under("text.");
  ASSERT_GT(texts.size(), 10);
  for (const auto& [number, text] : texts)
    EXPECT_EQ(tokenizer.encode(text_of(text)), expected["ids." + number].to_vector<int64_t>())
        << "text " << number;
  if (!expected.contains("chat")) return;
  EXPECT_EQ(tokenizer.encode_chat({{"system", "Be brief."},
                                   {"user", "Hi!"},
                                   {"assistant", "Hello."},
                                   {"user", "\nWhat is 2+2?"}}),
            expected["chat"].to_vector<int64_t>());
}

void expect_same_answers(const std::string& name, const StateDict& expected) {
  SCOPED_TRACE(name);
  const Tokenizer tokenizer = Tokenizer::from_pretrained(name);
  expect_same_ids(tokenizer, expected);
  const auto model = models::load_language_model(name);
  for (int i = 0; i < 5; ++i) {
    const std::vector<int64_t> prompt =
        tokenizer.encode(text_of(expected[fmt::format("prompt.{}", i)]));
    EXPECT_EQ(
        generate(*model, prompt, {.max_new_tokens = 50, .stop_tokens = std::vector<int64_t>()}),
        expected[fmt::format("greedy.{}", i)].to_vector<int64_t>());
  }
  EXPECT_LT(distance(name + " logits", (*model)(expected["batches"][0]), expected["logits"]), 1e-4);

  optim::AdamW optimizer(model->parameters(), {.lr = 1e-4});
  std::vector<Tensor> losses;
  for (const Tensor& batch : expected["batches"].unbind()) {
    optimizer.zero_grad();
    losses.push_back(
        cross_entropy((*model)(batch.slice(1, 0, -1)).flatten(0, 1), batch.slice(1, 1).flatten()));
    losses.back().backward();
    optimizer.step();
  }
  EXPECT_LT(distance(name + " losses", stack(losses), expected["losses"]), 1e-4);
}

TEST(Pretrained, SmallModelsAnswerAsInTransformers) {
  KEEN_NEEDS_PYTHON();
  const Folder folder;
  ASSERT_TRUE(runs("pretrained.py", {"small", folder.path(), "gpt2", "llama", "llama3"}));
  for (const char* kind : {"/gpt2", "/llama", "/llama3"})
    expect_same_answers(folder.path() + kind, load(folder.path() + kind + ".safetensors"));
  expect_same_answers(folder.path() + "/llama.gguf", load(folder.path() + "/llama.safetensors"));
  const StateDict state = models::Llama::from_pretrained(folder.path() + "/llama").state_dict();
  for (const auto& [name, weight] :
       models::Llama::from_pretrained(folder.path() + "/llama.gguf").state_dict())
    EXPECT_TRUE(equal(weight, state[name])) << name;
}

// These download 870 MB.

TEST(Pretrained, DISABLED_RealLanguageModelsAnswerAsInTransformers) {
  KEEN_NEEDS_PYTHON();
  const Folder folder;
  for (const std::string name : {"openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"}) {
    ASSERT_TRUE(runs("pretrained.py", {"answer", folder.path(), name}));
    expect_same_answers(name, load(folder.path() + name.substr(name.find('/')) + ".safetensors"));
  }
}

TEST(Pretrained, DISABLED_RealResNetsAnswerAsInTimm) {
  KEEN_NEEDS_PYTHON();
  const Folder folder;
  for (const std::string name : {"timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"}) {
    ASSERT_TRUE(runs("pretrained.py", {"resnet", folder.path(), name}));
    const StateDict expected = load(folder.path() + name.substr(name.find('/')) + ".safetensors");
    auto net = models::ResNet::from_pretrained(name);
    EXPECT_LT(distance(name + " logits", net(expected["images"]), expected["logits"]), 1e-4);

    // In float32, a ReLU whose input rounds to the other side of 0 sends two runs apart: after ten
    // steps PyTorch's is 5% from its own in float64.
    net.to(kFloat64);
    net.train();
    optim::SGD optimizer(net.parameters(), {.lr = 1e-3, .momentum = 0.9});
    std::vector<Tensor> losses;
    for (int step = 0; step < 10; ++step) {
      optimizer.zero_grad();
      losses.push_back(cross_entropy(net(expected["images"].to(kFloat64)), arange(4)));
      losses.back().backward();
      optimizer.step();
    }
    EXPECT_LT(distance(name + " losses", stack(losses), expected["losses"]), 1e-6);
  }
}

}  // namespace
}  // namespace keen::test
