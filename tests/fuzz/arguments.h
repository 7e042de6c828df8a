#pragma once

#include "tests/fuzz/targets.h"

namespace keen::fuzz {

/// The arguments of one call, chosen by bytes. Past their end, each is the plainest of its kind.
class Arguments {
 public:
  Arguments(std::string_view bytes, const Tensors& pool) : bytes_(bytes), pool_(pool) {}

  size_t below(size_t count);
  bool flag() { return shown(below(2) == 1); }
  /// Mostly small, and else so large that no memory could be had for it.
  int64_t integer();
  /// The same, but mostly from 1 to 4.
  int64_t count();
  /// The same, but mostly from -2 to 2.
  int64_t dim();
  double real();
  Scalar scalar() { return flag() ? Scalar(integer()) : Scalar(real()); }
  Dtype dtype();
  Ints integers() { return list<Ints>(&Arguments::integer); }
  Ints dims() { return list<Ints>(&Arguments::dim); }
  Shape shape() { return list<Shape>(&Arguments::count); }
  Size2 pair() { return {count(), count()}; }
  Size2 margins() { return {dim(), dim()}; }
  std::optional<int64_t> maybe(int64_t value) {
    return flag() ? std::optional(value) : std::nullopt;
  }
  const char* one_of(std::initializer_list<const char*> names) {
    return shown(names.begin()[below(names.size())]);
  }
  /// The latest result, or an earlier one.
  const Tensor& tensor();
  Tensor maybe_tensor() { return flag() ? tensor() : Tensor(); }
  Tensors tensors();
  std::vector<TensorIndex> subscripts();

 private:
  template <class T>
  static T shown(T value) {
    if (is_verbose()) fmt::print(stderr, " {}", value);
    return value;
  }

  template <class List>
  List list(int64_t (Arguments::*draw)()) {
    List values;
    for (size_t left = shown((below(6) + 1) % 6); left > 0; --left)
      values.push_back((this->*draw)());
    return values;
  }

  std::string_view bytes_;
  const Tensors& pool_;
};

struct Function {
  const char* text;
  Tensors (*call)(Arguments& a);
};

/// Public functions, with every argument drawn.
const std::vector<Function>& functions();

}  // namespace keen::fuzz
