#pragma once

// A temporary that nothing else can reach gives its buffer to the result.

#include <keen/core/storage.h>
#include <keen/dispatch/call.h>

namespace keen::detail {

/// Whether input `i` may be overwritten. A value that the tape has saved has a second owner.
inline bool can_donate(const Call& call, size_t i) {
  const Header& header = *header_or_null(call.inputs[i]);
  return (call.donors >> i & 1) != 0 && is_sole_owner(header) && !header.has(kLeaf | kLiteral) &&
         thread_state.donation;
}

/// Takes input `i` from the caller, and makes it forget where it came from.
inline Tensor take_donor(const Call& call, size_t i, uint8_t flags) {
  Tensor donor = std::move(const_cast<Tensor&>(call.inputs[i]));
  Header& header = *header_or_null(donor);
  if (History* history = std::exchange(header.history, nullptr)) history->release(history, &header);
  header.keys = 0;
  // As new memory would have it: a checkpoint's two runs compare versions, and donate differently.
  header.storage->version.store(0, std::memory_order_relaxed);
  header.flags = (header.flags & (kRowMajor | kEmbedded)) | flags;
  return donor;
}

}  // namespace keen::detail
