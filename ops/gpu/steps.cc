#include <keen/ops/gpu/steps.h>

#include <fmt/ranges.h>
#include <keen/core/geometry.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/formulas.h>
#include <keen/ops/gpu/matmul.h>
#include <keen/ops/gpu/recurrent.h>
#include <keen/ops/gpu/updates.h>
#include <keen/ops/primitives/copies.h>
#include <keen/ops/primitives/creation.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/normalization.h>
#include <keen/ops/primitives/reductions.h>
#include <keen/ops/primitives/softmax.h>

#include <numeric>

namespace keen::detail::gpu {
namespace {

Extents extents_of(DimSpan dims) {
  Extents numbers(dims.size());
  std::ranges::transform(dims, numbers.begin(), [](Dim dim) { return word(dim); });
  return numbers;
}

Extents row_major(const Extents& sizes, int64_t innermost = 1) {
  Extents strides(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0; innermost *= sizes[dim]) strides[dim] = innermost;
  return strides;
}

Extents sizes_in(const Located& x) { return extents_of(sizes_of(x.tensor)); }
Place place_of(const Located& x) { return {x.array, x.offset, extents_of(strides_of(x.tensor))}; }

Place broadcast(const Located& x, const Located& to) {
  return {
      x.array, x.offset,
      extents_of(broadcast_strides(sizes_of(x.tensor), strides_of(x.tensor), sizes_of(to.tensor)))};
}

/// "x2, x3, x4".
std::string listed(char letter, int64_t first, int64_t count) {
  std::vector<std::string> names(count);
  for (int64_t i = 0; i < count; ++i) names[i] = fmt::format("{}{}", letter, first + i);
  return fmt::format("{}", fmt::join(names, ", "));
}

/// A tensor as lines along its last dimensions, with a number or two for each line in another
/// array.
struct Lines {
  Lines(const Located& x, size_t inner_rank)
      : all(sizes_in(x)),
        outer(all.begin(), all.end() - static_cast<ptrdiff_t>(inner_rank)),
        inner(all.end() - static_cast<ptrdiff_t>(inner_rank), all.end()) {}

  /// For a step over the lines. `pitch` is how many numbers each has.
  Place per_line(size_t array, int64_t offset = 0, int64_t pitch = 1) const {
    return {array, offset, row_major(outer, pitch)};
  }
  /// The same number for a step over all elements.
  Place spread(Place place) const {
    place.strides.resize(all.size());
    return place;
  }
  Step fold(std::vector<Place> reads, Place result, const char* start, std::string fold,
            std::string source) const {
    return {.sizes = outer,
            .reads = std::move(reads),
            .writes = {std::move(result)},
            .source = std::move(source),
            .inner = inner,
            .folded = 1,
            .start = start,
            .fold = std::move(fold)};
  }

  Extents all;
  Extents outer;
  Extents inner;
};

class Lowering {
 public:
  Lowering(const Op& op, const void* attributes, std::span<const Located> inputs,
           std::span<const Located> results, size_t first_temporary)
      : op_(op),
        attributes_(attributes),
        x_(inputs),
        y_(results),
        first_temporary_(first_temporary) {}

  std::optional<Lowered> run() && {
    const Tensor& model =
        y_.empty() ? x_[x_.size() > kFirstMember ? kFirstMember : 0].tensor : y_[0].tensor;
    made_.type = info(model.dtype()).compute;
    if (!add_steps() || !is_floating_point(made_.type)) return std::nullopt;
    return std::move(made_);
  }

 private:
  template <class Def>
  const Def* as() const {
    return &op_ == &op_of<Def>() ? static_cast<const Def*>(attributes_) : nullptr;
  }

