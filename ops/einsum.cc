#include <keen/ops/einsum.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/contraction_order.h>
#include <keen/ops/elementwise.h>

#include <algorithm>

namespace keen {
namespace {

using detail::fail;
using detail::kLabelCount;
using detail::LabelSet;
using detail::same;

constexpr const char* kOp = "einsum";
/// A to Z, then a to z. From here on, labels count an ellipsis's dimensions from its last.
constexpr int64_t kLetters = 52;
constexpr int64_t kEllipsis = -1;
/// Finding an order takes time in the cube of their number.
constexpr size_t kMostOperands = 256;

std::string name_of(int64_t label) {
  if (label >= kLetters) return "a dimension of ...";
  return {static_cast<char>(label < 26 ? 'A' + label : 'a' + label - 26)};
}

std::vector<int64_t> parse_labels(std::string_view text) {
  std::vector<int64_t> labels;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter >= 'A' && letter <= 'Z') {
      labels.push_back(letter - 'A');
    } else if (letter >= 'a' && letter <= 'z') {
      labels.push_back(letter - 'a' + 26);
    } else if (text.substr(i).starts_with("...") && std::ranges::count(labels, kEllipsis) == 0) {
      labels.push_back(kEllipsis);
      i += 2;
    } else if (letter != ' ') {
      fail(ErrorKind::kValue, kOp, R"("{}" may have only letters and one "...")", text);
    }
  }
  return labels;
}

Ints with_ellipsis_of(const std::vector<int64_t>& labels, int64_t count) {
  Ints all;
  for (const int64_t label : labels) {
    if (label != kEllipsis) all.push_back(label);
    for (int64_t i = label == kEllipsis ? count : 0; i-- > 0;) all.push_back(kLetters + i);
  }
  return all;
}

/// A tensor with a label for each dimension.
struct Labelled {
  Tensor tensor;
  Ints labels;

  int64_t dim_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  LabelSet set() const {
    LabelSet all;
    for (const int64_t label : labels) all.set(label);
    return all;
  }

  /// Its labels that are in `wanted`, in its own order.
  Ints among(const LabelSet& wanted) const {
    Ints found;
    for (const int64_t label : labels) {
      if (wanted[label]) found.push_back(label);
    }
    return found;
  }

  void take_diagonals() {
    for (size_t i = 1; i < labels.size(); ++i) {
      const int64_t label = labels[i];
      const int64_t first = dim_of(label);
      if (first == static_cast<int64_t>(i)) continue;
      if (!same(tensor.sym_size(first), tensor.sym_size(i))) {
        fail(ErrorKind::kShape, kOp, "{} is repeated in one operand, with the sizes {} and {}",
             name_of(label), tensor.sym_size(first), tensor.sym_size(i));
      }
      tensor = tensor.diagonal(0, first, i).movedim(-1, first);
      labels.erase(i--);
    }
  }

  /// A size of 1 is dropped as a view, so that it keeps its dtype.
  void sum_all_but(const LabelSet& kept) {
    Ints dims;
    for (const int64_t label : among(~kept)) dims.push_back(dim_of(label));
    const bool adds =
        std::ranges::any_of(dims, [&](int64_t dim) { return !same(tensor.sym_size(dim), 1); });
    if (!dims.empty()) tensor = adds ? tensor.sum(dims).to(tensor.dtype()) : tensor.squeeze(dims);
    labels = among(kept);
  }

  /// One dimension for each group of labels.
  Tensor grouped(std::initializer_list<Ints> groups) const {
    Ints order;
    Shape shape;
    for (const Ints& group : groups) {
      shape.push_back(1);
      for (const int64_t label : group) {
        order.push_back(dim_of(label));
        shape.back() *= tensor.sym_size(order.back());
      }
    }
    return detail::reshaped(tensor.permute(order), shape);
  }
};

