#include <keen/io/running_mean.h>

#include <keen/device/backend.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>

#include <utility>

namespace keen::detail {

void RunningMean::add(double number, double weight) {
  sum_ += number * weight;
  weight_ += weight;
}

void RunningMean::add(const Tensor& tensor, double weight) {
  if (on_device_.sum.defined() && on_device_.sum.device() != tensor.device()) read(on_device_);
  const Tensor term = tensor.to(widest_float(tensor.device())).reshape({}) * weight;
  on_device_.sum = on_device_.sum.defined() ? on_device_.sum + term : term;
  on_device_.weight += weight;
}

std::optional<double> RunningMean::poll() {
  if (arrival_.query()) {
    read(in_transit_);
    send();
    if (arrival_.query()) read(in_transit_);
  }
  return mean();
}

std::optional<double> RunningMean::wait() {
  read(in_transit_);
  read(on_device_);
  return mean();
}

void RunningMean::read(Share& share) {
  // Taken first, so that a share whose kernel failed throws only once.
  const Share taken = std::exchange(share, {});
  if (!taken.sum.defined()) return;
  sum_ += taken.sum.item<double>();
  weight_ += taken.weight;
}

void RunningMean::send() {
  if (!on_device_.sum.defined()) return;
  const Device device = on_device_.sum.device();
  // item() on a GPU would queue its copy behind all the steps that have been launched since.
  if (!device.is_cpu())
    on_device_.sum = empty({}, on_device_.sum.dtype()).pin_memory().copy_(on_device_.sum);
  in_transit_ = std::exchange(on_device_, {});
  arrival_.record(current_stream(device));
}

std::optional<double> RunningMean::mean() const {
  if (weight_ == 0) return std::nullopt;
  return sum_ / weight_;
}

}  // namespace keen::detail
