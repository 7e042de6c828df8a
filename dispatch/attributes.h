#pragma once

// Everything that is done with an op's attributes is derived from one list of their names.

#include <keen/core/device.h>
#include <keen/core/scalar.h>
#include <keen/core/shape.h>
#include <keen/core/symbol.h>

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace keen::detail {

struct Op;

using Attribute =
    std::variant<bool*, int64_t*, double*, Dim*, Scalar*, Shape*, Ints*, Size2*, Dtype*, Device*>;

class AttributeVisitor {
 public:
  /// `names` is the text of the list: "dims, keepdim".
  void visit_all(std::string_view names, std::initializer_list<Attribute> attributes);

  template <class... Fields>
  void visit_fields(std::string_view names, Fields&... fields) {
    visit_all(names, {Attribute(&fields)...});
  }

 protected:
  ~AttributeVisitor() = default;

 private:
  virtual void visit(std::string_view name, Attribute attribute) = 0;
};

/// "dims=[1], keepdim=true".
std::string describe_attributes(const Op& op, const void* attributes);

/// Replaces the symbols in sizes and scalars by their values.
void bind_attributes(const Op& op, void* attributes, std::span<const Binding> bindings);

}  // namespace keen::detail

/// Lists an op's data members, in order. The structured binding does not compile if one is missing.
#define KEEN_ATTRIBUTES(...)                              \
  void visit(::keen::detail::AttributeVisitor& visitor) { \
    auto& [__VA_ARGS__] = *this;                          \
    visitor.visit_fields(#__VA_ARGS__, __VA_ARGS__);      \
  }
