#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

using Group = std::vector<double>;

/// `fold` of each group of elements that differ only in `dims`.
Array reduced(const Array& x, const Index& dims, bool keepdim, double (*fold)(const Group&)) {
  Index kept = x.sizes;
  Index sizes;
  for (int64_t dim = 0; dim < std::ssize(kept); ++dim) {
    const bool goes = dims.empty() || std::ranges::count(dims, dim) != 0;
    if (goes) kept[dim] = 1;
    if (keepdim || !goes) sizes.push_back(kept[dim]);
  }
  Array result(kept, [](const Index&) { return 0; });
  std::vector<Group> groups(result.values.size());
  for_each_index(x.sizes, [&](const Index& i) { groups[result.offset(i)].push_back(x(i)); });
  std::ranges::transform(groups, result.values.begin(), fold);
  return {sizes, result.values};
}

double count(const Group& x) { return static_cast<double>(x.size()); }
double total(const Group& x) { return std::accumulate(x.begin(), x.end(), 0.0); }
double average(const Group& x) { return total(x) / count(x); }
double most(const Group& x) { return std::ranges::max(x); }
double least(const Group& x) { return std::ranges::min(x); }
double where_most(const Group& x) {
  return static_cast<double>(std::ranges::max_element(x) - x.begin());
}
double where_least(const Group& x) {
  return static_cast<double>(std::ranges::min_element(x) - x.begin());
}
double has_true(const Group& x) { return std::ranges::count(x, 0.0) < std::ssize(x) ? 1 : 0; }
double has_no_false(const Group& x) { return std::ranges::count(x, 0.0) == 0 ? 1 : 0; }

double variance(const Group& x) {
  const double centre = average(x);
  double squares = 0;
  for (const double value : x) squares += (value - centre) * (value - centre);
  return squares / std::max(count(x) - 1, 0.0);
}

double deviation(const Group& x) { return std::sqrt(variance(x)); }

double log_of_exponentials(const Group& x) {
  double sum = 0;
  for (const double value : x) sum += std::exp(value);
  return std::log(sum);
}

template <int kPower>
double length(const Group& x) {
  double sum = 0;
  for (const double value : x) sum += std::pow(std::abs(value), kPower);
  return std::pow(sum, 1.0 / kPower);
}

}  // namespace

void add_reduction_samples(Samples& samples) {
  using Op = Tensor (*)(const Tensor&, const Ints&, bool);
  const auto over = [&](const std::vector<Index>& choices, const char* name, Op op,
                        double (*fold)(const Group&), unsigned properties) {
    for (const Index& dims : choices) {
      const bool keepdim = samples.size() % 2 == 0;
      const bool reduces_n = dims.empty() || dims[0] == 0;
      samples.push_back({name,
                         {{{kN, 2, 5}, -1, 3}},
                         [=](Tensors& x) { return op(x[0], dims, keepdim); },
                         [=](const Arrays& x) { return reduced(x[0], dims, keepdim, fold); },
                         reduces_n ? properties : properties & ~kNeedsElements});
    }
  };
  const std::vector<Index> sets{{}, {0}, {1}, {2}, {0, 1}, {0, 2}};
  const std::vector<Index> single{{0}, {1}, {2}};
  constexpr unsigned kPicks = kIntegers | kNeedsElements;
  using In = const Tensor&;
  using Dims = const Ints&;
  over(sets, "sum", [](In x, Dims d, bool k) { return sum(x, d, k); }, total, kIntegers);
  over(sets, "mean", [](In x, Dims d, bool k) { return mean(x, d, k); }, average, 0);
  over(sets, "amax", amax, most, kPicks);
  over(sets, "amin", amin, least, kPicks);
  over({{}, {2}}, "var", [](In x, Dims d, bool k) { return var(x, d, true, k); }, variance, 0);
  over({{0, 2}, {2}}, "std", [](In x, Dims d, bool k) { return x.std(d, true, k); }, deviation, 0);
  over({{0}, {1, 2}}, "logsumexp", logsumexp, log_of_exponentials, kIntegers);
  over(
      {{}, {2}}, "norm sum_squares", [](In x, Dims d, bool k) { return norm(x, 2, d, k); },
      length<2>, 0);
  over({{2}}, "norm", [](In x, Dims d, bool k) { return norm(x, 1, d, k); }, length<1>, 0);
  over({{2}}, "norm", [](In x, Dims d, bool k) { return norm(x, 3, d, k); }, length<3>, 0);
  over(
      {{2}}, "norm", [](In x, Dims d, bool k) { return norm(x, HUGE_VAL, d, k); },
      [](const Group& x) { return std::max(most(x), -least(x)); }, 0);
  over({{}, {1}}, "any", any, has_true, kIntegers | kConstant);
  over({{}, {1}}, "all", all, has_no_false, kIntegers | kConstant);
  over(single, "max", [](In x, Dims d, bool k) { return max(x, d[0], k).values; }, most, kPicks);
  over(single, "min", [](In x, Dims d, bool k) { return min(x, d[0], k).values; }, least, kPicks);
  over(
      single, "argmax", [](In x, Dims d, bool k) { return argmax(x, d[0], k); }, where_most,
      kPicks | kConstant);
  over(
      single, "argmin", [](In x, Dims d, bool k) { return argmin(x, d[0], k); }, where_least,
      kPicks | kConstant);
  over(
      {{}}, "argmax flat", [](In x, Dims, bool k) { return argmax(x, {}, k); }, where_most,
      kPicks | kConstant);
  samples.push_back({"sum wide",
                     {{{300, 700}}},
                     [](Tensors& x) { return x[0].sum(0); },
                     [](const Arrays& x) { return reduced(x[0], {0}, false, total); },
                     kIntegers | kHeavy});

  for (const int64_t dim : {0, 1, 2}) {
    for (const bool logarithm : {false, true}) {
      samples.push_back(
          {logarithm ? "log_softmax" : "softmax",
           {{{kN, 2, 19}, -4, 4}},
           [=](Tensors& x) { return logarithm ? log_softmax(x[0], dim) : softmax(x[0], dim); },
           [=](const Arrays& x) {
             const Array scale = reduced(x[0], {dim}, true, log_of_exponentials);
             return Array(x[0].sizes, [&](const Index& i) {
               return logarithm ? x[0](i) - scale(i) : std::exp(x[0](i) - scale(i));
             });
           }});
    }
  }
}

}  // namespace keen::test