  bool add_steps() {
    if (op_.infer == &infer_elementwise) return elementwise();
    if (as<CloneOp>() != nullptr || as<CopyOp>() != nullptr) return copy();
    if (as<EmptyOp>() != nullptr) return true;
    if (const auto* op = as<FullOp>()) return full(*op);
    if (const auto* op = as<CatOp>()) return cat(*op);
    if (const auto* op = as<MatmulOp>()) return matmul(*op);
    if (const auto* op = as<SumOp>()) return reduce(*op, "0", "total += x0;");
    if (const auto* op = as<SumSquaresOp>())
      return reduce(*op, "0", "total += x0 * x0;", "total += x0;");
    if (const auto* op = as<ProdOp>()) return reduce(*op, "1", "total *= x0;");
    if (const auto* op = as<AmaxOp>())
      return reduce(*op, "T_LOWEST", "total = total > x0 || total != total ? total : x0;");
    if (const auto* op = as<AminOp>())
      return reduce(*op, "T_HIGHEST", "total = total < x0 || total != total ? total : x0;");
    if (as<SoftmaxOp>() != nullptr) return softmax("1 / total", "exp(x0 - x1) * x2");
    if (as<LogSoftmaxOp>() != nullptr) return softmax("log(total)", "(x0 - x1) - x2");
    if (const auto* op = as<LayerNormOp>()) return layer_norm(*op);
    if (const auto* op = as<RecurrentOp>()) return recurrent(*op);
    if (const UpdateRule* rule = update_rule_of(op_)) return update(rule->moments(attributes_));
    return false;
  }

  bool add(Step step) {
    made_.steps.push_back(std::move(step));
    return true;
  }
  /// A long fold goes in two stages, so that more threads share it. `join` adds up the first's
  /// results.
  bool add_fold(Step step, const char* join = "total += x0;") {
    constexpr int64_t kParts = 16;
    if (count_of(step.inner) < 8 * kParts || step.inner.back() % kParts != 0) return add(step);
    Step first = step;
    first.sizes.push_back(kParts);
    first.inner.back() /= kParts;
    Extents& strides = first.reads[0].strides;
    const int64_t step_of_part = std::exchange(strides.back(), strides.back() * kParts);
    strides.insert(strides.begin() + std::ssize(step.sizes), step_of_part);
    for (Place& other : std::span(first.reads).subspan(1)) other.strides.push_back(0);
    first.writes = {{temporary(), 0, row_major(first.sizes)}};
    first.source = "y0 = total;";
    step.reads[0] = first.writes[0];
    step.inner = {kParts};
    step.fold = join;
    add(std::move(first));
    return add(std::move(step));
  }
  size_t temporary() { return first_temporary_ + made_.temporaries++; }

  /// A source has no way to spell some numbers but by their bits.
  std::string literal(Scalar value) const {
    const auto bits = static_cast<uint64_t>(bits_of(value, made_.type));
    return made_.type == kFloat64 ? fmt::format("keen_bits_double(((u64){}u << 32) + {}u)",
                                                bits >> 32, static_cast<uint32_t>(bits))
                                  : fmt::format("keen_bits_float({}u)", bits);
  }

  bool elementwise() {
    const auto& op = static_cast<const ElementwiseOp&>(op_);
    std::vector<const Tensor*> tensors(x_.size());
    std::ranges::transform(x_, tensors.begin(), [](const Located& x) { return &x.tensor; });
    const Dtype common = operand_dtype(op, Inputs(tensors));
    const bool compares = op.rule == DtypeRule::kPredicate;
    if (made_.type != info(common).compute && !compares) return false;
    made_.type = info(common).compute;
    Body body;
    Step step{sizes_in(y_[0]), {}, {place_of(y_[0])}, {}};
    std::vector<Term> operands(kMaxOperands, Term(0.0));
    for (size_t i = 0; i < x_.size(); ++i) {
      step.reads.push_back(broadcast(x_[i], y_[0]));
      operands[i] = {&body, rounded(fmt::format("x{}", i), compares ? common : made_.type)};
    }
    const Term value = write_formula(op, operands.data());
    step.source = fmt::format("{}y0 = {};", body.text(), value.text());
    return add(std::move(step));
  }

  bool copy() {
    return add({sizes_in(y_[0]), {broadcast(x_.back(), y_[0])}, {place_of(y_[0])}, "y0 = x0;"});
  }

  bool full(const FullOp& op) {
    if (!is_floating_point(made_.type)) return false;
    // By way of its own dtype, so that it is rounded once.
    const Scalar stored = with_type(op.dtype, [&]<class T>(T) { return Scalar(op.value.to<T>()); });
    return add({sizes_in(y_[0]), {}, {place_of(y_[0])}, fmt::format("y0 = {};", literal(stored))});
  }

