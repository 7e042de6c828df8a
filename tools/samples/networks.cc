// Products, convolution and pooling.

#include <algorithm>
#include <cmath>

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

Array product(Array a, Array b) {
  const bool a_is_vector = a.sizes.size() == 1;
  const bool b_is_vector = b.sizes.size() == 1;
  if (a_is_vector) a.sizes.insert(a.sizes.begin(), 1);
  if (b_is_vector) b.sizes.push_back(1);
  const auto batch_of = [](const Array& x) {
    return Array(Index(x.sizes.begin(), x.sizes.end() - 2), std::vector<double>());
  };
  Index sizes = broadcast_sizes({batch_of(a), batch_of(b)});
  const size_t row = sizes.size();
  const int64_t inner = a.sizes.back();
  const int64_t columns = b.sizes.back();
  sizes.insert(sizes.end(), {a.sizes[a.sizes.size() - 2], columns});
  Array c(sizes, [&](const Index& i) {
    double sum = 0;
    const double* left = a.values.data();
    const double* right = b.values.data();
    const size_t left_start = a.offset(with(i, row + 1, 0));
    const size_t right_start = b.offset(with(i, row, 0));
    for (int64_t k = 0; k < inner; ++k)
      sum += left[left_start + k] * right[right_start + k * columns];
    return sum;
  });
  if (b_is_vector) c.sizes.pop_back();
  if (a_is_vector) c.sizes.erase(c.sizes.begin() + static_cast<int64_t>(row));
  return c;
}

void add_products(Samples& samples) {
  const auto add = [&](const Index& a, const Index& b, unsigned properties = 0) {
    samples.push_back({"matmul",
                       {{a, -1, 2}, {b, -1, 1}},
                       [](Tensors& x) { return matmul(x[0], x[1]); },
                       [](const Arrays& x) { return product(x[0], x[1]); },
                       properties | kIntegers});
  };
  add({kN, 4}, {4, 5});
  add({2, kN}, {kN, 3});
  add({kN}, {kN});
  add({kN, 4}, {4});
  add({4}, {kN, 4, 2});
  add({kN, 2, 4}, {4, 3});
  add({kN, 2, 4}, {kN, 4, 3});
  add({kN, 1, 2, 3}, {2, 3, 2});
  add({67, 700}, {700, 83}, kHeavy);
  add({700, 330}, {330, 9}, kHeavy);
  add({390, 385}, {385, 387}, kHeavy);

  samples.push_back({"dot",
                     {{{kN}}, {{kN}}},
                     [](Tensors& x) { return dot(x[0], x[1]); },
                     [](const Arrays& x) { return product(x[0], x[1]); },
                     kIntegers});
  samples.push_back({"outer",
                     {{{kN}}, {{4}}},
                     [](Tensors& x) { return outer(x[0], x[1]); },
                     [](const Arrays& x) {
                       return Array({x[0].sizes[0], 4},
                                    [&](const Index& i) { return x[0]({i[0]}) * x[1](i); });
                     },
                     kIntegers});
  samples.push_back({"addmm",
                     {{{3}}, {{kN, 4}}, {{4, 3}}},
                     [](Tensors& x) { return addmm(x[0], x[1], x[2], 2, -4); },
                     [](const Arrays& x) {
                       const Array y = product(x[1], x[2]);
                       return Array(y.sizes,
                                    [&](const Index& i) { return 2 * x[0](i) - 4 * y(i); });
                     },
                     kIntegers});

  for (const bool heavy : {false, true}) {
    const int64_t in = heavy ? 400 : 4;
    const int64_t out = heavy ? 390 : 3;
    samples.push_back({"linear",
                       {{{heavy ? 200 : kN, 2, in}, -1, 1}, {{out, in}, -1, 1}, {{out}}},
                       [](Tensors& x) { return linear(x[0], x[1], x[2]); },
                       [=](const Arrays& x) {
                         const Array y = product(
                             x[0], {{in, out}, [&](const Index& i) { return x[1]({i[1], i[0]}); }});
                         return Array(y.sizes, [&](const Index& i) { return y(i) + x[2](i); });
                       },
                       heavy ? unsigned{kHeavy} : 0});
  }
}

struct Window {
  Size2 kernel;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;

  /// Calls `visit(tap row, tap column, y, x)` for the taps of the result's pixel `i` that are in x.
  void for_each_tap(const Array& x, const Index& i,
                    const std::function<void(int64_t, int64_t, int64_t, int64_t)>& visit) const {
    for (int64_t r = 0; r < kernel.h; ++r) {
      for (int64_t c = 0; c < kernel.w; ++c) {
        const int64_t row = i[2] * stride.h - padding.h + r * dilation.h;
        const int64_t column = i[3] * stride.w - padding.w + c * dilation.w;
        if (row >= 0 && row < x.sizes[2] && column >= 0 && column < x.sizes[3])
          visit(r, c, row, column);
      }
    }
  }
};

