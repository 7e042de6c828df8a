// Values become unsigned keys that compare as they should, NaN included. A key with its index is
// then unique, so any way of sorting is stable.

#include <keen/ops/primitives/sorting.h>

#include <keen/core/pool.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/lines.h>

#include <bit>
#include <cmath>

namespace keen::detail {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key kTop = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(value) ^ kTop;
  } else {
    const auto bits = std::bit_cast<Key>(value + T{0});  // -0 becomes 0.
    return std::isnan(value) ? ~Key{0} : bits ^ ((bits & kTop) != 0 ? ~Key{0} : kTop);
  }
}

__extension__ using Uint128 = unsigned __int128;

/// Sorts by the upper half of each item, a byte at a time, and returns whichever array has the
/// result.
template <class Item>
Item* radix_sort(Item* items, Item* spare, int64_t count) {
  constexpr int kBytes = sizeof(Item) / 2;
  const auto digit = [](Item item, int byte) {
    return static_cast<uint8_t>(item >> 8 * (kBytes + byte));
  };
  int64_t starts[kBytes][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (int byte = 0; byte < kBytes; ++byte) ++starts[byte][digit(items[i], byte)];
  }
  for (int byte = 0; byte < kBytes; ++byte) {
    if (starts[byte][digit(items[0], byte)] == count) continue;
    int64_t total = 0;
    for (int64_t& start : starts[byte]) total += std::exchange(start, total);
    for (int64_t i = 0; i < count; ++i) spare[starts[byte][digit(items[i], byte)]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

/// Puts the `wanted` least items first, in order.
template <class Item>
Item* order_first(Item* items, Item* spare, int64_t count, int64_t wanted) {
  if (wanted * 64 <= count) {
    std::partial_sort(items, items + wanted, items + count);
    return items;
  }
  if (wanted * 8 > count && count >= 16 * int64_t{sizeof(Item)})
    return radix_sort(items, spare, count);
  if (wanted < count) std::nth_element(items, items + wanted, items + count);
  std::sort(items, items + wanted);
  return items;
}

/// Calls `body(items, spare, length, out, step)` for each line, with the key in the upper half of
/// each item and the index in the lower, and with the line of the result.
template <class T, class Item, class Body>
void for_each_keyed_line(const Launch& launch, int64_t dim, bool descending, const Body& body) {
  const Arranged input = Arranged::computed(launch.inputs[0]);
  const Lines from(sizes_of(launch.inputs[0]), dim);
  const Lines to(sizes_of(launch.results[0]), dim);
  const KeyOf<T> flip = descending ? ~KeyOf<T>{0} : 0;
  parallel_for(from.count(), grain_for(8 * from.length), [&](int64_t begin, int64_t end) {
    const Scratch<Item> items(2 * from.length);
    for (int64_t line = begin; line < end; ++line) {
      const T* x = input.data<T>() + from.start(line);
      for (int64_t i = 0, length = from.length, step = from.inner; i < length; ++i) {
        items[i] = Item{key_of(x[i * step]) ^ flip} << 4 * sizeof(Item) | i;
      }
      body(items.data(), &items[from.length], from.length,
           elements<int64_t>(launch.results[0]) + to.start(line), to.inner);
    }
  });
}

template <class Body>
void for_each_keyed_line(const Launch& launch, int64_t dim, bool descending, const Body& body) {
  const Tensor& x = launch.inputs[0];
  if (launch.results[0].numel() == 0) return;
  if (info(x.dtype()).compute == kFloat32 && size_of(x, dim) <= UINT32_MAX) {
    return for_each_keyed_line<float, uint64_t>(launch, dim, descending, body);
  }
  with_computed_type(x.dtype(), [&]<class T>(T) {
    for_each_keyed_line<T, Uint128>(launch, dim, descending, body);
  });
}

template <class Item>
int64_t index_of(Item item) {
  return static_cast<int64_t>(item & ((Item{1} << 4 * sizeof(Item)) - 1));
}

void argsort_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArgsortOp>(launch);
  const int64_t wanted = word(op.count);
  for_each_keyed_line(launch, op.dim, op.descending,
                      [=](auto* items, auto* spare, int64_t length, int64_t* out, int64_t step) {
                        const auto* ordered = order_first(items, spare, length, wanted);
                        for (int64_t i = 0; i < wanted; ++i) out[i * step] = index_of(ordered[i]);
                      });
}

void argkth_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArgkthOp>(launch);
  const Dtype compute = info(launch.inputs[0].dtype()).compute;
  const uint64_t nan = compute == kFloat32 ? key_of(NAN) : key_of(double{NAN});
  const bool seeks_nan = op.nan_wins && is_floating_point(compute);
  for_each_keyed_line(
      launch, op.dim, false,
      [&](auto* items, auto* /*spare*/, int64_t length, int64_t* out, int64_t /*step*/) {
        auto* found = std::find_if(items, items + (seeks_nan ? length : 0),
                                   [&](auto item) { return item >> 4 * sizeof(item) == nan; });
        if (!seeks_nan || found == items + length) {
          found = items + word(op.k) - 1;
          std::nth_element(items, found, items + length);
        }
        *out = index_of(*found);
      });
}

void searchsorted_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  const bool right = attributes_of<SearchsortedOp>(launch).right;
  const Arranged sorted = Arranged::computed(launch.inputs[0]);
  const Arranged values = Arranged::computed(launch.inputs[1]);
  const int64_t length = launch.inputs[0].size(-1);
  if (length == 0) return fill_zeros(result);
  const int64_t per_line = launch.inputs[0].dim() == 1 ? result.numel() : result.size(-1);
  with_computed_type(launch.inputs[0].dtype(), [&]<class T>(T) {
    parallel_for(result.numel(), kGrain / 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* line = sorted.data<T>() + i / per_line * length;
        const KeyOf<T> key = key_of(values.data<T>()[i]);
        const auto comes_before = [=](T other) {
          return right ? key_of(other) <= key : key_of(other) < key;
        };
        // Halving by arithmetic, since a branch would be mispredicted every other time.
        int64_t first = 0;
        for (int64_t left = length; left > 1; left -= left / 2)
          first += comes_before(line[first + left / 2 - 1]) * (left / 2);
        elements<int64_t>(result)[i] = first + comes_before(line[first]);
      }
    });
  });
}

