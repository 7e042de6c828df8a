// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/keen.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <numbers>

using namespace keen;

namespace {

using Numbers = std::vector<double>;

Numbers numbers(const Tensor& x) { return x.to_vector<double>(); }

class Program : public testing::Test {
 protected:
  void SetUp() override {
    manual_seed(0);
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }
  std::string path(const std::string& name) const { return folder_ + "/" + name; }

 private:
  std::string folder_ = testing::TempDir() + "keen-XXXXXX";
};

struct Block : nn::Module {
  nn::Conv2d conv{1, 2, 3, {.stride = 1, .padding = 1}};
  nn::BatchNorm2d norm{2};
  KEEN_MODULE(conv, norm)

  Tensor forward(const Tensor& x) { return max_pool2d(relu(norm(conv(x))), 2); }
};

struct Net : nn::Module {
  Block block;
  std::vector<nn::Linear> layers;
  std::optional<nn::Sequential> head;
  nn::Parameter scale{ones({1})};
  nn::Buffer shift{zeros({1}), {.persistent = false}};
  KEEN_MODULE(block, layers, head, scale, shift)

  Net() {
    layers.emplace_back(8, 8);
    head = nn::Sequential{nn::Tanh{}, nn::Linear{8, 2, {.bias = false}}};
  }
  Tensor forward(const Tensor& x) {
    const Tensor y = layers[0](block(x).flatten(1));
    return (head ? (*head)(y) : y) * scale + shift;
  }
};

struct Clip {
  double limit;
  Tensor forward(autograd::Context& context, const Tensor& x) const {
    context.save({x});
    return x.clamp(-limit, limit);
  }
  Tensor backward(autograd::Context& context, const Tensor& dy) const {
    return dy * (context.saved(0).abs() < limit);
  }
};

TEST_F(Program, MakesAndReadsTensors) {
  const Tensor a = tensor({{1.F, 2.F}, {3.F, 4.F}});
  EXPECT_EQ(a.dtype(), kFloat32);
  EXPECT_EQ(tensor({1, 2}).dtype(), kInt64);
  EXPECT_EQ(ones({4}, {.dtype = kBFloat16, .device = "cpu"}).element_size(), 2);
  EXPECT_EQ(a.sizes().vec(), (std::vector<int64_t>{2, 2}));
  EXPECT_EQ(a.t().stride(0), 1);
  EXPECT_EQ(a[1][0].item<float>(), 3);
  EXPECT_EQ(a.data_ptr<float>()[3], 4);
  EXPECT_EQ(numbers(tensor(a.to_vector<float>()).view({-1})), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(numbers(cat({arange(2.0), linspace(0, 1, 3), full({1}, 7.0), eye(1)[0]})),
            (Numbers{0, 1, 0, 0.5, 1, 7, 1}));
  std::vector<double> mine{1, 2};
  from_span(std::span(mine), {2}).mul_(2);
  EXPECT_EQ(mine, (Numbers{2, 4}));
  EXPECT_EQ(fmt::format("{:.1f}", a[0]), "tensor([1.0, 2.0])");
  EXPECT_EQ(zeros({2}, Device(kMeta)).device(), Device("meta"));
}

TEST_F(Program, Computes) {
  const Tensor a = tensor({{1.F, 2.F}, {3.F, 4.F}});
  EXPECT_EQ(numbers(matmul(a, a) * 0.5 + 1), (Numbers{4.5, 6, 8.5, 12}));
  EXPECT_EQ(numbers(a.sum(1, true)), (Numbers{3, 7}));
  const auto [values, indices] = a.max(1);
  EXPECT_EQ(numbers(values + indices), (Numbers{3, 5}));
  EXPECT_EQ(numbers(a.index({Slice(), tensor({1})})), (Numbers{2, 4}));
  EXPECT_EQ(numbers(a.index({Ellipsis, None, 0})), (Numbers{1, 3}));
  EXPECT_EQ(numbers(a.clone().index_put_({a > 2}, 0)), (Numbers{1, 2, 0, 0}));
  EXPECT_EQ(numbers(where(a > 2, a, -1).cumsum(0)), (Numbers{-1, -1, 2, 3}));
  EXPECT_EQ(numbers(a.flatten().topk(2).indices), (Numbers{3, 2}));
  EXPECT_EQ(numbers(a.gather(1, tensor({{1}, {0}}))), (Numbers{2, 3}));
  EXPECT_EQ(numbers(einsum("ii->i", {a})), (Numbers{1, 4}));
  EXPECT_EQ(numbers(pad(a[0], {1, 0}, "reflect")), (Numbers{2, 1, 2}));
  EXPECT_EQ(numbers(stack(a.unbind(1)).roll(1, 0)), (Numbers{2, 4, 1, 3}));
  EXPECT_NEAR(det(a).item<double>(), -2, 1e-5);
  EXPECT_TRUE(allclose(linalg_solve(a, tensor({5.F, 11.F})), a[0]));
  const Tensor image = a.view({1, 1, 2, 2});
  EXPECT_EQ(numbers(conv2d(image, image, {}, {.stride = 2, .padding = 1, .groups = 1})),
            (Numbers{4, 6, 6, 4}));
  EXPECT_EQ(numbers(max_pool1d(a, 2, {.stride = 2, .padding = 1, .ceil_mode = true})), numbers(a));
  EXPECT_EQ(numbers(interpolate(image, {.size = {1, 1}, .mode = "bilinear"})), Numbers{2.5});
  EXPECT_NEAR(layer_norm(a, {2})[0][1].item<double>(), 1, 1e-4);
  EXPECT_NEAR(cross_entropy(zeros({1, 2}), tensor({1}), {.label_smoothing = 0.1}).item<double>(),
              std::numbers::ln2, 1e-6);
  EXPECT_EQ(mse_loss(a, a + 2, {.reduction = kSum}).item<double>(), 16);
  EXPECT_EQ(numbers(scaled_dot_product_attention(zeros({2, 2}), a, a, {.is_causal = true})),
            (Numbers{1, 2, 2, 3}));
}

TEST_F(Program, HandlesErrors) {
  try {
    matmul(ones({2, 3}), ones({4, 5}));
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kShape);
    EXPECT_EQ(error.op(), "matmul");
  }
  EXPECT_THROW(load(path("none.safetensors")), std::runtime_error);
}

TEST_F(Program, Differentiates) {
  const Tensor x = tensor({0.5, 2.0}, kFloat64).requires_grad_();
  x.register_hook([](const Tensor& gradient) { return gradient * 10; });
  autograd::apply(Clip{1.0}, x).sum().backward();
  EXPECT_EQ(numbers(x.grad()), (Numbers{10, 0}));
  {
    const NoGradGuard no_grad;
    x.sub_(x.grad() * 0.25);
    x.grad().zero_();
  }
  const Tensor t = x.detach().requires_grad_();
  const Tensor slope = grad(t.pow(3).sum(), {t}, {.create_graph = true})[0];
  EXPECT_EQ(numbers(grad(slope.sum(), {t})[0]), (Numbers{-12, 12}));
  EXPECT_EQ(numbers(jacobian([](const Tensor& y) { return y * y; }, t)), (Numbers{-4, 0, 0, 4}));
  EXPECT_TRUE(gradcheck([](const std::vector<Tensor>& y) { return y[0].sin(); }, {t}));
}

TEST_F(Program, TrainsSavesAndResumes) {
  const Tensor labels = arange(32) % 2;
  const Tensor images = randn({32, 1, 4, 4}) * 0.1 + labels.view({-1, 1, 1, 1});
  Net net;
  net.to(Device("cpu"));
  optim::AdamW optimizer(net.parameters(), {.lr = 0.02, .weight_decay = 0.01});
  optim::OneCycleLR schedule(optimizer, {.max_lr = 0.02, .total_steps = 40});
  auto batches = data::from_tensors(images, labels).shuffle().batch(8).to(kCPU).prefetch();
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    nn::clip_grad_norm_(net.parameters(), 1.0);
    optimizer.step();
    return loss;
  });
  int64_t epoch = 0;
  Checkpoint state(path("run.safetensors"),
                   {{"net", net}, {"opt", optimizer}, {"data", batches}, {"epoch", epoch}});
  EXPECT_FALSE(state.resume());
  for (; epoch < 10; ++epoch) {
    for (auto [x, y] : batches) {
      step(x, y);
      schedule.step();
    }
  }
  state.save();
  epoch = 0;
  EXPECT_TRUE(state.resume());
  EXPECT_EQ(epoch, 10);
  net.eval();
  EXPECT_TRUE(net(images).argmax(1).equal(labels));

  EXPECT_EQ(net.state_dict().keys().size(), 11);
  for (const char* key : {"block.norm.running_var", "layers.0.bias", "head.1.weight", "scale"})
    EXPECT_TRUE(net.state_dict().contains(key)) << key;
  for (const char* name : {"net.safetensors", "net.npz"}) {
    save(net.state_dict(), path(name));
    Net other;
    other.load_state_dict(load(path(name)));
    other.eval();
    EXPECT_TRUE(other(images).equal(nn::clone(net)(images)));
  }
}