  bool cat(const CatOp& op) {
    made_.launches = std::ssize(x_);
    Place to = place_of(y_[0]);
    for (const Located& part : x_) {
      add({sizes_in(part), {place_of(part)}, {to}, "y0 = x0;"});
      to.offset += size_of(part.tensor, op.dim) * to.strides[op.dim];
    }
    return true;
  }

  /// Its first three sizes are batches, rows and columns.
  static Step product(Extents sizes, int64_t k, Place a, Place b, Place c) {
    return {.sizes = std::move(sizes),
            .reads = {std::move(a), std::move(b)},
            .writes = {std::move(c)},
            .source = "y0 = total;",
            .inner = {k},
            .folded = 2,
            .start = "0",
            .fold = "total = fma(x0, x1, total);"};
  }

  static void add_bias(Step& step, const Located& bias) {
    step.reads.push_back({bias.array, bias.offset, {0, 0, stride_of(bias.tensor, 0)}});
    step.source = "y0 = total + x2;";
  }

  bool matmul(const MatmulOp& op) {
    const Matrices a(x_[0].tensor, op.transpose_a);
    const Matrices b(x_[1].tensor, op.transpose_b);
    const Matrices c(y_[0].tensor);
    Step step =
        product({c.batches, c.rows, c.columns}, a.columns,
                {x_[0].array, x_[0].offset, {a.batch_stride, a.row_stride, 0, a.column_stride}},
                {x_[1].array, x_[1].offset, {b.batch_stride, 0, b.column_stride, b.row_stride}},
                {y_[0].array, y_[0].offset, {c.batch_stride, c.row_stride, c.column_stride}});
    if (x_.size() == 3) add_bias(step, x_[2]);
    return add(std::move(step));
  }

  /// `join` is as for add_fold(), and by default `fold` again.
  bool reduce(const Reduce& op, const char* start, const char* fold, const char* join = nullptr) {
    const Tensor& x = x_[0].tensor;
    if (info(x.dtype()).compute != made_.type) return false;
    const uint32_t mask = op.mask(op_.name, x.dim());
    Step step{.sizes = {},
              .reads = {{x_[0].array, x_[0].offset}},
              .writes = {{y_[0].array, y_[0].offset}},
              .source = "y0 = total;",
              .folded = 1,
              .start = start,
              .fold = fold};
    Extents inner_strides;
    for (size_t dim = 0, kept = 0; std::cmp_less(dim, x.dim()); ++dim) {
      const bool is_reduced = (mask >> dim & 1) != 0;
      (is_reduced ? step.inner : step.sizes).push_back(size_of(x, dim));
      (is_reduced ? inner_strides : step.reads[0].strides).push_back(stride_of(x, dim));
      if (!is_reduced) step.writes[0].strides.push_back(stride_of(y_[0].tensor, kept));
      if (!is_reduced || op.keepdim) ++kept;
    }
    Extents& strides = step.reads[0].strides;
    strides.insert(strides.end(), inner_strides.begin(), inner_strides.end());
    return add_fold(std::move(step), join != nullptr ? join : fold);
  }

  bool softmax(const char* factor, const char* value) {
    if (x_[0].tensor.dim() == 0) return false;
    constexpr char kLargest[] = "total = fmax(total, x0);";
    const Lines lines(x_[0], 1);
    const Place x = place_of(x_[0]);
    const Place most = lines.per_line(temporary());
    const Place factors = lines.per_line(temporary());
    add_fold(lines.fold({x}, most, "T_LOWEST", kLargest, "y0 = total;"), kLargest);
    add_fold(lines.fold({x, most}, factors, "0", "total += exp(x0 - x1);",
                        fmt::format("y0 = {};", factor)));
    return add({lines.all,
                {x, lines.spread(most), lines.spread(factors)},
                {place_of(y_[0])},
                fmt::format("y0 = {};", value)});
  }

