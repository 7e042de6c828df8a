#pragma once

// How an op of your own (ops/custom.h) is written to ONNX.

#include <keen/dispatch/op.h>

#include <string>
#include <variant>
#include <vector>

namespace keen {

namespace detail::onnx {
class Builder;
}

/// A value in the model that is being written. `{}` leaves an optional input out.
struct OnnxValue {
  detail::onnx::Builder* builder = nullptr;
  size_t number = 0;
};

struct OnnxAttribute {
  std::string name;
  std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
               std::vector<std::string>, Tensor>
      value;
};

/// Adds the nodes for one call of an op.
class OnnxWriter {
 public:
  OnnxWriter(detail::onnx::Builder& builder, std::vector<OnnxValue> inputs,
             std::vector<Tensor> likes)
      : builder_(builder), inputs_(std::move(inputs)), likes_(std::move(likes)) {}

  int64_t opset() const;
  const std::vector<OnnxValue>& inputs() const { return inputs_; }
  /// For each input, a tensor with its dtype and its sym_sizes(), but with no values.
  const std::vector<Tensor>& likes() const { return likes_; }

  OnnxValue constant(const Tensor& value);
  /// `op` is a standard one such as "Relu", or "com.example::Name" for version 1 of that domain.
  OnnxValue node(const std::string& op, const std::vector<OnnxValue>& inputs,
                 const std::vector<OnnxAttribute>& attributes = {}) {
    return nodes(op, inputs, attributes, 1)[0];
  }
  /// The same with several outputs.
  std::vector<OnnxValue> nodes(const std::string& op, const std::vector<OnnxValue>& inputs,
                               const std::vector<OnnxAttribute>& attributes, size_t outputs);

 private:
  detail::onnx::Builder& builder_;
  std::vector<OnnxValue> inputs_;
  std::vector<Tensor> likes_;
};

namespace detail::onnx {
using UsersTranslation = std::function<std::vector<OnnxValue>(const void*, OnnxWriter&)>;
bool register_translation(const Op& op, UsersTranslation translation);
}  // namespace detail::onnx

/// Has `translate(const Def&, OnnxWriter&)` called for each use of the op. It returns an OnnxValue,
/// or a vector with one for each result. Call this before any thread exports; it returns true, so
/// that it can initialise a global.
template <class Def, class Translate>
bool register_onnx_translation(Translate translate) {
  return detail::onnx::register_translation(
      detail::op_of<Def>(), [translate](const void* attributes, OnnxWriter& writer) {
        return std::vector<OnnxValue>{translate(*static_cast<const Def*>(attributes), writer)};
      });
}

}  // namespace keen
