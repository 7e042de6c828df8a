// Rounds rows to each format, in public ops, and so on any device. Q8_0, Q4_0 and Q5_0 get the
// bytes that GGUF's own tools give. For the K formats the standard fixes only how to read them.

#include <keen/ops/packed.h>

#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>

namespace keen::detail {
namespace {

/// One block is a row of the result.
Tensor joined(std::vector<Tensor> fields) {
  for (Tensor& field : fields) field = field.contiguous().view(kUInt8).flatten(1);
  return cat(fields, 1);
}

Tensor inverse_or_zero(const Tensor& x) {
  const Tensor inverse = reciprocal(x);
  return where(isfinite(inverse), inverse, 0);
}

/// The value of each run along the last dimension that is furthest from 0, with its sign.
Tensor furthest(const Tensor& x) { return x.gather(-1, abs(x).argmax(-1, true)); }

/// Codes of `bits` bits each along `dim` as one byte, the first in the lowest bits.
Tensor squeezed(const Tensor& codes, int64_t dim, int bits) {
  Tensor byte = codes.select(dim, 0);
  for (int i = 1; i * bits < 8; ++i) byte = byte + codes.select(dim, i) * (1 << (i * bits));
  return byte.to(kUInt8);
}

Tensor low_bits(const Tensor& codes) { return codes - floor(codes / 16) * 16; }
Tensor high_bits(const Tensor& codes) { return floor(codes / 16); }

Tensor by_rows(const Tensor& x, Dtype codes, double most) {
  const Tensor scale = abs(x).amax(1, true) / most;
  const Tensor scaled = (x * inverse_or_zero(scale)).clamp(-most, most);
  return joined({scale, (codes == kInt8 ? round(scaled) : scaled).to(codes)});
}

Tensor q8_0(const Tensor& x) {
  const Tensor scale = abs(x).amax(1, true) / 127;
  const Tensor scaled = x * inverse_or_zero(scale);
  // Halves go away from zero.
  const Tensor codes = trunc(scaled) + trunc(frac(scaled) * 2);
  return joined({scale.to(kFloat16), codes.to(kInt8)});
}

/// Q4_0 and Q5_0. The furthest value gets the lowest code, which has no positive twin.
Tensor around_zero(const Tensor& x, int bits) {
  const int middle = 1 << (bits - 1);
  const Tensor scale = furthest(x) / -middle;
  const Tensor codes = trunc(x * inverse_or_zero(scale) + (middle + 0.5)).clamp(0, 2 * middle - 1);
  const Tensor low = squeezed(low_bits(codes).view({-1, 2, 16}), 1, 4);
  if (bits == 4) return joined({scale.to(kFloat16), low});
  return joined({scale.to(kFloat16), squeezed(high_bits(codes).view({-1, 4, 8}), 2, 1), low});
}

/// Whole multiples of a float16 unit, of which the furthest from 0 is `most`.
struct Multiples {
  Multiples(const Tensor& x, int most) : unit((furthest(x.squeeze(2)) / most).to(kFloat16)) {
    const Tensor exact = unit.to(kFloat32).unsqueeze(2);
    counts =
        round(x * inverse_or_zero(exact)).clamp(most > 0 ? 0 : most, most > 0 ? most : -most - 1);
    values = counts * exact;
  }

