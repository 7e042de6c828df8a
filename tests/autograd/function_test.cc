#include "tests/expect.h"

namespace keen::test {
namespace {

using autograd::Context;
using Tensors = std::vector<Tensor>;

struct Clip {
  double limit;
  Tensor forward(Context& c, Tensor x) {
    c.save({x});
    return x.clamp(-limit, limit);
  }
  Tensor backward(Context& c, Tensor dy) { return dy * (c.saved(0).abs() < limit); }
};

/// (a * b * factor, exp(a)). Its derivative reads two inputs and a result.
struct Pair {
  double factor = 0;
  Tensors forward(Context& c, const Tensor& a, double scale, const Tensor& b) {
    factor = scale;
    const Tensor power = exp(a);
    c.save({a, b, power});
    return {a * b * scale, power};
  }
  Tensors backward(Context& c, const Tensors& g) const {
    return {g[0] * c.saved(1) * factor + g[1] * c.saved(2),
            c.needs_input_grad(1) ? g[0] * c.saved(0) * factor : Tensor()};
  }
};

/// The identity, with any derivative.
struct Through {
  std::function<Tensors(Context&, const Tensor&)> derive;
  Tensor forward(Context& /*c*/, const Tensor& x) { return x; }
  Tensors backward(Context& c, const Tensor& dy) const { return derive(c, dy); }
};

TEST(Function, UsesItsOwnDerivative) {
  const Tensor x = leaf({-3, 0.5, 1});
  const Tensor y = autograd::apply(Clip{1.0}, x);
  y.sum().backward();
  EXPECT_TRUE(holds(y, {-1, 0.5, 1}));
  EXPECT_TRUE(holds(x.grad(), {0, 1, 0}));
  EXPECT_FALSE(autograd::apply(Clip{1.0}, x.detach()).requires_grad());
  EXPECT_FALSE((NoGradGuard(), autograd::apply(Clip{1.0}, x)).requires_grad());
}

TEST(Function, HasHigherDerivativesThroughEachResult) {
  const Tensors inputs{randn({2, 3}, kFloat64).requires_grad_(),
                       randn({3}, kFloat64).requires_grad_()};
  for (const int used : {1, 2, 3}) {
    const auto function = [=](const Tensors& x) {
      const Tensors y = autograd::apply(Pair{}, x[0], 1.5, x[1]);
      return used == 3 ? y[0] * y[1] + y[1] : y[used - 1];
    };
    EXPECT_TRUE(gradcheck(function, inputs));
    EXPECT_TRUE(gradgradcheck(function, inputs));
  }
}

TEST(Function, TakesListsAndUndefinedTensorsAndMarksConstants) {
  struct Total {
    Tensors forward(Context& c, const Tensor& absent, const Tensors& terms) {
      c.save({absent});
      const Tensor flag = terms[0].sign();
      c.mark_non_differentiable({flag});
      return {terms[0] + terms[1], flag, terms[0].argmax()};
    }
    Tensors backward(Context& c, const Tensors& g) {
      EXPECT_FALSE(c.saved(0).defined() || c.needs_input_grad(0));
      return {Tensor(), g[0] * 2, Tensor()};
    }
  };
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensors y = autograd::apply(Total{}, Tensor(), Tensors{a, b});
  EXPECT_FALSE(y[1].requires_grad() || y[2].requires_grad());
  y[0].sum().backward();
  EXPECT_TRUE(holds(a.grad(), {2, 2}));
  EXPECT_TRUE(holds(b.grad(), {0, 0}));
}

TEST(Function, MayReturnItsInput) {
  const Tensor x = leaf({1, 2});
  const Tensor y =
      autograd::apply(Through{[](Context&, const Tensor& dy) { return Tensors{-dy}; }}, x);
  (y * 3 + x).sum().backward();
  EXPECT_TRUE(x.is_leaf());
  EXPECT_TRUE(holds(x.grad(), {-2, -2}));
  y.add_(1);
  EXPECT_TRUE(holds(x, {1, 2}));
}

struct Twice {
  Tensors forward(Context& /*c*/, const Tensor& x) {
    const Tensor y = x.clone();
    return {y, y.narrow(0, 0, 1)};
  }
  Tensor backward(Context& /*c*/, const Tensors& g) { return g[0] + pad(g[1], {0, 1}); }
};

TEST(Function, KeepsValuesAndGradientsInStepWhereResultsShareMemory) {
  const Tensor x = leaf({1, 2});
  const Tensors results = autograd::apply(Twice{}, x);
  results[0].mul_(3);
  results[1].sum().backward();
  EXPECT_TRUE(holds(results[1], {1}));
  EXPECT_TRUE(holds(x.grad(), {1, 0}));
}

TEST(Function, LeadsAHigherDerivativeThroughTheResultThatItSaved) {
  const Tensor a = leaf({1, 2});
  const Tensor power = autograd::apply(Pair{}, a, 1.0, ones({2}))[1];
  const Tensor slope = grad(power.sum(), {a}, {.create_graph = true})[0];
  EXPECT_TRUE(holds(grad(slope.sum(), {power})[0], {1, 1}));
}

TEST(Function, ChecksAndFreesWhatItSaved) {
  const Tensor x = leaf({0.5}) + 0;
  const Tensor y = autograd::apply(Clip{1.0}, x);
  y.backward({}, true);
  y.backward();
  EXPECT_ERROR(kAutograd, "has freed what Clip saved", y.backward());
  const Tensor z = autograd::apply(Clip{1.0}, x);
  x.mul_(2);
  EXPECT_ERROR(kAutograd, "Clip needs its saved value [1], but mul has since", z.backward());
}

TEST(Function, IsToldWhatItDidWrong) {
  const auto run = [](const std::function<Tensors(Context&, const Tensor&)>& derive) {
    autograd::apply(Through{derive}, leaf({1, 2})).sum().backward();
  };
  EXPECT_ERROR(kAutograd, "Through: backward() returned 2 gradients for 1",
               run([](Context&, const Tensor& g) { return Tensors{g, g}; }));
  EXPECT_ERROR(kShape, "Through: its derivative gave the shape [3] for input 0",
               run([](Context&, const Tensor&) { return Tensors{ones({3})}; }));
  EXPECT_ERROR(kIndex, "no saved tensor 0",
               run([](Context& c, const Tensor&) { return Tensors{c.saved(0)}; }));
  struct Writer {
    Tensor forward(Context& /*c*/, const Tensor& x) { return x.add_(1); }
    Tensor backward(Context& /*c*/, const Tensor& dy) { return dy; }
  };
  EXPECT_ERROR(kAutograd, "wrote to its input 0", autograd::apply(Writer{}, leaf({1}) + 0));
}

TEST(Function, MayRunAPassOfItsOwnInBackward) {
  const Tensor x = leaf({2});
  autograd::apply(Through{[](Context&, const Tensor& dy) {
                    const AutoGradMode recording(true);
                    const Tensor inner = leaf({3});
                    return Tensors{dy * grad(inner * inner, {inner})[0]};
                  }},
                  x)
      .backward();
  EXPECT_TRUE(holds(x.grad(), {6}));
}

TEST(Function, InALongChainIsFreedWithoutRecursionOrCycle) {
  const auto token = std::make_shared<int>();
  struct Step {
    std::shared_ptr<int> token;
    Tensor kept = {};
    Tensor forward(Context& c, const Tensor& x) {
      kept = x + 1;
      c.save({x, kept});
      return kept;
    }
    Tensor backward(Context& /*c*/, const Tensor& dy) { return dy; }
  };
  Tensor y = leaf({0});
  for (int i = 0; i < 100'000; ++i) y = autograd::apply(Step{token}, y);
  y = Tensor();
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Function, IsTracedWithItsOwnDerivative) {
  const Graph graph = trace(
      [](Tensor x) { return grad(autograd::apply(Clip{1.0}, x).sum(), {x})[0]; }, {leaf({0, 0})});
  EXPECT_TRUE(holds(graph.run({tensor({1.0, 0.5})})[0], {0, 1}));
}

TEST(Function, KnowsInItsForwardPassWhichGradientsAreWanted) {
  struct Wanted {
    size_t which;
    Tensor forward(Context& c, const Tensor& a, const Tensor& /*b*/) const {
      return a * (c.needs_input_grad(which) ? 1 : 0);
    }
    static Tensors backward(Context& /*c*/, const Tensor& dy) { return {dy, dy}; }
  };
  const Tensor x = leaf({1});
  EXPECT_TRUE(holds(autograd::apply(Wanted{0}, ones({1}), x), {0}));
  EXPECT_TRUE(holds(autograd::apply(Wanted{1}, ones({1}), x), {1}));
  EXPECT_TRUE(holds((NoGradGuard(), autograd::apply(Wanted{1}, ones({1}), x)), {0}));
  EXPECT_ERROR(kIndex, "no tensor 2 among the 2", autograd::apply(Wanted{2}, x, x));
}

}  // namespace
}  // namespace keen::test
