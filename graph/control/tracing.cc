// A function is differentiated as soon as it has been traced, while its tape is there, since what
// it captured may be gone by the time of backward(). Its derivative is a region that runs it again
// and then goes back, from copies of what it was given, so it repeats its draws and its writes are
// lost.

#include <keen/graph/control/tracing.h>

#include <keen/autograd/engine.h>
#include <keen/autograd/function.h>
#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/graph/control/blocks.h>
#include <keen/graph/control/ops.h>
#include <keen/graph/control/unused_results.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>

namespace keen::detail::ir {
namespace {

using Tensors = std::vector<Tensor>;

/// A node of the tape outside a block that a gradient goes to.
struct Target {
  /// It has the gradient's dtype, shape and device, and the node for its history.
  Tensor proxy;
  Node* node() const { return static_cast<Node*>(header_of(proxy).history); }
};

/// A function's block, with its derivative at the end. The arguments are those of the function, and
/// then a gradient for each floating-point result.
struct Derived {
  Cut forward() const {
    return {block,
            forward_length,
            {block.outputs.begin(), block.outputs.begin() + std::ssize(is_taped)}};
  }

  /// It gives the gradients of `wanted`.
  Cut backward(const std::vector<Target>& wanted) const {
    Cut cut{block, block.instructions.size(), {}};
    for (const Target& target : wanted) {
      const size_t at = std::ranges::find(targets, target.node(), &Target::node) - targets.begin();
      cut.outputs.push_back(at < targets.size() ? block.outputs[is_taped.size() + at] : kNoValue);
      cut.models.push_back(target.proxy);
    }
    return cut;
  }

  Block block;
  size_t forward_length = 0;
  /// For each result.
  std::vector<bool> is_taped;
  std::vector<Target> targets;
};

Target target_at(NodePtr node, const Tensor& like) {
  Target target{description(header_of(like))};
  set_history(header_of(target.proxy), std::move(node));
  return target;
}

/// `function` adds its own arguments.
Derived derived(const char* op, const TensorFunction& function) {
  BlockRecorder& tracer = BlockRecorder::current();
  Derived result;
  result.block = tracer.record_block(op, [&](const Tensors& none) {
    const uint64_t boundary = thread_state.sequence;
    Tensors outputs = function(none);
    for (Tensor& output : outputs) {
      if (output.defined() && output.is_quantized()) output = output.dequantize();
    }
    result.forward_length = tracer.block_length();
    Engine engine(/*retain_graph=*/true, /*create_graph=*/false);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      if (!output.defined()) fail(ErrorKind::kValue, op, "tensor {} is undefined", i);
      result.is_taped.push_back(is_grad_enabled() && output.requires_grad());
      if (!output.is_floating_point()) continue;
      const Tensor gradient = tracer.add_block_argument(row_major_description(output));
      if (result.is_taped.back()) engine.seed(output, gradient);
    }
    for (auto& [node, gradient] : engine.run_down_to(boundary)) {
      result.targets.push_back(target_at(std::move(node), gradient));
      outputs.push_back(gradient);
    }
    return outputs;
  });
  return result;
}

void add_new(std::vector<Target>& targets, const std::vector<Target>& more) {
  for (const Target& target : more) {
    if (std::ranges::count(targets, target.node(), &Target::node) == 0) targets.push_back(target);
  }
}

Tensors with_shared(Tensors operands, const SharedValues& shared) {
  for (const auto& [value, use] : shared) operands.push_back(use.tensor);
  return operands;
}

/// Copies that no later write reaches. The passes drop those that none would have.
Tensors snapshots_of(Tensors tensors) {
  const NoGradGuard no_grad;
  for (Tensor& x : tensors) {
    if (!header_of(x).has(kLiteral)) x = x.clone();
  }
  return tensors;
}

/// Gives results their history, whose derivative is `op` on `saved` and then their gradients.
struct ControlFlow {
  Tensors forward(autograd::Context& context, const Tensors& /*inputs*/) {
    context.save(std::exchange(saved, {}));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_taped[i]) context.mark_non_differentiable({results[i]});
    }
    return std::exchange(results, {});
  }

  Tensors backward(autograd::Context& context, const Tensors& gradients) const {
    if (is_grad_enabled()) {
      fail(ErrorKind::kTrace, "backward",
           "cond and while_loop have only first derivatives in a trace");
    }
    Tensors operands;
    for (size_t i = 0; i < saved_count; ++i) {
      // There may be another pass.
      operands.push_back(derivative.writes(i) ? context.saved(i).clone() : context.saved(i));
    }
    std::vector<uint8_t> flows(operands.size(), kNoGradient);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Tensor& gradient = gradients[i];
      if (!gradient.is_floating_point()) continue;
      operands.push_back(gradient.is_contiguous() ? gradient : row_major_clone(gradient));
      flows.push_back(has_gradient(context, i) ? kFromUsedResult : kFromUnusedResult);
    }
    Instruction call = derivative;
    if (std::ranges::count(flows, kFromUnusedResult) > 0) silence_unused_results(call, flows);
    return record_again(call, operands, {});
  }

  Instruction derivative;
  Tensors saved;
  Tensors results;
  std::vector<bool> is_taped;
  size_t saved_count = saved.size();
};

