#pragma once

#include <keen/core/tensor.h>

#include <optional>
#include <vector>

namespace keen {

struct GradOptions {
  /// The gradient of each output. It may be left out for an output with one element.
  std::vector<Tensor> grad_outputs = {};
  /// Keeps what the tape saved, for another pass. Defaults to `create_graph`.
  std::optional<bool> retain_graph = {};
  /// Records the pass, so that its results can be differentiated.
  bool create_graph = false;
  /// Gives an undefined tensor, and no error, for an input that no output depends on.
  bool allow_unused = false;
};

/// The gradient of the sum of `outputs` for each of `inputs`, which need not be leaves. Unlike
/// backward(), it changes no tensor's grad().
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

namespace autograd {

using keen::grad;

/// Tensor::backward() from several outputs, in one pass.
void backward(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false);

}  // namespace autograd
}  // namespace keen
