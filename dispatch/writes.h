#pragma once

// The rules for writing to a tensor that exists.

#include <keen/dispatch/op.h>

namespace keen::detail {

/// Throws if a write to `destination` could not have the effect that the program expects.
void check_writable(const Op& op, const Header& destination);

/// Checks a write, and counts it so that the tape can tell that a saved value has changed.
inline void begin_write(const Op& op, const Header& destination) {
  Storage& storage = *destination.storage;
  if (!destination.has(kRowMajor) || destination.has(kUntrackedViewOfTaped) ||
      storage.link.load(std::memory_order_relaxed) != nullptr) {
    check_writable(op, destination);
  }
  // No locked instruction: threads that write to one storage at once need only change the count.
  storage.version.store(storage.version.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
  storage.last_writer.store(op.name, std::memory_order_relaxed);
}

/// Whether the two have a byte between their first and their last in common.
bool may_overlap(const Header& destination, const Header& source);

/// Whether an elementwise write to `destination` might change an element of `source` that is still
/// to be read, so that `source` must be copied first. Throws where that is certain.
bool may_clobber(const Op& op, const Header& destination, const Header& source);

}  // namespace keen::detail