/// The product, summed over the labels that are not `kept`, all of which both have.
Labelled contract(const Labelled& a, const Labelled& b, const LabelSet& kept) {
  const Ints batch = a.among(b.set() & kept);
  const Ints inner = a.among(b.set() & ~kept);
  const Ints rows = a.among(~b.set());
  const Ints columns = b.among(~a.set());
  Labelled result;
  Shape shape;
  for (const Ints* group : {&batch, &rows, &columns}) {
    const Labelled& owner = group == &columns ? b : a;
    for (const int64_t label : *group) {
      result.labels.push_back(label);
      shape.push_back(owner.tensor.sym_size(owner.dim_of(label)));
    }
  }
  const Tensor left = a.grouped({batch, rows, inner});
  const Tensor right = b.grouped({batch, inner, columns});
  result.tensor = detail::reshaped(inner.empty() ? left * right : left.bmm(right), shape);
  return result;
}

Tensor sum_of_products(std::vector<Labelled> terms, const Ints& output) {
  std::vector<Dim> sizes(kLabelCount, 1);
  for (Labelled& term : terms) {
    term.take_diagonals();
    for (const int64_t label : term.labels) {
      const Dim size = term.tensor.sym_size(term.dim_of(label));
      if (same(sizes[label], 1)) sizes[label] = size;
      if (!same(size, 1) && !same(size, sizes[label]))
        fail(ErrorKind::kShape, kOp, "{} has the sizes {} and {}", name_of(label), sizes[label],
             size);
    }
  }
  // An operand that broadcasts along a label is constant along it, and need not have it.
  for (Labelled& term : terms) {
    LabelSet whole;
    for (const int64_t label : term.labels)
      whole[label] = same(term.tensor.sym_size(term.dim_of(label)), sizes[label]);
    term.sum_all_but(whole);
  }

  const LabelSet in_output = Labelled{{}, output}.set();
  const auto needed_beside = [&](size_t a, size_t b) {
    LabelSet needed = in_output;
    for (size_t i = 0; i < terms.size(); ++i)
      needed |= i == a || i == b ? LabelSet() : terms[i].set();
    return needed;
  };
  std::vector<LabelSet> sets;
  sets.reserve(terms.size());
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i].sum_all_but(needed_beside(i, i));
    sets.push_back(terms[i].set());
  }
  // A dynamic size is taken for a middling one. That can cost time, but cannot change the result.
  std::vector<double> estimates(kLabelCount);
  std::ranges::transform(sizes, estimates.begin(),
                         [](Dim size) { return size.is_symbolic() ? 64 : size.value(); });
  for (const auto& [a, b] : detail::contraction_order(sets, in_output, estimates)) {
    terms.push_back(contract(terms[a], terms[b], needed_beside(a, b)));
    terms[a] = terms[b] = Labelled();
  }
  Ints order;
  for (const int64_t label : output) order.push_back(terms.back().dim_of(label));
  return terms.back().tensor.permute(order);
}

/// sum_of_products() in the dtype that the operands are computed in.
Tensor rounded_once(std::vector<Labelled> terms, const Ints& output) {
  const Tensor first = terms[0].tensor;
  Dtype dtype = first.dtype();
  for (const Labelled& term : terms) dtype = promote_types(dtype, term.tensor.dtype());
  // With no product it is a sum(), which makes integers wide.
  if (terms.size() == 1 && !is_floating_point(dtype) && terms[0].set().count() > output.size())
    dtype = kInt64;
  for (Labelled& term : terms)
    term.tensor = term.tensor.to(terms.size() > 1 ? detail::without_narrowing(dtype) : dtype);
  const Tensor result = sum_of_products(std::move(terms), output).to(dtype);
  return result.is_alias_of(first) ? result : detail::as_new(result);
}

