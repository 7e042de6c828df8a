#pragma once

// Tensors as text. One with over 1,000 elements shows the first and last three of each dimension.

#include <keen/core/format.h>
#include <keen/core/tensor.h>

#include <concepts>
#include <iosfwd>
#include <string>
#include <string_view>

namespace keen {

/// "tensor([1., 2.])", with the dtype, the device and the shape where the values do not show them.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

namespace detail {
/// `specification` is fmt's for one number, such as ".2f", or empty.
std::string format_tensor(const Tensor& tensor, std::string_view specification);
}  // namespace detail

}  // namespace keen

/// The format applies to each element: `fmt::print("{:.2f}", a)`.
template <std::derived_from<keen::Tensor> T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) {
    const auto* end = context.begin();
    while (end != context.end() && *end != '}') ++end;
    specification_ = {context.begin(), static_cast<size_t>(end - context.begin())};
    return end;
  }

  template <class Context>
  auto format(const keen::Tensor& tensor, Context& context) const {
    return fmt::format_to(context.out(), "{}", keen::detail::format_tensor(tensor, specification_));
  }

 private:
  std::string_view specification_;
};
