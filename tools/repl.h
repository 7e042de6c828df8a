#pragma once

// What cling loads at the start.

#include <keen/keen.h>

// cling prints an expression's value with these.
namespace cling {
// NOLINTBEGIN(readability-identifier-naming)
inline std::string printValue(const keen::Tensor* tensor) { return to_string(*tensor); }
inline std::string printValue(const keen::nn::Parameter* tensor) { return to_string(*tensor); }
inline std::string printValue(const keen::Ints* sizes) { return keen::to_string(*sizes); }
inline std::string printValue(const keen::Device* device) { return to_string(*device); }
inline std::string printValue(const keen::Dtype* dtype) { return to_string(*dtype); }
// NOLINTEND(readability-identifier-naming)
}  // namespace cling

using namespace keen;  // NOLINT(google-global-names-in-headers)
