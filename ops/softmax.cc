#include <keen/ops/softmax.h>

#include <keen/dispatch/call.h>
#include <keen/ops/autocast.h>
#include <keen/ops/primitives/softmax.h>

namespace keen {
namespace {

template <class Def>
Tensor along(const Tensor& x, int64_t dim) {
  if (!x.defined() ||
      static_cast<int64_t>(detail::wrap_dim(Def::kName, dim, x.dim())) >= x.dim() - 1) {
    return detail::call(Def{}, x);
  }
  return detail::as_new(detail::call(Def{}, x.transpose(dim, -1)).transpose(dim, -1).contiguous());
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim, std::optional<Dtype> dtype) {
  return along<detail::SoftmaxOp>(dtype ? x.to(*dtype) : detail::autocast_wide(x), dim);
}

Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<Dtype> dtype) {
  return along<detail::LogSoftmaxOp>(dtype ? x.to(*dtype) : detail::autocast_wide(x), dim);
}

Tensor Tensor::softmax(int64_t dim, std::optional<Dtype> dtype) const {
  return keen::softmax(*this, dim, dtype);
}

Tensor Tensor::log_softmax(int64_t dim, std::optional<Dtype> dtype) const {
  return keen::log_softmax(*this, dim, dtype);
}

}  // namespace keen
