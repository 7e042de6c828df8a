// Quantised modules, in files and graphs, and LoRA.

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

struct Net : nn::Module {
  explicit Net(Device device = {})
      : embed(10, 256, {.device = device}),
        mix(256, 64, {.device = device}),
        narrow(64, 5, {.device = device}),
        back(5, 256, {.device = device}),
        head(256, 10, {false, device}) {
    head.weight = embed.weight;
  }
  nn::Embedding embed;
  nn::Linear mix, narrow, back, head;
  KEEN_MODULE(embed, mix, narrow, back, head)
  Tensor forward(const Tensor& ids) const { return head(back(narrow(mix(embed(ids)).tanh()))); }
};

Net quantized_net() {
  Net net;
  quantize(net, Quantization::kQ4_K);
  return net;
}

TEST(QuantizedModule, KeepsItsTiesAndTakesTheNearestFormatThatFits) {
  Net net;
  const Tensor weight = net.mix.weight;
  const Tensor old_view = weight[0];
  const Tensor old_values = old_view.detach().clone();
  quantize(net, Quantization::kQ4_K);
  EXPECT_EQ(quantization_of(weight), Quantization::kQ4_K);
  EXPECT_EQ(quantization_of(net.narrow.weight), Quantization::kQ8_0);
  EXPECT_EQ(quantization_of(net.back.weight), Quantization::kInt8);
  EXPECT_TRUE(net.head.weight.is_same(net.embed.weight));
  EXPECT_TRUE(matches(old_view + 0, old_values));

  net.requires_grad_();
  net(arange(3)).sum().backward();
  EXPECT_TRUE(net.mix.bias.grad().defined() && !weight.requires_grad());

  Net copy = nn::clone(net);
  copy.to(kBFloat16);
  EXPECT_TRUE(copy.mix.weight.is_quantized() &&
              !packed_bytes(copy.mix.weight).is_alias_of(packed_bytes(weight)));
  EXPECT_EQ(copy(arange(3)).dtype(), kBFloat16);
  EXPECT_EQ((Autocast(kFloat16), net(arange(3))).dtype(), kFloat16);

  const Tensor packed_result = net(arange(3));
  dequantize(net);
  EXPECT_FALSE(weight.is_quantized());
  EXPECT_TRUE(matches(net(arange(3)), packed_result, 1e-3));
}

TEST(QuantizedModule, IsUnchangedIfAWeightIsRefused) {
  Net net;
  net.back.weight.detach()[0][0] = kNaN;
  EXPECT_ERROR(kValue, "back.weight: expected finite", quantize(net, Quantization::kQ8_0));
  EXPECT_FALSE(net.mix.weight.is_quantized());
  quantize(net, Quantization::kQ8_0,
           {.only = [](const std::string& name) { return name == "mix.weight"; }});
  EXPECT_TRUE(net.mix.weight.is_quantized() && !net.narrow.weight.is_quantized());
}

