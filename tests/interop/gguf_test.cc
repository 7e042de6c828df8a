#include "tests/expect.h"
#include "tests/folder.h"
#include "tests/interop/python.h"

namespace keen::test {
namespace {

TEST(Gguf, HasTheBlocksOfThePythonPackage) {
  KEEN_NEEDS_PYTHON();
  const Folder folder;
  manual_seed(0);
  const Tensor source = randn({40, 512}) * (randn({40, 1}) * 3).exp();
  source[0].zero_();
  source[1].copy_(arange(512) % 255 / 2);  // Halves, which must round as theirs do.
  StateDict packed{{"source", source}};
  for (const std::string name : {"q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k"}) {
    packed[name] = quantize(source, quantization_named(name));
    packed[name + ".values"] = packed[name].dequantize();
  }
  save(packed, folder.path() + "/packed.safetensors");
  ASSERT_TRUE(runs("gguf_blocks.py", {folder.path()}));

  const StateDict file = load(folder.path() + "/all.gguf");
  const StateDict expected = load(folder.path() + "/all.safetensors");
  ASSERT_EQ(file.size(), 25);
  for (const auto& [name, tensor] : file) {
    SCOPED_TRACE(name);
    EXPECT_EQ(tensor.is_quantized(), name.starts_with("Q"));
    EXPECT_TRUE(matches(tensor, expected[name]));
    if (!name.ends_with(".2")) continue;
    // Random bytes reach every code and scale, in both kernels.
    for (const int64_t rows : {2, 17}) {
      const Tensor x = randint(-16383, 16384, {rows, 768}).to(kFloat32);
      const Tensor exact = linear(x.to(kFloat64), expected[name].to(kFloat64));
      EXPECT_LT(((linear(x, tensor) - exact).abs().max() / exact.abs().max()).item<double>(), 1e-6);
    }
  }
  EXPECT_EQ(file.metadata("general.architecture"), "none");
  EXPECT_EQ(file.metadata("real"), "0.1");
  EXPECT_EQ(file.metadata("negative"), "-3");
  EXPECT_EQ(file.metadata("flag"), "true");
  EXPECT_EQ(file.metadata("words"), R"(["a\"b","é"])");
  EXPECT_ERROR(kFile, R"(tensor "odd" has the block type IQ4_NL)",
               load(folder.path() + "/other.gguf"));
}

}  // namespace
}  // namespace keen::test
