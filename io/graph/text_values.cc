#include <keen/io/graph/text_values.h>

#include <keen/core/geometry.h>
#include <keen/device/backend.h>
#include <keen/io/elements.h>
#include <keen/io/graph/attributes.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

namespace keen::detail::document {
namespace {

std::optional<Dtype> take_dtype(Scanner& scanner) {
  const size_t start = scanner.position();
  const std::string_view name = scanner.word();
  for (size_t i = 0; i < kDtypeCount; ++i) {
    if (name == short_name(static_cast<Dtype>(i))) return static_cast<Dtype>(i);
  }
  scanner.go_to(start);
  return std::nullopt;
}

Dtype parse_dtype(Scanner& scanner) {
  const std::optional<Dtype> dtype = take_dtype(scanner);
  if (!dtype) scanner.fail_expecting("an element type such as f32, i64 or i1");
  return *dtype;
}

template <class T, class... Base>
bool read_all(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

/// Hexadecimal digits are the bits.
template <class T>
bool convert(std::string_view text, void* element) {
  if (uint64_t bits = 0; text.starts_with("0x")) {
    const bool fits =
        read_all(text.substr(2), bits, 16) && (sizeof(T) == 8 || bits >> (8 * sizeof(T) % 64) == 0);
    std::memcpy(element, &bits, sizeof(T));
    return fits;
  }
  std::conditional_t<std::same_as<T, bool>, uint8_t, std::conditional_t<IsMinifloat<T>, float, T>>
      read{};
  if (!read_all(text, read) || (std::same_as<T, bool> && read > 1)) return false;
  const T value(read);
  std::memcpy(element, &value, sizeof(T));
  return std::isfinite(convert_value<double>(value));
}

void store_number(const Scanner& scanner, size_t position, std::string_view text, Dtype dtype,
                  void* element) {
  if (!with_type(dtype, [&]<class T>(T) { return convert<T>(text, element); }))
    scanner.fail_at(position, fmt::format("{} is not a number that {} can hold", text.substr(0, 40),
                                          short_name(dtype)));
}

void parse_nested(Scanner& scanner, Dtype dtype, std::span<const int64_t> sizes,
                  std::string& bytes) {
  const size_t start = scanner.position();
  if (sizes.empty()) {
    const std::string_view text = dtype == kBool && scanner.take("true")    ? "1"
                                  : dtype == kBool && scanner.take("false") ? "0"
                                                                            : scanner.number();
    bytes.resize(bytes.size() + element_size(dtype));
    return store_number(scanner, start, text, dtype, &bytes[bytes.size() - element_size(dtype)]);
  }
  int64_t count = 0;
  scanner.expect("[");
  scanner.list_until("]", [&] {
    parse_nested(scanner, dtype, sizes.subspan(1), bytes);
    ++count;
  });
  if (count != sizes[0])
    scanner.fail_at(start,
                    fmt::format("the list has {} items, but its type says {}", count, sizes[0]));
}

int64_t count_of(Scanner& scanner, const Type& type) {
  double count = 1;
  for (const int64_t size : type.sizes)
    count *= size == kDynamic ? HUGE_VAL : static_cast<double>(std::max<int64_t>(size, 1));
  if (count > 0x1p56)
    scanner.fail_at(scanner.position(), "no constant can be a " + to_string(type));
  return product(Shape(type.sizes)).value();
}

Tensor allocate(Scanner& scanner, const Type& type) {
  try {
    return allocate_tensor(Shape(type.sizes), type.dtype);
  } catch (const Error& error) {
    scanner.fail_at(scanner.position(), error.cause());
  }
}

Tensor parse_bytes(Scanner& scanner, const Type& type, size_t skipped) {
  const size_t start = scanner.position();
  const size_t bytes = count_of(scanner, type) * element_size(type.dtype);
  const std::string_view text = scanner.raw_string();
  if (!text.starts_with("0x") || text.size() != 2 + 2 * (skipped + bytes)) {
    scanner.fail_at(
        start, fmt::format("{} needs 0x and {} hexadecimal digits, but there are {} characters",
                           to_string(type), 2 * (skipped + bytes), text.size()));
  }
  Tensor result = allocate(scanner, type);
  for (size_t i = 0, at = 2 + 2 * skipped; i < bytes; ++i, at += 2) {
    const int high = hex_digit(text[at]);
    const int low = hex_digit(text[at + 1]);
    if ((high | low) < 0)
      scanner.fail_at(start + at + (high < 0 ? 1 : 2), "expected a hexadecimal digit");
    elements<uint8_t>(result)[i] = 16 * high + low;
  }
  mend_bools(result);
  return result;
}

Literal parse_number(Scanner& scanner) {
  const size_t start = scanner.position();
  const std::string_view text = scanner.number();
  const bool looks_real =
      !text.starts_with("0x") && text.find_first_of(".eE") != std::string_view::npos;
  const Dtype dtype = scanner.take(":") ? parse_dtype(scanner) : looks_real ? kFloat64 : kInt64;
  return with_type(dtype, [&]<class T>(T value) {
    store_number(scanner, start, text, dtype, &value);
    return literal_of(Scalar(value));
  });
}

}  // namespace

Type parse_type(Scanner& scanner) {
  const size_t start = scanner.position();
  scanner.expect("tensor");
  scanner.expect("<");
  std::vector<int64_t> sizes;
  while (const std::optional<int64_t> size =
             scanner.take("?") ? std::optional(kDynamic) : scanner.count()) {
    sizes.push_back(*size);
    scanner.expect("x");
  }
  if (sizes.size() > kMaxRank)
    scanner.fail_at(start, fmt::format("a tensor can have only {} dimensions", kMaxRank));
  Type type{parse_dtype(scanner), std::move(sizes)};
  scanner.expect(">");
  return type;
}

Literal parse_literal(Scanner& scanner, int depth) {
  if (depth > limits::kGraphDepth)
    scanner.fail_at(
        scanner.position(),
        fmt::format("the lists are nested too deeply: the limit is {}", limits::kGraphDepth));
  if (scanner.take("[")) {
    Literal list{Literal::kList};
    scanner.list_until("]", [&] { list.items.push_back(parse_literal(scanner, depth + 1)); });
    return list;
  }
  if (scanner.sees("\"")) return literal_of(scanner.string());
  if (scanner.take("true")) return literal_of(true);
  if (scanner.take("false")) return literal_of(false);
  if (const std::optional<Dtype> dtype = take_dtype(scanner)) return literal_of(*dtype);
  return parse_number(scanner);
}

void skip_elements(Scanner& scanner) {
  if (scanner.sees("\"")) scanner.raw_string();
  while (!scanner.take(">")) {
    if (!scanner.take("[") && !scanner.take("]") && !scanner.take(",") && !scanner.take("true") &&
        !scanner.take("false"))
      scanner.number();
  }
}

Tensor parse_elements(Scanner& scanner, const Type& type, limits::Allowance& allowance) {
  const int64_t count = count_of(scanner, type);
  const size_t size = element_size(type.dtype);
  Tensor result;
  if (scanner.sees("\"")) {
    // MLIR packs those as bits.
    if (type.dtype == kBool) scanner.fail_expecting("a list of true and false");
    result = parse_bytes(scanner, type, 0);
  } else if (count == 0 && scanner.sees(">")) {
    result = allocate(scanner, type);
  } else {
    std::string bytes;
    parse_nested(scanner, type.dtype,
                 scanner.sees("[") ? std::span(type.sizes) : std::span<const int64_t>(), bytes);
    allowance.take(count * size, "constants");
    result = allocate(scanner, type);
    for (size_t done = 0; done < count * size; done += bytes.size())
      bytes.copy(elements<char>(result) + done, bytes.size());
    mend_bools(result);
  }
  scanner.expect(">");
  return result;
}

Tensor parse_resource(Scanner& scanner, const Type& type, limits::Allowance& allowance) {
  allowance.take(count_of(scanner, type) * element_size(type.dtype), "constants");
  return parse_bytes(scanner, type, 4);
}

}  // namespace keen::detail::document
