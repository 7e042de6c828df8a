// Where the result is too small to fill the device, k is split into parts, whose sums a second
// kernel adds in order.

#include <keen/ops/gpu/contraction.h>

#include <keen/ops/gpu/arrays.h>

#include <algorithm>

namespace keen::detail::gpu {
namespace {

constexpr char kSums[] = R"(
#if T_IS_REAL
#define ADD(x, y) ((x) + (y))
#define MULTIPLY_ADD(x, y, sum) fma(x, y, sum)
#define TERM(x) (is_absolute ? fabs(x) : (x))
#else
#define ADD(x, y) ((T)((u64)(x) + (u64)(y)))
#define MULTIPLY_ADD(x, y, sum) ((T)((u64)(x) * (u64)(y) + (u64)(sum)))
#define TERM(x) (x)
#endif

DEVICE T activate(T x) {
#if RELU
  return x < 0 ? (T)0 : x;
#elif GELU && T_BYTES == 8
  return 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
#elif GELU
  return 0.5f * x * (1 + tanh(0.7978845608f * (x + 0.044715f * x * x * x)));
#else
  return x;
#endif
}

#define FINISH(sum, row, column)                                         \
  {                                                                      \
    T total = sum;                                                       \
    if (has_bias) {                                                      \
      const T addend = GET(bias, BIAS_OF(column) * bias_stride);         \
      total = ADD(total, TERM(addend));                                  \
    }                                                                    \
    total = activate(total);                                             \
    WRITE_C(total, row, column);                                         \
  }

// Batches lie between rows and columns, since the groups of a convolution do.
#define NAME_SUM(number)                                      \
  const Index line = QUOTIENT(number, by_n);                  \
  const Index column = (number) - line * n;                   \
  const Index part_row = QUOTIENT(line, by_batches);          \
  const Index batch = line - part_row * batches;              \
  const Index part = QUOTIENT(part_row, by_m);                \
  const Index row = part_row - part * m;

#if SPLIT
#define EMIT(sum, row, column) PUT(partial, ((part * m + row) * batches + batch) * n + column, sum)
#else
#define EMIT(sum, row, column) FINISH(sum, row, column)
#endif
)";

// A block makes a square of SIDE, and a thread one of EACH, in runs of four that it reads from
// shared memory at once. The next slice of k is on its way while this one is multiplied.
constexpr Template kTiles{"contract_tiles", R"(
#define ACROSS (SIDE / EACH)
#define LOADS (SIDE * DEPTH / THREADS)
typedef struct __attribute__((aligned(16))) { T lane[4]; } Quad;

#define LINE_OF(load, along_k) ((along_k) ? THREAD / DEPTH + (load) * (THREADS / DEPTH) : THREAD % SIDE)
#define DEPTH_OF(load, along_k) ((along_k) ? THREAD % DEPTH : THREAD / SIDE + (load) * (THREADS / SIDE))
#define OWNED(i, place) (((i) / 4 * ACROSS + (place)) * 4 + (i) % 4)

// Lines past the edge repeat the last one, which costs no test inside the loop.
DEVICE Index clamped(Index i, Index count) { return i < count ? i : count - 1; }

#define FETCH(start)                                                         \
  UNROLL for (int load = 0; load < LOADS; ++load) {                          \
    const Index row = clamped(top + LINE_OF(load, A_ALONG_K), m);            \
    const Index column = clamped(left + LINE_OF(load, B_ALONG_K), n);        \
    const Index a_at = (start) + DEPTH_OF(load, A_ALONG_K);                  \
    const Index b_at = (start) + DEPTH_OF(load, B_ALONG_K);                  \
    a_next[load] = b_next[load] = 0;                                         \
    if (a_at < end) READ_A(a_next[load], row, a_at);                         \
    if (b_at < end) READ_B(b_next[load], b_at, column);                      \
  }
)",
                          R"(
// The spare Quad spreads a store along k over the banks.
SHARED Quad a_tile[DEPTH][SIDE / 4 + 1];
SHARED Quad b_tile[DEPTH][SIDE / 4 + 1];
const Index across = (n + SIDE - 1) / SIDE, down = (m + SIDE - 1) / SIDE;
const Index left = BLOCK % across * SIDE, top = BLOCK / across % down * SIDE;
const Index batch = BLOCK / (across * down) % batches, part = BLOCK / (across * down * batches);
const Index begin = part * span, end = begin + span < k ? begin + span : k;
const int down_place = THREAD / ACROSS, across_place = THREAD % ACROSS;
OPEN_BATCH

T sums[EACH][EACH], a_next[LOADS], b_next[LOADS];
UNROLL for (int i = 0; i < EACH * EACH; ++i) sums[i / EACH][i % EACH] = 0;
FETCH(begin)
for (Index start = begin; start < end; start += DEPTH) {
  UNROLL for (int load = 0; load < LOADS; ++load) {
    const int i = LINE_OF(load, A_ALONG_K), j = LINE_OF(load, B_ALONG_K);
    a_tile[DEPTH_OF(load, A_ALONG_K)][i / 4].lane[i % 4] = TERM(a_next[load]);
    b_tile[DEPTH_OF(load, B_ALONG_K)][j / 4].lane[j % 4] = TERM(b_next[load]);
  }
  BARRIER();
  FETCH(start + DEPTH)
  UNROLL for (int depth = 0; depth < DEPTH; ++depth) {
    Quad a_run[EACH / 4], b_run[EACH / 4];
    UNROLL for (int run = 0; run < EACH / 4; ++run) {
      a_run[run] = a_tile[depth][run * ACROSS + down_place];
      b_run[run] = b_tile[depth][run * ACROSS + across_place];
    }
    UNROLL for (int i = 0; i < EACH; ++i) {
      UNROLL for (int j = 0; j < EACH; ++j)
        sums[i][j] = MULTIPLY_ADD(a_run[i / 4].lane[i % 4], b_run[j / 4].lane[j % 4], sums[i][j]);
    }
  }
  BARRIER();
}

UNROLL for (int i = 0; i < EACH; ++i) {
  UNROLL for (int j = 0; j < EACH; ++j) {
    const Index row = top + OWNED(i, down_place), column = left + OWNED(j, across_place);
    if (row < m && column < n) EMIT(sums[i][j], row, column);
  }
}
)"};

