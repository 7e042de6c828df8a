#pragma once

#include <keen/core/dim.h>

#include <optional>

namespace keen::detail {

/// An expression's last step, which is never a subtraction.
struct DimParts {
  DimOp op;
  Dim a;
  Dim b;
};

/// Nothing for an integer or a symbol.
std::optional<DimParts> take_apart(Dim dim);

}  // namespace keen::detail