  // The first mean is only a centre, as a sum of large values loses the digits that the variance
  // needs. The deviations from it correct it.
  bool layer_norm(const LayerNormOp& op) {
    if (!x_[1].tensor.is_contiguous() || !x_[2].tensor.is_contiguous()) return false;
    const Lines lines(x_[0], op.rank);
    const Place x = place_of(x_[0]);
    const Place mean = lines.per_line(y_[1].array, y_[1].offset, 2);
    const Place scale = lines.per_line(y_[1].array, y_[1].offset + 1, 2);
    const std::string average = fmt::format("total / (T){}", count_of(lines.inner));
    if (op.centered) {
      const Place centre = lines.per_line(temporary());
      add_fold(lines.fold({x}, centre, "0", "total += x0;", "y0 = " + average + ';'));
      add_fold(
          lines.fold({x, centre}, mean, "0", "total += x0 - x1;", "y0 = x1 + " + average + ';'));
    } else {
      add({lines.outer, {}, {mean}, "y0 = 0;"});
    }
    add_fold(lines.fold({x, mean}, scale, "0", "total = fma(x0 - x1, x0 - x1, total);",
                        fmt::format("y0 = 1 / sqrt({} + {});", average, literal(op.eps))));
    const auto coefficients = [&](const Located& vector) {
      Place place{vector.array, vector.offset, row_major(lines.all)};
      std::fill_n(place.strides.begin(), lines.outer.size(), 0);
      return place;
    };
    return add(
        {lines.all,
         {x, lines.spread(mean), lines.spread(scale), coefficients(x_[1]), coefficients(x_[2])},
         {place_of(y_[0])},
         "y0 = fma((x0 - x1) * x2, x3, x4);"});
  }

  /// The matrix [batch, hidden] that is the `part` along the last dimension of `x[first]`.
  static Place part_of(const Located& x, int64_t first, int64_t part, int64_t hidden) {
    const Extents strides = extents_of(strides_of(x.tensor));
    return {x.array,
            x.offset + first * strides[0] + part * hidden * strides[2],
            {strides[1], strides[2]}};
  }

  /// Writes the outputs, what is kept, and the states.
  static std::string cell_step(const RecurrentOp& op, int64_t t) {
    const int64_t gates = op.gates();
    const int64_t states = op.states();
    std::string source = fmt::format(
        "const T inputs[] = {{{}}}, shares[] = {{{}}};\n"
        "T states[] = {{{}}}, notes[{}] = {{0}};\n"
        "y0 = 0;\nif ({} < x0) {{\n"
        "for (int s = 0; s < {}; ++s) notes[s] = states[s];\n"
        "T* const noted = notes + {};\n{}\ny0 = states[0];\n}}\n",
        listed('x', 1, gates), listed('x', 1 + gates, gates), listed('x', 1 + 2 * gates, states),
        op.kept(), t, states, states, forward_source(op.cell));
    for (int64_t i = 0; i < op.kept(); ++i) source += fmt::format("y{} = notes[{}]; ", 1 + i, i);
    for (int64_t i = 0; i < states; ++i)
      source += fmt::format("y{} = states[{}]; ", 1 + op.kept() + i, i);
    return source;
  }

  bool recurrent(const RecurrentOp& op) {
    constexpr int64_t kMostTurns = 16;
    const int64_t turns = size_of(x_[0].tensor, 0);
    const int64_t batch = size_of(x_[0].tensor, 1);
    const int64_t hidden = size_of(x_[1].tensor, 1);
    const int64_t width = op.gates() * hidden;
    if (turns > kMostTurns) return false;
    made_.launches = 2 + 2 * turns;
    const size_t shares = temporary();
    for (int64_t turn = 0; turn < turns; ++turn) {
      const int64_t t = op.reverse ? turns - 1 - turn : turn;
      const Located& before = turn == 0 ? x_[3] : y_[2];
      const Place h = part_of(before, 0, 0, hidden);
      const Extents weight = place_of(x_[1]).strides;
      Step step = product(
          {1, batch, width}, hidden, {h.array, h.offset, {0, h.strides[0], 0, h.strides[1]}},
          {x_[1].array, x_[1].offset, {0, 0, weight[0], weight[1]}}, {shares, 0, {0, width, 1}});
      add_bias(step, x_[2]);
      add(std::move(step));

      Step cell{{batch, hidden},
                {{x_[4].array, x_[4].offset, {stride_of(x_[4].tensor, 0), 0}}},
                {part_of(y_[0], t, 0, hidden)},
                cell_step(op, t)};
      for (int64_t i = 0; i < op.gates(); ++i) cell.reads.push_back(part_of(x_[0], t, i, hidden));
      for (int64_t i = 0; i < op.gates(); ++i)
        cell.reads.push_back({shares, i * hidden, {width, 1}});
      for (int64_t i = 0; i < op.states(); ++i) cell.reads.push_back(part_of(before, i, 0, hidden));
      for (int64_t i = 0; i < op.kept(); ++i)
        cell.writes.push_back(part_of(y_[1], op.keeps ? t : 0, i, hidden));
      for (int64_t i = 0; i < op.states(); ++i) cell.writes.push_back(part_of(y_[2], i, 0, hidden));
      add(std::move(cell));
    }
    return true;
  }