TEST_F(Program, UsesLayersAndOptimisers) {
  nn::Embedding embed(5, 4);
  nn::LSTM lstm(4, 3, {.num_layers = 2, .batch_first = true});
  nn::LayerNorm norm(3);
  nn::Dropout dropout(0.5);
  const auto [output, last] = lstm(embed(tensor({{0, 4}})));
  EXPECT_EQ(dropout(norm(output)).sizes().vec(), (std::vector<int64_t>{1, 2, 3}));
  EXPECT_TRUE(last.h[1].equal(output.select(1, 1)));
  nn::Linear head(4, 5);
  head.weight = embed.weight;
  nn::init::constant_(embed.weight, 2);
  EXPECT_EQ(head.weight.sum().item<double>(), 40);
  {
    const Autocast mixed(kBFloat16);
    EXPECT_EQ(head(ones({1, 4})).dtype(), kBFloat16);
  }
  EXPECT_TRUE(quantize(full({1, 32}, 127.0), Quantization::kQ8_0).equal(full({1, 32}, 127.0)));

  const Tensor w = ones({1}).requires_grad_();
  optim::SGD sgd({w}, {.lr = 0.1, .momentum = 0.5});
  sgd.set_lr(0.25);
  for (int i = 0; i < 2; ++i) {
    sgd.zero_grad();
    w.sum().backward();
    sgd.step();
  }
  EXPECT_EQ(w.item<double>(), 0.375);
}