Instruction unbound(const Op& op, const void* attributes, size_t operands,
                    std::vector<Program> regions) {
  Instruction call{&op, copy_attributes(op, attributes), std::vector<ValueId>(operands)};
  set_regions(call, std::move(regions));
  return call;
}

Tensors with_proxies(Tensors inputs, const std::vector<Target>& targets) {
  for (const Target& target : targets) inputs.push_back(target.proxy);
  return inputs;
}

/// Traces the body until it is known which tensors of the state come to require a gradient. Those
/// have leaves in the block, and `leaves` gets a target for each that is floating-point.
Derived derived_body(const TensorFunction& body, const Tensors& state,
                     std::vector<Target>& leaves) {
  BlockRecorder& tracer = BlockRecorder::current();
  std::vector<bool> is_taped;
  for (const Tensor& x : state) is_taped.push_back(is_grad_enabled() && x.requires_grad());
  for (;;) {
    leaves.clear();
    Derived turn = derived("while_loop", [&](const Tensors& /*none*/) {
      Tensors now;
      for (size_t i = 0; i < state.size(); ++i) {
        Tensor& x = now.emplace_back(tracer.add_block_argument(row_major_description(state[i])));
        if (!x.is_floating_point()) continue;
        leaves.push_back(target_at(share(&leaf_of(header_of(x.requires_grad_(is_taped[i])))), x));
        // The body may write to it, but not to a leaf.
        if (is_taped[i]) x = x.clone();
      }
      return body(now);
    });
    bool has_grown = false;
    for (size_t i = 0; i < state.size(); ++i) {
      has_grown = has_grown || (turn.is_taped[i] && !is_taped[i]);
      turn.is_taped[i] = is_taped[i] = is_taped[i] || turn.is_taped[i];
    }
    if (!has_grown) return turn;
  }
}

}  // namespace

Tensors trace_cond(const Tensor& predicate, const TensorFunction& if_true,
                   const TensorFunction& if_false) {
  BlockRecorder& tracer = BlockRecorder::current();
  const Derived first = derived(kCond.name, if_true);
  const Derived second = derived(kCond.name, if_false);
  const auto record_forward = [&] {
    const Cut a = first.forward();
    const Cut b = second.forward();
    const SharedValues shared = shared_by({&a, &b});
    return tracer.record_control(kCond, &kCond, with_shared({predicate}, shared),
                                 {region_of(a, 0, shared), region_of(b, 0, shared)});
  };
  std::vector<Target> targets = first.targets;
  add_new(targets, second.targets);
  if (targets.empty()) return record_forward();

  const Cut a = first.backward(targets);
  const Cut b = second.backward(targets);
  const SharedValues shared = shared_by({&a, &b});
  Tensors saved = snapshots_of(with_shared({predicate}, shared));
  Tensors results = record_forward();
  const size_t gradients = first.block.arguments.size();
  std::vector<bool> is_taped = first.is_taped;
  for (size_t i = 0; i < is_taped.size(); ++i) is_taped[i] = is_taped[i] || second.is_taped[i];
  Instruction derivative =
      unbound(kCond, &kCond, saved.size() + gradients,
              {region_of(a, 0, shared, gradients), region_of(b, 0, shared, gradients)});
  return autograd::apply(
      ControlFlow{std::move(derivative), std::move(saved), std::move(results), is_taped},
      with_proxies({}, targets));
}

Tensors trace_while(const TensorFunction& condition, const TensorFunction& body,
                    const Tensors& state) {
  BlockRecorder& tracer = BlockRecorder::current();
  const size_t count = state.size();
  const Block test = tracer.record_block("while_loop", [&](const Tensors& /*none*/) {
    Tensors now;
    for (const Tensor& x : state)
      now.push_back(tracer.add_block_argument(row_major_description(x)));
    return condition(now);
  });
  std::vector<Target> targets;
  const Derived turn = derived_body(body, state, targets);
  const Cut asks{test, test.instructions.size(), test.outputs};
  const Cut goes = turn.forward();
  const auto record_forward = [&] {
    const LoopAttributes loop{std::ssize(state), 0};
    const SharedValues shared = shared_by({&asks, &goes});
    return tracer.record_control(kWhile, &loop, with_shared(state, shared),
                                 {region_of(asks, count, shared), region_of(goes, count, shared)});
  };
  if (std::ranges::count(turn.is_taped, true) == 0) return record_forward();

  const LoopAttributes loop{std::ssize(state), std::ssize(targets)};
  add_new(targets, turn.targets);
  const Cut returns = turn.backward(targets);
  const SharedValues shared = shared_by({&asks, &goes, &returns});
  Tensors saved = snapshots_of(with_shared(state, shared));
  Tensors results = record_forward();
  Instruction derivative = unbound(kWhileGrad, &loop, saved.size() + loop.gradients,
                                   {region_of(asks, count, shared), region_of(goes, count, shared),
                                    region_of(returns, count, shared, loop.gradients)});
  // The gradients of the leaves are in the end those of the first state.
  Tensors inputs;
  std::ranges::copy_if(state, std::back_inserter(inputs), &Tensor::is_floating_point);
  targets.erase(targets.begin(), targets.begin() + loop.gradients);
  return autograd::apply(
      ControlFlow{std::move(derivative), std::move(saved), std::move(results), turn.is_taped},
      with_proxies(std::move(inputs), targets));
}

}  // namespace keen::detail::ir
