#pragma once

// Tests, comparisons, bit operations and selection.

#include <keen/ops/primitives/formula.h>

namespace keen::detail {

struct IsnanOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isnan";
  template <class V>
  static V formula(V x) {
    return one_if(is_nan(x), x);
  }
};

struct IsinfOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isinf";
  template <class V>
  static V formula(V x) {
    return one_if(is_inf(x), x);
  }
};

struct IsfiniteOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isfinite";
  template <class V>
  static V formula(V x) {
    return V(1) - one_if(is_inf(x) | is_nan(x), x);
  }
};

struct IsposinfOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isposinf";
  template <class V>
  static V formula(V x) {
    return one_if(is_inf(x) & (x > V(0)), x);
  }
};

struct IsneginfOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isneginf";
  template <class V>
  static V formula(V x) {
    return one_if(is_inf(x) & (x < V(0)), x);
  }
};

struct SignbitOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "signbit";
  template <class V>
  static V formula(V x) {
    return one_if(copysign(V(1), x) < V(0), x);
  }
};

struct EqOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "eq";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x == y, x);
  }
};

struct NeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "ne";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x != y, x);
  }
};

struct LtOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "lt";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x < y, x);
  }
};

struct LeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "le";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x <= y, x);
  }
};

struct GtOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "gt";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x > y, x);
  }
};

struct GeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "ge";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x >= y, x);
  }
};

struct LogicalNotOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_not";
  template <class V>
  static V formula(V x) {
    return one_if(x == V(0), x);
  }
};

struct LogicalAndOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_and";
  template <class V>
  static V formula(V x, V y) {
    return one_if((x != V(0)) & (y != V(0)), x);
  }
};

struct LogicalOrOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_or";
  template <class V>
  static V formula(V x, V y) {
    return one_if((x != V(0)) | (y != V(0)), x);
  }
};

struct LogicalXorOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_xor";
  template <class V>
  static V formula(V x, V y) {
    return one_if(one_if(x == V(0), x) != one_if(y == V(0), y), x);
  }
};

struct BitwiseAndOp : Elementwise<2, DtypeRule::kIntegral> {
  static constexpr char kName[] = "bitwise_and";
  template <class V>
  static V formula(V x, V y) {
    return bit_and(x, y);
  }
};

struct BitwiseOrOp : Elementwise<2, DtypeRule::kIntegral> {
  static constexpr char kName[] = "bitwise_or";
  template <class V>
  static V formula(V x, V y) {
    return bit_or(x, y);
  }
};

struct BitwiseXorOp : Elementwise<2, DtypeRule::kIntegral> {
  static constexpr char kName[] = "bitwise_xor";
  template <class V>
  static V formula(V x, V y) {
    return bit_xor(x, y);
  }
};

struct BitwiseLeftShiftOp : Elementwise<2, DtypeRule::kIntegral> {
  static constexpr char kName[] = "bitwise_left_shift";
  template <class V>
  static V formula(V x, V y) {
    return shift_left(x, y);
  }
};

struct BitwiseRightShiftOp : Elementwise<2, DtypeRule::kIntegral> {
  static constexpr char kName[] = "bitwise_right_shift";
  template <class V>
  static V formula(V x, V y) {
    return shift_right(x, y);
  }
};

struct WhereOp : Elementwise<3, DtypeRule::kSelect> {
  static constexpr char kName[] = "where";
  static constexpr uint8_t kTraits = kElementwise | kPicks;
  static constexpr Saves kSaves = {0, kInput0, kInput0};
  template <class V>
  static V formula(V condition, V x, V y) {
    return choose(condition == V(0), y, x);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, where(b.input(0), b.grad(), 0));
    if (b.needs(2)) b.set(2, where(b.input(0), 0, b.take_grad()));
  }
};

}  // namespace keen::detail