  bool update(int64_t moments) {
    const size_t members = kFirstMoment + moments;
    if (x_.size() > kFirstMember + kMostInlineUpdates * members) return false;
    for (size_t first = kFirstMember, number = 0; first < x_.size(); first += members, ++number) {
      const Located& parameter = x_[first + kParameter];
      Step step{sizes_in(parameter),
                {place_of(parameter), place_of(x_[first + kGradient])},
                {place_of(parameter)},
                fmt::format("T value = x0, g = x1, moment[3] = {{{}}};\n"
                            "const T step_size = factors.of[{}], correction = factors.of[{}];\n"
                            "{}y0 = value; ",
                            moments > 0 ? listed('x', 2, moments) : "0", 2 * number, 2 * number + 1,
                            kUpdateRule)};
      for (int64_t i = 0; i < moments; ++i) {
        step.reads.push_back(place_of(x_[first + kFirstMoment + i]));
        step.writes.push_back(step.reads.back());
        step.source += fmt::format("y{} = moment[{}]; ", i + 1, i);
      }
      add(std::move(step));
    }
    return true;
  }

  const Op& op_;
  const void* attributes_;
  std::span<const Located> x_;
  std::span<const Located> y_;
  size_t first_temporary_;
  Lowered made_{};
};

/// Calls `visit` with each place of a step.
void for_each_place(Step& step, const auto& visit) {
  std::ranges::for_each(step.reads, visit);
  std::ranges::for_each(step.writes, visit);
}

void erase_dimension(Step& step, size_t dim) {
  step.sizes.erase(step.sizes.begin() + static_cast<ptrdiff_t>(dim));
  for_each_place(step, [&](Place& place) {
    place.strides.erase(place.strides.begin() + static_cast<ptrdiff_t>(dim));
  });
}

}  // namespace

std::optional<Lowered> lower(const Op& op, const void* attributes, std::span<const Located> inputs,
                             std::span<const Located> results, size_t first_temporary) {
  if (inputs.empty() && results.empty()) return std::nullopt;
  return Lowering(op, attributes, inputs, results, first_temporary).run();
}

const char* step_helpers() {
  return R"(
#define PART0(k) inputs[k]
#define PART1(k) shares[k]
#define PART2(k) states[k]
#define PART3(k) noted[k]
)";
}

std::optional<Step> share_of_row(const Step& whole, int64_t rows) {
  Step step = whole;
  for (size_t dim = step.sizes.size(); dim-- > 0;) {
    if (step.sizes[dim] == 1) erase_dimension(step, dim);
  }
  for (int64_t left = rows; left > 1;) {
    if (step.sizes.empty()) return std::nullopt;
    const int64_t taken = std::min(left, step.sizes[0]);
    if (left % taken != 0 || step.sizes[0] % taken != 0) return std::nullopt;
    step.sizes[0] /= taken;
    bool is_even = true;
    for_each_place(step, [&](Place& place) {
      const int64_t stride = place.strides[0] * step.sizes[0];
      is_even = is_even && (left == rows || place.row_stride == stride * taken);
      place.row_stride = stride;
    });
    if (!is_even) return std::nullopt;
    left /= taken;
    if (step.sizes[0] == 1) erase_dimension(step, 0);
  }
  return step;
}

int64_t count_of(const Extents& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

}  // namespace keen::detail::gpu
