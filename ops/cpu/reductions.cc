// Every reduction is brought to one form: dense memory [outer, length, inner], reduced along the
// middle. Long ones are halved recursively, so a sum's error grows with the logarithm of its
// length.

#include <keen/ops/primitives/reductions.h>

#include <keen/core/pool.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/aids.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/reduction_loops.h>

#include <algorithm>
#include <numeric>
#include <optional>

namespace keen::detail {
namespace {

struct Form {
  Ints order;  ///< Of the input's dimensions in that memory.
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Puts the reduced dimensions last, in their own order. The input may have to be copied for it.
Form reduced_last(const Tensor& x, uint32_t mask) {
  Form form;
  for (const bool reduced : {false, true}) {
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      if (((mask >> dim & 1) != 0) != reduced) continue;
      form.order.push_back(dim);
      (reduced ? form.length : form.outer) *= size_of(x, dim);
    }
  }
  return form;
}

/// The input's own order, if the reduced dimensions are together in it and the others ascend.
std::optional<Form> form_in_place(const Tensor& x, uint32_t mask) {
  Form form{memory_order(strides_of(x))};
  int64_t last_kept = -1;
  for (const int64_t dim : form.order) {
    const int64_t size = size_of(x, dim);
    if (size == 1) continue;
    const bool reduced = (mask >> dim & 1) != 0;
    if (reduced ? form.inner > 1 : dim < last_kept) return std::nullopt;
    if (!reduced) last_kept = dim;
    (reduced ? form.length : form.length > 1 ? form.inner : form.outer) *= size;
  }
  return form;
}

/// The most elements in a short line, and the most such lines in one call.
constexpr int64_t kShortLine = 16;
constexpr int64_t kShortLines = 128;

/// Reduces parts of a tensor in one Form, in the type T.
template <class T>
class Reducer {
 public:
  /// The most columns of `inner` in one call.
  static constexpr int64_t kColumns = 256;

  /// With a producer there is no data, and the Form has one column.
  Reducer(Fold fold, const Form& form, const char* data, Dtype dtype,
          const Producer* producer = nullptr)
      : loops_(fold_loops<T>(fold)),
        producer_(producer),
        form_(form),
        data_(data),
        element_bytes_(static_cast<int64_t>(element_size(dtype))),
        widen_(dtype != kDtypeOf<T> ? converter(kDtypeOf<T>, dtype)
               : form.inner > 1     ? loops_.prepare
                                    : nullptr),
        counts_(fold == Fold::kSum && dtype == kBool) {}

  const FoldLoops<T>& loops() const { return loops_; }

  /// Folds `rows` rows of `columns` elements, starting at the element `first`.
  void reduce(int64_t first, int64_t rows, int64_t columns, T* out) const {
    const int64_t leaf = form_.inner == 1 ? kBlock : widen_ != nullptr ? kBlock / kColumns : 128;
    if (rows <= leaf) return reduce_leaf(first, rows, columns, out);
    const int64_t half = divide_up(rows / 2, leaf) * leaf;
    T halves[2][kColumns];
    reduce(first, half, columns, halves[0]);
    reduce(first + half * form_.inner, rows - half, columns, halves[1]);
    loops_.rows(halves[0], 2, kColumns, columns, out);
  }

  /// The same for a whole line of one column.
  void reduce_line(int64_t first, T* out) const {
    if (widen_ != nullptr || producer_ != nullptr || form_.length > kBlock)
      return reduce(first, form_.length, 1, out);
    *out = loops_.run(direct(first), form_.length);
  }

  /// Folds `count` lines of one column, from the element `first`, side by side in a vector: a short
  /// line would not fill one.
  void reduce_short_lines(int64_t first, int64_t count, T* out) const {
    T lines[kShortLine * kShortLines];
    Converter copy = widen_ != nullptr ? widen_ : loops_.prepare;
    if (copy == nullptr) copy = converter(kDtypeOf<T>, kDtypeOf<T>);
    for (int64_t r = 0; r < form_.length; ++r) {
      copy(lines + r * count, 1, data_ + (first + r * form_.inner) * element_bytes_,
           form_.length * form_.inner, count);
    }
    loops_.rows(lines, form_.length, count, count, out);
  }

  /// The index of the first of `count` elements that is `value`, or NaN.
  int64_t find(int64_t first, int64_t count, T value) const {
    if (widen_ == nullptr) return loops_.find(direct(first), count, value);
    const Scratch<T> wide(count);
    widen_(wide.data(), 1, data_ + first * element_bytes_, 1, count);
    return loops_.find(wide.data(), count, value);
  }

