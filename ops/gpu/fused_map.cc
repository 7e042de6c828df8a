#include <keen/ops/gpu/fused_map.h>

#include <keen/core/geometry.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/formulas.h>
#include <keen/ops/gpu/prelude.h>
#include <keen/ops/gpu/written.h>

#include <algorithm>

namespace keen::detail::gpu {
namespace {

Term rounded(Body& body, const Term& value, Dtype dtype) {
  return {&body, body.define("T", gpu::rounded(value.text(), dtype))};
}

std::string write_body(std::span<const FusedMap::Reading> inputs,
                       std::span<const FusedMap::Step> steps) {
  std::string before;
  std::string after;
  Body body;
  std::vector<Term> values;
  int strided = 0;
  for (const FusedMap::Reading reading : inputs) {
    const char* x = numbered('x', values.size());
    if (reading == FusedMap::kInStep)
      before += fmt::format("  const VECTOR({0}) {0}_lanes = LOAD({0}, i * LANES);\n", x);
    const std::string element =
        reading == FusedMap::kInStep   ? fmt::format("(T)DECODE({0}, {0}_lanes.lane[l])", x)
        : reading == FusedMap::kOne    ? fmt::format("(T)GET({}, 0)", x)
        : reading == FusedMap::kNumber ? x
                                       : fmt::format("(T)GET({}, at[{}])", x, ++strided);
    values.emplace_back(&body, body.define("T", element));
  }
  if (strided > 0) before += "  LOCATE(at, layout, i)\n";
  std::string stores;
  size_t results = 0;
  for (const FusedMap::Step& step : steps) {
    std::vector<Term> operands(kMaxOperands, Term(0.0));
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Term& operand = values[step.operands[i]];
      operands[i] = step.op->rule == DtypeRule::kPredicate
                        ? rounded(body, operand, step.operand_dtype)
                        : operand;
    }
    values.push_back(rounded(body, write_formula(*step.op, operands.data()), step.dtype));
    if (!step.is_result) continue;
    const char* y = numbered('y', results++);
    before += fmt::format("  VECTOR({0}) {0}_lanes;\n", y);
    stores += fmt::format("  {0}_lanes.lane[l] = ENCODE({0}, {1});\n", y, values.back().text());
    after += fmt::format("  STORE({0}, i * LANES, {0}_lanes);\n", y);
  }
  return fmt::format(
      "FOR_EACH(i, count / LANES) {{\n{}  UNROLL for (int l = 0; l < LANES; ++l) {{\n{}{}  "
      "}}\n{}}}\n",
      before, body.text(), stores, after);
}

}  // namespace

FusedMap::Reading FusedMap::reading_of(const Tensor& input, const Tensor& result) {
  if (input.is_cpu()) return kNumber;
  if (same(extent(sizes_of(input), strides_of(input)), 1)) return kOne;
  const Shape strides = broadcast_strides(sizes_of(input), strides_of(input), sizes_of(result));
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (size_of(result, dim) != 1 && !same(strides[dim], strides_of(result)[dim])) return kStrided;
  }
  return kInStep;
}

FusedMap::FusedMap(std::vector<Reading> inputs, std::span<const Step> steps)
    : readings_(std::move(inputs)),
      type_(info(steps[0].operand_dtype).compute),
      source_(written_template("fused_map", "", write_body(readings_, steps))) {}

void FusedMap::launch(Inputs inputs, std::span<const Tensor> results) const {
  const Tensor& model = results[0];
  if (model.numel() == 0) return;
  int64_t lanes = type_ == kFloat64 ? 2 : 4;
  const auto narrow_for = [&](const Tensor& array) {
    if (model.numel() % lanes != 0 ||
        !is_aligned(array, std::min<int64_t>(16, lanes * array.element_size())))
      lanes = 1;
  };
  Kernel kernel(source_);
  kernel.type("T", type_).include(formula_functions());
  if (type_ == kFloat64) kernel.include(kNoSpills);
  std::vector<Shape> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    readings_[i] == kNumber ? kernel.number(numbered('x', i), host_value(x), type_)
                            : kernel.in(numbered('x', i), x);
    if (readings_[i] == kInStep) narrow_for(x);
    if (readings_[i] != kStrided) continue;
    if (strides.empty()) strides.emplace_back(strides_of(model));
    strides.push_back(broadcast_strides(sizes_of(x), strides_of(x), sizes_of(model)));
    lanes = 1;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    kernel.out(numbered('y', i), results[i]);
    narrow_for(results[i]);
  }
  if (!strides.empty()) kernel.layout("layout", Layout::in_memory_order(sizes_of(model), strides));
  kernel.constant("LANES", lanes).size("count", model.numel()).launch_over(model.numel() / lanes);
}

}  // namespace keen::detail::gpu
