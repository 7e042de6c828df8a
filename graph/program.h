#pragma once

// What a Graph holds: calls on numbered values, in the order in which they were made. Views and
// writes keep their eager meaning, so a replay has the same aliasing as the traced code.

#include <keen/dispatch/op.h>

#include <vector>

namespace keen::detail {

struct Program {
  struct Input {
    Shape sizes;
    Dtype dtype;
    Device device;
  };
  struct Symbol {
    Dim symbol;
    int64_t min;
    int64_t max;
  };
  struct Constant {
    size_t value;
    Tensor tensor;
  };
  struct Instruction {
    const Op* op;
    std::vector<uint64_t> attributes;  ///< Its bytes, aligned.
    std::vector<size_t> inputs;
    std::vector<size_t> results;  ///< None for a call in place.
    std::vector<Shape> strides;   ///< Of each result, as it was traced.
    bool in_place;
  };
  struct Output {
    size_t value;
    bool views_constant;
  };

  /// The first values.
  std::vector<Input> inputs;
  std::vector<Symbol> symbols;
  std::vector<Constant> constants;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
  size_t value_count = 0;
};

}  // namespace keen::detail
