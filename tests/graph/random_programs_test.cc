// Seeded programs of views, writes, ops and draws, on inputs, captures and their own tensors. A
// replay must leave every bit as eager code does. KEEN_PROGRAMS sets how many there are.

#include <random>

#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

/// All its tensors are [n, 4], so that any two go together.
class RandomProgram {
 public:
  RandomProgram(uint32_t seed, Tensors pool, Tensor weight)
      : chance_(seed), pool_(std::move(pool)), weight_(std::move(weight)) {}

  Tensors run() {
    for (int64_t left = 5 + below(25); left > 0; --left) {
      const Tensor a = any();
      const Tensor b = any();
      below(3) == 0 ? write(a, b) : pool_.push_back(compute(a, b));
    }
    const Tensor first = any();
    (any() * weight_ + first).sum().backward();
    return {first, any().detach(), pool_.back().select(1, below(4))};
  }

 private:
  int64_t below(int64_t bound) { return static_cast<int64_t>(chance_() % bound); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }

  Tensor compute(const Tensor& a, const Tensor& b) {
    switch (below(22)) {
      case 0: return a + b;
      case 1: return tanh(a * b);
      case 2: return a * below(2);
      case 3: return a.clone();
      case 4: return -a;
      case 5: return a.sin();
      case 6: return a.t().contiguous().t();
      case 7: return a - b.select(1, below(4)).unsqueeze(1);
      case 8: return a * b[0][below(4)].cos();
      case 9: return a.softmax(1);
      case 10: return a.flip({0});
      case 11: return a + rand_like(b);
      case 12: return zeros_like(a) + weight_.detach().cos();
      case 13: return where(a > 0, a, b);
      case 14: return cat({a, b}, 1).narrow(1, below(5), 4);
      case 15: return a.to(kFloat64).div(3).to(kFloat32);
      case 16: return a.view({a.sym_size(0), 2, 2}).flatten(1);
      case 17: return a - (a * b).amax().sin();
      case 18: return tanh(a.matmul(weight_.detach().outer(weight_.detach()))) + b;
      case 19: return cond(a[0][0] > 0, [&] { return a * rand_like(a); }, [&] { return b; });
      case 20: return a + b.masked_select(b > 0).sum().cos();
      default: return a - b.mean(0);
    }
  }

  void write(const Tensor& a, const Tensor& b) {
    // The tape has saved nothing yet, so anything may be written.
    const Tensor source = a.is_alias_of(b) ? b.cos() : b;
    switch (below(7)) {
      case 0: a.add_(source).clamp_(-9, 9); break;
      case 1: a.neg_(); break;
      case 2: a.select(1, below(4)).copy_(source.select(1, 0)); break;
      case 3: a[-1].fill_(2); break;
      case 4: a.slice(0, 1).copy_(source.slice(0, 0, -1)); break;
      case 5: a.select(1, 0).sub_(a.select(1, 3)); break;
      default: weight_.detach().lerp_(source[0], 0.25);
    }
  }

  std::mt19937 chance_;
  Tensors pool_;
  Tensor weight_;
};

/// Everything that three calls leave behind.
template <class Wrap>
Tensors effects_of(uint32_t seed, const Wrap& wrap) {
  manual_seed(seed);
  const Tensor weight = randn({4}).requires_grad_();
  const auto function = wrap(
      [&](const Tensor& x, const Tensor& y) { return RandomProgram(seed, {x, y}, weight).run(); });
  Tensors effects;
  // Only large ops are fused, and only a size of 1 changes layouts.
  for (const int64_t n : {3, seed % 4 == 0 ? 8200 : 1, 3}) {
    const Tensor x = randn({n, 4});
    const Tensor y = seed % 2 == 0 ? randn({n, 4}) : randn({4, n}).t().contiguous();
    for (const Tensor& result : function(x, y)) effects.push_back(result);
    effects.insert(effects.end(), {x, y, weight.detach().clone(), weight.grad().clone()});
  }
  effects.push_back(default_generator().get_state());
  return effects;
}

TEST(RandomPrograms, ReplayToTheBitsOfEagerCode) {
  for (uint32_t seed = 0; seed < setting("KEEN_PROGRAMS", 200); ++seed) {
    CompileOptions options{.passes = {.plan_memory = seed % 7 != 0, .verify = true}};
    if (seed % 3 != 0) options.dynamic = {{.input = 0, .name = "n"}, {.input = 1, .name = "n"}};
    const Tensors expected = effects_of(seed, [](const auto& function) { return function; });
    const Tensors got = effects_of(seed, [&](const auto& function) {
      return [compiled = std::make_shared<decltype(compile(function))>(function, options)](
                 const Tensor& x, const Tensor& y) {
        Tensors results = (*compiled)(x, y);
        EXPECT_THAT(compiled->reason(), testing::Not(testing::HasSubstr("eagerly")));
        return results;
      };
    });
    ASSERT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_TRUE(got[i].equal(expected[i]))
          << "program " << seed << ", effect " << i << ": " << got[i] << " and not " << expected[i];
  }
}

/// A graph has a weight of its own, so the function returns that.
template <class Wrap>
Tensors effects_through_a_graph(uint32_t seed, const Wrap& wrap) {
  manual_seed(seed);
  const Device device = test_device();
  const Tensor weight = randn({4}, device).requires_grad_();
  const auto function = wrap([&](const Tensors& inputs) {
    Tensors results = RandomProgram(seed, inputs, weight).run();
    results.insert(results.end(),
                   {std::exchange(weight.mutable_grad(), Tensor()), weight.detach().clone()});
    return results;
  });
  Tensors effects;
  // A GPU's graph is captured at the second run with the same sizes, and launched at the third.
  for (const int64_t n : {3, 3, seed % 4 == 0 && device.is_cpu() ? 8200 : 2, 3, 3}) {
    const Tensors inputs{randn({n, 4}, device), randn({n, 4}, device)};
    for (const Tensor& result : function(inputs)) effects.push_back(result);
    effects.insert(effects.end(), inputs.begin(), inputs.end());
  }
  effects.push_back(default_generator().get_state());
  return effects;
}

TEST(RandomProgramsAnywhere, ComeThroughBothFormatsToTheBitsOfEagerCode) {
  for (uint32_t seed = 0; seed < setting("KEEN_PROGRAMS", 200); ++seed) {
    TraceOptions options{.dynamic = {{.input = 0, .name = "n"}, {.input = 1, .name = "n"}},
                         .passes = {.verify = true}};
    const Tensors expected =
        effects_through_a_graph(seed, [](const auto& function) { return function; });
    const auto replayed = [&](bool whole_kernels) {
      return effects_through_a_graph(seed, [&](const auto& function) {
        const Tensor example = zeros({3, 4}, test_device());
        return [graph = through_files(trace(function, {example, example}, options), whole_kernels)](
                   const Tensors& inputs) { return graph.run(inputs); };
      });
    };
    ASSERT_TRUE(all_match(replayed(false), expected)) << "program " << seed;
    // These add up in another order, and each program has kernels of its own to compile.
    if (test_device().is_gpu() && seed < setting("KEEN_WHOLE_PROGRAMS", 4)) {
      ASSERT_TRUE(all_match(replayed(true), expected, 1e-4)) << "whole program " << seed;
    }
  }
}

}  // namespace
}  // namespace keen::test
