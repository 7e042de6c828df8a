#pragma once

// Lets fmt print Keen's small value types.

#include <fmt/format.h>
#include <keen/core/device.h>
#include <keen/core/dtype.h>
#include <keen/core/scalar.h>
#include <keen/core/shape.h>

namespace keen::detail {

struct ToStringFormatter : fmt::formatter<fmt::string_view> {
  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(keen::to_string(value), context);
  }
};

}  // namespace keen::detail

// clang-format off
template <> struct fmt::formatter<keen::Device> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Dim> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Dtype> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Ints> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Scalar> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Shape> : keen::detail::ToStringFormatter {};
template <> struct fmt::formatter<keen::Size2> : keen::detail::ToStringFormatter {};
// clang-format on