void nonzero_kernel(const Launch& launch) {
  const auto& op = attributes_of<NonzeroOp>(launch);
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  const Arranged mask(launch.inputs[0]);
  const auto* flags = mask.data<uint8_t>();
  const DimSpan sizes = sizes_of(launch.inputs[0]);
  const int64_t width = op.by_dimension ? result.size(1) : 1;
  const int64_t length = op.by_dimension ? word(sizes.back()) : launch.inputs[0].numel();
  int64_t* out = elements<int64_t>(result);
  const int64_t* const end = out + result.numel();
  Ints row = Ints::filled(width, 0);
  for (int64_t left = launch.inputs[0].numel() / length; left > 0 && out < end;
       --left, flags += length) {
    int64_t* const first = out;
    // Each place is written and then kept or not, which needs no branch.
    for (int64_t i = 0; i < length && out < end; ++i) {
      out[width - 1] = i;
      out += (flags[i] + 255) / 256 * width;  // Any byte but 0 counts once.
    }
    for (int64_t dim = 0; dim < width - 1; ++dim) {
      for (int64_t* at = first; at < out; at += width) at[dim] = row[dim];
    }
    for (int64_t dim = width - 2; dim >= 0 && ++row[dim] == word(sizes[dim]); --dim) row[dim] = 0;
  }
}

[[maybe_unused]] const bool kKernels = register_cpu_kernel<ArgsortOp>(&argsort_kernel) &&
                                       register_cpu_kernel<ArgkthOp>(&argkth_kernel) &&
                                       register_cpu_kernel<SearchsortedOp>(&searchsorted_kernel) &&
                                       register_cpu_kernel<NonzeroOp>(&nonzero_kernel);

}  // namespace
}  // namespace keen::detail