 private:
  static constexpr int64_t kBlock = 2048;

  const T* direct(int64_t first) const { return reinterpret_cast<const T*>(data_) + first; }

  [[gnu::noinline]] void reduce_leaf(int64_t first, int64_t rows, int64_t columns, T* out) const {
    if (counts_ && form_.inner == 1) {
      const auto* flags = reinterpret_cast<const uint8_t*>(data_) + first;
      *out = std::accumulate(flags, flags + rows, uint16_t{0},
                             [](uint16_t count, uint8_t flag) -> uint16_t {
                               return count + std::min<uint8_t>(flag, 1);
                             });
      return;
    }
    T wide[kBlock];
    if (producer_ != nullptr) {
      producer_->make(first, rows, wide);
      *out = loops_.run(wide, rows);
      return;
    }
    const T* x = widen_ == nullptr ? direct(first) : wide;
    if (form_.inner == 1) {
      if (widen_ != nullptr) widen_(wide, 1, data_ + first * element_bytes_, 1, rows);
      *out = loops_.run(x, rows);
      return;
    }
    for (int64_t r = 0; widen_ != nullptr && r < rows; ++r) {
      widen_(wide + r * columns, 1, data_ + (first + r * form_.inner) * element_bytes_, 1, columns);
    }
    loops_.rows(x, rows, widen_ == nullptr ? form_.inner : columns, columns, out);
  }