// A thread makes one sum. The parts take turns along k, so that a dot product is read in order.
constexpr Template kElements{"contract_elements", "", R"(
FOR_EACH(number, count) {
  NAME_SUM(number)
  OPEN_BATCH
  T sum = 0;
  for (Index at = part; at < k; at += parts) {
    T a_value = 0, b_value = 0;
    READ_A(a_value, row, at);
    READ_B(b_value, at, column);
    sum = MULTIPLY_ADD(TERM(a_value), TERM(b_value), sum);
  }
  EMIT(sum, row, column);
}
)"};

// WIDTH threads add the parts of one sum.
constexpr Template kAddParts{"contract_parts", "", R"(
const Index number = BLOCK * (THREADS / WIDTH) + THREAD / WIDTH;
T sum = 0;
if (number < count) {
  for (Index i = THREAD % WIDTH; i < parts; i += WIDTH) sum = ADD(sum, GET(partial, i * count + number));
}
REDUCE(T, sum, ADD, WIDTH)
if (number < count && THREAD % WIDTH == 0) {
  NAME_SUM(number)
  OPEN_BATCH
  FINISH(sum, row, column);
}
)"};

struct Tile {
  int side;
  int each;
  int depth;

  int threads() const { return (side / each) * (side / each); }
  int64_t count(const Contraction& work) const {
    return work.batches * divide_up(work.m, side) * divide_up(work.n, side);
  }
};

constexpr Tile kLargeTile{128, 8, 8};
constexpr Tile kMediumTile{64, 4, 16};
constexpr Tile kSmallTile{32, 4, 16};

