#include <keen/ops/gpu/functions.h>

#include <keen/ops/gpu/source.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>

namespace keen::detail::gpu {
namespace {

using Parameters = std::span<const Kernel::Parameter>;

size_t hash_of(const Variant& variant, Parameters parameters) {
  size_t hash = reinterpret_cast<size_t>(variant.source.get()) + variant.threads;
  for (const Kernel::Parameter& parameter : parameters) {
    hash =
        (std::rotl(hash, 23) ^ (parameter.detail * 256 + static_cast<size_t>(parameter.dtype) * 16 +
                                static_cast<size_t>(parameter.kind))) *
        0x9E3779B97F4A7C15;
  }
  return hash;
}

class Functions {
 public:
  /// The function of a driver may be a null pointer.
  std::optional<GpuFunction> find(size_t hash, const Variant& variant, Parameters parameters) {
    const std::shared_lock lock(mutex_);
    for (auto [at, end] = entries_.equal_range(hash); at != end; ++at) {
      Entry& entry = at->second;
      if (entry.variant != variant || !std::ranges::equal(entry.parameters, parameters)) continue;
      std::atomic_ref(entry.last_use).store(clock_, std::memory_order_relaxed);
      return entry.function;
    }
    return std::nullopt;
  }

  void add(size_t hash, const Variant& variant, Parameters parameters, GpuFunction function) {
    const std::scoped_lock lock(mutex_);
    keep_only(most_ - 1);
    entries_.emplace(
        hash,
        Entry{variant, {parameters.begin(), parameters.end()}, std::move(function), clock_++});
  }

  size_t set_most(size_t count) {
    const std::scoped_lock lock(mutex_);
    keep_only(count);
    return std::exchange(most_, count);
  }

 private:
  struct Entry {
    Variant variant;
    std::vector<Kernel::Parameter> parameters;
    GpuFunction function;
    uint64_t last_use;
  };

  // A search costs less than the load that was just made, and spares every hit a list.
  void keep_only(size_t count) {
    while (entries_.size() > count) {
      entries_.erase(std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
  }

  std::shared_mutex mutex_;
  size_t most_ = 8192;
  std::unordered_multimap<size_t, Entry> entries_;
  /// It counts loads, so that a hit only reads it.
  uint64_t clock_ = 0;
};

Functions& functions() {
  static auto* const instance = new Functions;
  return *instance;
}

}  // namespace

GpuFunction function_for(GpuQueue& queue, const Variant& variant, Parameters parameters) {
  const size_t hash = hash_of(variant, parameters);
  if (auto found = functions().find(hash, variant, parameters)) return *std::move(found);
  // With no lock, so that one thread's compiling stops no other's launches.
  GpuFunction function = queue.compile(
      kernel_name(*variant.source),
      write_source(*variant.source, parameters, *variant.device, variant.threads, variant.is_wide));
  functions().add(hash, variant, parameters, function);
  return function;
}

size_t set_most_functions(size_t count) { return functions().set_most(count); }

}  // namespace keen::detail::gpu
