#include <cfloat>
#include <cstring>

#include "tests/expect.h"

namespace keen::test {
namespace {

struct Format {
  Dtype dtype;
  int exponent_bits;
  int mantissa_bits;
  double largest;

  int codes() const { return 1 << (exponent_bits + mantissa_bits); }

  /// What a positive code means if its exponent is not special, by the definition.
  double value(int code) const {
    const int exponent = code >> mantissa_bits;
    const int mantissa = code % (1 << mantissa_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return std::ldexp(mantissa + (exponent == 0 ? 0 : 1 << mantissa_bits),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }

  Tensor from_codes(const std::vector<int>& codes) const {
    Tensor result = empty({codes.size()}, dtype);
    const Tensor bits = tensor(codes).to(result.element_size() == 1 ? kUInt8 : kUInt16);
    std::memcpy(result.data_ptr(), bits.data_ptr(), codes.size() * result.element_size());
    return result;
  }
};

void PrintTo(const Format& format, std::ostream* out) { *out << format.dtype; }

class EveryFormat : public testing::TestWithParam<Format> {};

TEST_P(EveryFormat, ReadsEveryCode) {
  const Format& format = GetParam();
  std::vector<int> codes;
  std::vector<double> expected;
  for (int code = 0; code < format.codes(); ++code) {
    double value = format.value(code);
    const bool is_infinity =
        format.dtype != kFloat8_e4m3fn && format.value(code - (code > 0 ? 1 : 0)) == format.largest;
    if (value > format.largest) value = is_infinity ? kInf : kNaN;
    codes.insert(codes.end(), {code, code + format.codes()});
    expected.insert(expected.end(), {value, -value});
  }
  EXPECT_TRUE(holds(format.from_codes(codes), expected));
}

TEST_P(EveryFormat, RoundsToNearestAndHalvesToEven) {
  const Format& format = GetParam();
  std::vector<float> inputs{INFINITY, NAN, std::bit_cast<float>(0x7F800001), FLT_MAX};
  const double overflow = format.dtype == kFloat8_e4m3fn ? format.largest : kInf;
  std::vector<double> expected{overflow, kNaN, kNaN, overflow};
  for (int code = 0; format.value(code) <= format.largest; ++code) {
    const double low = format.value(code);
    const double high = low == format.largest ? overflow : format.value(code + 1);
    const auto half = static_cast<float>((low + format.value(code + 1)) / 2);
    inputs.insert(inputs.end(), {static_cast<float>(low), std::nextafter(half, 0.0F), half,
                                 std::nextafter(half, INFINITY)});
    expected.insert(expected.end(), {low, low, code % 2 == 0 ? low : high, high});
  }
  EXPECT_TRUE(holds(tensor(inputs).to(format.dtype), expected));
  // A strided copy does not use the processor's own conversion.
  EXPECT_TRUE(
      holds(empty({inputs.size(), 2}, format.dtype).select(1, 0).copy_(tensor(inputs)), expected));
  for (double& value : expected) value = -value;
  EXPECT_TRUE(holds((-tensor(inputs)).to(format.dtype), expected));
}

INSTANTIATE_TEST_SUITE_P(Minifloat, EveryFormat,
                         testing::Values(Format{kFloat16, 5, 10, 65504},
                                         Format{kBFloat16, 8, 7, 0x1.FEp127},
                                         Format{kFloat8_e5m2, 5, 2, 57344},
                                         Format{kFloat8_e4m3fn, 4, 3, 448}));

TEST(Minifloat, GivesKnownValues) {
  EXPECT_EQ(BFloat16(0.26914088F), 0.26953125F);
  EXPECT_TRUE(holds(tensor({464, 465, 1e9}, kFloat8_e4m3fn), {448, 448, 448}));
  EXPECT_EQ(tensor(std::vector<Half>{1.5F}).item<Half>().bits, 0x3E00);
}

}  // namespace
}  // namespace keen::test
