// The ops on quantised weights. tests/interop compares the formats themselves with GGUF's own code.

#include <keen/dispatch/tracing.h>
#include <keen/ops/packed.h>

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

/// Rounding is no part of what is tested here, so the weight is the same for every dtype and
/// device.
Tensor weight(Quantization format, int64_t rows, int64_t columns, const Tensor& like) {
  const detail::Untraced untraced;
  const Tensor values = wave_like(empty({rows, columns})) * linspace(0.5, 2, columns) + 0.25;
  return detail::converted_as_packed(quantize(values, format), like.options());
}

/// x in steps of 1/64, which the CPU's kernel takes with no rounding. The gradient is that of x.
Tensor coarse(const Tensor& x) { return x + (round(x * 64) / 64 - x).detach(); }

}  // namespace

void add_quantization_samples(Samples& samples) {
  const auto add = [&](const char* name, std::vector<Input> inputs,
                       std::function<Tensor(Tensors&)> op) {
    samples.push_back({name, std::move(inputs), std::move(op), nullptr, kSums | kHeavy});
  };
  for (int number = 0; number < std::ssize(detail::kBlockLayouts); ++number) {
    const auto format = static_cast<Quantization>(number);
    const int64_t k = 2 * std::max<int64_t>(detail::layout_of(format).values, 32);
    // A few rows and many take different kernels.
    add("quantized_matmul", {{{kN, k}}, {{7}}},
        [=](Tensors& x) { return linear(coarse(x[0]), weight(format, 7, k, x[0]), x[1]); });
    add("quantized_matmul", {{{kN, 13, k}}},
        [=](Tensors& x) { return matmul(coarse(x[0]), weight(format, 37, k, x[0]).t()); });
    add("dequantize", {{{kN, k}}, places({kN}, 9)},
        [=](Tensors& x) { return x[0] * embedding(weight(format, 9, k, x[0]), x[1]); });
  }
  add("quantized_matmul", {{{kN, 45}}},
      [](Tensors& x) { return linear(x[0], weight(Quantization::kInt8, 5, 45, x[0])); });
}

}  // namespace keen::test
