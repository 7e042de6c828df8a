#pragma once

#include <keen/graph/graph.h>
#include <keen/nn/module.h>
#include <keen/nn/parameter.h>

#include <memory>
#include <string>
#include <vector>

namespace keen {

namespace detail::onnx {
struct Plan;
struct Imported;
}  // namespace detail::onnx

/// An ONNX model as a module, whose nodes call Keen's ops. Its floating-point initializers are
/// parameters under their own names, but for running statistics, which are buffers, and for
/// settings such as a Resize's scales. Nodes do what the file says in train() and eval() alike.
class OnnxModule : public nn::Module {
 public:
  explicit OnnxModule(detail::onnx::Imported imported);
  KEEN_MODULE()

  /// Takes the inputs in the order of signature(), and gives new tensors in its order.
  std::vector<Tensor> forward(const std::vector<Tensor>& inputs) const;
  template <std::derived_from<Tensor>... Tensors>
  std::vector<Tensor> forward(const Tensors&... inputs) const {
    return forward(std::vector<Tensor>{inputs...});
  }
  /// The same by name. A missing or an unknown name is an error.
  StateDict run_named(const StateDict& inputs) const;

  /// What the file declares, on the module's device and with the dtypes that to() has given it.
  GraphSignature signature() const;
  /// A trace with those names and dynamic sizes, and with a copy of the weights as they are now.
  Graph graph(const Passes& passes = {}) const;

 protected:
  void visit_unnamed_members(detail::MemberVisitor& visitor);

 private:
  std::shared_ptr<const detail::onnx::Plan> plan_;
  std::vector<nn::Parameter> parameters_;
  std::vector<nn::Buffer> buffers_;
  /// It has no elements, and follows to().
  nn::Buffer like_;
};

/// Reads a model of opset 9 to 27 onto the CPU. One error lists every op that is not supported.
/// External data must be within the model's folder.
OnnxModule onnx_import(const std::string& path);

}  // namespace keen
