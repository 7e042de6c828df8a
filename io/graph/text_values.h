#pragma once

// The types, attributes and elements of an MLIR text.

#include <keen/io/graph/scanner.h>
#include <keen/io/limits.h>

namespace keen::detail::document {

Type parse_type(Scanner& scanner);
Literal parse_literal(Scanner& scanner, int depth = 0);

/// Goes past what is inside `dense<`, and the `>`.
void skip_elements(Scanner& scanner);
/// Reads that: nested lists, one number for all, or bytes in quotes.
Tensor parse_elements(Scanner& scanner, const Type& type, limits::Allowance& allowance);
/// The same for a resource, whose bytes follow four of alignment.
Tensor parse_resource(Scanner& scanner, const Type& type, limits::Allowance& allowance);

}  // namespace keen::detail::document
