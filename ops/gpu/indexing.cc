// The ops on slices are those on single elements, with an index that is expanded across each slice.

#include <keen/ops/primitives/indexing.h>

#include <keen/core/storage.h>
#include <keen/device/modes.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>
#include <keen/ops/primitives/scattering.h>

namespace keen::detail::gpu {
namespace {

constexpr Complaint kBadIndex{
    ErrorKind::kIndex, [](int64_t index, int64_t dim, int64_t size) {
      return fmt::format("index {} is out of range for dimension {} of size {}", index, dim, size);
    }};

constexpr Template kRavel{"ravel", "", R"(
  FOR_EACH(i, count) {
    LOCATE(at, layout, i)
    const i64 given = index[at[0]];
    i64 place = given < 0 ? given + bound : given;
    if ((u64)place >= (u64)bound) {
      RAISE(given);
      place = 0;
    }
    y[i] = is_first ? place : y[i] * bound + place;
  }
)"};

// In both of these the arrays of the layout are the packed tensor, the index, the indexed tensor
// but for its indexed dimension, and the position along that.
constexpr Template kGather{"gather", "", R"(
  FOR_EACH(i, count) {
    LOCATE(at, layout, i)
    const i64 place = index[at[1]];
    const bool fits = (u64)place < (u64)bound;
    if (!fits) RAISE(place);
    y[at[0]] = fits ? x[at[2] + (Index)place * stride] : 0;
  }
)"};

constexpr Template kScatter{"scatter", R"(

#ifdef FOLD
DEVICE T combine(T a, T b) { return FOLD; }
#endif
#define SWAP_UNTIL_DONE(Bits, swap_if, address, next)              \
  for (Bits old = *(GLOBAL volatile Bits*)(address);;) {           \
    const Bits wanted = (next);                                    \
    if (wanted == old) break;                                      \
    const Bits found = swap_if((GLOBAL Bits*)(address), old, wanted); \
    if (found == old) break;                                       \
    old = found;                                                   \
  }
)",
                            R"(
  FOR_EACH(i, count) {
    LOCATE(at, layout, i)
    for (Index turn = 0; turn < turns; ++turn, at[0] += source_step, at[1] += index_step) {
      const i64 place = index[at[1]];
      if ((u64)place >= (u64)bound) {
        RAISE(place);
        continue;
      }
      const Index target = at[2] + (Index)place * stride;
#if WAY == 0 && defined(FOLD)
      const T value = combine((T)GET(y, target), (T)GET(x, at[0]));
      PUT(y, target, value);
#elif WAY == 0
      y[target] = x[at[0]];
#elif WAY == 1 && T_BYTES == 4 && ADDS && defined(ADD_FLOAT)
      ADD_FLOAT(y + target, x[at[0]]);
#elif WAY == 1 && T_BYTES == 4
      SWAP_UNTIL_DONE(u32, keen_swap_if32, y + target, keen_float_bits(combine(keen_bits_float(old), x[at[0]])))
#elif WAY == 1 && T_IS_REAL
      SWAP_UNTIL_DONE(u64, keen_swap_if64, y + target, keen_double_bits(combine(keen_bits_double(old), x[at[0]])))
#elif WAY == 1
      SWAP_UNTIL_DONE(u64, keen_swap_if64, y + target, (u64)combine((T)old, x[at[0]]))
#elif WAY == 2
      SWAP_UNTIL_DONE(u64, keen_swap_if64, claims + (by_place ? (Index)place : target), old > (u64)at[3] ? old : (u64)at[3])
#else
      if (claims[by_place ? (Index)place : target] == at[3]) y[target] = x[at[0]];
#endif
    }
  }
)"};

/// How a scatter copes with indices that repeat. The template has these numbers.
enum Way : uint8_t {
  /// A thread takes each line along the indexed dimension.
  kInOrder = 0,
  kAtomic = 1,
  /// So that the last one wins, one launch finds the last position for each target, and one more
  /// writes.
  kClaim = 2,
  kIfClaimed = 3,
};

/// Of the target a and the source b. Assignment is null.
using Fold = const char*;
constexpr char kAdd[] = "PLUS(a, b)";
constexpr char kMultiply[] = "TIMES(a, b)";
constexpr char kMax[] = "b > a || b != b ? b : a";
constexpr char kMin[] = "b < a || b != b ? b : a";

struct Indexing {
  const char* op;
  int64_t dim;
  /// With the shape of `packed`.
  Tensor index;
  Tensor packed;
  Tensor whole;

