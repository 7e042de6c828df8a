// An expression is a polynomial over atoms: symbols, and the quotients, minima and maxima that do
// not simplify. Polynomials are canonical and interned, so equal expressions have equal words and a
// Dim needs no reference count. The table grows with the shape arithmetic that a program's text
// does, and not with the sizes that it meets.

#include <keen/core/dim.h>

#include <keen/core/dim_parts.h>
#include <keen/core/fail.h>
#include <keen/core/symbol.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <map>
#include <mutex>
#include <vector>

namespace keen {
namespace detail {
namespace {

/// Gives equal values equal numbers. An entry never moves or goes away.
template <class T>
class InternTable {
 public:
  static size_t intern(const T& value) {
    InternTable& table = instance();
    const std::scoped_lock lock(table.mutex_);
    // The room comes first, so that no number is given out that at() does not know.
    if (table.values_.size() == table.values_.capacity())
      table.values_.reserve(2 * table.values_.size() + 1);
    const auto [entry, is_new] = table.numbers_.try_emplace(value, table.values_.size());
    if (is_new) table.values_.push_back(&entry->first);
    return entry->second;
  }

  static const T& at(size_t number) {
    InternTable& table = instance();
    const std::scoped_lock lock(table.mutex_);
    return *table.values_[number];
  }

 private:
  static InternTable& instance() {
    static auto* const table = new InternTable;
    return *table;
  }