  FoldLoops<T> loops_;
  const Producer* producer_;
  const Form& form_;
  const char* data_;
  int64_t element_bytes_;
  Converter widen_;
  bool counts_;
};

template <class T>
void reduce_all_short_lines(const Reducer<T>& reducer, const Form& form, const Tensor& result) {
  const Converter narrow = converter(result.dtype(), kDtypeOf<T>);
  parallel_for(form.outer, grain_for(form.length * form.inner), [&](int64_t begin, int64_t end) {
    T totals[kShortLines];
    for (int64_t outer = begin; outer < end; outer += kShortLines) {
      const int64_t count = std::min(kShortLines, end - outer);
      for (int64_t column = 0; column < form.inner; ++column) {
        reducer.reduce_short_lines(outer * form.length * form.inner + column, count, totals);
        narrow(elements<char>(result) + (outer * form.inner + column) * result.element_size(),
               form.inner, totals, 1, count);
      }
    }
  });
}

/// Lines of one column, too many and too short for each to be a task.
template <class T>
void reduce_all_lines(const Reducer<T>& reducer, const Form& form, const Tensor& result) {
  const Converter narrow = converter(result.dtype(), kDtypeOf<T>);
  parallel_for(form.outer, grain_for(form.length + 32), [&](int64_t begin, int64_t end) {
    T totals[kShortLines];
    for (int64_t outer = begin; outer < end; outer += kShortLines) {
      const int64_t count = std::min(kShortLines, end - outer);
      for (int64_t i = 0; i < count; ++i)
        reducer.reduce_line((outer + i) * form.length, totals + i);
      narrow(elements<char>(result) + outer * result.element_size(), 1, totals, 1, count);
    }
  });
}

template <class T>
void reduce_all(Fold fold, const Form& form, const Tensor& x, const Tensor& result,
                const Producer* producer) {
  constexpr int64_t kColumns = Reducer<T>::kColumns;
  const Arranged input(x, form.order);
  const Reducer<T> reducer(fold, form, input.data<char>(), x.dtype(), producer);
  if (form.length <= kShortLine && form.inner < 4 && form.outer >= 8)
    return reduce_all_short_lines(reducer, form, result);
  if (form.inner == 1 && form.outer >= 64 && form.length <= kGrain)
    return reduce_all_lines(reducer, form, result);
  const Converter narrow = converter(result.dtype(), kDtypeOf<T>);
  const int64_t chunks = divide_up(form.inner, kColumns);
  const int64_t tasks = form.outer * chunks;
  const int64_t width = std::min(form.inner, kColumns);

  // With too few results to go round, threads share each one's rows instead.
  const int threads = threads_for(x.numel(), 2 * kGrain);
  const int parts = tasks < threads ? threads_for(form.length, grain_for(width)) : 1;
  const auto run_tasks = [&](int64_t begin, int64_t end) {
    const Scratch<T> partial(parts * width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / chunks;
      const int64_t column = task % chunks * kColumns;
      const int64_t columns = std::min(kColumns, form.inner - column);
      run_parts(parts, [&](int part) {
        const Share rows(form.length, parts, part);
        reducer.reduce((outer * form.length + rows.begin) * form.inner + column,
                       rows.end - rows.begin, columns, &partial[part * width]);
      });
      if (parts > 1) reducer.loops().rows(partial.data(), parts, width, columns, partial.data());
      narrow(elements<char>(result) + (outer * form.inner + column) * result.element_size(), 1,
             partial.data(), 1, columns);
    }
  };
  parallel_for(tasks, parts > 1 ? tasks : 2 * grain_for(form.length * width), run_tasks);
}

template <class T>
void locate_all(Fold fold, const Form& form, const Tensor& x, const Tensor& result) {
  const Arranged input(x, form.order);
  const Reducer<T> reducer(fold, form, input.data<char>(), x.dtype());
  parallel_for(form.outer, grain_for(form.length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T extremum{};
      reducer.reduce(row * form.length, form.length, 1, &extremum);
      elements<int64_t>(result)[row] = reducer.find(row * form.length, form.length, extremum);
    }
  });
}

/// Where the reduced dimensions lie apart, the longest goes first. That leaves little to rearrange.
void reduce(Fold fold, const Tensor& x, uint32_t mask, const Tensor& result,
            const Producer* producer = nullptr) {
  const std::optional<Form> form = form_in_place(x, mask);
  int64_t longest = -1;
  for (int64_t dim = 0; dim < x.dim() && !form; ++dim) {
    if ((mask >> dim & 1) != 0 && (longest < 0 || size_of(x, dim) > size_of(x, longest)))
      longest = dim;
  }
  if (longest >= 0 && size_of(x, longest) > kShortLine &&
      size_of(x, longest) * result.numel() < x.numel()) {
    Shape sizes = sizes_of(x);
    sizes[longest] = 1;
    const Tensor partial = allocate_tensor(sizes, info(x.dtype()).compute);
    reduce(fold, x, 1U << longest, partial);
    const bool sums_terms = fold == Fold::kNansum || fold == Fold::kSquares;
    return reduce(sums_terms ? Fold::kSum : fold, partial, mask, result);
  }
  with_computed_type(x.dtype(), [&]<class T>(T) {
    reduce_all<T>(fold, form ? *form : reduced_last(x, mask), x, result, producer);
  });
}

template <Fold kFold, bool kLocates>
void reduction_kernel(const Launch& launch) {
  const Tensor& x = launch.inputs[0];
  const Tensor& result = launch.results[0];
  if (x.numel() == 0) return fill_elements(result, kFold == Fold::kProduct ? 1 : 0);
  const uint32_t mask = attributes_of<Reduce>(launch).mask(launch.op.name, x.dim());
  if (!kLocates)
    return reduce(kFold, x, mask, result, launch.aids != nullptr ? launch.aids->producer : nullptr);
  with_computed_type(x.dtype(),
                     [&]<class T>(T) { locate_all<T>(kFold, reduced_last(x, mask), x, result); });
}

constexpr Kernel kNansumKernel = &reduction_kernel<Fold::kNansum, false>;
constexpr Kernel kSquaresKernel = &reduction_kernel<Fold::kSquares, false>;

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<SumOp>(&reduction_kernel<Fold::kSum, false>) &&
    register_cpu_kernel<NansumOp>(&by_floating_dtype<kNansumKernel, kNansumKernel>) &&
    register_cpu_kernel<SumSquaresOp>(&by_floating_dtype<kSquaresKernel, kSquaresKernel>) &&
    register_cpu_kernel<ProdOp>(&reduction_kernel<Fold::kProduct, false>) &&
    register_cpu_kernel<AmaxOp>(&reduction_kernel<Fold::kMax, false>) &&
    register_cpu_kernel<AminOp>(&reduction_kernel<Fold::kMin, false>) &&
    register_cpu_kernel<ArgmaxOp>(&reduction_kernel<Fold::kMax, true>) &&
    register_cpu_kernel<ArgminOp>(&reduction_kernel<Fold::kMin, true>);

}  // namespace

bool takes_producer(const Op& op, const void* attributes, const Tensor& input) {
  const std::array<const Op*, 5> folds{&op_of<SumOp>(), &op_of<SumSquaresOp>(), &op_of<ProdOp>(),
                                       &op_of<AmaxOp>(), &op_of<AminOp>()};
  if (std::ranges::count(folds, &op) == 0 || !is_dense(sizes_of(input), strides_of(input)))
    return false;
  const std::optional<Form> form =
      form_in_place(input, static_cast<const Reduce*>(attributes)->mask(op.name, input.dim()));
  // For shorter lines, the calls of the loops would cost more than the memory.
  return form && form->inner == 1 && form->length >= 4 * kShortLine;
}

}  // namespace keen::detail
