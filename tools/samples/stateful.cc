// Ops that move a state on: random draws and optimisers' updates.

#include <cmath>
#include <numbers>
#include <numeric>

#include "tools/samples/philox.h"
#include "tools/samples/samples.h"

namespace keen::test {
namespace {

constexpr uint64_t kSeed = 0x123456789A;
constexpr unsigned kStateful = kConstant | kEagerOnly;

double unit32(int64_t i) { return (stream_word(kSeed, i) >> 8) * 0x1p-24; }

double unit64(int64_t i) {
  const uint64_t bits = stream_word(kSeed, 2 * i) | uint64_t{stream_word(kSeed, 2 * i + 1)} << 32;
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

void add_random(Samples& samples) {
  // The input only gives the size.
  const auto add = [&](const char* name, Dtype dtype, Tensor (*draw)(const Tensor&),
                       const std::function<double(int64_t)>& element) {
    samples.push_back({name,
                       {{{kN, 5}, 0, 1, dtype}},
                       [=](Tensors& x) {
                         manual_seed(kSeed);
                         return draw(x[0]);
                       },
                       [=](const Arrays& x) {
                         return Array(x[0].sizes,
                                      [&](const Index& i) { return element(i[0] * 5 + i[1]); });
                       },
                       kStateful});
  };
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const auto unit = dtype == kFloat32 ? unit32 : unit64;
    add(
        "uniform", dtype, [](const Tensor& x) { return x.clone().uniform_(-1, 3); },
        [=](int64_t i) { return 4 * unit(i) - 1; });
    add(
        "normal", dtype, [](const Tensor& x) { return x.clone().normal_(1, 0.5); },
        [=](int64_t i) {
          const double angle = 2 * std::numbers::pi * unit(i | 1);
          const double radius = std::sqrt(-2 * std::log(1 - unit(i & ~int64_t{1})));
          return 1 + 0.5 * radius * (i % 2 == 0 ? std::sin(angle) : std::cos(angle));
        });
  }
  add(
      "randint", kInt64,
      [](const Tensor& x) { return randint(-3, 4, x.sizes(), {.device = x.device()}); },
      [](int64_t i) { return std::floor(unit64(i) * 7) - 3; });
  samples.push_back(
      {"randperm",
       {{{kN}}},
       [](Tensors& x) {
         manual_seed(kSeed);
         return randperm(x[0].size(0), {.device = x[0].device()});
       },
       [](const Arrays& x) {
         Array order(x[0].sizes, [](const Index& i) { return i[0]; });
         for (int64_t i = 0, n = x[0].sizes[0]; i < n; ++i) {
           std::swap(
               order.values[i],
               order.values[i + static_cast<int64_t>(unit64(i) * static_cast<double>(n - i))]);
         }
         return order;
       },
       kStateful});
  samples.back().invariant = signs_of_a_shuffle;
}

/// Three steps on x[0], with the gradients x[1], x[2] and x[3]. `rule` gives one element's result.
template <class Optimizer, class Options>
void add_update(Samples& samples, const char* name, Options options,
                const std::function<double(double, const std::vector<double>&)>& rule) {
  const Input values{{kN, 7}};
  samples.push_back({name,
                     {values, values, values, values},
                     [=](Tensors& x) {
                       const Tensor parameter = x[0].detach().clone().requires_grad_();
                       Optimizer optimizer({parameter}, options);
                       for (int step = 1; step <= 3; ++step) {
                         parameter.mutable_grad() = x[step].detach();
                         optimizer.step();
                       }
                       return parameter.detach();
                     },
                     [=](const Arrays& x) {
                       const double sign = options.maximize ? -1 : 1;
                       return Array(x[0].sizes, [&](const Index& i) {
                         return rule(x[0](i), {sign * x[1](i), sign * x[2](i), sign * x[3](i)});
                       });
                     },
                     kStateful});

  // The same with a step before each that overflows, and so must leave no trace.
  Sample skipping = samples.back();
  skipping.name = std::string("skippable_") + name;
  skipping.op = [=](Tensors& x) {
    const Dtype wide = detail::info(x[0].dtype()).compute;
    const Tensor parameter = x[0].detach().to(wide).clone().requires_grad_();
    Optimizer optimizer({parameter}, options);
    optim::GradScaler scaler({.init_scale = 1});
    for (int step = 1; step <= 3; ++step) {
      for (const double gain : {HUGE_VAL, std::pow(0.5, step)}) {
        parameter.mutable_grad() = x[step].detach().to(wide) * gain;
        scaler.step(optimizer);
        scaler.update();
      }
    }
    return parameter.detach().to(x[0].dtype());
  };
  samples.push_back(skipping);
}

void add_sgd(Samples& samples, optim::SGDOptions o) {
  add_update<optim::SGD>(
      samples, "sgd_update", o, [=](double p, const std::vector<double>& gradients) {
        double velocity = 0;
        for (size_t step = 0; step < gradients.size(); ++step) {
          const double g = gradients[step] + o.weight_decay * p;
          velocity = step == 0 ? g : o.momentum * velocity + (1 - o.dampening) * g;
          p -= o.lr * (o.nesterov ? g + o.momentum * velocity : velocity);
        }
        return p;
      });
}

template <class Optimizer, class Options>
void add_adam(Samples& samples, Options o) {
  constexpr bool kDecoupled = std::is_same_v<Optimizer, optim::AdamW>;
  add_update<Optimizer>(
      samples, "adam_update", o, [=](double p, const std::vector<double>& gradients) {
        const auto [beta1, beta2] = o.betas;
        double m = 0;
        double v = 0;
        double used = 0;
        for (int step = 1; step <= 3; ++step) {
          const double g = gradients[step - 1] + (kDecoupled ? 0 : o.weight_decay * p);
          if (kDecoupled) p -= o.lr * o.weight_decay * p;
          m = beta1 * m + (1 - beta1) * g;
          v = beta2 * v + (1 - beta2) * g * g;
          used = o.amsgrad ? std::max(used, v) : v;
          p -= o.lr * m / (1 - std::pow(beta1, step)) /
               (std::sqrt(used / (1 - std::pow(beta2, step))) + o.eps);
        }
        return p;
      });
}

void add_rmsprop(Samples& samples, optim::RMSpropOptions o) {
  add_update<optim::RMSprop>(
      samples, "rmsprop_update", o, [=](double p, const std::vector<double>& gradients) {
        double square = 0;
        double mean = 0;
        double velocity = 0;
        for (const double gradient : gradients) {
          const double g = gradient + o.weight_decay * p;
          square = o.alpha * square + (1 - o.alpha) * g * g;
          if (o.centered) mean = o.alpha * mean + (1 - o.alpha) * g;
          velocity = o.momentum * velocity + g / (std::sqrt(square - mean * mean) + o.eps);
          p -= o.lr * velocity;
        }
        return p;
      });
}

void add_adagrad(Samples& samples, optim::AdagradOptions o) {
  add_update<optim::Adagrad>(samples, "adagrad_update", o,
                             [=](double p, const std::vector<double>& gradients) {
                               double sum = o.initial_accumulator_value;
                               for (int step = 0; step < 3; ++step) {
                                 const double g = gradients[step] + o.weight_decay * p;
                                 sum += g * g;
                                 p -= o.lr / (1 + step * o.lr_decay) * g / (std::sqrt(sum) + o.eps);
                               }
                               return p;
                             });
}

}  // namespace

void add_stateful_samples(Samples& samples) {
  add_random(samples);
  add_sgd(samples, {.lr = 0.1});
  add_sgd(samples, {.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.2});
  add_sgd(samples, {.lr = 0.1, .momentum = 0.5, .nesterov = true, .maximize = true});
  add_adam<optim::Adam>(samples, optim::AdamOptions{.lr = 0.1});
  add_adam<optim::Adam>(samples, optim::AdamOptions{0.1, {0.8, 0.5}, 0.1, 0.2, true, true});
  add_adam<optim::AdamW>(samples, optim::AdamWOptions{.lr = 0.1, .weight_decay = 0.5});
  add_rmsprop(samples, {.lr = 0.1, .alpha = 0.8, .momentum = 0.5});
  add_rmsprop(samples, {.lr = 0.1, .alpha = 0.8, .centered = true});
  add_rmsprop(samples, {0.1, 0.7, 0.1, 0.2, 0.9, true, true});
  add_adagrad(samples, {.lr = 0.1});
  add_adagrad(samples, {0.1, 0.5, 0.2, 0.3, 0.1, true});
}

}  // namespace keen::test
