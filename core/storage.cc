#include <keen/core/storage.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>

#include <algorithm>

namespace keen::detail {
namespace {

void set_dims(Header& header, DimSpan sizes, DimSpan strides) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    header.dims()[i] = sizes[i];
    header.dims()[sizes.size() + i] = strides[i];
  }
  if (is_row_major(sizes, strides)) header.flags |= kRowMajor;
}

/// Lets go of everything that a storage holds outside its own block.
[[gnu::noinline]] void free_contents(Storage& storage) noexcept {
  const StreamState* state = storage.stream_state.exchange(nullptr, std::memory_order_acquire);
  if (Owner* owner = std::exchange(storage.owner, nullptr))
    owner->deallocate(storage.buffer, storage.buffer_bytes, state);
  delete state;
  RefCount* link = storage.link.exchange(nullptr, std::memory_order_acquire);
  if (link != nullptr && link->drop()) free_block(link, sizeof(RefCount));
}

inline void release(Storage* storage) noexcept {
  if (!storage->refs.drop()) return;
  if (storage->owner != nullptr || storage->is_on_streams() ||
      storage->link.load(std::memory_order_relaxed) != nullptr) {
    free_contents(*storage);
  }
  free_block(storage, storage->block_bytes);
}

Storage* enclosing_storage(Header* header) { return reinterpret_cast<Storage*>(header) - 1; }

}  // namespace

void release(Header* header) noexcept {
  if (!header->refs.drop()) return;
  if (header->history != nullptr) header->history->release(header->history, header);
  Header* base = header->base;
  Storage* storage = header->storage;
  if (!header->has(kEmbedded)) {
    free_block(header, header_bytes(header->rank));
  } else if (storage != enclosing_storage(header)) [[unlikely]] {
    release(enclosing_storage(header));
  }
  release(storage);
  if (base != nullptr) release(base);
}

Tensor new_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device,
                  Allocator* allocator) {
  const Dim numel = product(sizes);
  const size_t bytes = allocator == nullptr ? 0 : (numel * element_size(dtype)).value();
  const bool is_inline = allocator != nullptr && device.is_cpu() &&
                         allocator->kind != Owner::kPinned && bytes <= kLargestInlinePayload;
  Header* header = new_header(dtype, device, sizes.size(), numel, is_inline ? bytes : 0, 0);
  Tensor tensor = adopt(header);
  set_dims(*header, sizes, strides);
  if (!is_inline) {
    Storage& storage = *header->storage;
    if (allocator != nullptr) storage.buffer = allocator->allocate(bytes);
    storage.buffer_bytes = bytes;
    storage.owner = allocator;
    header->data = storage.buffer;
  }
  return tensor;
}

Tensor borrow_memory(void* data, DimSpan sizes, Dtype dtype, std::unique_ptr<Lender> lender) {
  Tensor tensor = new_tensor(sizes, row_major_strides(sizes), dtype, kCPU, nullptr);
  header_of(tensor).data = data;
  header_of(tensor).storage->owner = lender.release();
  return tensor;
}

Tensor new_alias(const Header& source, DimSpan sizes, DimSpan strides, Dim offset) {
  const Dim numel = product(sizes);
  const Dim total_offset = source.offset + offset;
  // An empty view may start past the end, where no pointer may point.
  char* data = static_cast<char*>(source.data);
  if (data != nullptr && !offset.is_symbolic() && !same(numel, 0)) {
    data += word(offset) * info(source.dtype).size;
  }
  auto* header = new (allocate_block(header_bytes(sizes.size())))
      Header{.refs = {},
             .dtype = source.dtype,
             .device = source.device,
             .rank = static_cast<uint8_t>(sizes.size()),
             .flags = static_cast<uint8_t>(source.flags & (kTraced | kRelaid)),
             .keys = source.keys_of_memory(),
             .data = data,
             .storage = source.storage,
             .numel = numel,
             .offset = total_offset};
  source.storage->refs.add();
  Tensor tensor = adopt(header);
  set_dims(*header, sizes, strides);
  return tensor;
}

void link_storages(Storage& original, Storage& copy) {
  RefCount* link = original.link.load(std::memory_order_acquire);
  if (link == nullptr) {
    // Reading a tensor is safe on many threads at once, and another may be linking it too.
    auto* fresh = new (allocate_block(sizeof(RefCount))) RefCount;
    if (original.link.compare_exchange_strong(link, fresh, std::memory_order_acq_rel)) {
      link = fresh;
    } else {
      free_block(fresh, sizeof(RefCount));
    }
  }
  link->add();
  copy.link.store(link, std::memory_order_release);
}

void replace_data(const Tensor& tensor, const Tensor& source) {
  Header& header = header_of(tensor);
  const Header& from = header_of(source);
  from.storage->refs.add();
  Storage* old = std::exchange(header.storage, from.storage);
  if (!header.has(kEmbedded) || old != enclosing_storage(&header)) {
    release(old);
  } else if (old->refs.is_one()) {
    // The header lives in the old storage's block, so it keeps that reference to its end.
    free_contents(*old);
  }
  constexpr uint8_t kOfMemory = kRowMajor | kRelaid;
  header.flags = (header.flags & ~kOfMemory) | (from.flags & kOfMemory);
  header.keys = (header.keys ^ header.keys_of_memory()) | from.keys_of_memory();
  header.dtype = from.dtype;
  header.device = from.device;
  header.data = from.data;
  header.numel = from.numel;
  header.offset = from.offset;
  std::copy_n(from.sizes().data(), 2 * from.rank, header.dims());
}

}  // namespace keen::detail
