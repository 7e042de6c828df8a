// The interceptor that turns a call on quantised tensors into calls on ordinary ones.

#include <keen/ops/composing.h>
#include <keen/ops/packed.h>
#include <keen/ops/primitives/indexing.h>
#include <keen/ops/primitives/matmul.h>

namespace keen::detail {
namespace {

template <class Def>
const Def* attributes_if(const Call& call) {
  return &call.op == &op_of<Def>() ? static_cast<const Def*>(call.attributes) : nullptr;
}

// Each of these gives an undefined tensor for a call that it has no short way for.

Tensor multiply(const MatmulOp& op, Inputs inputs) {
  const Tensor& a = inputs[0];
  const Tensor& b = inputs[1];
  if (!b.is_quantized() || b.dim() != 2 || a.dtype() == kFloat64) return {};
  const DimSpan sizes = sizes_of(b);
  const DimSpan strides = strides_of(b);
  bool transposed = op.transpose_b;
  Tensor bytes = rows_shown(b, sizes, strides);
  if (!bytes.defined()) {
    bytes = rows_shown(b, Shape{sizes[1], sizes[0]}, Shape{strides[1], strides[0]});
    transposed = !transposed;
  }
  if (!bytes.defined()) return {};
  const PackedRows& rows = packed_of(b).rows;
  const QuantizedMatmulOp product{rows.format, rows.columns, transposed};
  const Tensor x = op.transpose_a ? a.t() : a;
  return inputs.size() == 3 ? call(product, x, bytes, inputs[2]) : call(product, x, bytes);
}

Tensor select_rows(const IndexSelectOp& op, const Tensor& x, const Tensor& index) {
  if (!x.is_quantized() || op.dim != 0 || op.count != 1 || x.dim() < 2) return {};
  const Tensor bytes = rows_shown(x, sizes_of(x), strides_of(x));
  if (!bytes.defined()) return {};
  const PackedRows& rows = packed_of(x).rows;
  return reshaped(call(DequantizeOp{rows.format, rows.columns, x.dtype()}, call(op, bytes, index)),
                  with_merged(sizes_of(x), 0, 1, index.sym_size(0)));
}

Tensor move(const CloneOp& op, const Tensor& x) {
  if (op.device == x.device() || op.dtype != x.dtype() || op.row_major) return {};
  return converted_as_packed(x, {.device = op.device});
}

Tensor short_way(const Call& call) {
  const Inputs in = call.inputs;
  if (const auto* op = attributes_if<MatmulOp>(call)) return multiply(*op, in);
  if (const auto* op = attributes_if<IndexSelectOp>(call)) return select_rows(*op, in[0], in[1]);
  if (const auto* op = attributes_if<CloneOp>(call)) return move(*op, in[0]);
  return {};
}

[[noreturn]] void refuse_write(const Op& op) {
  fail(ErrorKind::kAliasing, op.name,
       "a quantised tensor cannot be written to, but for a copy_() of whole rows; dequantize() it");
}

void overwrite_rows(const Call& call) {
  const Tensor& destination = call.inputs[0];
  const Tensor& source = call.inputs[1];
  const Tensor bytes = rows_shown(destination, sizes_of(destination), strides_of(destination));
  if (!bytes.defined() || (source.requires_grad() && is_grad_enabled())) refuse_write(call.op);
  const Tensor rounded = quantize(
      (source.is_floating_point() ? source : source.to(kFloat32)).expand(destination.sym_sizes()),
      packed_of(destination).rows.quantization());
  bytes.copy_(packed_bytes(rounded));
  call.results[0] = destination;
}

void unpack(Call& call) {
  const Op& op = call.op;
  // The errors are those of the call as it was made.
  std::array<Spec, kMaxResults> specs;
  infer_results(call, specs.data());
  if (op.is(kView)) {
    if (op.is(kReinterprets)) check_has_data("view", call.inputs[0]);
    packed_of(call.inputs[0]);
    call.results[0] = make_view(op, call.inputs[0], specs[0]);
    return;
  }
  if (attributes_if<CopyOp>(call) != nullptr && call.inputs[0].is_quantized())
    return overwrite_rows(call);
  if (Tensor result = short_way(call); result.defined()) {
    call.results[0] = std::move(result);
    return;
  }

  std::vector<Tensor> values(call.inputs.size());
  std::vector<const Tensor*> inputs(values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = &call.inputs[i];
    if (!inputs[i]->is_quantized()) continue;
    if (call.in_place ? i == 0 : op.updates(call.attributes, i)) refuse_write(op);
    values[i] = dequantize(call.inputs[i]);
    inputs[i] = &values[i];
  }
  Call plain{op, call.attributes, Inputs(inputs), call.results, call.in_place};
  plain.pending = interceptors_for(plain) & ~kQuantizedKey;
  proceed(plain);
}

[[maybe_unused]] const bool kInstalled = install_interceptor(kQuantizedKey, [](Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i].is_quantized()) return unpack(call);
  }
  // A view from before its base was quantised, which has kept the old memory.
  proceed(call);
});

}  // namespace
}  // namespace keen::detail
