// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/keen.h>
#include <keen/models.h>

#include <filesystem>
#include <fstream>

using namespace keen;
using namespace keen::models;

namespace {

using Ids = std::vector<int64_t>;

/// A model of the user's own: the token i is followed by the one that row i scores highest.
class Bigrams : public LanguageModel {
 public:
  explicit Bigrams(const Pretrained& files)
      : table(files.config().size("tokens"), files.config().get<int64_t>("tokens")) {
    files.assign(*this, files.weights());
  }

  nn::Embedding table;
  KEEN_MODULE(table)

  Tensor features(const Tensor& ids, Cache* /*cache*/) const override { return table(ids); }
  Tensor logits(const Tensor& features) const override { return features; }
  int64_t context_length() const override { return 100; }
  Ids end_tokens() const override { return {3}; }
};

TEST(ModelProgram, LoadsItsOwnModelAndWritesText) {
  std::string folder = testing::TempDir() + "keen-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  std::ofstream(folder + "/config.json") << R"({"tokens": 4})";
  std::ofstream(folder + "/tokenizer.json") << R"({
    "added_tokens": [{"id": 3, "content": "<end>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"type": "BPE", "merges": [], "vocab": {"a": 0, "b": 1, "c": 2}}})";
  StateDict weights;
  weights["table.weight"] = one_hot(tensor({1, 2, 3, 0}), 4).to(kFloat32);
  save(weights, folder + "/model.safetensors");

  const Bigrams model(Pretrained(folder, {.device = kCPU, .dtype = kFloat32}));
  const Tokenizer tokenizer = Tokenizer::from_pretrained(folder);
  EXPECT_EQ(tokenizer.encode("ca<end>", {.parse_special_tokens = true}), (Ids{2, 0, 3}));
  EXPECT_EQ(tokenizer.decode({1, 3}, {.skip_special_tokens = true}), "b");
  EXPECT_EQ(tokenizer.id_of("<end>"), tokenizer.size() - 1);
  EXPECT_EQ(TextStream(tokenizer).add(2), "c");
  EXPECT_EQ(generate(model, tokenizer, "a"), "bc");
  EXPECT_EQ(generate(model, {0}, {.max_new_tokens = 1, .temperature = 2, .top_k = 1}), Ids{1});
  EXPECT_EQ(Config::from_file(hub_file(folder, "config.json")).get<double>("absent", 2), 2);
  std::filesystem::remove_all(folder);
}

TEST(ModelProgram, BuildsTheKnownModels) {
  manual_seed(0);
  Gpt2 gpt2({.vocabulary = 10, .context = 8, .width = 8, .layers = 1, .heads = 2});
  Llama llama({.vocabulary = 10,
               .context = 8,
               .width = 8,
               .layers = 1,
               .heads = 2,
               .key_value_heads = 1,
               .head_size = 4,
               .hidden = 16});
  const Tensor ids = tensor({{1, 2, 3}});
  for (LanguageModel* model : std::array<LanguageModel*, 2>{&gpt2, &llama}) {
    model->eval();
    LanguageModel::Cache cache;
    model->forward(ids.narrow(1, 0, 2), &cache);
    const Tensor last = model->forward(ids.narrow(1, 2, 1), &cache);
    EXPECT_LT((last - model->forward(ids).narrow(1, 2, 1)).abs().max().item<double>(), 1e-4);
  }
  EXPECT_TRUE(gpt2.state_dict().at("h.0.attn.c_attn.weight").equal(gpt2.h[0].attn.c_attn.weight));
  EXPECT_EQ(llama.state_dict().at("layers.0.self_attn.k_proj.weight").size(0), 4);

  ResNet resnet({.blocks = {1, 1, 1, 1}, .classes = 3});
  resnet.eval();
  EXPECT_EQ(resnet(zeros({1, 3, 32, 32})).size(1), 3);
  EXPECT_EQ(resnet.image.size, 224);
}

}  // namespace
