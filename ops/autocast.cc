#include <keen/ops/autocast.h>

#include <keen/ops/packed.h>

namespace keen::detail {

Tensor autocast_to(Dtype dtype, const Tensor& x) {
  return is_castable(x) ? converted_as_packed(x, {.dtype = dtype}) : x;
}

}  // namespace keen::detail
