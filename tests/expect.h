#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <keen/keen.h>

#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace keen::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// Whether the elements, in row-major order, are within `tolerance` * max(1, |expected|) of those
/// expected. NaN and the infinities must match exactly.
inline testing::AssertionResult holds(const Tensor& tensor, const std::vector<double>& expected,
                                      double tolerance = 0) {
  if (!tensor.defined()) return testing::AssertionFailure() << "the tensor is undefined";
  const std::vector<double> actual = tensor.to_vector<double>();
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << tensor << " does not have " << expected.size() << " elements";
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (std::isfinite(e) && std::abs(a - e) <= tolerance * std::max(1.0, std::abs(e))) continue;
    return testing::AssertionFailure()
           << fmt::format("element {} is {}, not {}, in ", i, a, e) << tensor;
  }
  return testing::AssertionSuccess();
}

/// The same against another tensor, whose shape and dtype must match too.
inline testing::AssertionResult matches(const Tensor& tensor, const Tensor& expected,
                                        double tolerance = 0) {
  if (tensor.sizes() != expected.sizes() || tensor.dtype() != expected.dtype()) {
    return testing::AssertionFailure()
           << fmt::format("got {} {}, not {} {}", tensor.dtype(), tensor.sizes(), expected.dtype(),
                          expected.sizes());
  }
  return holds(tensor, expected.to_vector<double>(), tolerance);
}

/// Whether `body` throws an Error of this kind whose message has `text` in it.
inline testing::AssertionResult throws(ErrorKind kind, const std::string& text,
                                       const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "threw kind " << static_cast<int>(error.kind()) << ", " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

inline Tensor leaf(const detail::Literal& values) {
  return tensor(values, {.dtype = kFloat32, .requires_grad = true});
}

}  // namespace keen::test

#define EXPECT_ERROR(kind, text, ...) \
  EXPECT_TRUE(::keen::test::throws(::keen::ErrorKind::kind, text, [&] { (void)(__VA_ARGS__); }))
