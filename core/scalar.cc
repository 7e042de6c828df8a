#include <keen/core/scalar.h>

#include <keen/core/fail.h>

namespace keen::detail {

void throw_out_of_range(const char* op, Scalar value, long double low, long double high) {
  fail(ErrorKind::kValue, op, "{} does not fit in a type that goes from {:.0f} to {:.0f}", value,
       low, high);
}

}  // namespace keen::detail