Ints output_labels(std::optional<std::string_view> text, const std::vector<Labelled>& terms) {
  std::vector<int64_t> uses(kLabelCount);
  for (const Labelled& term : terms) {
    for (const int64_t label : term.labels) ++uses[label];
  }
  std::vector<int64_t> labels = text ? parse_labels(*text) : std::vector{kEllipsis};
  for (int64_t label = 0; label < kLetters && !text; ++label) {
    if (uses[label] == 1) labels.push_back(label);
  }
  const Ints output = with_ellipsis_of(
      labels,
      std::count_if(uses.begin() + kLetters, uses.end(), [](int64_t count) { return count > 0; }));
  for (const int64_t label : output) {
    if (uses[label] == 0)
      fail(ErrorKind::kValue, kOp, "the result has {}, which no operand has", name_of(label));
    if (std::ranges::count(output, label) > 1)
      fail(ErrorKind::kValue, kOp, "the result has {} twice", name_of(label));
  }
  return output;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  if (detail::autocasts()) {
    std::vector<Tensor> narrow = operands;
    for (Tensor& operand : narrow) operand = detail::autocast_narrow(operand);
    const detail::Uncast uncast;
    return einsum(equation, narrow);
  }
  return detail::as_op(kOp, [&] {
    if (operands.size() > kMostOperands) {
      fail(ErrorKind::kValue, kOp, "{} operands are too many: the limit is {}", operands.size(),
           kMostOperands);
    }
    const size_t arrow = equation.find("->");
    std::string_view inputs = equation.substr(0, arrow);
    if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
      fail(ErrorKind::kValue, kOp, R"("{}" is for {} operands, but there are {})", equation,
           std::ranges::count(inputs, ',') + 1, operands.size());
    }
    std::vector<Labelled> terms;
    for (const Tensor& operand : operands) {
      const std::string_view text = inputs.substr(0, inputs.find(','));
      inputs.remove_prefix(std::min(inputs.size(), text.size() + 1));
      const std::vector<int64_t> labels = parse_labels(text);
      const int64_t ellipses = std::ranges::count(labels, kEllipsis);
      const int64_t unnamed = operand.dim() - (std::ssize(labels) - ellipses);
      if (unnamed < 0 || (unnamed > 0 && ellipses == 0)) {
        fail(ErrorKind::kShape, kOp,
             R"("{}" does not name the dimensions of operand {}, whose shape is {})", text,
             terms.size(), operand.sym_sizes());
      }
      terms.push_back({operand, with_ellipsis_of(labels, unnamed)});
    }
    const Ints output = output_labels(
        arrow == std::string_view::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)),
        terms);
    return rounded_once(std::move(terms), output);
  });
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Ints& dims_a, const Ints& dims_b) {
  constexpr const char* kName = "tensordot";
  if (detail::autocasts()) {
    return detail::promoting(
        [&](const Tensor& x, const Tensor& y) { return tensordot(x, y, dims_a, dims_b); }, a, b);
  }
  return detail::as_op(kName, [&] {
    if (dims_a.size() != dims_b.size())
      fail(ErrorKind::kValue, kName, "expected as many dimensions of each, but got {} and {}",
           dims_a, dims_b);
    detail::check_same_dtype(kName, a, b);
    const uint32_t summed_a = detail::dimension_mask(kName, dims_a, a.dim());
    const uint32_t summed_b = detail::dimension_mask(kName, dims_b, b.dim());
    std::vector<Labelled> terms{{a, {}}, {b, {}}};
    Ints output;
    for (int64_t label = 0; label < a.dim() + b.dim(); ++label) {
      const bool of_a = label < a.dim();
      terms[of_a ? 0 : 1].labels.push_back(label);
      if (((of_a ? summed_a >> label : summed_b >> (label - a.dim())) & 1) == 0)
        output.push_back(label);
    }
    for (size_t i = 0; i < dims_a.size(); ++i) {
      terms[1].labels[detail::dimension_index(kName, detail::header_of(b), dims_b[i])] =
          detail::dimension_index(kName, detail::header_of(a), dims_a[i]);
    }
    return rounded_once(std::move(terms), output);
  });
}

}  // namespace keen
