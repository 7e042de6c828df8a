// Bytes as a program. Each 24 are a call: the first choose a function or a sample, and the rest its
// arguments, among which are the results so far. The calls that succeed are then traced, and the
// graph must give the same bits.

#include <algorithm>
#include <cmath>

#include "tests/fuzz/arguments.h"
#include "tests/fuzz/budget.h"
#include "tools/samples/samples.h"

namespace keen::fuzz {
namespace {

constexpr size_t kCallBytes = 24;
constexpr size_t kMostCalls = 12;
/// Well below kMostElements, as a product of two of them may be their sizes' product.
constexpr int64_t kMostKept = 1 << 10;

using Calls = std::vector<std::string_view>;

Tensors first_tensors() {
  const Generator generator(1);
  const auto drawn = [&](const Shape& shape) { return randn(shape, generator).requires_grad_(); };
  return {zeros({0, 3}),       tensor({1, 0, 1}, kBool), tensor({{0, 2, 1}, {1, 1, 0}}),
          tensor({2, 0, 1}),   drawn({2, 32}),           drawn({3}),
          drawn({3, 3, 2, 2}), drawn({2, 3, 4, 4}),      eye(3) + 1,
          drawn({2, 3})};
}

/// A sample on its own inputs, any of which may give way to an earlier result.
Tensors call_sample(const test::Sample& sample, Arguments& arguments) {
  if ((sample.properties & test::kHeavy) != 0) return {};
  const Dtype dtype = arguments.dtype();
  const auto n = static_cast<int64_t>((arguments.below(20) + 3) % 20);
  Tensors inputs;
  for (const test::Array& array : draw_inputs(sample, n, 5, dtype, 0)) {
    const Dtype own = sample.inputs[inputs.size()].dtype.value_or(dtype);
    const Tensor earlier = arguments.maybe_tensor();
    inputs.push_back(earlier.defined() ? earlier : tensor(array.values).to(own).view(array.sizes));
  }
  return {sample.op(inputs)};
}

void make_call(std::string_view bytes, Tensors& pool) {
  Arguments arguments(bytes, pool);
  const bool is_sample = arguments.below(4) == 3;
  const size_t choice = arguments.below(is_sample ? test::table().size() : functions().size());
  if (is_verbose()) {
    fmt::print(stderr, "\nt{} = {}:", pool.size(),
               is_sample ? test::table()[choice].name + " " + test::table()[choice].torch
                         : functions()[choice].text);
  }
  Tensors results = is_sample ? call_sample(test::table()[choice], arguments)
                              : functions()[choice].call(arguments);
  if (results.size() > 3) results.resize(3);
  for (const Tensor& result : results) {
    if (!result.defined()) continue;
    const Dim count = result.sym_numel();
    if (count.is_symbolic() || count.value() <= kMostKept) pool.push_back(result);
  }
}

/// A call that fails may have done some of its work, so the others run again without it.
Calls those_that_succeed(const Calls& calls) {
  manual_seed(0);
  Tensors pool = first_tensors();
  Calls good;
  for (const std::string_view call : calls) {
    if (attempt([&] { make_call(call, pool); })) good.push_back(call);
  }
  for (const Tensor& tensor : pool) touch(tensor);
  return good;
}

bool have_same_values(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         std::ranges::equal(a.to_vector<double>(), b.to_vector<double>(), [](double x, double y) {
           return x == y || (std::isnan(x) && std::isnan(y));
         });
}

/// The passes have more freedom if only the last results are returned.
void compare_with_trace(const Calls& calls, bool returns_all) {
  const auto program = [&](Tensors pool) {
    for (const std::string_view call : calls) make_call(call, pool);
    return returns_all ? pool : Tensors(pool.end() - 2, pool.end());
  };
  const Tensors expected = (manual_seed(0), program(first_tensors()));
  const Graph graph =
      trace(program, first_tensors(), {.passes = {.fold_batch_norm = false, .verify = true}});
  for (int run = 0; run < 2; ++run) {
    const Tensors results = (manual_seed(0), graph.run(first_tensors()));
    if (results.size() != expected.size()) return;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!have_same_values(results[i], expected[i]))
        report(fmt::format("t{} is {} in run {}, and eagerly {}", i, results[i], run, expected[i]));
    }
  }
}

void run_calls(const std::string& bytes) {
  Calls calls;
  for (size_t at = 0; at < bytes.size() && calls.size() < kMostCalls; at += kCallBytes)
    calls.push_back(std::string_view(bytes).substr(at, kCallBytes));
  const TimeBudget budget;
  const Calls good = those_that_succeed(calls);
  // That takes ten times as long, so only some lengths get it.
  if (bytes.size() % 8 != 0) return;
  if (is_verbose()) fmt::print(stderr, "\nagain, and traced:");
  attempt([&] { compare_with_trace(good, bytes.size() % 16 != 0); });
}

/// One call and its derivative, on odder tensors. It is quick, and so tries many more arguments.
void run_one_call(const std::string& bytes) {
  constexpr int64_t kEndless = int64_t{1} << 40;
  Tensors pool = first_tensors();
  pool.insert(pool.begin(), {zeros({0, kEndless}), zeros({kEndless, 0, 2, 2}), zeros({2, 3, 0, 4}),
                             zeros({0}, kInt64), tensor({INT64_MAX, INT64_MIN}), tensor(1),
                             tensor(0.5), tensor({NAN, INFINITY, -1e30F}), ones({2, 3}, kFloat16),
                             ones({1, 34}, kUInt8), ones({1}).expand({2, 3, 5}).requires_grad_(),
                             ones({1, 3, 2, 3, 2}).requires_grad_()});
  const size_t given = pool.size();
  const TimeBudget budget;
  attempt([&] {
    make_call(bytes, pool);
    if (pool.size() == given) return;
    touch(pool[given]);
    if (pool[given].requires_grad()) pool[given].sum().backward();
  });
}

/// Each function and each sample once, with the plainest arguments.
Seeds call_seeds() {
  Seeds seeds;
  const auto add = [&](char kind, size_t choice) {
    seeds.push_back({kind, static_cast<char>(choice), static_cast<char>(choice / 256)});
    seeds.back().resize(kCallBytes);
  };
  for (size_t i = 0; i < functions().size(); ++i) add(0, i);
  for (size_t i = 0; i < test::table().size(); ++i) add(3, i);
  return seeds;
}

}  // namespace

void add_call_targets(Targets& targets) {
  targets.push_back({"calls", run_calls, call_seeds});
  targets.push_back({"call", run_one_call, call_seeds});
}

}  // namespace keen::fuzz