  std::mutex mutex_;
  std::map<T, size_t> numbers_;
  std::vector<const T*> values_;
};

/// A symbol with the bounds a and b if it has a name, or else `op` on the Dims with those words.
struct Atom {
  std::string name;
  DimOp op;
  int64_t a;
  int64_t b;
  auto operator<=>(const Atom&) const = default;
};

using Monomial = std::vector<size_t>;            // Atoms, sorted, repeated for powers.
using Polynomial = std::map<Monomial, int64_t>;  // No coefficient is zero.

Dim from_word(int64_t word) { return std::bit_cast<Dim>(word); }

Polynomial expand(Dim dim) {
  if (dim.is_symbolic()) return InternTable<Polynomial>::at(word(dim) - INT64_MIN);
  return word(dim) == 0 ? Polynomial{} : Polynomial{{Monomial{}, word(dim)}};
}

Dim collapse(const Polynomial& terms) {
  if (terms.empty()) return 0;
  if (terms.size() == 1 && terms.begin()->first.empty()) return terms.begin()->second;
  return from_word(INT64_MIN + static_cast<int64_t>(InternTable<Polynomial>::intern(terms)));
}

Dim from_atom(const Atom& atom) { return collapse({{{InternTable<Atom>::intern(atom)}, 1}}); }

void add_term(Polynomial& terms, const Monomial& monomial, Dim coefficient) {
  int64_t& total = terms[monomial];
  total = word(total + coefficient);
  if (total == 0) terms.erase(monomial);
}

/// Long doubles hold every int64_t exactly, and their products do not overflow.
struct Bounds {
  long double low;
  long double high;
};

Bounds operator*(Bounds a, Bounds b) {
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Bounds exactly(int64_t value) {
  return {static_cast<long double>(value), static_cast<long double>(value)};
}

Bounds bounds_of(Dim dim);

Bounds bounds_of(const Atom& atom) {
  if (!atom.name.empty()) return {exactly(atom.a).low, exactly(atom.b).high};
  const Bounds a = bounds_of(from_word(atom.a));
  const Bounds b = bounds_of(from_word(atom.b));
  if (atom.op == DimOp::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.op == DimOp::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low < 1) return {exactly(INT64_MIN).low, exactly(INT64_MAX).high};
  const auto [low, high] =
      std::minmax({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  return {__builtin_floorl(low), __builtin_floorl(high)};
}

Bounds bounds_of(Dim dim) {
  Bounds total = exactly(0);
  for (const auto& [monomial, coefficient] : expand(dim)) {
    Bounds term = exactly(coefficient);
    for (const size_t atom : monomial) term = term * bounds_of(InternTable<Atom>::at(atom));
    total = {total.low + term.low, total.high + term.high};
  }
  return total;
}

Dim add(Dim a, Dim b, int64_t sign) {
  Polynomial sum = expand(a);
  for (const auto& [monomial, coefficient] : expand(b)) {
    add_term(sum, monomial, Dim(coefficient) * sign);
  }
  return collapse(sum);
}

Dim multiply(Dim a, Dim b) {
  Polynomial product;
  for (const auto& [left, x] : expand(a)) {
    for (const auto& [right, y] : expand(b)) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      add_term(product, both, Dim(x) * y);
    }
  }
  return collapse(product);
}

/// Takes the exact multiples of `b` out of `a`; what is left becomes an atom.
Dim divide(Dim a, Dim b) {
  if (same(a, b)) return 1;
  const Polynomial divisor = expand(b);
  Polynomial quotient;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : expand(a)) {
    const auto& [atoms, factor] = *divisor.begin();
    if (divisor.size() == 1 && coefficient % factor == 0 &&
        std::ranges::includes(monomial, atoms)) {
      Monomial left;
      std::ranges::set_difference(monomial, atoms, std::back_inserter(left));
      quotient[left] = coefficient / factor;
    } else {
      rest[monomial] = coefficient;
    }
  }
  const Dim remainder = collapse(rest);
  if (rest.empty()) return collapse(quotient);
  if (!remainder.is_symbolic() && !b.is_symbolic()) return collapse(quotient) + remainder / b;
  return collapse(quotient) + from_atom({"", DimOp::kDivide, word(remainder), word(b)});
}

Dim extremum(DimOp op, Dim a, Dim b) {
  if (same(a, b)) return a;
  const bool wants_min = op == DimOp::kMin;
  // Compare the bounds first: subtracting an integer such as INT64_MAX could overflow.
  const Bounds x = bounds_of(a);
  const Bounds y = bounds_of(b);
  if (x.high <= y.low) return wants_min ? a : b;
  if (y.high <= x.low) return wants_min ? b : a;
  const Bounds difference = bounds_of(a - b);
  if (difference.high <= 0) return wants_min ? a : b;
  if (difference.low >= 0) return wants_min ? b : a;
  return from_atom({"", op, std::min(word(a), word(b)), std::max(word(a), word(b))});
}

[[noreturn]] void throw_undecided(Dim a, const char* relation, Dim b) {
  fail(ErrorKind::kTrace, "Dim",
       "whether {} {} {} depends on a dynamic size, and a trace cannot follow both branches; "
       "narrow the size with .min and .max",
       a, relation, b);
}

std::string describe(const Atom& atom) {
  if (!atom.name.empty()) return atom.name;
  const Dim a = from_word(atom.a);
  const Dim b = from_word(atom.b);
  const char* function = atom.op == DimOp::kMin ? "min" : atom.op == DimOp::kMax ? "max" : "div";
  return fmt::format("{}({}, {})", function, a, b);
}

}  // namespace

Dim combine(DimOp op, Dim a, Dim b) {
  if (op == DimOp::kMin || op == DimOp::kMax) return extremum(op, a, b);
  if (op == DimOp::kDivide && same(b, 0)) {
    fail(ErrorKind::kValue, "Dim", "cannot divide the size {} by zero", a);
  }
  if (!a.is_symbolic() && !b.is_symbolic()) {
    if (op != DimOp::kDivide) {
      fail(ErrorKind::kShape, "Dim", "sizes {} and {} are too large: they overflow 64 bits", a, b);
    }
    const bool rounds_up = word(a) % word(b) != 0 && (word(a) < 0) != (word(b) < 0);
    return word(a) / word(b) - (rounds_up ? 1 : 0);
  }
  if (op == DimOp::kMultiply) return multiply(a, b);
  if (op == DimOp::kDivide) return divide(a, b);
  return add(a, b, op == DimOp::kAdd ? 1 : -1);
}

bool known_less_symbolic(Dim a, Dim b) {
  if (!a.is_symbolic() || !b.is_symbolic()) return bounds_of(a).high < bounds_of(b).low;
  return bounds_of(a - b).high < 0;
}

bool less_symbolic(Dim a, Dim b) {
  if (known_less(a, b)) return true;
  if (same(larger(a, b), a)) return false;
  throw_undecided(a, "<", b);
}

bool equal_symbolic(Dim a, Dim b) {
  if (same(a, b)) return true;
  if (known_less(a, b) || known_less(b, a)) return false;
  throw_undecided(a, "==", b);
}

void throw_symbolic(Dim dim) {
  fail(ErrorKind::kTrace, "size",
       "the size {} is dynamic in this trace and has no one value; use sym_size(), which gives a "
       "Dim",
       dim);
}

std::optional<DimParts> take_apart(Dim dim) {
  if (!dim.is_symbolic()) return std::nullopt;
  const Polynomial terms = expand(dim);
  const auto& [atoms, coefficient] = *terms.begin();
  if (terms.size() > 1) {
    const Dim first = collapse({*terms.begin()});
    return DimParts{DimOp::kAdd, dim - first, first};
  }
  if (coefficient != 1) return DimParts{DimOp::kMultiply, collapse({{atoms, 1}}), coefficient};
  const Atom& atom = InternTable<Atom>::at(atoms[0]);
  if (atoms.size() > 1)
    return DimParts{DimOp::kMultiply, from_atom(atom),
                    collapse({{{atoms.begin() + 1, atoms.end()}, 1}})};
  if (!atom.name.empty()) return std::nullopt;
  return DimParts{atom.op, from_word(atom.a), from_word(atom.b)};
}

Dim symbol(std::string_view name, int64_t min, int64_t max) {
  return min == max ? Dim(min) : from_atom({std::string(name), DimOp::kAdd, min, max});
}

Dim substitute(Dim dim, std::span<const Binding> bindings) {
  if (!dim.is_symbolic()) return dim;
  const auto value_of = [&](const Atom& atom) {
    if (atom.name.empty()) {
      return combine(atom.op, substitute(from_word(atom.a), bindings),
                     substitute(from_word(atom.b), bindings));
    }
    const Dim self = from_atom(atom);
    const auto found =
        std::ranges::find_if(bindings, [&](const Binding& b) { return same(b.symbol, self); });
    return found == bindings.end() ? self : found->value;
  };
  Dim total = 0;
  for (const auto& [monomial, coefficient] : expand(dim)) {
    Dim term = coefficient;
    for (const size_t atom : monomial) term *= value_of(InternTable<Atom>::at(atom));
    total += term;
  }
  return total;
}

}  // namespace detail

std::string to_string(Dim dim) {
  if (!dim.is_symbolic()) return std::to_string(dim.value());
  const detail::Polynomial terms = detail::expand(dim);
  std::string text;
  for (const auto& [monomial, coefficient] : std::vector(terms.rbegin(), terms.rend())) {
    const int64_t magnitude = coefficient < 0 ? -coefficient : coefficient;
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text += '-';
    std::string product = magnitude != 1 || monomial.empty() ? std::to_string(magnitude) : "";
    for (const size_t atom : monomial) {
      if (!product.empty()) product += '*';
      product += detail::describe(detail::InternTable<detail::Atom>::at(atom));
    }
    text += product;
  }
  return text;
}

}  // namespace keen
