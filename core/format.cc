#include <keen/core/format.h>

#include <ostream>

namespace keen {
namespace {

template <class List>
std::string bracketed(const List& values) {
  std::string text;
  for (const auto& value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  return "[" + text + "]";
}

}  // namespace

std::string to_string(Dtype dtype) { return detail::info(dtype).name; }
std::string to_string(const Shape& shape) { return bracketed(shape); }
std::string to_string(const Ints& values) { return bracketed(values); }
std::string to_string(Size2 size) { return bracketed(Ints{size.h, size.w}); }

std::string to_string(Scalar value) {
  if (value.is_symbolic()) return to_string(value.to<Dim>());
  if (value.is_floating_point()) return fmt::to_string(value.to<double>());
  if (value.dtype() == kBool) return value.to<bool>() ? "true" : "false";
  return value.to<double>() < 0 ? std::to_string(value.to<int64_t>())
                                : std::to_string(value.to<uint64_t>());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }
std::ostream& operator<<(std::ostream& out, Dim dim) { return out << to_string(dim); }
std::ostream& operator<<(std::ostream& out, Dtype dtype) { return out << to_string(dtype); }
std::ostream& operator<<(std::ostream& out, Scalar value) { return out << to_string(value); }

namespace detail {
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }
std::ostream& operator<<(std::ostream& out, const Ints& values) { return out << to_string(values); }
}  // namespace detail

}  // namespace keen
