#include "tests/fuzz/arguments.h"

#include <array>
#include <limits>

namespace keen::fuzz {
namespace {

/// One byte says it all, so that one mutation reaches any of them.
int64_t rare_integer(int64_t byte) {
  constexpr std::array<int64_t, 8> kLarge{INT32_MAX,
                                          int64_t{1} << 31,
                                          int64_t{1} << 32,
                                          int64_t{1} << 40,
                                          (int64_t{1} << 62) - 1,
                                          int64_t{1} << 62,
                                          INT64_MAX - 1,
                                          INT64_MAX};
  if (byte < 184) return -(byte % 4);
  if (byte < 208) return (byte - 182) * 3;
  return byte < 240 ? kLarge[byte % 8] : -kLarge[byte % 8] - 1;
}

}  // namespace

size_t Arguments::below(size_t count) {
  size_t value = 0;
  for (size_t range = 1; range < count && !bytes_.empty(); range *= 256) {
    value += range * static_cast<uint8_t>(bytes_[0]);
    bytes_.remove_prefix(1);
  }
  return value % count;
}

int64_t Arguments::integer() {
  const auto byte = static_cast<int64_t>(below(256));
  return shown(byte < 128 ? byte % 8 : rare_integer(byte));
}

int64_t Arguments::count() {
  const auto byte = static_cast<int64_t>(below(256));
  return shown(byte < 160 ? 1 + byte % 4 : rare_integer(byte));
}

int64_t Arguments::dim() {
  const auto byte = static_cast<int64_t>(below(256));
  return shown(byte < 200 ? (byte + 2) % 5 - 2 : rare_integer(byte));
}

double Arguments::real() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kValues{
      1.0,    0.5,       0.0,        2.0,
      -1.0,   0.1,       3.0,        -0.0,
      1e19,   -1e19,     1e-300,     1e+300,
      -1e300, kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()};
  return shown(kValues[below(kValues.size())]);
}

Dtype Arguments::dtype() {
  const size_t byte = below(256);
  return shown(byte < 100 ? kFloat32 : static_cast<Dtype>(byte % detail::kDtypeCount));
}

const Tensor& Arguments::tensor() {
  const size_t index = pool_.size() - 1 - below(256) % pool_.size();
  const Tensor& x = pool_[index];
  if (is_verbose())
    fmt::print(stderr, " t{}({} {} by {})", index, x.dtype(), x.sizes(), x.strides());
  return x;
}

Tensors Arguments::tensors() {
  Tensors list;
  for (size_t left = (below(4) + 2) % 4; left > 0; --left) list.push_back(tensor());
  return list;
}

std::vector<TensorIndex> Arguments::subscripts() {
  std::vector<TensorIndex> list;
  for (size_t left = 1 + below(3); left > 0; --left) {
    switch (shown(below(6))) {
      case 0: list.emplace_back(dim()); break;
      case 1: list.emplace_back(Slice(dim(), integer(), count())); break;
      case 2: list.emplace_back(tensor()); break;
      case 3: list.emplace_back(None); break;
      case 4: list.emplace_back(Ellipsis); break;
      default: list.emplace_back(flag());
    }
  }
  return list;
}

}  // namespace keen::fuzz
