#include <keen/device/alarms.h>

#include <keen/core/fail.h>

namespace keen::detail {
namespace {

void* required(void* memory, const Gpu& gpu) {
  if (memory == nullptr)
    fail(ErrorKind::kMemory, "Stream", "there is no memory left for a stream of {}", gpu.device());
  return memory;
}

}  // namespace

QueueAlarm::QueueAlarm(Gpu& gpu, void* stream)
    : gpu_(gpu), card_(gpu.card()), stream_(stream), on_host_(new_pinned()) {
  try {
    on_device_ = card_.map_pinned(on_host_);
    is_fetched_ = on_device_ == nullptr;
    if (!is_fetched_) return;
    on_device_ = gpu.with_room([&] { return required(card_.allocate(sizeof(Alarm)), gpu); });
    silent_ = new_pinned();
    clear();
  } catch (...) {
    if (silent_ != nullptr) card_.release_pinned(silent_);
    if (on_device_ != nullptr) card_.release(on_device_);
    card_.release_pinned(on_host_);
    throw;
  }
}

Alarm* QueueAlarm::new_pinned() const {
  return new (required(card_.allocate_pinned(sizeof(Alarm)), gpu_)) Alarm{};
}

void QueueAlarm::clear() { card_.upload(stream_, on_device_, silent_, sizeof(Alarm)); }

bool QueueAlarm::is_among(std::span<const hardware::Argument> arguments) const {
  return std::ranges::any_of(arguments, [&](const hardware::Argument& argument) {
    return argument.is_address && *static_cast<void* const*>(argument.bytes) == on_device_;
  });
}

void QueueAlarm::fetch(Ticket ticket) {
  if (!is_armed_.exchange(false)) return;
  const std::scoped_lock lock(mutex_);
  try {
    if (spare_.empty()) spare_.push_back(new_pinned());
    card_.download(stream_, spare_.back(), on_device_, sizeof(Alarm));
    fetches_.push_back({ticket, spare_.back()});
    spare_.pop_back();
  } catch (...) {
    is_armed_ = true;
    throw;
  }
}

// The card's is cleared only once it has been seen raised. To clear it with each fetch would lose
// the complaint of a kernel that another thread enqueued between the two.
void QueueAlarm::deliver(Ticket ticket) {
  if (!is_fetched_) return;
  const std::scoped_lock lock(mutex_);
  for (; !fetches_.empty() && fetches_.front().ticket <= ticket; fetches_.pop_front()) {
    const Fetch& fetch = fetches_.front();
    spare_.push_back(fetch.alarm);
    if (fetch.alarm->complaint == nullptr || fetch.is_stale) continue;
    for (Fetch& later : fetches_) later.is_stale = true;
    const std::atomic_ref raised(on_host_->complaint);
    if (raised.load(std::memory_order_acquire) == nullptr) {
      on_host_->op = fetch.alarm->op;
      on_host_->value = fetch.alarm->value;
      on_host_->first = fetch.alarm->first;
      on_host_->second = fetch.alarm->second;
      raised.store(fetch.alarm->complaint, std::memory_order_release);
    }
    clear();
  }
}

}  // namespace keen::detail