TEST_F(Program, TracesAndServes) {
  const auto function = [](const Tensor& x) {
    const Tensor mean = x.sum(0) / x.sym_size(0);
    return cond(mean.sum() > 0, [&] { return mean; }, [&] { return -mean; });
  };
  const Graph graph =
      trace(function, {ones({2, 2})},
            {.dynamic = {{.input = 0, .dim = 0, .name = "batch", .min = 1, .max = 8}},
             .inputs = {"x"},
             .outputs = {"y"}});
  EXPECT_EQ(graph.signature().inputs[0].name, "x");
  const Tensor x = -arange(8.0).view({4, 2});
  for (const char* name : {"graph.keen", "graph.mlir"}) {
    graph.save(path(name));
    const Graph loaded = Graph::load(path(name), {.device = Device("cpu")});
    EXPECT_EQ(numbers(loaded.run({x})[0]), (Numbers{3, 4}));
    EXPECT_EQ(numbers(loaded.run_named({{"x", x}}).at("y")), (Numbers{3, 4}));
    EXPECT_EQ(numbers(loaded.run_async({x}).get()[0]), (Numbers{3, 4}));
  }
  const std::vector<Tensor> doubled = while_loop(
      [](const Tensor& n) { return n < 10; }, [](const Tensor& n) { return n * 2; }, {tensor(1)});
  EXPECT_EQ(doubled[0].item<int64_t>(), 16);
}

TEST_F(Program, UsesStreamsFilesAndTheProfiler) {
  const Stream side("cpu");
  Tensor y;
  {
    const Profile profile(path("trace.json"));
    const StreamGuard on(side);
    y = ones({3}) * 2;
  }
  EXPECT_EQ(y.sum().item<float>(), 6);
  EXPECT_GT(std::filesystem::file_size(path("trace.json")), 0);
  EXPECT_GT(memory_stats().bytes_in_use, 0);
  save_tensor(y, path("y.npy"));
  EXPECT_TRUE(load_tensor(path("y.npy")).equal(y));
  std::ofstream(path("table.csv")) << "size;town\n1,5;Oslo\n2;Bergen\n";
  const CsvTable table = load_csv(path("table.csv"), {.separator = ';', .decimal = ','});
  EXPECT_EQ(numbers(table.column("size")), (Numbers{1.5, 2}));
  EXPECT_EQ(numbers(table.classes("town").indices), (Numbers{1, 0}));
}

TEST_F(Program, RepeatsItsDraws) {
  const Generator generator(7);
  const Tensor first = randn({4}, generator);
  generator.manual_seed(7);
  EXPECT_TRUE(randn({4}, generator).equal(first));
  EXPECT_EQ(randperm(5).sum().item<int64_t>(), 10);
}

}  // namespace
