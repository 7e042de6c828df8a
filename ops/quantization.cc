#include <keen/ops/quantization.h>

#include <absl/strings/match.h>
#include <keen/dispatch/tracing.h>
#include <keen/ops/composing.h>
#include <keen/ops/packed.h>

namespace keen {
namespace detail {
namespace {

/// The quantised x, over other bytes.
Tensor same_view_of(const Tensor& bytes, const Tensor& x, Dtype dtype) {
  const PackedRows& rows = packed_of(x).rows;
  const Tensor whole =
      from_packed_bytes(bytes, rows.quantization(), {bytes.sym_size(0), rows.columns}, dtype);
  return new_alias(header_of(whole), sizes_of(x), strides_of(x), header_of(x).offset);
}

}  // namespace

void PackedRows::check(const char* op, const Tensor& bytes) const {
  if (format < 0 || format >= std::ssize(kBlockLayouts))
    fail(ErrorKind::kValue, op, "there is no quantisation with the number {}", format);
  const BlockLayout& layout = layout_of(quantization());
  if (columns < 0 || columns > (int64_t{1} << 56) || columns % layout.values != 0) {
    fail(ErrorKind::kShape, op, "{} has no rows of {} values", layout.name, columns);
  }
  if (bytes.dtype() != kUInt8 || bytes.dim() != 2 || !same(bytes.sym_size(1), row_bytes())) {
    fail(ErrorKind::kShape, op, "rows of {} values in {} are uint8 [rows, {}], but got {} {}",
         columns, layout.name, row_bytes(), bytes.dtype(), bytes.sym_sizes());
  }
}

const Packed& packed_of(const Tensor& x) {
  const auto& packed = *static_cast<const Packed*>(header_of(x).storage->owner);
  if (TraceListener* trace = trace_listener(); trace && !header_of(packed.bytes).has(kTraced))
    trace->watch(x);
  return packed;
}

PackedRows rows_for(const char* op, Quantization format, DimSpan shape) {
  if (static_cast<size_t>(format) >= std::size(kBlockLayouts))
    fail(ErrorKind::kValue, op, "there is no quantisation with the number {}",
         static_cast<int>(format));
  if (shape.empty()) fail(ErrorKind::kShape, op, "a 0-d tensor has no rows to quantise");
  check_sizes(op, shape);
  const int64_t columns = product(shape.subspan(shape.size() > 1 ? 1 : 0)).value();
  const BlockLayout& layout = layout_of(format);
  if (columns % layout.values != 0) {
    fail(ErrorKind::kShape, op, "{} needs rows of a multiple of {} values, but those of {} have {}",
         layout.name, layout.values, Shape(shape), columns);
  }
  return {static_cast<int64_t>(format), columns};
}

Tensor rows_shown(const Tensor& x, DimSpan sizes, DimSpan strides) {
  const Packed& packed = packed_of(x);
  const int64_t columns = packed.rows.columns;
  const Dim offset = header_of(x).offset;
  if (sizes.empty() || offset.is_symbolic() || !is_row_major(sizes, strides) ||
      !same(product(sizes.subspan(sizes.size() > 1 ? 1 : 0)), columns) ||
      (columns > 0 && word(offset) % columns != 0)) {
    return {};
  }
  const Dim count = sizes.size() > 1 ? sizes[0] : Dim(1);
  if (same(count, packed.bytes.sym_size(0))) return packed.bytes;
  return columns > 0 ? packed.bytes.narrow(0, word(offset) / columns, count) : Tensor();
}

Tensor converted_as_packed(const Tensor& x, const TensorOptions& options) {
  if (!x.is_quantized()) return x.to(options);
  const Dtype dtype = options.dtype.value_or(x.dtype());
  const Device device = options.device.value_or(x.device());
  if (dtype == x.dtype() && device == x.device()) return x;
  check_floating("to", dtype);
  return same_view_of(packed_of(x).bytes.to(device), x, dtype);
}

Tensor clone_as_packed(const Tensor& x) {
  return x.is_quantized() ? same_view_of(packed_of(x).bytes.clone(), x, x.dtype()) : x.clone();
}

}  // namespace detail

using detail::fail;

std::string to_string(Quantization format) { return detail::layout_of(format).name; }

std::ostream& operator<<(std::ostream& out, Quantization format) {
  return out << to_string(format);
}

Quantization quantization_named(std::string_view name) {
  std::string names;
  for (const detail::BlockLayout& layout : detail::kBlockLayouts) {
    if (absl::EqualsIgnoreCase(std::string(name), layout.name))
      return static_cast<Quantization>(&layout - detail::kBlockLayouts);
    names.append(names.empty() ? "" : ", ").append(layout.name);
  }
  fail(ErrorKind::kValue, "quantization_named", "expected one of {}, but got \"{}\"", names, name);
}

Tensor quantize(const Tensor& x, Quantization format) {
  constexpr const char* kOp = "quantize";
  return detail::as_op(kOp, [&] {
    detail::check_floating(kOp, x.dtype());
    const detail::PackedRows rows = detail::rows_for(kOp, format, detail::sizes_of(x));
    const NoGradGuard no_grad;
    const detail::Uncast uncast;
    // Rounding again could move a value that is already exact.
    if (quantization_of(x) == format) {
      const Tensor bytes = detail::rows_shown(x, detail::sizes_of(x), detail::strides_of(x));
      if (bytes.defined())
        return from_packed_bytes(bytes.clone(), format, x.sym_sizes(), x.dtype());
    }
    const Tensor matrix = detail::reshaped(x, {x.dim() > 1 ? x.sym_size(0) : Dim(1), rows.columns});
    return from_packed_bytes(detail::pack_rows(matrix, format), format, x.sym_sizes(), x.dtype());
  });
}

Tensor dequantize(const Tensor& x) {
  if (!x.is_quantized()) return x;
  const detail::Header& header = detail::header_of(x);
  const detail::Packed& packed = detail::packed_of(x);
  const detail::DequantizeOp op{packed.rows.format, packed.rows.columns, x.dtype()};
  if (detail::same(header.numel, 0)) return empty(header.sizes(), x.options());
  if (const Tensor rows = detail::rows_shown(x, header.sizes(), header.strides()); rows.defined())
    return detail::reshaped(call(op, rows), header.sizes());

  // Any other view is taken again, from the rows that it reaches.
  Tensor rows = packed.bytes;
  Dim offset = header.offset;
  const Dim reach = detail::extent(header.sizes(), header.strides());
  if (!offset.is_symbolic() && !reach.is_symbolic()) {
    const int64_t first = offset.value() / op.columns;
    offset -= first * op.columns;
    rows = rows.narrow(0, first, detail::divide_up((offset + reach).value(), op.columns));
  }
  const Tensor view = detail::as_new(
      call(detail::WindowOp{header.sizes(), header.strides(), offset}, call(op, rows).flatten()));
  return detail::is_dense(header.sizes(), header.strides()) ? view : view.clone();
}

Tensor Tensor::dequantize() const { return keen::dequantize(*this); }

int64_t Tensor::nbytes() const {
  if (!is_quantized())
    return detail::as_op("nbytes", [&] { return (sym_numel() * element_size()).value(); });
  const detail::PackedRows& rows = detail::packed_of(*this).rows;
  if (rows.columns == 0) return 0;
  __extension__ using Wide = __int128;
  return static_cast<int64_t>(Wide{numel()} * rows.row_bytes() / rows.columns);
}

std::optional<Quantization> quantization_of(const Tensor& x) {
  if (!x.is_quantized()) return std::nullopt;
  return detail::packed_of(x).rows.quantization();
}

Tensor packed_bytes(const Tensor& x) {
  constexpr const char* kOp = "packed_bytes";
  if (!x.is_quantized()) fail(ErrorKind::kDtype, kOp, "the tensor is not quantised");
  Tensor bytes = detail::rows_shown(x, detail::sizes_of(x), detail::strides_of(x));
  if (!bytes.defined()) {
    fail(ErrorKind::kShape, kOp, "the view {} with the strides {} is not whole rows in their order",
         x.sym_sizes(), Shape(detail::strides_of(x)));
  }
  return bytes;
}

Tensor from_packed_bytes(const Tensor& bytes, Quantization format, const Shape& shape,
                         Dtype dtype) {
  constexpr const char* kOp = "from_packed_bytes";
  detail::check_floating(kOp, dtype);
  const detail::PackedRows rows = detail::rows_for(kOp, format, shape);
  rows.check(kOp, bytes);
  detail::check_shape(kOp, "packed form", bytes,
                      {shape.size() > 1 ? shape[0] : Dim(1), rows.row_bytes()});
  auto packed = std::make_unique<detail::Packed>(bytes.contiguous(), rows);
  Tensor result =
      detail::new_tensor(shape, detail::row_major_strides(shape), dtype, bytes.device(), nullptr);
  detail::Header& header = detail::header_of(result);
  header.storage->owner = packed.release();
  header.keys |= detail::kQuantizedKey;
  return result;
}

}  // namespace keen
