#include <keen/device/stream.h>

#include <keen/device/backend.h>

namespace keen {

Device Stream::device() const { return queue_->device(); }
bool Stream::query() const { return queue_->is_idle(); }
void Stream::synchronize() const { queue_->wait(); }

Stream default_stream(Device device) {
  return Stream(detail::backend_for(device).default_queue(device));
}

Stream current_stream(Device device) { return default_stream(device); }

void synchronize(Device device) { default_stream(device).synchronize(); }

Device best_device() { return kCPU; }

}  // namespace keen
