#pragma once

#include <absl/hash/hash.h>
#include <keen/core/counters.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace keen::detail::cuda {

/// The plans that were used last, by the Key that each is made from. One thread uses it at a time.
template <class Key, class Plan, size_t kCapacity = 1024>
class PlanCache {
 public:
  /// Makes `Plan(key, arguments...)` if there is none. It lasts until the next call.
  template <class... Arguments>
  Plan& find(const Key& key, const Arguments&... arguments) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      auto plan = std::make_unique<Plan>(key, arguments...);
      count(Counter::kLibraryPlans);
      if (entries_.size() == kCapacity) drop_oldest();
      found = entries_.emplace(key, Entry{std::move(plan), 0}).first;
    }
    found->second.last_use = ++clock_;
    return *found->second.plan;
  }

 private:
  struct Entry {
    std::unique_ptr<Plan> plan;
    uint64_t last_use;
  };

  // A search costs less than the plan that was just made, and spares every hit a list.
  void drop_oldest() {
    entries_.erase(std::min_element(
        entries_.begin(), entries_.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; }));
  }

  /// Abseil's table would not survive a failed allocation.
  std::unordered_map<Key, Entry, absl::Hash<Key>> entries_;
  uint64_t clock_ = 0;
};

}  // namespace keen::detail::cuda