  Tensor unit;
  Tensor counts;
  Tensor values;
};

/// Q4_K and Q5_K: each 32 values are `step * code - depth`, and steps and depths have 6 bits.
Tensor from_floor(const Tensor& blocks, int bits) {
  const int top = (1 << bits) - 1;
  const Tensor x = blocks.view({-1, 8, 32});
  const auto codes_for = [&](const Tensor& step, const Tensor& depth) {
    return round((x + depth) * inverse_or_zero(step)).clamp(0, top);
  };
  Tensor depth = (-x.amin(2, true)).clamp_min(0);
  Tensor step = (x.amax(2, true) + depth) / top;
  // The line through the codes by least squares is closer than that through the two ends.
  const Tensor mean = x.mean(2, true);
  for (int turn = 0; turn < 2; ++turn) {
    const Tensor codes = codes_for(step, depth);
    const Tensor mean_code = codes.mean(2, true);
    const Tensor centred = codes - mean_code;
    const Tensor slope = (centred * x).sum(2, true) / square(centred).sum(2, true);
    const Tensor fitted = slope * mean_code - mean;
    const Tensor is_usable = logical_and(slope > 0, fitted >= 0);
    step = where(is_usable, slope, step);
    depth = where(is_usable, fitted, depth);
  }
  const Multiples steps(step, 63);
  const Multiples depths(depth, 63);
  const Tensor codes = codes_for(steps.values, depths.values);

  // The first four of each have a byte, whose top two bits belong to the last four.
  const auto half = [](const Multiples& m, int i) {
    return m.counts.view({-1, 2, 4}).select(1, i);
  };
  const auto first = [&](const Multiples& m) { return half(m, 0) + high_bits(half(m, 1)) * 64; };
  const Tensor last = low_bits(half(steps, 1)) + low_bits(half(depths, 1)) * 16;
  std::vector<Tensor> fields{steps.unit, depths.unit,
                             cat({first(steps), first(depths), last}, 1).to(kUInt8)};
  if (bits == 5) fields.push_back(squeezed(high_bits(codes), 1, 1));
  fields.push_back(squeezed(low_bits(codes).view({-1, 4, 2, 32}), 2, 4));
  return joined(fields);
}

/// Each 16 values are `step * (code - 32)`, and steps have 8 bits.
Tensor q6_k(const Tensor& blocks) {
  const Tensor x = blocks.view({-1, 16, 16});
  const auto codes_for = [&](const Tensor& step) {
    return round(x * inverse_or_zero(step)).clamp(-32, 31);
  };
  const Tensor rough = codes_for(furthest(x) / -32);
  const Multiples steps((rough * x).sum(2, true) / square(rough).sum(2, true).clamp_min(1), -128);
  const Tensor codes = codes_for(steps.values) + 32;
  return joined({squeezed(low_bits(codes).view({-1, 2, 2, 64}), 2, 4),
                 squeezed(high_bits(codes).view({-1, 2, 4, 32}), 2, 2), steps.counts.to(kInt8),
                 steps.unit});
}

Tensor pack_blocks(const Tensor& x, Quantization format) {
  switch (format) {
    case Quantization::kInt8: return by_rows(x, kInt8, 127);
    case Quantization::kFloat8E4M3: return by_rows(x, kFloat8_e4m3fn, 448);
    case Quantization::kFloat8E5M2: return by_rows(x, kFloat8_e5m2, 57344);
    case Quantization::kQ8_0: return q8_0(x);
    case Quantization::kQ4_0: return around_zero(x, 4);
    case Quantization::kQ5_0: return around_zero(x, 5);
    case Quantization::kQ4_K: return from_floor(x, 4);
    case Quantization::kQ5_K: return from_floor(x, 5);
    case Quantization::kQ6_K: return q6_k(x);
  }
  __builtin_unreachable();
}

}  // namespace

Tensor pack_rows(const Tensor& values, Quantization format) {
  const BlockLayout& layout = layout_of(format);
  const int64_t count = values.size(0);
  const PackedRows rows{static_cast<int64_t>(format), values.size(1)};
  if (values.numel() == 0 || values.device().is_meta())
    return zeros({count, rows.row_bytes()}, {kUInt8, values.device()});

  // On the CPU the temporaries stay in the cache, and on a GPU each launch has enough to do.
  const int64_t band = divide_up(values.is_cpu() ? 1 << 17 : 1 << 24, rows.columns);
  const Tensor bytes = empty({count, rows.row_bytes()}, {kUInt8, values.device()});
  for (int64_t first = 0; first < count; first += band) {
    const int64_t length = std::min(band, count - first);
    const Tensor x = dequantize(values.narrow(0, first, length)).to(kFloat32).contiguous();
    // Within this, no float16 scale overflows.
    check_range("quantize",
                layout.scales_rows() ? "finite values" : "values of a size up to 500000", abs(x),
                layout.scales_rows() ? FLT_MAX : 5e5);
    const Tensor blocks = layout.scales_rows() ? x : x.view({-1, layout.values});
    bytes.narrow(0, first, length).copy_(pack_blocks(blocks, format).view({length, -1}));
  }
  return bytes;
}

}  // namespace keen::detail
