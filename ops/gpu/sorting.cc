// A merge sort. Blocks sort tiles in shared memory, and then each launch merges pairs of runs. A
// radix sort would make fewer passes over a long line, but is fast only with votes within a warp.
//
// As on the CPU, an item is an unsigned key with its index. No two are equal, so the sort is
// stable.

#include <keen/ops/gpu/sorting.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>
#include <keen/ops/gpu/random.h>
#include <keen/ops/primitives/random.h>
#include <keen/ops/primitives/sorting.h>

#include <algorithm>
#include <bit>

namespace keen::detail::gpu {
namespace {

/// Items for each thread. An odd number puts those of neighbours in different banks.
constexpr int64_t kEach = 9;

constexpr char kItems[] = R"(
#define TILE (THREADS * EACH)

#if PACKED
typedef u64 Item;
DEVICE Item item_of(u64 key, u64 index) { return key << 32 | index; }
DEVICE u64 key_in(Item item) { return item >> 32; }
DEVICE i64 index_in(Item item) { return (u32)item; }
DEVICE int precedes(Item a, Item b) { return a < b; }
#else
typedef struct __attribute__((aligned(16))) { u64 key, index; } Item;
DEVICE Item item_of(u64 key, u64 index) {
  const Item item = {key, index};
  return item;
}
DEVICE u64 key_in(Item item) { return item.key; }
DEVICE i64 index_in(Item item) { return (i64)item.index; }
DEVICE int precedes(Item a, Item b) { return a.key != b.key ? a.key < b.key : a.index < b.index; }
#endif

// It follows every real item.
DEVICE Item filler(void) { return item_of(~(u64)0, ~(u64)0); }
DEVICE Index least(Index a, Index b) { return a < b ? a : b; }

// If NaN wins it has the key 0, which no number has, and so it is the head of its line.
DEVICE i64 answer(Item item, Item head, Index nan_wins) {
  return index_in(nan_wins && key_in(head) == 0 ? head : item);
}

// Declares `taken`: how many of the first `rank` items of the merge of a and b are from a.
#define SPLIT(Count, taken, a, a_count, b, b_count, rank)                     \
  Count taken = (rank) > (b_count) ? (rank) - (b_count) : 0;                  \
  for (Count most = (rank) < (a_count) ? (rank) : (a_count); taken < most;) { \
    const Count middle = taken + (most - taken) / 2;                          \
    if (precedes((a)[middle], (b)[(rank) - 1 - middle])) taken = middle + 1;  \
    else most = middle;                                                       \
  }

// Finds EACH items, from `rank` on, of the merge of two runs that lie one after the other.
DEVICE void merge(Item* items, LOCAL const Item* runs, int a_count, int b_count, int rank) {
  SPLIT(int, i, runs, a_count, runs + a_count, b_count, rank)
  const int end = a_count + b_count;
  int j = a_count + rank - i;
  Item a = i < a_count ? runs[i] : filler(), b = j < end ? runs[j] : filler();
  UNROLL for (int k = 0; k < EACH; ++k) {
    const int takes_a = precedes(a, b), next = takes_a ? ++i : ++j;
    const Item following = next < (takes_a ? a_count : end) ? runs[next] : filler();
    items[k] = takes_a ? a : b;
    a = takes_a ? following : a;
    b = takes_a ? b : following;
  }
}
)";

/// A team of threads sorts each tile of a line, so that short lines share a block.
constexpr Template kSortTiles{"sort_tiles", R"(
DEVICE u64 key_of(T value, Index nan_wins) {
#if !T_IS_REAL
  return (u64)value + ((u64)1 << (PACKED ? 31 : 63));
#else
  if (value != value) return nan_wins ? 0 : ~(u64)0;
  // Adding 0 turns -0 into 0.
#if T_BYTES == 4
  const u32 bits = keen_float_bits(value + 0), top = 1u << 31;
#else
  const u64 bits = keen_double_bits(value + 0), top = (u64)1 << 63;
#endif
  return (bits & top) != 0 ? ~bits : bits | top;
#endif
}
)",
                              R"(
  SHARED Item tile[TILE];
  const int team = 1 << team_bits, member = THREAD & (team - 1);
  const Index task = BLOCK * (THREADS >> team_bits) + (THREAD >> team_bits);
  // A team with no task still has to reach the barriers.
  const int is_idle = task >= tasks;
  const Index line = is_idle ? 0 : QUOTIENT(task, runs);
  const Index run = is_idle ? 0 : task - line * (Index)runs.size;
  const int present = is_idle ? 0 : (int)least(length - run * TILE, TILE);
  LOCATE(at, lines, line)

