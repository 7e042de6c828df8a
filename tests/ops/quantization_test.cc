#include <cfloat>

#include "tests/expect.h"
#include "tools/samples/samples.h"

namespace keen::test {
namespace {

using enum Quantization;

struct Ops final : detail::Observer {
  void observe(const detail::Op& op) override { names.emplace_back(op.name); }
  std::vector<std::string> names;
};

TEST(Quantize, HasTheErrorAndTheSizeOfItsFormat) {
  manual_seed(0);
  const Tensor w = randn({64, 1024});
  // A step of s has the error s / sqrt(12), and the largest of 32 normal values is about 2.3. For
  // floating-point codes it is about 2^-bits / 5.
  for (const auto& [format, error, bytes] :
       std::vector<std::tuple<Quantization, double, int64_t>>{{Quantization::kInt8, 0.009, 1028},
                                                              {kFloat8E4M3, 0.028, 1028},
                                                              {kFloat8E5M2, 0.056, 1028},
                                                              {kQ8_0, 0.006, 1088},
                                                              {kQ4_0, 0.09, 576},
                                                              {kQ5_0, 0.045, 704},
                                                              {kQ4_K, 0.08, 576},
                                                              {kQ5_K, 0.04, 704},
                                                              {kQ6_K, 0.02, 840}}) {
    SCOPED_TRACE(to_string(format));
    const Tensor q = quantize(w, format);
    EXPECT_LT((q - w).square().mean().sqrt().item<double>(), error);
    EXPECT_EQ(q.nbytes(), 64 * bytes);
    EXPECT_EQ(quantization_of(q), quantization_named(to_string(format)));
    EXPECT_TRUE(matches(packed_bytes(quantize(q, format)), packed_bytes(q)));
    EXPECT_TRUE(matches(quantize(zeros({2, 256}), format), zeros({2, 256})));
    EXPECT_TRUE(matches(quantize(full({256}, -3.0), format), full({256}, -3.0), 2e-3));
    EXPECT_TRUE(matches(quantize(full({1, 256}, 1e-42), format), zeros({1, 256}), 1e-41));
    EXPECT_EQ(linear(ones({3, 256}), quantize(zeros({0, 256}), format)).sizes(), Ints({3, 0}));
    EXPECT_TRUE(matches(linear(ones({3, 0}), quantize(zeros({2, 0}), format)), zeros({3, 2})));
  }
}

TEST(Quantize, ScalesEachRowToItsLargestCode) {
  const Tensor w = tensor({{127.0, -63.5, 1.4}, {0.0, 448.0, 465.0}});
  EXPECT_TRUE(holds(quantize(w, Quantization::kInt8)[0], {127, -64, 1}));
  EXPECT_TRUE(holds(quantize(w, kFloat8E4M3)[1], {0, 416 * 465 / 448.0, 465}, 1e-6));
}

TEST(Quantize, NamesWhatItCannotTake) {
  EXPECT_ERROR(kShape, "q4_k needs rows of a multiple of 256 values, but those of [2, 64] have 64",
               quantize(ones({2, 64}), kQ4_K));
  EXPECT_ERROR(kShape, "0-d", quantize(ones({}), Quantization::kInt8));
  EXPECT_ERROR(kDtype, "int64", quantize(arange(32), kQ8_0));
  EXPECT_ERROR(kValue, "finite values, but got nan",
               quantize(tensor({1.0, kNaN}), Quantization::kInt8));
  EXPECT_ERROR(kValue, "up to 500000", quantize(full({32}, 1e6), kQ4_0));
  EXPECT_ERROR(kValue, "q6_k, but got \"q3\"", quantization_named("q3"));
  EXPECT_ERROR(kShape, "uint8 [rows, 34]",
               from_packed_bytes(zeros({1, 33}, kUInt8), kQ8_0, {1, 32}));
}

TEST(QuantizedTensor, IsReadPackedByProductsAndEmbedding) {
  const Tensor q = quantize(randn({8, 64}), kQ4_0);
  const Tensor x = randn({2, 3, 64});
  const Tensor y = randn({2, 8});
  const Tensor ids = tensor({7, 0});
  Ops ops;
  linear(x, q);
  matmul(x, q.t());
  matmul(y, q);
  linear(x, q.narrow(0, 2, 4));
  EXPECT_EQ(std::ranges::count(ops.names, "quantized_matmul"), 4);
  EXPECT_THAT(ops.names, testing::Not(testing::Contains("dequantize")));
  ops.names.clear();
  const Tensor rows = embedding(q, ids);
  EXPECT_THAT(ops.names, testing::ElementsAre("index_select", "dequantize", "view"));
  EXPECT_TRUE(matches(rows, embedding(q.dequantize(), ids)));
  EXPECT_ERROR(kIndex, "8", embedding(q, tensor({8})));
  EXPECT_ERROR(kShape, "cannot multiply [2, 8] by [64, 8]", matmul(y, q.t()));
}

TEST(QuantizedTensor, KeepsFourteenBitsOfEachGroupOfActivations) {
  const Tensor q = quantize(randn({33, 256}), kQ6_K);
  for (const int64_t rows : {1, 20}) {
    for (const double size : {1e-30, 1.0, 1e30}) {
      const Tensor x = randn({rows, 256}) * size;
      x.select(1, 5).mul_(1000);
      const Tensor exact = linear(x.to(kFloat64), q.to(kFloat64));
      const Tensor steps = x.abs().unflatten(1, {8, 32}).amax(2).repeat_interleave(32, 1) * 0x1p-14;
      EXPECT_TRUE(((linear(x, q) - exact).abs() <= linear(steps, q.abs())).all().item<bool>());
    }
    for (const double odd : {kNaN, kInf}) {
      const Tensor x = ones({rows + 1, 256});
      x[1][40] = odd;
      EXPECT_TRUE(matches(linear(x, q).isfinite().any(1), arange(rows + 1) != 1));
    }
    // The largest codes on both sides.
    const Tensor extreme = from_packed_bytes(
        cat({zeros({1, 192}), full({1, 16}, 128.0), tensor({{0.0, 60.0}})}, 1).to(kUInt8), kQ6_K,
        {1, 256});
    EXPECT_TRUE(matches(linear(full({rows, 256}, 2 - FLT_EPSILON), extreme),
                        full({rows, 1}, 2.0 * 256 * 4096), 1e-4));
  }
}

TEST(QuantizedTensor, StandsForItsValuesInEveryOp) {
  for (const Sample& sample : table()) {
    if ((sample.properties & (kRandom | kEagerOnly)) != 0 || sample.name.ends_with("view_dtype"))
      continue;
    SCOPED_TRACE(sample.name + ": " + sample.torch);
    Tensors packed;
    Tensors plain;
    for (const Array& array : draw_inputs(sample, 3, 5, kFloat64, 1)) {
      const Input& input = sample.inputs[plain.size()];
      Tensor x = tensor(array.values, input.dtype.value_or(kFloat64)).view(array.sizes);
      packed.push_back(x.is_floating_point() && x.dim() > 0 ? quantize(x, Quantization::kInt8) : x);
      plain.push_back(packed.back().clone());
    }
    Tensor expected;
    try {
      expected = sample.op(plain);
    } catch (const Error&) {
      // Rounding has taken an input out of the op's range.
      EXPECT_THROW(sample.op(packed), Error);
      continue;
    }
    EXPECT_TRUE(matches(sample.op(packed), expected, 1e-12));
  }
}

TEST(QuantizedTensor, HasViewsAndTakesOnlyWholeWrites) {
  const Tensor q = quantize(randn({6, 2, 32}), kQ8_0);
  const Tensor values = q.dequantize();
  const auto view = [](const Tensor& x) {
    return x.slice(0, 1, 6, 2).permute({2, 0, 1})[3].expand({2, 3, 2});
  };
  EXPECT_TRUE(view(q).is_quantized());
  EXPECT_TRUE(matches(view(q), view(values)));
  EXPECT_EQ(q[5][1][31].item<float>(), values[5][1][31].item<float>());
  EXPECT_FALSE(q.clone().is_quantized());
  EXPECT_THAT(to_string(q), testing::EndsWith("quantization=q8_0)"));

  q.slice(0, 2, 4).fill_(127);
  values.slice(0, 2, 4).fill_(127);
  EXPECT_TRUE(matches(q, values));
  EXPECT_ERROR(kAliasing, "cannot be written to", q.add_(1));
  EXPECT_ERROR(kAliasing, "cannot be written to", q[0][0].zero_());
  EXPECT_ERROR(kDtype, "no elements in memory", q.view(kInt32));
  EXPECT_ERROR(kAutograd, "cannot be trained", q.requires_grad_());
  EXPECT_ERROR(kDtype, "no elements in memory", q.data_ptr());
  EXPECT_ERROR(kShape, "not whole rows", packed_bytes(view(q)));
  EXPECT_TRUE(matches(q, values));
}

}  // namespace
}  // namespace keen::test
