#pragma once

#include <keen/core/error.h>
#include <keen/core/format.h>

#include <string_view>

namespace keen::detail {

[[noreturn]] void throw_error(ErrorKind kind, std::string_view op, fmt::string_view format,
                              fmt::format_args arguments);

/// Throws an Error whose cause is formatted with fmt.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, std::string_view op,
                                                 fmt::format_string<const Args&...> format,
                                                 const Args&... arguments) {
#if FMT_VERSION >= 100000
  throw_error(kind, op, format.get(), fmt::make_format_args(arguments...));
#else
  throw_error(kind, op, format, fmt::make_format_args(arguments...));
#endif
}

void rename_op(Error& error, std::string_view op);

/// Runs a composition, so that an error names `op`, which the user called, and not a part of it.
template <class Body>
decltype(auto) as_op(const char* op, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    rename_op(error, op);
    throw;
  }
}

}  // namespace keen::detail
