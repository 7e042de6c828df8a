// Each goes through its matrices a panel at a time, so a small matrix takes one block of one
// launch. Nearly all the arithmetic of a large one is in the product that follows each panel, and
// that fills the device.

#include <keen/ops/gpu/factorizations.h>

#include <keen/core/geometry.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>

#include <algorithm>

namespace keen::detail::gpu {
namespace {

constexpr int64_t kPanel = 32;

/// Where the same part of each matrix of a tensor lies.
struct View {
  int64_t origin;
  int64_t down;
  int64_t across;

  View from(int64_t row, int64_t column) const {
    return {origin + row * down + column * across, down, across};
  }
  View transposed() const { return {origin, across, down}; }
  View upside_down(int64_t rows) const { return {from(rows - 1, 0).origin, -down, across}; }
};

constexpr char kViews[] = R"(
typedef struct { i64 origin, down, across; } View;
#define AT(view, row, column) \
  ((Index)(view).origin + (row) * (Index)(view).down + (column) * (Index)(view).across)
)";

View view_of(const Tensor& x) { return {0, x.stride(-2), x.stride(-1)}; }

Layout batch_of(const Tensor& a, const Tensor& b) {
  const size_t rank = b.dim() - 2;
  return {sizes_of(b).first(rank), {strides_of(a).first(rank), strides_of(b).first(rank)}};
}

/// A thread solves for one column, which it holds in registers.
constexpr Template kSolvePanel{"solve_panel", "", R"(
  SHARED T lower[PANEL][PANEL + 1];
  const Index matrix = BLOCK / bands, column = (BLOCK - matrix * bands) * THREADS + THREAD;
  LOCATE(at, batch, matrix)
  for (int cell = THREAD; cell < width * PANEL; cell += THREADS) {
    const int k = cell / PANEL, i = cell % PANEL;
    lower[i][k] = i >= k + unit && i < width ? a[at[0] + AT(triangle, i, k)] : (T)0;
  }
  BARRIER();
  if (column >= columns) return;
  T x[PANEL];
  UNROLL for (int i = 0; i < PANEL; ++i) x[i] = i < width ? b[at[1] + AT(sides, i, column)] : (T)0;
  UNROLL for (int k = 0; k < PANEL; ++k) {
    if (k < width) {
      if (!unit) x[k] /= lower[k][k];
      b[at[1] + AT(sides, k, column)] = x[k];
      UNROLL for (int i = k + 1; i < PANEL; ++i) x[i] = fma(-lower[i][k], x[k], x[i]);
    }
  }
)"};

// A block takes a square of SIDE, and a thread 4 by 4 elements of it. The terms are subtracted one
// by one, as solve_panel does it, so that of two equal rows one cancels exactly.
constexpr Template kSubtractProduct{"subtract_product", R"(
#define DEPTH 16
#define APART (SIDE / 4)
)",
                                    R"(
  SHARED T lefts[DEPTH][SIDE + 1];
  SHARED T rights[DEPTH][SIDE];
  const Index strip = BLOCK / bands, matrix = strip / strips;
  const Index top = (strip - matrix * strips) * SIDE, side = (BLOCK - strip * bands) * SIDE;
  if (only_upper && side < top) return;
  LOCATE(at, batch, matrix)
  const int row = THREAD / APART, column = THREAD % APART;
  const int is_by_rows = left.across == 1 || left.across == -1;
  GLOBAL T* own = b + at[1] + AT(sides, PANEL + top + row, side + column);
  const Index apart = APART * (Index)sides.down;

  T sums[4][4];
  UNROLL for (int r = 0; r < 4; ++r) {
    UNROLL for (int c = 0; c < 4; ++c) {
      const Index i = top + row + r * APART, j = side + column + c * APART;
      sums[r][c] = i < rows && j < columns ? own[r * apart + c * APART] : (T)0;
    }
  }
  for (int first = 0; first < PANEL; first += DEPTH) {
    UNROLL for (int turn = 0; turn < DEPTH * SIDE / THREADS; ++turn) {
      const int cell = turn * THREADS + THREAD, deep = cell / SIDE, j = cell % SIDE;
      const int k = is_by_rows ? cell % DEPTH : deep, i = is_by_rows ? cell / DEPTH : j;
      lefts[k][i] = top + i < rows ? -a[at[0] + AT(left, top + i, first + k)] : (T)0;
      rights[deep][j] = side + j < columns ? b[at[1] + AT(sides, first + deep, side + j)] : (T)0;
    }
    BARRIER();
    UNROLL for (int k = 0; k < DEPTH; ++k) {
      UNROLL for (int r = 0; r < 4; ++r) {
        UNROLL for (int c = 0; c < 4; ++c)
          sums[r][c] = fma(lefts[k][row + r * APART], rights[k][column + c * APART], sums[r][c]);
      }
    }
    BARRIER();
  }
  UNROLL for (int r = 0; r < 4; ++r) {
    UNROLL for (int c = 0; c < 4; ++c) {
      const Index i = top + row + r * APART, j = side + column + c * APART;
      if (i < rows && j < columns) own[r * apart + c * APART] = sums[r][c];
    }
  }
)"};

