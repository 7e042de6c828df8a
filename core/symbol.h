#pragma once

#include <keen/core/dim.h>

#include <span>
#include <string_view>

namespace keen::detail {

/// The dynamic size with this name and these inclusive bounds. The same arguments give the same
/// Dim.
Dim symbol(std::string_view name, int64_t min, int64_t max);

struct Binding {
  Dim symbol;
  Dim value;
};

/// `dim` with each symbol replaced by its value. A symbol that is not bound stays.
Dim substitute(Dim dim, std::span<const Binding> bindings);

}  // namespace keen::detail
