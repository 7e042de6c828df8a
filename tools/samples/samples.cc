#include "tools/samples/samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace keen::test {
namespace {

void shape_values(Array& array, Pattern pattern, double bound, std::mt19937& generator) {
  const int64_t length = array.sizes.empty() ? 1 : array.sizes.back();
  for (int64_t row = 0; row * length < std::ssize(array.values); ++row) {
    const std::span<double> line(array.values.data() + row * length, length);
    if (pattern == Pattern::kSorted) std::ranges::sort(line);
    if (pattern == Pattern::kDominant)
      line[row % length] = std::round(line[row % length] + 4 + 2 * std::sqrt(length));
    if (pattern == Pattern::kSigns)
      std::ranges::transform(line, line.begin(), [](double x) { return x < 0 ? -1 : 1; });
    if (pattern != Pattern::kDistinct) continue;
    std::vector<double> all(std::max<int64_t>(static_cast<int64_t>(bound), length));
    std::iota(all.begin(), all.end(), 0);
    std::ranges::shuffle(all, generator);
    std::copy_n(all.begin(), length, line.begin());
  }
}

}  // namespace

const Samples& table() {
  static const Samples samples = [] {
    Samples all;
    for (const auto add :
         {add_elementwise_samples, add_shape_samples, add_rearranging_samples,
          add_reduction_samples, add_network_samples, add_loss_samples, add_stateful_samples,
          add_formula_samples, add_layout_samples, add_statistic_samples, add_indexing_samples,
          add_algebra_samples, add_layer_samples, add_objective_samples, add_distribution_samples,
          add_recurrence_samples, add_quantization_samples}) {
      add(all);
    }
    return all;
  }();
  return samples;
}

Arrays draw_inputs(const Sample& sample, int64_t n, int64_t m, Dtype dtype, uint32_t seed) {
  std::mt19937 generator(seed);
  const auto resolve = [&](int64_t size) { return size == kN ? n : size == kM ? m : size; };
  Arrays arrays;
  for (const Input& input : sample.inputs) {
    Index sizes = input.sizes;
    std::ranges::transform(sizes, sizes.begin(), resolve);
    const auto unit = static_cast<double>(resolve(input.unit));
    const bool is_real = is_floating_point(input.dtype.value_or(dtype));
    std::vector<double> values(
        std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies()));
    for (double& value : values) {
      value = unit *
              (input.low + (input.high - input.low) * static_cast<double>(generator()) * 0x1p-32);
      value = is_real ? static_cast<float>(value) : std::floor(value);
    }
    arrays.emplace_back(sizes, std::move(values));
    if (input.pattern != Pattern::kPlain)
      shape_values(arrays.back(), input.pattern, unit, generator);
  }
  return arrays;
}

Tensor scattered(const Tensor& x, int64_t step) {
  return scattered_view(scattered_memory(x, step));
}

Tensor scattered_memory(const Tensor& x, int64_t step) {
  Index sizes = x.sizes().vec();
  std::ranges::reverse(sizes);
  sizes.push_back(step);
  const Tensor memory = zeros(sizes, x.options());
  scattered_view(memory).copy_(x.detach());
  return memory;
}

Tensor scattered_view(const Tensor& memory) {
  Index order(memory.dim() - 1);
  std::iota(order.rbegin(), order.rend(), 0);
  return memory.select(-1, -1).permute(order).detach();
}

Tensor signs_of_a_shuffle(const Tensor& order) {
  // Half of the steps of a shuffle go up. For 100 elements, a quarter is 8 deviations from that.
  const int64_t n = order.numel();
  const bool is_mixed =
      n < 100 || std::abs((order.diff() > 0).sum().item<int64_t>() - n / 2) < n / 4;
  return cat({sort(order).values, full({1}, is_mixed, order.options())});
}

Tensor wave_like(const Tensor& like, int64_t phase) {
  // On the CPU, so that it does not depend on the device under test.
  const Tensor wave = cos(arange(like.numel(), kFloat64) + phase);
  return (round(wave * 64) / 64).view(like.sizes()).to(like.dtype()).to(like.device()).detach();
}

double tolerance(Dtype dtype) {
  if (dtype == kFloat16 || dtype == kBFloat16) return dtype == kFloat16 ? 2e-3 : 2e-2;
  return dtype == kFloat32 ? 1e-5 : dtype == kFloat64 ? 1e-13 : 0;
}

void Rows::operator()(const char* name, std::vector<Input> inputs, Expression expression,
                      unsigned properties, const char* python) const {
  const auto op = [function = expression.function](Tensors& x) {
    const Tensor none;
    const auto at = [&](size_t i) -> const Tensor& { return i < x.size() ? x[i] : none; };
    return function(at(0), at(1), at(2), at(3), at(4));
  };
  samples.push_back({name, std::move(inputs), op, nullptr, shared | properties,
                     python != nullptr ? python : expression.text});
}

}  // namespace keen::test
