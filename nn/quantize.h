#pragma once

#include <keen/nn/module.h>
#include <keen/ops/quantization.h>

#include <functional>

namespace keen {

struct QuantizeOptions {
  /// Says, from its name, whether a weight is to be quantised. By default all are.
  std::function<bool(const std::string& name)> only = {};
};

/// Quantises and freezes a module's weights: the floating-point parameters of two or more
/// dimensions whose names have "weight" in their last part. Each stays the same Tensor, so ties
/// hold. One whose rows are not whole blocks gets kQ8_0 or, failing that, kInt8. If it throws,
/// nothing has changed.
void quantize(nn::Module& module, Quantization format, const QuantizeOptions& options = {});

/// Gives every quantised parameter and buffer ordinary memory again. They stay frozen.
void dequantize(nn::Module& module);

}  // namespace keen