  /// For the elements of `packed`, or with other `sizes` some of them.
  Kernel& describe(Kernel& kernel, DimSpan sizes) const {
    std::array<Shape, 4> strides{strides_of(packed), strides_of(index), strides_of(whole),
                                 Shape::filled(sizes.size(), 0)};
    strides[2][dim] = 0;
    strides[3][dim] = 1;
    const Layout layout = Layout::in_memory_order(sizes, strides);
    return kernel.in("index", index)
        .layout("layout", layout)
        .size("count", layout.count())
        .size("bound", size_of(whole, dim))
        .size("stride", stride_of(whole, dim))
        .alarm(kBadIndex, op, dim, size_of(whole, dim));
  }
};

void gather(const Indexing& job) {
  Kernel kernel(kGather);
  job.describe(kernel, sizes_of(job.packed))
      .bits_out("y", job.packed)
      .bits_in("x", job.whole)
      .launch_over(job.packed.numel());
}

/// Whether the index is the same across each slice.
bool is_by_slices(const Indexing& job) {
  for (int64_t dim = 0; dim < job.index.dim(); ++dim) {
    if (dim != job.dim && size_of(job.index, dim) > 1 && stride_of(job.index, dim) != 0)
      return false;
  }
  return true;
}

void launch_scatter(const Indexing& job, Fold fold, Way way, const Tensor& claims = {}) {
  Shape sizes = sizes_of(job.packed);
  const bool by_place = claims.defined() && is_by_slices(job);
  for (int64_t dim = 0; dim < job.packed.dim(); ++dim) {
    if (dim == job.dim ? way == kInOrder : way == kClaim && by_place) sizes[dim] = 1;
  }
  Kernel kernel(kScatter);
  job.describe(kernel, sizes)
      .constant("WAY", way)
      .size("turns", way == kInOrder ? size_of(job.packed, job.dim) : 1)
      .size("source_step", stride_of(job.packed, job.dim))
      .size("index_step", stride_of(job.index, job.dim));
  if (fold != nullptr) {
    kernel.type("T", job.whole.dtype())
        .text("FOLD", fold)
        .constant("ADDS", fold == kAdd)
        .out("y", job.whole)
        .in("x", job.packed);
  } else {
    kernel.bits_out("y", job.whole).bits_in("x", job.packed);
  }
  if (claims.defined()) kernel.out("claims", claims).size("by_place", by_place);
  kernel.launch_over(word(product(sizes)));
}

void scatter(const Indexing& job, Fold fold) {
  constexpr int64_t kShortLine = 8;
  if (job.packed.numel() == 0) return;
  const int64_t length = size_of(job.packed, job.dim);
  const Dtype dtype = job.whole.dtype();
  const Dtype compute = info(dtype).compute;
  if (fold != nullptr && dtype != compute && length > 1) {
    const Indexing wide{job.op, job.dim, job.index, converted(job.packed, compute),
                        converted(job.whole, compute)};
    scatter(wide, fold);
    return copy(job.whole, wide.whole);
  }
  const bool rounds = (fold == kAdd || fold == kMultiply) && is_floating_point(dtype);
  const bool lacks_atomics =
      !running_queue().properties().has_atomic64 && (fold == nullptr || compute != kFloat32);
  if (length <= kShortLine || lacks_atomics || (rounds && is_deterministic()))
    return launch_scatter(job, fold, kInOrder);
  if (fold != nullptr) return launch_scatter(job, fold, kAtomic);
  const Dim targets = is_by_slices(job) ? size_of(job.whole, job.dim)
                                        : extent(sizes_of(job.whole), strides_of(job.whole));
  const Tensor claims = temporary(Shape{targets}, kInt64);
  fill(claims, 0);
  launch_scatter(job, fold, kClaim, claims);
  launch_scatter(job, fold, kIfClaimed, claims);
}

/// x with the `count` dimensions from `dim` as one, if its strides allow that.
Tensor merged(const Tensor& x, int64_t dim, int64_t count) {
  const Shape sizes =
      with_merged(sizes_of(x), dim, count, product(sizes_of(x).subspan(dim, count)));
  const std::optional<Shape> strides = view_strides(sizes_of(x), strides_of(x), sizes);
  return strides ? new_alias(header_of(x), sizes, *strides, 0) : Tensor();
}

/// The vector `index` along `dim` of `packed`.
Tensor across_slices(const Tensor& index, int64_t dim, const Tensor& packed) {
  Shape strides = Shape::filled(packed.dim(), 0);
  strides[dim] = stride_of(index, 0);
  return new_alias(header_of(index), sizes_of(packed), strides, 0);
}

void ravel_kernel(const Launch& launch) {
  const auto& op = attributes_of<RavelOp>(launch);
  const Tensor& y = launch.results[0];
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const Tensor& index = launch.inputs[i];
    Kernel(kRavel)
        .out("y", y)
        .in("index", index)
        .layout("layout", Layout(sizes_of(y), {strides_of(index)}))
        .size("count", y.numel())
        .size("bound", word(op.sizes[i]))
        .size("is_first", i == 0)
        .alarm(kBadIndex, launch.op.name, op.dims[i], word(op.sizes[i]))
        .launch_over(y.numel());
  }
}