/// A shorter part would spend more on its partial sums than on its terms.
constexpr int64_t kShortestPart = 128;

/// Whether most of even a small tile would be idle, as for a depthwise convolution.
bool is_too_thin_for_tiles(const Contraction& work) {
  return work.k == 0 || work.m * work.n <= 64 || (work.n <= 4 && work.batches > 1);
}

/// The largest that is mostly used and leaves no multiprocessor idle.
Tile choose_tile(const Contraction& work) {
  const auto suits = [&](Tile tile) {
    const int64_t parts = std::max<int64_t>(1, work.k / (4 * kShortestPart));
    return std::min(work.m, work.n) > tile.side / 2 &&
           tile.count(work) * parts >= running_queue().properties().multiprocessors;
  };
  Tile tile = suits(kMediumTile) ? kMediumTile : kSmallTile;
  if (info(work.a.dtype()).compute == kFloat32) return suits(kLargeTile) ? kLargeTile : tile;
  // Numbers of 8 bytes would not fit in the registers otherwise.
  tile.depth /= 2;
  return tile;
}

/// Into how many parts k is split, if each takes `threads`.
int64_t count_parts(int64_t k, int64_t threads) {
  return std::max<int64_t>(1, std::min(resident_threads() / 4 / threads, k / kShortestPart));
}

void add_operands(Kernel& kernel, const Contraction& work, const Tensor& partial) {
  const bool is_signed = work.terms == Terms::kSigned;
  kernel.type("T", work.a.dtype())
      .constant("RELU", is_signed && work.epilogue == Epilogue::kRelu)
      .constant("GELU", is_signed && work.epilogue == Epilogue::kGelu)
      .constant("SPLIT", partial.defined())
      .include(work.operands)
      .include(kSums)
      .in("a", work.a)
      .in("b", work.b)
      .in("bias", work.bias != nullptr ? *work.bias : work.a)
      .out("c", work.c)
      .size("has_bias", work.bias != nullptr)
      .size("bias_stride", work.bias != nullptr ? stride_of(*work.bias, 0) : 0)
      .size("is_absolute", !is_signed)
      .size("batches", work.batches)
      .size("m", work.m)
      .size("n", work.n)
      .size("k", work.k);
  if (partial.defined()) kernel.out("partial", partial);
}

/// For NAME_SUM.
Kernel& add_numbering(Kernel& kernel, const Contraction& work, int64_t count, int64_t parts) {
  return kernel.divisor("by_batches", work.batches)
      .divisor("by_m", work.m)
      .divisor("by_n", work.n)
      .size("count", count)
      .size("parts", parts);
}

}  // namespace

void contract(const Contraction& work, absl::FunctionRef<void(Kernel&)> add_arguments) {
  const int64_t count = work.batches * work.m * work.n;
  if (count == 0) return;
  const bool is_thin = is_too_thin_for_tiles(work);
  const Tile tile = choose_tile(work);
  const int64_t parts = count_parts(work.k, is_thin ? count : tile.count(work) * tile.threads());
  Tensor partial;
  if (parts > 1) partial = temporary(Shape{parts * count}, info(work.a.dtype()).compute);

  Kernel first(is_thin ? kElements : kTiles);
  add_operands(first, work, partial);
  add_arguments(first);
  if (is_thin) {
    add_numbering(first, work, parts * count, parts).launch_over(parts * count);
  } else {
    first.constant("SIDE", tile.side)
        .constant("EACH", tile.each)
        .constant("DEPTH", tile.depth)
        .size("span", divide_up(work.k, parts * tile.depth) * tile.depth)
        .launch(parts * tile.count(work), tile.threads());
  }
  if (parts == 1) return;

  const int width = parts > 64 ? 32 : 1;
  Kernel second(kAddParts);
  add_operands(second, work, partial);
  add_arguments(second);
  add_numbering(second, work, count, parts)
      .constant("WIDTH", width)
      .launch(divide_up(count, kThreads / width));
}

}  // namespace keen::detail::gpu
