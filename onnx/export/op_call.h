#pragma once

// What the translation of one of Keen's ops into ONNX's is written with.

#include <keen/graph/program.h>
#include <keen/onnx/export/builder.h>

#include <functional>

namespace keen::detail::onnx {

/// What a translation throws for a form of its op that ONNX lacks.
struct NoTranslation {
  /// It follows the op's name, as in "with dropout".
  std::string reason;
};

class ProgramExporter;

/// One instruction. A translation sees values only, and no memory: the caller deals with views and
/// with writes in place.
struct OpCall {
  Term operator[](size_t i) const { return inputs[i]; }
  /// A tensor with the input's dtype and sizes, and no data.
  const Tensor& like(size_t i) const { return program.values[instruction.inputs[i]]; }
  DimSpan sizes(size_t i) const { return sizes_of(like(i)); }
  int64_t rank(size_t i) const { return like(i).dim(); }
  const Tensor& result() const {
    return program.values[instruction.in_place ? instruction.inputs[0] : instruction.results[0]];
  }
  /// The call that made input i, unless it has been written to since. Views of another shape are
  /// seen through.
  std::optional<OpCall> maker(size_t i) const;
  /// The value of input i, or undefined unless it is a constant.
  Tensor constant(size_t i) const;
  void need_opset(int64_t opset) const;

  Builder& b;
  const ir::Program& program;
  const ir::Instruction& instruction;
  Terms inputs;
  ProgramExporter& exporter;
};

/// The first results of an op. The caller casts each to its dtype. One that is left out, or `{}`,
/// has no translation.
struct Translated {
  Translated(Term only) : terms{only} {}
  Translated(Terms several) : terms(std::move(several)) {}

  Terms terms;
};

/// By the name of the op.
class Exporters
    : public std::map<std::string, std::function<Translated(const OpCall&)>, std::less<>> {
 public:
  /// `translate(const Def&, const OpCall&)`.
  template <class Def, class Translate>
  void add(Translate translate) {
    (*this)[Def::kName] = [translate](const OpCall& c) {
      return Translated(
          translate(*reinterpret_cast<const Def*>(c.instruction.attributes.data()), c));
    };
  }
};

Exporters& exporters();

// Each family is in the file of its name.
void add_elementwise(Exporters& table);
void add_creation(Exporters& table);
void add_shapes(Exporters& table);
void add_indexing(Exporters& table);
void add_reductions(Exporters& table);
void add_products(Exporters& table);
void add_windows(Exporters& table);
void add_normalization(Exporters& table);
void add_resizing(Exporters& table);
void add_recurrent(Exporters& table);
void add_control_flow(Exporters& table);

/// Translates a region into the builder's open graph, and returns its outputs.
Terms export_region(Builder& builder, const ir::Program& region, const Terms& inputs);

/// x in a dtype that runtimes have arithmetic for: int32 for a bool or a narrow integer, and
/// float32 for bfloat16.
Term for_arithmetic(Term x);

}  // namespace keen::detail::onnx
