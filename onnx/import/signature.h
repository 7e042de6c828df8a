#pragma once

// What a model declares of its inputs and outputs, in Keen's terms.

#include <keen/autograd/tensor_function.h>
#include <keen/graph/graph.h>
#include <keen/graph/program.h>
#include <keen/onnx/import/plan.h>

namespace keen::detail::onnx {

/// Each size that the file does not fix is dynamic, under the file's name for it if that is one
/// that Keen can have. A tensor whose rank the file leaves out has no sizes.
GraphSignature signature_of(const Plan& plan, const Setting& setting);

/// Throws unless they have the declared dtypes, ranks and fixed sizes.
void check_inputs(const Plan& plan, const Tensors& inputs, const Setting& setting);

Tensors in_order(const Plan& plan, const StateDict& inputs);

/// A trace of `function` on inputs like the signature's.
ir::Program record_declared(const char* op, const GraphSignature& signature,
                            const TensorFunction& function);

}  // namespace keen::detail::onnx
