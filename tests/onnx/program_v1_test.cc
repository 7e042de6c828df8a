// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/keen.h>
#include <keen/onnx.h>

#include <filesystem>

using namespace keen;

namespace {

struct Shift {
  static constexpr char kName[] = "shift_v1";
  double by;
  KEEN_ATTRIBUTES(by)

  void infer(custom::Inputs inputs, custom::Spec& result) const {
    result.sizes = inputs[0].sym_sizes();
  }
  void derive(custom::Backward& b) const { b.set(0, b.grad()); }
};

void shift_on_cpu(const Shift& op, custom::Inputs inputs, custom::Results results) {
  results[0].copy_(inputs[0] + op.by);
}

TEST(OnnxProgram, ExportsAndImports) {
  std::string folder = testing::TempDir() + "keen-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  custom::register_kernel<Shift, shift_on_cpu>(kCPU, kFloat32);
  register_onnx_translation<Shift>([](const Shift& op, OnnxWriter& out) {
    return out.node("Add", {out.inputs()[0], out.constant(tensor(op.by, out.likes()[0].dtype()))});
  });
  const Tensor weight = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const Graph graph =
      trace([&](const Tensor& x) { return custom::call(Shift{1}, matmul(x, weight)); },
            {ones({2, 2})}, {.dynamic = {{.name = "batch"}}, .inputs = {"x"}, .outputs = {"y"}});
  onnx_export(graph, folder + "/net.onnx", {.opset = 17, .external_data = true});

  const OnnxModule net = onnx_import(folder + "/net.onnx");
  const Tensor x = ones({3, 2});
  const Tensor y = tensor({5.0, 7.0}).expand({3, 2});
  EXPECT_EQ(net.signature().outputs[0].name, "y");
  EXPECT_TRUE(net.run_named({{"x", x}}).at("y").equal(y));
  EXPECT_TRUE(net.graph().run({x})[0].equal(y));
  net(x)[0].sum().backward();
  EXPECT_TRUE(net.parameters().at(0).grad().equal(full({2, 2}, 3.0)));
  std::filesystem::remove_all(folder);
}

}  // namespace
