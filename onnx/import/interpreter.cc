#include <keen/dispatch/tracing.h>
#include <keen/onnx/import/plan.h>
#include <keen/onnx/proto/files.h>

#include <algorithm>

namespace keen::detail::onnx {
namespace {

std::shared_ptr<const Plan> expansion_for(const Step& step, const Values& inputs,
                                          const Setting& setting) {
  // A body may depend on shapes, of which a server meets any number.
  constexpr size_t kMostKept = 16;
  Tensors likes;
  std::string key;
  for (const Value& input : inputs) {
    const Tensor& like = likes.emplace_back(input.on(setting));
    key += like.defined() ? fmt::format("{}{}", like.dtype(), like.sym_sizes()) : "-";
  }
  const std::scoped_lock lock(step.expansions->mutex);
  auto& plans = step.expansions->plans;
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == kMostKept) plans.clear();
  const Untraced untraced;
  const Imported body = plan_model({"", "its function"}, function_body(step.node, likes));
  if (!body.parameters.empty() || !body.buffers.empty())
    fail(ErrorKind::kValue, "", "its function has weights, which is not supported");
  return plans[key] = body.plan;
}

Values run_function(const Step& step, Values inputs, const Setting& setting) {
  const std::shared_ptr<const Plan> body = expansion_for(step, inputs, setting);
  Values slots = body->start;
  inputs.resize(body->inputs.size());
  return run_graph(body->graph, slots, std::move(inputs), setting);
}

Values run_step(const Step& step, Values& slots, const Setting& setting) {
  Values inputs;
  inputs.reserve(step.inputs.size());
  for (const Slot slot : step.inputs) inputs.push_back(slots[slot]);
  if (step.importer == nullptr) return run_function(step, std::move(inputs), setting);

  const auto run_subgraph = [&](size_t attribute, Values arguments) {
    return run_graph(step.graphs.at(attribute), slots, std::move(arguments), setting);
  };
  const auto translate = [&](const Values& given, const Setting& where) {
    const NodeCall call(step.node, given, where, run_subgraph);
    Values outputs = step.importer->translate(call).values;
    call.check_all_were_read();
    return outputs;
  };
  const auto on_host = [&](const Values& constants) {
    const Untraced untraced;
    return translate(constants, {});
  };

  const auto is_unknown = [](const Value& input) {
    return input.kind != Value::kAbsent && !input.is_known();
  };
  if (!step.importer->folds || std::ranges::any_of(inputs, is_unknown))
    return translate(inputs, setting);
  if (std::ranges::count(inputs, Value::kSizes, &Value::kind) != 0) {
    std::optional<Values> sizes = fold_sizes(step.node, inputs, on_host);
    return sizes ? std::move(*sizes) : translate(inputs, setting);
  }
  Values outputs = on_host(inputs);
  for (Value& output : outputs) {
    if (output.kind != Value::kTensor) continue;
    output.kind = Value::kConstant;
    if (output.tensor.numel() > kMostKnown) output = output.on(setting);
  }
  return outputs;
}

[[noreturn]] void fail_in(const ModelNode& node, ErrorKind kind, std::string_view cause) {
  const std::string& name =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  fail(kind, fmt::format("{} of opset {} at \"{}\"", node.op, node.opset, name), "{}", cause);
}

}  // namespace

Values run_graph(const PlannedGraph& graph, Values& slots, Values inputs, const Setting& setting) {
  if (inputs.size() != graph.inputs.size())
    fail(ErrorKind::kValue, "", "its graph takes {} inputs, but there are {}", graph.inputs.size(),
         inputs.size());
  const auto store = [&](const std::vector<Slot>& places, Values& values) {
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] == kNoSlot) continue;
      if (i >= values.size()) fail(ErrorKind::kValue, "", "its output {} is not supported", i);
      slots[places[i]] = std::move(values[i]);
    }
  };
  store(graph.inputs, inputs);
  for (const Step& step : graph.steps) {
    try {
      Values outputs = run_step(step, slots, setting);
      store(step.outputs, outputs);
    } catch (const Error& error) {
      if (context_of(error).is_late) throw;
      fail_in(step.node, error.kind(),
              error.op().empty() ? error.cause() : error.op() + ": " + error.cause());
    } catch (const std::out_of_range&) {
      fail_in(step.node, ErrorKind::kValue, "one of its lists is too short");
    }
    for (const Slot slot : step.dropped) slots[slot] = {};
  }
  Values outputs;
  outputs.reserve(graph.outputs.size());
  for (const Slot slot : graph.outputs) outputs.push_back(slots[slot]);
  return outputs;
}

}  // namespace keen::detail::onnx