void add_convolutions(Samples& samples) {
  // `in` is the input's shape, and `out` the result's without the batch.
  const auto add = [&](const Index& in, const Index& out, Window w, int64_t groups, bool bias,
                       unsigned properties = 0) {
    const int64_t channels = in[1] / groups;
    std::vector<Input> inputs{{in, -1, 1}, {{out[0], channels, w.kernel.h, w.kernel.w}, -1, 1}};
    if (bias) inputs.push_back({{out[0]}});
    const auto expected = [=](const Arrays& x) {
      return Array({x[0].sizes[0], out[0], out[1], out[2]}, [&](const Index& i) {
        double sum = bias ? x[2]({i[1]}) : 0;
        const int64_t first = i[1] / (out[0] / groups) * channels;
        w.for_each_tap(x[0], i, [&](int64_t r, int64_t c, int64_t row, int64_t column) {
          const double* pixel = &x[0].values[x[0].offset({i[0], first, row, column})];
          const double* tap = &x[1].values[x[1].offset({i[1], 0, r, c})];
          for (int64_t k = 0; k < channels; ++k)
            sum += pixel[k * in[2] * in[3]] * tap[k * w.kernel.h * w.kernel.w];
        });
        return sum;
      });
    };
    samples.push_back({"conv2d conv2d_input_grad conv2d_weight_grad", inputs,
                       [=](Tensors& x) {
                         return conv2d(x[0], x[1], bias ? x[2] : Tensor(),
                                       {w.stride, w.padding, w.dilation, groups});
                       },
                       expected, properties});
  };
  add({kN, 2, 4, 3}, {3, 2, 2}, {{3, 2}}, 1, true);
  add({kN, 1, 4, 4}, {2, 2, 2}, {3, 2, 1}, 1, false);
  add({kN, 4, 4, 3}, {2, 2, 3}, {2, {2, 1}, 1, {3, 2}}, 2, true);
  add({kN, 2, 2, 2}, {2, 4, 4}, {1, 1, 1}, 2, true);
  add({3, 1, 28, 28}, {32, 28, 28}, {3, 1, 1}, 1, true, kHeavy);
  add({3, 32, 14, 14}, {64, 14, 14}, {3, 1, 1}, 1, true, kHeavy);
  add({1, 24, 21, 19}, {20, 11, 10}, {5, 2, 2}, 1, false, kHeavy);
  add({2, 32, 9, 9}, {32, 5, 5}, {3, 1, 0, 2}, 2, true, kHeavy);
  add({2, 16, 9, 9}, {16, 9, 9}, {3, 1, 1}, 16, true, kHeavy);
}

void add_pools(Samples& samples) {
  const auto pooled = [](Size2 out, Window w,
                         const std::function<double(std::vector<double>, const Index&)>& fold) {
    return [=](const Arrays& x) {
      return Array({x[0].sizes[0], x[0].sizes[1], out.h, out.w}, [&](const Index& i) {
        std::vector<double> values;
        w.for_each_tap(x[0], i, [&](int64_t, int64_t, int64_t row, int64_t column) {
          values.push_back(x[0]({i[0], i[1], row, column}));
        });
        return fold(values, i);
      });
    };
  };
  const auto add_max = [&](const Index& in, Size2 out, Window w, bool ceil_mode,
                           unsigned properties = 0) {
    samples.push_back(
        {"max_pool2d max_pool2d_grad",
         {{in}},
         [=](Tensors& x) {
           return max_pool2d(x[0], w.kernel, {w.stride, w.padding, w.dilation, ceil_mode});
         },
         pooled(out, w, [](const auto& values, const Index&) { return std::ranges::max(values); }),
         properties});
  };
  add_max({kN, 2, 5, 4}, {2, 2}, {2, 2}, false);
  add_max({kN, 2, 4, 5}, {3, 3}, {3, 2, 1}, true);
  add_max({kN, 1, 3, 3}, {2, 2}, {2, 2, 1}, true);
  add_max({kN, 1, 5, 4}, {3, 3}, {2, 1, 0, {2, 1}}, false);
  add_max({kN, 2, 4, 7}, {3, 3}, {2, {1, 2}, {0, 1}, {1, 3}}, false);
  add_max({5, 37, 14, 14}, {7, 7}, {3, 2, 1}, false, kHeavy);
  add_max({5, 32, 15, 15}, {7, 7}, {2, 2}, false, kHeavy);

  // On 4 by 4 pixels, windows of 3 at -1, 1 and 3; the last reaches past the padding.
  const Window w{3, 2, 1};
  const auto add_average = [&](AvgPool2dOptions options,
                               double (*divisor)(size_t inside, const Index&)) {
    samples.push_back(
        {"avg_pool2d avg_pool2d_grad",
         {{{kN, 2, 4, 4}}},
         [=](Tensors& x) { return avg_pool2d(x[0], 3, options); },
         pooled(options.ceil_mode ? 3 : 2, w, [=](const auto& values, const Index& i) {
           double sum = 0;
           for (const double value : values) sum += value;
           return sum / divisor(values.size(), i);
         })});
  };
  add_average({.stride = 2, .padding = 1, .ceil_mode = true},
              [](size_t, const Index& i) { return (i[2] == 2 ? 2.0 : 3.0) * (i[3] == 2 ? 2 : 3); });
  add_average({.stride = 2, .padding = 1, .count_include_pad = false},
              [](size_t inside, const Index&) { return static_cast<double>(inside); });
  add_average({.stride = 2, .padding = 1, .divisor_override = 5},
              [](size_t, const Index&) { return 5.0; });
}

}  // namespace

void add_network_samples(Samples& samples) {
  add_products(samples);
  add_convolutions(samples);
  add_pools(samples);
}

}  // namespace keen::test