  Item items[EACH];
  UNROLL for (int k = 0; k < EACH; ++k) {
    const Index i = run * TILE + k * team + member;
    items[k] = filler();
    if (k * team + member < present) {
      const u64 key = key_of((T)GET(x, at[1] + i * x_step), nan_wins);
      items[k] = item_of(descending ? ~key : key, (u64)i);
    }
  }
  UNROLL for (int turn = 0; turn < EACH; ++turn) {
    UNROLL for (int k = turn % 2; k + 1 < EACH; k += 2) {
      const Item a = items[k], b = items[k + 1];
      items[k] = precedes(b, a) ? b : a;
      items[k + 1] = precedes(b, a) ? a : b;
    }
  }
  for (int width = 1;; width *= 2) {
    UNROLL for (int k = 0; k < EACH; ++k) tile[THREAD * EACH + k] = items[k];
    BARRIER();
    if (width == team) break;
    const int within = THREAD & (2 * width - 1);
    merge(items, tile + (THREAD - within) * EACH, width * EACH, width * EACH, within * EACH);
    BARRIER();
  }

  LOCAL const Item* sorted = tile + (THREAD - member) * EACH;
  for (int i = member; i < present && i < kept; i += team) {
    if (runs.size > 1) {
      ((GLOBAL Item*)to)[line * pitch + run * kept + i] = sorted[i];
    } else if (i >= first) {
      indices[at[0] + (i - first) * step] = answer(sorted[i], sorted[0], nan_wins);
    }
  }
)"};

/// A block writes one tile of the merge of two runs.
constexpr Template kMergeRuns{"merge_runs", "", R"(
  SHARED Item tile[TILE];
  SHARED Index splits[2];
  const Index task = BLOCK / tiles, line = task / runs, run = task - line * runs;
  const Index left = length - 2 * run * from_span;
  const Index a_count = least(left, from_kept);
  const Index b_count = left > from_span ? least(left - from_span, from_kept) : 0;
  const Index begin = (BLOCK - task * tiles) * TILE;
  const Index end = least(least(a_count + b_count, kept), begin + TILE);
  // It goes through the barriers even so: a return before them crashes PoCL's compiler.
  const int is_idle = end <= begin || (runs == 1 && end <= first);
  GLOBAL const Item* a = (GLOBAL const Item*)from + line * from_pitch + 2 * run * from_kept;
  GLOBAL const Item* b = a + a_count;

  if (THREAD < 2) {
    const Index rank = THREAD == 0 ? begin : end;
    SPLIT(Index, taken, a, a_count, b, b_count, is_idle ? 0 : rank)
    splits[THREAD] = taken;
  }
  BARRIER();
  const int count = is_idle ? 0 : (int)(end - begin), of_a = (int)(splits[1] - splits[0]);
  UNROLL for (int k = 0; k < EACH; ++k) {
    const int i = k * THREADS + THREAD;
    if (i < count) tile[i] = *(i < of_a ? a + splits[0] + i : b + (begin - splits[0]) + (i - of_a));
  }
  BARRIER();
  Item items[EACH];
  if (THREAD * EACH < count) merge(items, tile, of_a, count - of_a, THREAD * EACH);
  BARRIER();
  if (THREAD * EACH < count) {
    UNROLL for (int k = 0; k < EACH; ++k) tile[THREAD * EACH + k] = items[k];
  }
  BARRIER();

  if (runs > 1) {
    for (int i = THREAD; i < count; i += THREADS)
      ((GLOBAL Item*)to)[line * pitch + run * kept + begin + i] = tile[i];
  } else if (!is_idle) {
    LOCATE(at, lines, line)
    const Item head = precedes(a[0], b[0]) ? a[0] : b[0];
    for (int i = THREAD; i < count; i += THREADS) {
      if (begin + i >= first)
        indices[at[0] + (begin + i - first) * step] = answer(tile[i], head, nan_wins);
    }
  }
)"};

struct Selection {
  int64_t dim;
  bool descending = false;
  /// The place in the order at which the indices start.
  int64_t first = 0;
  bool nan_wins = false;
};

