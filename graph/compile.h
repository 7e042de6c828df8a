#pragma once

#include <keen/autograd/tensor_function.h>
#include <keen/graph/options.h>

#include <memory>
#include <string>

namespace keen {
namespace detail {

/// The part of a Compiled that does not depend on its function's type.
class TraceCache {
 public:
  explicit TraceCache(const CompileOptions& options);
  TraceCache(TraceCache&& other) noexcept;
  TraceCache& operator=(TraceCache&& other) noexcept;
  ~TraceCache();

 protected:
  int64_t traces() const;
  std::string reason() const;
  std::string listing() const;
  std::vector<Tensor> call(const TensorFunction& function,
                           const std::vector<Tensor>& arguments) const;

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace detail

/// What compile() returns. Calls from several threads take turns.
template <class Function>
class Compiled : detail::TraceCache {
 public:
  Compiled(Function function, const CompileOptions& options)
      : TraceCache(options), function_(std::move(function)) {}

  template <std::convertible_to<Tensor>... Tensors>
  auto operator()(const Tensors&... arguments) const {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return run({Tensor(arguments)...}, [this]([[maybe_unused]] const std::vector<Tensor>& all) {
        return function_(all[kIndex]...);
      });
    }(std::index_sequence_for<Tensors...>());
  }
  auto operator()(const std::vector<Tensor>& arguments) const {
    return run(arguments, [this](const auto& all) { return function_(all); });
  }
  /// Does not compile: a number would be fixed in the trace.
  template <class... Arguments>
    requires(std::is_arithmetic_v<Arguments> || ...)
  Tensor operator()(const Arguments&... /*arguments*/) const {
    static_assert(sizeof...(Arguments) == 0,
                  "a compiled function takes only tensors; pass a number as full({}, number)");
    return {};
  }

  /// How often the function has been traced.
  int64_t traces() const { return TraceCache::traces(); }
  /// Why it was last traced again, or run without a graph. Empty if neither has happened.
  std::string reason() const { return TraceCache::reason(); }
  /// The ops of the trace that was used last, one on each line.
  std::string listing() const { return TraceCache::listing(); }

 private:
  template <class Spread>
  auto run(const std::vector<Tensor>& arguments, const Spread& spread) const {
    using Result = decltype(spread(arguments));
    if constexpr (std::is_void_v<Result>) {
      call([&](const std::vector<Tensor>& all) { return spread(all), std::vector<Tensor>(); },
           arguments);
    } else {
      return detail::from_list<Result>(call(
          [&](const std::vector<Tensor>& all) { return detail::as_list(spread(all)); }, arguments));
    }
  }

  mutable Function function_;
};

/// A callable that does to tensors what `function` does, by replaying a trace of it: its results,
/// its writes to weights and buffers, its gradients and its random draws. Nothing else that it does
/// is repeated, and host values are constants. It is traced again when its arguments or what it
/// captured no longer fit. `function` takes tensors or a vector of them, and returns a tensor, a
/// vector or nothing.
template <class Function>
  requires(!requires(Function& module) { module.named_parameters(); })
Compiled<Function> compile(Function function, const CompileOptions& options = {}) {
  return {std::move(function), options};
}

/// The same for a module, which must outlive the result.
template <class Module>
  requires requires(Module& module) { module.named_parameters(); }
auto compile(Module& module, const CompileOptions& options = {}) {
  return compile(std::ref(module), options);
}

}  // namespace keen