/// One step of forward substitution.
struct Elimination {
  /// Its first columns, in a, are a lower triangle with a rectangle below.
  View triangle;
  /// In b, with the elements of a row consecutive.
  View sides;
  int64_t rows;
  int64_t columns;
  bool unit;
  /// What is left to solve is symmetric, and its lower half may be spoilt.
  bool only_upper = false;
};

/// Solves for the first panel of rows, and takes their share out of the others.
void eliminate(const Tensor& a, const Tensor& b, const Elimination& step) {
  constexpr int kBand = 64;
  static_assert(kBand * kBand == 16 * kThreads);
  const Layout batch = batch_of(a, b);
  const int64_t bands = divide_up(step.columns, kBand);
  const auto on_sides = [&](Kernel&& kernel) -> Kernel& {
    return kernel.type("T", b.dtype())
        .constant("PANEL", kPanel)
        .include(kViews)
        .out("b", b)
        .in("a", a)
        .layout("batch", batch)
        .structure("sides", "View", step.sides)
        .size("columns", step.columns)
        .size("bands", bands);
  };
  on_sides(Kernel(kSolvePanel))
      .structure("triangle", "View", step.triangle)
      .size("width", std::min(step.rows, kPanel))
      .size("unit", step.unit)
      .launch(batch.count() * bands, kBand);
  if (step.rows <= kPanel) return;
  const int64_t strips = divide_up(step.rows - kPanel, kBand);
  on_sides(Kernel(kSubtractProduct))
      .constant("SIDE", kBand)
      .structure("left", "View", step.triangle.from(kPanel, 0))
      .size("rows", step.rows - kPanel)
      .size("strips", strips)
      .size("only_upper", step.only_upper)
      .launch(batch.count() * strips * bands);
}

// A block factorises the columns from `first`, below that row, in a copy in which each is
// consecutive. By Crout's order an element is written twice, not once for each earlier column.
// Nothing is fused, so that a tiny matrix is singular exactly if it is so on the CPU.
constexpr Template kLuPanel{"lu_panel", R"(
typedef struct { T size; Index row; } Pivot;
DEVICE Pivot better(Pivot a, Pivot b) {
  return b.size > a.size || (b.size == a.size && b.row < a.row) ? b : a;
}
#define CELL(row, column) panel[(column) * pitch + (row)]
)",
                            R"(
  const Index height = n - first;
  const int width = height < PANEL ? (int)height : PANEL;
#if IS_SMALL
  SHARED T panel[PANEL * (PANEL + 1)];
  const Index pitch = PANEL + 1;
#else
  GLOBAL T* panel = panels + BLOCK * PANEL * n;
  const Index pitch = height;
#endif
  GLOBAL T* corner = a + (BLOCK * n + first) * n + first;
  GLOBAL i64* rows = order + BLOCK * n + first;
  const int lane = THREAD % PANEL;
  for (Index i = THREAD / PANEL; i < height && lane < width; i += THREADS / PANEL)
    CELL(i, lane) = corner[i * n + lane];
  for (Index i = THREAD; i < n && first == 0; i += THREADS) rows[i] = i;
  BARRIER();

  for (int j = 0; j < width; ++j) {
    Pivot pivot = {-1, j};
    for (Index i = j + THREAD; i < height; i += THREADS) {
      T value = CELL(i, j);
      for (int k = 0; k < j; ++k) value -= CELL(i, k) * CELL(k, j);
      CELL(i, j) = value;
      // NaN is never chosen, but nothing replaces it either.
      const Pivot own = {value != value && i == j ? T_HIGHEST : fabs(value), i};
      pivot = better(pivot, own);
    }
    REDUCE(Pivot, pivot, better, THREADS)
    BARRIER();
    if (THREAD < width) {
      const T value = CELL(j, THREAD);
      CELL(j, THREAD) = CELL(pivot.row, THREAD);
      CELL(pivot.row, THREAD) = value;
    }
    if (THREAD == THREADS - 1) {
      const i64 row = rows[j];
      rows[j] = rows[pivot.row];
      rows[pivot.row] = row;
      if (!IS_SMALL) swaps[BLOCK * PANEL + j] = pivot.row;
    }
    BARRIER();
    const T divisor = CELL(j, j);
    for (Index i = j + 1 + THREAD; i < height && divisor != 0; i += THREADS) CELL(i, j) /= divisor;
    if (THREAD > j && THREAD < width) {
      T value = CELL(j, THREAD);
      for (int k = 0; k < j; ++k) value -= CELL(j, k) * CELL(k, THREAD);
      CELL(j, THREAD) = value;
    }
    BARRIER();
  }

  for (Index i = THREAD / PANEL; i < height && lane < width; i += THREADS / PANEL)
    corner[i * n + lane] = CELL(i, lane);
)"};