void gather_kernel(const Launch& launch) {
  gather({launch.op.name, attributes_of<GatherOp>(launch).dim, launch.inputs[1], launch.results[0],
          launch.inputs[0]});
}

void index_select_kernel(const Launch& launch) {
  const auto& [dim, count] = attributes_of<IndexSelectOp>(launch);
  const Tensor& y = launch.results[0];
  Tensor whole = merged(launch.inputs[0], dim, count);
  if (!whole.defined()) whole = merged(dense(launch.inputs[0]), dim, count);
  gather({launch.op.name, dim, across_slices(launch.inputs[1], dim, y), y, whole});
}

/// The result, with the values of the first input.
const Tensor& target_of(const Launch& launch) {
  if (!launch.results[0].is_same(launch.inputs[0])) copy(launch.results[0], launch.inputs[0]);
  return launch.results[0];
}

template <Fold kFold>
void scatter_kernel(const Launch& launch) {
  scatter({launch.op.name, attributes_of<Scatter>(launch).dim, launch.inputs[1], launch.inputs[2],
           target_of(launch)},
          kFold);
}

void index_put_kernel(const Launch& launch) {
  const auto& [dim, count, accumulate] = attributes_of<IndexPutOp>(launch);
  const Tensor& result = target_of(launch);
  const Tensor& values = launch.inputs[2];
  const Tensor target = merged(result, dim, count).defined() ? result : dense(result);
  scatter({launch.op.name, dim, across_slices(launch.inputs[1], dim, values), values,
           merged(target, dim, count)},
          accumulate ? kAdd : nullptr);
  if (!target.is_same(result)) copy(result, target);
}

[[maybe_unused]] const bool kKernels =
    register_gpu_kernel<RavelOp, ravel_kernel>() &&
    register_gpu_kernel<GatherOp, gather_kernel>() &&
    register_gpu_kernel<IndexSelectOp, index_select_kernel>() &&
    register_gpu_kernel<IndexPutOp, index_put_kernel>() &&
    register_gpu_kernel<ScatterOp, scatter_kernel<nullptr>>() &&
    register_gpu_kernel<ScatterAddOp, scatter_kernel<kAdd>>() &&
    register_gpu_kernel<ScatterProdOp, scatter_kernel<kMultiply>>() &&
    register_gpu_kernel<ScatterMaxOp, scatter_kernel<kMax>>() &&
    register_gpu_kernel<ScatterMinOp, scatter_kernel<kMin>>();

}  // namespace
}  // namespace keen::detail::gpu