/// A line as sorted runs, each from `span` of its elements. Only the `wanted` least items of a run
/// can be among those of the line, so no more are kept.
struct Runs {
  Runs(int64_t length, int64_t run_span, int64_t wanted)
      : span(run_span),
        count(divide_up(length, span)),
        kept(std::min(span, wanted)),
        pitch((count - 1) * kept + std::min(kept, length - (count - 1) * span)) {}

  int64_t span;
  int64_t count;
  int64_t kept;
  /// The items of all the line's runs.
  int64_t pitch;
};

void select(const Tensor& x, const Selection& selection, const Tensor& indices) {
  if (indices.numel() == 0) return;
  const int64_t dim = selection.dim;
  const int64_t length = size_of(x, dim);
  const int64_t wanted = selection.first + size_of(indices, dim);
  const Layout lines(without(sizes_of(x), dim),
                     {without(strides_of(indices), dim), without(strides_of(x), dim)});
  // Whether a key and an index fit in one word. If not, a tile has room for half as many.
  const bool packed = x.element_size() <= 4 && length < UINT32_MAX;
  const int threads = packed ? kThreads : kThreads / 2;
  const int64_t tile = threads * kEach;

  // The last launch writes no items, but it needs an array.
  const auto room_for = [&](const Runs& runs) {
    return temporary(Shape{runs.count > 1 ? lines.count() * runs.pitch : 1, packed ? 1 : 2},
                     kInt64);
  };
  const auto writing = [&](Kernel&& kernel, const Runs& runs, const Tensor& items) -> Kernel& {
    return kernel.constant("PACKED", packed)
        .constant("EACH", kEach)
        .include(kItems)
        .out("indices", indices)
        .out("to", items)
        .layout("lines", lines)
        .size("step", stride_of(indices, dim))
        .size("length", length)
        .size("kept", runs.kept)
        .size("pitch", runs.pitch)
        .size("first", selection.first)
        .size("nan_wins", selection.nan_wins && x.is_floating_point());
  };

  Runs runs(length, tile, wanted);
  Tensor items = room_for(runs);
  const uint64_t team = std::bit_ceil<uint64_t>(divide_up(std::min(length, tile), kEach));
  const int64_t tasks = lines.count() * runs.count;
  writing(Kernel(kSortTiles), runs, items)
      .type("T", x.dtype())
      .in("x", x)
      .size("x_step", stride_of(x, dim))
      .size("descending", selection.descending)
      .size("team_bits", std::countr_zero(team))
      .size("tasks", tasks)
      .divisor("runs", runs.count)
      .launch(divide_up(tasks * team, threads), threads);

  while (runs.count > 1) {
    const Runs merged(length, 2 * runs.span, wanted);
    const Tensor merged_items = room_for(merged);
    const int64_t tiles = divide_up(merged.kept, tile);
    writing(Kernel(kMergeRuns), merged, merged_items)
        .in("from", items)
        .size("from_span", runs.span)
        .size("from_kept", runs.kept)
        .size("from_pitch", runs.pitch)
        .size("runs", merged.count)
        .size("tiles", tiles)
        .launch(lines.count() * merged.count * tiles, threads);
    runs = merged;
    items = merged_items;
  }
}

void argsort_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArgsortOp>(launch);
  argsort(launch.inputs[0], op.dim, op.descending, launch.results[0]);
}

void argkth_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArgkthOp>(launch);
  select(launch.inputs[0], {.dim = op.dim, .first = word(op.k) - 1, .nan_wins = op.nan_wins},
         launch.results[0]);
}

/// The CPU's swaps follow one another, so the same seed gives another permutation here. Keys of 64
/// bits tie too seldom to bias it.
void randperm_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  argsort(random_bits(launch.inputs[0], result.numel()), 0, false, result);
}

[[maybe_unused]] const bool kKernels = register_gpu_kernel<ArgsortOp, argsort_kernel>() &&
                                       register_gpu_kernel<ArgkthOp, argkth_kernel>() &&
                                       register_gpu_kernel(op_of<RandpermOp>(), &randperm_kernel);

}  // namespace

void argsort(const Tensor& x, int64_t dim, bool descending, const Tensor& indices) {
  select(x, {dim, descending}, indices);
}

}  // namespace keen::detail::gpu