/// Repeats a panel's swaps in the columns on either side of it.
constexpr Template kSwapRows{"swap_rows", "", R"(
  FOR_EACH(task, count) {
    const Index matrix = task / (n - width), other = task - matrix * (n - width);
    GLOBAL T* column = a + (matrix * n + first) * n + (other < first ? other : other + width);
    for (Index j = 0; j < width; ++j) {
      const Index pivot = (Index)swaps[matrix * PANEL + j];
      if (pivot == j) continue;
      const T value = column[j * n];
      column[j * n] = column[pivot * n];
      column[pivot * n] = value;
    }
  }
)"};

/// A block factorises the square at `first` on the diagonal, with a thread for each column.
constexpr Template kCholeskyPanel{"cholesky_panel", "", R"(
  SHARED T u[PANEL][PANEL];
  SHARED T root;
  const int width = n - first < PANEL ? (int)(n - first) : PANEL, j = THREAD;
  GLOBAL T* corner = a + (BLOCK * n + first) * n + first;
  for (int i = 0; i <= j && j < width; ++i) u[i][j] = corner[i * n + j];
  for (int i = 0; i < width; ++i) {
    const int has_element = j >= i && j < width;
    T value = has_element ? u[i][j] : (T)0;
    for (int k = 0; k < i && has_element; ++k) value -= u[k][i] * u[k][j];
    if (j == i) root = sqrt(value);
    BARRIER();
    if (has_element) u[i][j] = value = j == i ? root : value / root;
    if (j < width) corner[i * n + j] = value;
    BARRIER();
  }
)"};

constexpr Template kClearLower{"clear_lower", "", R"(
  FOR_EACH(i, count) {
    const Index row = QUOTIENT(i, n), size = (Index)n.size;
    if (i - row * size < row - QUOTIENT(row, n) * size) a[i] = 0;
  }
)"};

}  // namespace

void solve_in_place(const Triangle& triangle, const Tensor& b) {
  const int64_t n = b.size(-2);
  View a = triangle.transposed ? view_of(triangle.a).transposed() : view_of(triangle.a);
  View sides = view_of(b);
  if (triangle.upper) {
    // With rows and columns counted from the end, it is a lower one.
    a = a.upside_down(n).transposed().upside_down(n).transposed();
    sides = sides.upside_down(n);
  }
  for (int64_t first = 0; first < n; first += kPanel) {
    eliminate(triangle.a, b,
              {a.from(first, first), sides.from(first, 0), n - first, b.size(-1), triangle.unit});
  }
}

void factorize_lu(const Tensor& a, const Tensor& order) {
  const int64_t n = a.size(-1);
  const int64_t count = order.numel() / n;
  const bool is_small = n <= kPanel;
  const Tensor panels = is_small ? a : temporary(Shape{count, kPanel, n}, a.dtype());
  const Tensor swaps = is_small ? order : temporary(Shape{count, kPanel}, kInt64);
  for (int64_t first = 0; first < n; first += kPanel) {
    const int64_t height = n - first;
    const int64_t width = std::min(height, kPanel);
    const auto on_panel = [&](Kernel&& kernel) -> Kernel& {
      return kernel.type("T", a.dtype())
          .constant("PANEL", kPanel)
          .out("a", a)
          .out("swaps", swaps)
          .size("n", n)
          .size("first", first);
    };
    // The device waits for this one block, so a tall panel gets all the threads that it can have.
    const int threads = height > 2 * kThreads ? most_threads(4 * kThreads) : kThreads;
    on_panel(Kernel(kLuPanel))
        .constant("IS_SMALL", is_small)
        .out("order", order)
        .out("panels", panels)
        .launch(count, is_small ? kPanel : threads);
    if (is_small) return;
    on_panel(Kernel(kSwapRows))
        .size("width", width)
        .size("count", count * (n - width))
        .launch_over(count * (n - width));
    const View corner = view_of(a).from(first, first);
    if (height > kPanel)
      eliminate(a, a, {corner, corner.from(0, kPanel), height, height - kPanel, /*unit=*/true});
  }
}

void factorize_cholesky(const Tensor& a) {
  const int64_t n = a.size(-1);
  for (int64_t first = 0; first < n; first += kPanel) {
    Kernel(kCholeskyPanel)
        .type("T", a.dtype())
        .constant("PANEL", kPanel)
        .out("a", a)
        .size("n", n)
        .size("first", first)
        .launch(a.numel() / (n * n), kPanel);
    const View corner = view_of(a).from(first, first);
    if (n - first > kPanel) {
      eliminate(a, a,
                {corner.transposed(), corner.from(0, kPanel), n - first, n - first - kPanel,
                 /*unit=*/false, /*only_upper=*/true});
    }
  }
  if (n > kPanel)
    Kernel(kClearLower).out("a", a).divisor("n", n).size("count", a.numel()).launch_over(a.numel());
}

}  // namespace keen::detail::gpu
