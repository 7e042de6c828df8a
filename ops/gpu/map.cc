#include <keen/ops/gpu/map.h>

#include <keen/core/geometry.h>
#include <keen/ops/gpu/arrays.h>

#include <algorithm>

namespace keen::detail::gpu {
namespace {

// A thread takes LANES neighbouring elements at a time, of which `filled` exist.
constexpr Template kMap{"map", R"(
#define FETCH_NUMBER(x, at) UNROLL for (int l = 0; l < LANES; ++l) x##_lanes[l] = (T)x;
#define FETCH_REPEATED(x, at) UNROLL for (int l = 0; l < LANES; ++l) x##_lanes[l] = (T)GET(x, at);
// The lanes are widened only after the branch: ROCm 6.3's compiler aborts on eight of 64 bits there.
#define FETCH_VECTOR(x, at)                                                                  \
  VECTOR(x) x##_stored;                                                                      \
  if (filled == LANES) {                                                                     \
    x##_stored = LOAD(x, at);                                                                \
  } else {                                                                                   \
    UNROLL for (int l = 0; l < LANES; ++l) x##_stored.lane[l] = x[at + (l < filled ? l : 0)]; \
  }                                                                                          \
  UNROLL for (int l = 0; l < LANES; ++l) x##_lanes[l] = (T)DECODE(x, x##_stored.lane[l]);
#define FETCH_NOTHING(x, at) UNROLL for (int l = 0; l < LANES; ++l) x##_lanes[l] = 0;
)",
                        R"(
  FOR_EACH(i, (count + LANES - 1) / LANES) {
#if STRIDED
    LOCATE(at, layout, i)
    const int filled = LANES;
#define AT(array, is_vector) at[array]
#else
    const int filled = count - i * LANES < LANES ? (int)(count - i * LANES) : LANES;
#define AT(array, is_vector) ((is_vector) ? i * LANES : 0)
#endif
    T a_lanes[LANES], b_lanes[LANES], c_lanes[LANES];
    FETCH_A(a, AT(1, VECTORS & 1))
    FETCH_B(b, AT(2, VECTORS & 2))
    FETCH_C(c, AT(3, VECTORS & 4))
    VECTOR(y) results;
    UNROLL for (int l = 0; l < LANES; ++l) {
#ifdef CHECK
      CHECK(a_lanes[l], b_lanes[l]);
#endif
      const T value = RESULT(a_lanes[l], b_lanes[l], c_lanes[l]);
      results.lane[l] = ENCODE(y, value);
    }
    if (filled == LANES) {
      STORE(y, AT(0, 1), results);
    } else {
      UNROLL for (int l = 0; l < LANES; ++l) {
        if (l < filled) y[AT(0, 1) + l] = results.lane[l];
      }
    }
  }
)"};

constexpr size_t kMostOperands = 3;
constexpr const char* kNames[] = {"a", "b", "c"};
constexpr const char* kFetches[] = {"FETCH_A", "FETCH_B", "FETCH_C"};

using Arrays = std::array<const Tensor*, kMostOperands + 1>;

/// How many elements a thread can take at once: 16 bytes of the widest array, or else 1.
int64_t lanes_for(const Layout& layout, const Arrays& arrays) {
  int64_t widest = 2;
  for (const Tensor* array : arrays)
    widest = std::max(widest, array != nullptr ? array->element_size() : 0);
  const int64_t lanes = 16 / widest;
  const std::span dimensions = layout.dimensions();
  if (dimensions.size() > 1 && dimensions[0].size % lanes != 0) return 1;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const int64_t step = dimensions[0].strides[i];
    if (arrays[i] == nullptr || (step == 0 && (i > 0 || layout.count() > 1))) continue;
    if ((step != 1 && layout.count() > 1) ||
        !is_aligned(*arrays[i], lanes * arrays[i]->element_size()))
      return 1;
    for (const Layout::Dimension& outer : dimensions.subspan(1)) {
      if (outer.strides[i] % lanes != 0) return 1;
    }
  }
  return lanes;
}

}  // namespace

const Template& map_template() { return kMap; }

void launch_map(Kernel& kernel, const Tensor& result, std::span<const MapOperand> operands,
                const MapOptions& options) {
  if (result.numel() == 0) return;
  const DimSpan sizes = sizes_of(result);
  Arrays arrays{&result};
  std::array<Shape, kMostOperands + 1> strides;
  strides[0] = strides_of(result);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor* x = arrays[i + 1] = operands[i].array;
    strides[i + 1] = x != nullptr ? broadcast_strides(sizes_of(*x), strides_of(*x), sizes)
                                  : Shape::filled(sizes.size(), 0);
  }
  Layout layout = Layout::in_memory_order(sizes, std::span(strides).first(operands.size() + 1));
  const int64_t lanes = lanes_for(layout, arrays);
  const bool is_strided = lanes == 1 || layout.dimensions().size() > 1;

  options.as_bits ? kernel.bits_out("y", result) : kernel.out("y", result);
  int vectors = 0;
  for (size_t i = 0; i < kMostOperands; ++i) {
    const Tensor* x = arrays[i + 1];
    if (x == nullptr) {
      kernel.text(kFetches[i], i < operands.size() ? "FETCH_NUMBER" : "FETCH_NOTHING");
      if (i < operands.size()) kernel.number(kNames[i], operands[i].number, options.numbers);
      continue;
    }
    // A single element counts as a vector's start, so that it needs no kernel of its own.
    const bool is_vector =
        lanes == 1 || layout.dimensions()[0].strides[i + 1] != 0 || layout.count() == 1;
    vectors |= static_cast<int>(is_vector) << i;
    kernel.text(kFetches[i], is_vector ? "FETCH_VECTOR" : "FETCH_REPEATED");
    options.as_bits ? kernel.bits_in(kNames[i], *x) : kernel.in(kNames[i], *x);
  }
  kernel.constant("LANES", lanes)
      .constant("STRIDED", is_strided)
      .constant("VECTORS", vectors)
      .size("count", layout.count());
  const int64_t items = divide_up(layout.count(), lanes);
  if (is_strided) {
    layout.group(lanes);
    kernel.layout("layout", layout);
  }
  kernel.launch_over(items);
}

}  // namespace keen::detail::gpu