TEST(QuantizedModule, SurvivesEveryKindOfFile) {
  const Folder folder;
  Net net = quantized_net();
  const NoGradGuard no_grad;
  const Tensor ids = arange(10);
  const Tensor expected = net(ids);

  Net resumed = quantized_net();
  Checkpoint(folder.path() + "/run", {{"net", net}}).save();
  Checkpoint(folder.path() + "/run", {{"net", resumed}}).resume();
  EXPECT_TRUE(matches(packed_bytes(resumed.mix.weight), packed_bytes(net.mix.weight)));
  EXPECT_TRUE(matches(resumed(ids), expected));

  for (const char* name : {"/net.safetensors", "/shards/"}) {
    save(net.state_dict(), folder.path() + name);
    Net assigned(kMeta);
    assigned.load_state_dict(load(folder.path() + name), {.assign = true});
    EXPECT_TRUE(assigned.head.weight.is_quantized() && assigned.mix.bias.requires_grad());
    EXPECT_TRUE(matches(assigned(ids), expected));
  }
  EXPECT_LT(std::filesystem::file_size(folder.path() + "/net.safetensors"), 20'000);

  save(net.state_dict(), folder.path() + "/net.npz");
  EXPECT_TRUE(matches(load(folder.path() + "/net.npz")["mix.weight"], net.mix.weight));

  const Graph graph =
      trace([&](const Tensor& x) { return net(x); }, {ids}, {.dynamic = {{.input = 0, .dim = 0}}});
  for (const char* name : {"/net.keen", "/net.mlir"}) {
    graph.save(folder.path() + name);
    EXPECT_TRUE(matches(Graph::load(folder.path() + name).run({ids})[0], expected));
  }
  EXPECT_LT(std::filesystem::file_size(folder.path() + "/net.keen"), 25'000);
}

TEST(QuantizedModule, OpensFromFilesOfTheFirstVersion) {
  const StateDict file = load(KEEN_TESTS_DIR "/nn/quantized_v1.safetensors");
  const Tensor x = file["x"];
  const std::vector<Tensor> products = Graph::load(KEEN_TESTS_DIR "/nn/quantized_v1.keen").run({x});
  ASSERT_EQ(products.size(), 9);
  for (size_t i = 0; i < products.size(); ++i) {
    const std::string name = to_string(static_cast<Quantization>(i));
    EXPECT_EQ(quantization_of(file[name]), quantization_named(name));
    EXPECT_TRUE(matches(linear(x, file[name]), file[name + ".product"], 1e-5)) << name;
    EXPECT_TRUE(matches(products[i], file[name + ".product"], 1e-5)) << name;
  }
}

TEST(QuantizedModule, IsFollowedByACompiledFunction) {
  Net net;
  const NoGradGuard no_grad;
  const Tensor ids = arange(4);
  const Tensor weight = net.mix.weight;
  const auto function = [&](const Tensor& x) { return linear(net.embed(x), weight); };
  const auto replay = compile(function);
  std::vector<StateDict> kept;
  for (const Quantization format : {Quantization::kQ8_0, Quantization::kQ4_0}) {
    replay(ids);
    kept.push_back(net.state_dict());
    quantize(net, format);
    EXPECT_TRUE(matches(replay(ids), function(ids)));
  }
  net.load_state_dict(Net().state_dict());
  EXPECT_TRUE(matches(replay(ids), function(ids)));
  EXPECT_EQ(replay.traces(), 3);

  // As an argument, an input and a result.
  const auto doubled = [](const Tensor& x) { return x * 2; };
  EXPECT_TRUE(matches(compile(doubled)(weight), weight * 2));
  EXPECT_TRUE(matches(trace(doubled, {weight}).run({weight})[0], weight * 2));
  EXPECT_TRUE(
      matches(trace([&](const Tensor&) { return weight.t(); }, {ids}).run({ids})[0], weight.t()));
}

TEST(Lora, TrainsOnlyItsOwnMatricesAndMergesIntoTheWeights) {
  for (const bool is_quantized : {false, true}) {
    manual_seed(0);
    Net net = is_quantized ? quantized_net() : Net();
    const Tensor ids = arange(10);
    const Tensor before = net(ids);
    const Tensor embedding = net.embed.weight.detach().clone();
    const std::vector<Tensor> added =
        nn::add_lora(net, {.rank = 4, .alpha = 2, .targets = {"mix", "head"}});
    EXPECT_TRUE(matches(net(ids), before));
    EXPECT_THAT(
        nn::lora_state_dict(net).keys(),
        testing::ElementsAre("mix.lora.down", "mix.lora.up", "head.lora.down", "head.lora.up"));

    optim::Adam optimizer(added, {.lr = 0.02});
    for (int step = 0; step < 30; ++step) {
      optimizer.zero_grad();
      cross_entropy(net(ids), ids).backward();
      optimizer.step();
    }
    // In float32, a quantised layer rounds its inputs and a merged one does not.
    net.to(kFloat64);
    const Tensor after = net(ids);
    EXPECT_LT(cross_entropy(after, ids).item<double>(),
              cross_entropy(before, ids).item<double>() / 4);
    EXPECT_FALSE(net.mix.bias.grad().defined());

    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): add_lora() has set it.
    const Tensor merged = net.mix.weight + 0.5 * mm(net.mix.lora->up, net.mix.lora->down);
    nn::merge_lora(net);
    EXPECT_TRUE(matches(net.mix.weight, merged, 1e-6));
    EXPECT_TRUE(matches(net(ids), after, 1e-9));
    EXPECT_TRUE(matches(net.embed.weight.to(kFloat32), embedding));
    EXPECT_TRUE(nn::lora_state_dict(net).empty());
  }
}

TEST(Lora, StartsInTheModeOfItsLayer) {
  for (const bool trains : {false, true}) {
    Net net;
    net.train(trains);
    for (const Tensor& matrix : nn::add_lora(net, {.dropout = 0.5})) matrix.detach().fill_(1);
    EXPECT_EQ(net(arange(10)).equal(net(arange(10))), !trains);
  }
}

TEST(Lora, NamesATargetThatIsNotThere) {
  Net net;
  EXPECT_ERROR(kValue, R"(ends in "ix"; one is "mix")",
               nn::add_lora(net, {.targets = {"head", "ix"}}));
  EXPECT_ERROR(kValue, "positive rank", nn::add_lora(net, {.rank = 0}));
  EXPECT_TRUE(net.mix.weight.requires_grad() && !net.head.lora);
  nn::add_lora(net);
  EXPECT_ERROR(kValue, "a LoRA already", nn::add_lora(net));
}

TEST(Lora, LeavesATiedHeadTied) {
  Net net;
  nn::add_lora(net);
  nn::merge_lora(net);
  EXPECT_TRUE(net.head.weight.is_same(net.embed.weight));
}

TEST(QuantizedModule, IsNotRoundedAgainByAnAverage) {
  Net net = quantized_net();
  const Tensor before = net.mix.weight.dequantize();
  optim::WeightAverage average(net);
  average.update();
  average.load_state_dict(average.state_dict());
  {
    const optim::AverageGuard guard(average);
    EXPECT_TRUE(equal(net.mix.weight, before));
  }
  EXPECT_TRUE(equal(net.mix.weight, before));
}

TEST(QuantizedTensor, PassesAGradientStraightThroughACustomFunction) {
  struct StraightThrough {
    static Tensor forward(autograd::Context& /*context*/, const Tensor& w) {
      return quantize(w, Quantization::kQ8_0);
    }
    static Tensor backward(autograd::Context& /*context*/, const Tensor& gradient) {
      return gradient;
    }
  };
  const Tensor w = randn({2, 32}).requires_grad_();
  linear(ones({3, 32}), autograd::apply(StraightThrough{}, w)).sum().backward();
  EXPECT_TRUE(equal(w.grad(), full({2, 32}, 3.0)));
}

TEST(QuantizedTensor, IsMadeAndChosenInACompiledFunction) {
  const Tensor x = randn({2, 32});
  const auto rounded = [](const Tensor& w) { return quantize(w, Quantization::kQ8_0); };
  const Tensor held = rounded(x);
  const auto product = compile([&](const Tensor& w) { return linear(x, rounded(w)); });
  const auto choice = compile([&](const Tensor& y) {
    return cond(y.sum() > 0, [&] { return y * 2; }, [&] { return held; });
  });
  for (const Tensor& w : {x + 9, x - 9}) {
    EXPECT_TRUE(equal(product(w), linear(x, rounded(w))));
    EXPECT_TRUE(equal(choice(w), w.sum().item<double>() > 0 ? w * 2 : held));
  }
}

}  // namespace
}  // namespace keen::test
