#include <keen/nn/quantize.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/traversal.h>
#include <keen/ops/primitives/quantized.h>

namespace keen {
namespace {

using Changes = std::vector<std::pair<Tensor, Tensor>>;

void make(const char* op, const Changes& changes) {
  detail::refuse_in_trace(op, "change the module before it");
  for (const auto& [member, value] : changes) detail::give_memory(member, value);
}

Quantization fitting(Quantization format, int64_t columns) {
  for (const Quantization choice : {format, Quantization::kQ8_0}) {
    if (columns % detail::layout_of(choice).values == 0) return choice;
  }
  return Quantization::kInt8;
}

}  // namespace

void quantize(nn::Module& module, Quantization format, const QuantizeOptions& options) {
  Changes changes;
  for (const auto& [name, weight] : module.named_parameters()) {
    if (name.find("weight", name.rfind('.') + 1) == std::string::npos || weight.dim() < 2 ||
        weight.numel() == 0 || !weight.is_floating_point() ||
        (options.only && !options.only(name))) {
      continue;
    }
    try {
      changes.emplace_back(weight,
                           quantize(weight, fitting(format, weight.numel() / weight.size(0))));
    } catch (const Error& error) {
      detail::fail(error.kind(), "quantize", "{}: {}", name, error.cause());
    }
  }
  make("quantize", changes);
}

void dequantize(nn::Module& module) {
  Changes changes;
  for (const std::vector<Tensor>& members : {module.parameters(), module.buffers()}) {
    for (const Tensor& member : members) {
      if (member.is_quantized()) changes.emplace_back(member, dequantize(member));
    }
  }
  make("dequantize", changes);
}

}  // namespace keen
