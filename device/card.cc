#include <keen/device/card.h>

#include <absl/cleanup/cleanup.h>
#include <keen/core/counters.h>
#include <keen/core/device_names.h>
#include <keen/core/fail.h>
#include <keen/core/logging.h>
#include <keen/device/drivers.h>
#include <keen/device/environment.h>
#include <keen/device/kernel_cache.h>
#include <keen/device/queues.h>

namespace keen::detail {
namespace {

constinit thread_local bool in_callback = false;

void* enter(hardware::Card& card) {
  if (in_callback)
    fail(ErrorKind::kDevice, "enqueue", "a function on a GPU's stream cannot use a GPU");
  return card.enter();
}

bool is_on(Device device, const char* setting) {
  return environment(variable_of(device, setting).c_str()) != "0";
}

}  // namespace

Entered::Entered(hardware::Card& card) : card_(card), displaced_(enter(card)) {}

void Entered::set_in_callback(bool is_in_callback) { in_callback = is_in_callback; }

void* CardMemory::acquire(size_t bytes) {
  const Entered entered(card_);
  return kind == kPinned ? card_.allocate_pinned(bytes) : card_.allocate(bytes);
}

void CardMemory::release(void* memory) {
  const Entered entered(card_);
  kind == kPinned ? card_.release_pinned(memory) : card_.release(memory);
}

std::string CardMemory::describe_supply() {
  if (kind == kPinned) return "";
  const Entered entered(card_);
  const std::string supply = card_.describe_memory();
  return supply.empty() ? "" : "; " + supply;
}

Gpu::Gpu(Device device, const hardware::Properties& properties,
         std::unique_ptr<hardware::Card> card)
    : device_(device),
      properties_(properties),
      card_(std::move(card)),
      uses_libraries_(is_on(device, "LIBRARIES")),
      memory_(device, *card_, is_on(device, "CACHE")),
      pinned_(kCPU, *card_, is_on(device, "CACHE")),
      default_queue_(&start_queue(*this)) {}

Queue& Gpu::new_queue() { return start_queue(*this); }

void Gpu::empty_cache() {
  memory_.empty();
  pinned_.empty();
  destroy_discarded();
}

void Gpu::discard(DriverObjects& objects) noexcept {
  const std::scoped_lock lock(mutex_);
  discarded_.splice(discarded_.end(), objects);
}

void Gpu::destroy_discarded() {
  DriverObjects objects;
  {
    const std::scoped_lock lock(mutex_);
    objects.swap(discarded_);
  }
  if (objects.empty()) return;
  const absl::Cleanup keep_the_rest = [&] { discard(objects); };
  wait_for_queues(device_);
  const Entered entered(*card_);
  objects.clear();
}

void* Gpu::take_stream() {
  if (void* spare = spare_stream_.exchange(nullptr)) return spare;
  return with_room([&] { return card_->new_stream(); });
}

GpuFunction Gpu::load_image(const std::string& name, const std::string& image) {
  void* kernel = with_room([&] { return card_->load(name, image); });
  const auto unload = [card = card_.get()](void* loaded) { card->unload(loaded); };
  DriverObjects owner{std::shared_ptr<void>(kernel, unload)};
  return {kernel, [this, owner = std::move(owner)](void* /*kernel*/) mutable { discard(owner); }};
}

GpuFunction Gpu::load(const std::string& name, const std::string& source) {
  save_kernel_source(name, source);
  const std::string key =
      fmt::format("// {} {}\n{}", name_of(device_.type()), properties_.compiler, source);
  if (const std::optional<std::string> cached = read_cached_kernel(name, key)) {
    try {
      GpuFunction kernel = load_image(name, *cached);
      count(Counter::kKernelCacheHits);
      return kernel;
    } catch (const Error& error) {
      // A driver may refuse what an earlier one of the same name made.
      if (error.kind() == ErrorKind::kMemory) throw;
    }
  }
  count(Counter::kKernelCompilations);
  write_log(LogLevel::kInfo, "kernel_compilation",
            {{"kernel", name}, {"device", to_string(device_)}});
  const std::string image = card_->compile(name, source);
  write_cached_kernel(name, key, image);
  return load_image(name, image);
}

}  // namespace keen::detail
