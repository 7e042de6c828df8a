#pragma once

// Making, sharing and freeing headers and storages. Inline where the hot path needs it, so no
// public header may include this one.

#include <keen/core/pool.h>
#include <keen/core/tensor.h>

#include <cstring>
#include <memory>
#include <new>

namespace keen::detail {

/// Elements up to this size share one block with their header.
inline constexpr size_t kLargestInlinePayload = size_t{16} << 10;

constexpr size_t header_bytes(size_t rank) {
  return (sizeof(Header) + 2 * rank * sizeof(Dim) + 63) / 64 * 64;
}

/// One block with a storage, a header and `payload` bytes of elements. The caller fills in the
/// sizes and strides.
inline Header* new_header(Dtype dtype, Device device, size_t rank, Dim numel, size_t payload,
                          uint8_t flags) {
  const size_t prefix = sizeof(Storage) + header_bytes(rank);
  auto* block = static_cast<char*>(allocate_block(prefix + payload));
  auto* storage = new (block) Storage;
  storage->block_bytes = static_cast<uint32_t>(prefix + payload);
  return new (storage + 1) Header{.refs = {},
                                  .dtype = dtype,
                                  .device = device,
                                  .rank = static_cast<uint8_t>(rank),
                                  .flags = static_cast<uint8_t>(flags | kEmbedded),
                                  .data = block + prefix,
                                  .storage = storage,
                                  .numel = numel};
}

/// Copies the sizes and strides, two words at a time: a plain loop would become a call to memcpy,
/// which costs as much as a small op.
inline void copy_dims(const Header& from, Header& to) {
  for (size_t i = 0; i < kMaxRank && i < from.rank; ++i) {
    std::memcpy(to.dims() + 2 * i, from.sizes().data() + 2 * i, 2 * sizeof(Dim));
    asm("");
  }
}

/// A new tensor with these sizes and strides, which must cover its elements without gaps. With no
/// allocator it has no data.
Tensor new_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device, Allocator* allocator);

/// A row-major CPU tensor over memory that `lender` keeps alive.
Tensor borrow_memory(void* data, DimSpan sizes, Dtype dtype, std::unique_ptr<Lender> lender);

/// Other sizes and strides over the storage of `source`, starting `offset` elements after it. The
/// result has no base and no history.
Tensor new_alias(const Header& source, DimSpan sizes, DimSpan strides, Dim offset);

/// A header for the elements of `source`. The caller fills in the sizes and strides.
inline Header* new_alias_header(const Header& source, size_t rank, uint8_t flags) {
  auto* header = new (allocate_block(header_bytes(rank))) Header{.refs = {},
                                                                 .dtype = source.dtype,
                                                                 .device = source.device,
                                                                 .rank = static_cast<uint8_t>(rank),
                                                                 .flags = flags,
                                                                 .keys = source.keys_of_memory(),
                                                                 .data = source.data,
                                                                 .storage = source.storage,
                                                                 .numel = source.numel,
                                                                 .offset = source.offset};
  source.storage->refs.add();
  return header;
}

/// The same elements under a header of their own, with no base and no history.
inline Tensor new_alias(const Header& source) {
  Header* header = new_alias_header(source, source.rank,
                                    source.flags & (kRowMajor | kLiteral | kTraced | kRelaid));
  copy_dims(source, *header);
  return adopt(header);
}

/// Whether nothing but this one handle can reach the memory, and Keen allocated it.
inline bool is_sole_owner(const Header& header) {
  const Storage& storage = *header.storage;
  return header.refs.is_one() && storage.refs.is_one() && !storage.is_borrowed() &&
         storage.link.load(std::memory_order_relaxed) == nullptr;
}

/// Marks `copy` as standing in for what LibTorch would have made a view of `original`. A write to
/// either could not reach the other, so it throws while both live.
void link_storages(Storage& original, Storage& copy);

/// Gives `tensor` the memory, dtype and device of `source`, which has the same rank. Every handle
/// to `tensor` sees the change; its views keep the old memory.
void replace_data(const Tensor& tensor, const Tensor& source);

}  // namespace keen::detail
