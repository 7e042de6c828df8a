#include <keen/onnx/import.h>

#include <keen/dispatch/tracing.h>
#include <keen/graph/executable.h>
#include <keen/io/state_dict.h>
#include <keen/onnx/import/plan.h>
#include <keen/onnx/import/signature.h>
#include <keen/onnx/proto/files.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/copies.h>

namespace keen {

using namespace detail::onnx;  // NOLINT(google-build-using-namespace)

namespace {

/// No one converts a model to this, so any other dtype of `like_` is one that to() has given it.
constexpr Dtype kUnconverted = kFloat8_e5m2;

Setting setting_of(const Tensor& like) {
  return {like.device(), like.dtype() != kUnconverted ? std::optional(like.dtype()) : std::nullopt};
}

}  // namespace

OnnxModule::OnnxModule(Imported imported)
    : plan_(std::move(imported.plan)), like_(empty({0}, kUnconverted), {.persistent = false}) {
  for (const Tensor& value : imported.parameters) parameters_.emplace_back(value);
  for (const Tensor& value : imported.buffers) buffers_.emplace_back(value);
}

void OnnxModule::visit_unnamed_members(detail::MemberVisitor& visitor) {
  for (size_t i = 0; i < parameters_.size(); ++i)
    visitor.visit(plan_->parameters[i].name, parameters_[i]);
  for (size_t i = 0; i < buffers_.size(); ++i) visitor.visit(plan_->buffers[i].name, buffers_[i]);
  visitor.visit("(placement)", like_);
}

std::vector<Tensor> OnnxModule::forward(const std::vector<Tensor>& inputs) const {
  const Setting setting = setting_of(like_);
  check_inputs(*plan_, inputs, setting);
  Values slots = plan_->start;
  for (size_t i = 0; i < parameters_.size(); ++i)
    slots[plan_->parameters[i].slot] = Value(parameters_[i]);
  for (size_t i = 0; i < buffers_.size(); ++i) slots[plan_->buffers[i].slot] = Value(buffers_[i]);
  std::vector<Tensor> results;
  for (const Value& output :
       run_graph(plan_->graph, slots, {inputs.begin(), inputs.end()}, setting)) {
    // It may be a view of a weight, a constant or an input, and the caller may write to it.
    results.push_back(
        detail::as_op("OnnxModule", [&] { return detail::row_major_clone(output.on(setting)); }));
  }
  return results;
}

StateDict OnnxModule::run_named(const StateDict& inputs) const {
  const std::vector<Tensor> results = (*this)(in_order(*plan_, inputs));
  StateDict outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[plan_->outputs[i].name] = results[i];
  return outputs;
}

GraphSignature OnnxModule::signature() const { return signature_of(*plan_, setting_of(like_)); }

Graph OnnxModule::graph(const Passes& passes) const {
  const detail::Uncast uncast;
  const auto function = [this](const Tensors& inputs) { return forward(inputs); };
  return Graph(std::make_shared<const detail::ir::Executable>(
      record_declared("OnnxModule::graph", signature(), function), passes));
}

OnnxModule onnx_import(const std::string& path) {
  const detail::FileName name{"onnx_import", path};
  const detail::Untraced untraced;
  const detail::Uncast uncast;
  return OnnxModule(plan_model(name, read_model(std::make_shared<detail::MappedFile>(name))));
}

}  // namespace keen
