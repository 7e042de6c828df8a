#pragma once

// Makes the nodes of a model, with operators for the commonest.

#include <keen/onnx/model.h>

#include <map>
#include <set>
#include <unordered_map>

namespace keen::detail::onnx {

using Term = OnnxValue;
using Terms = std::vector<Term>;
using Attributes = std::vector<OnnxAttribute>;
using Integers = std::vector<int64_t>;

class Builder {
 public:
  /// No value gets one of the `reserved` names.
  Builder(int64_t opset, std::set<std::string> reserved)
      : opset_(opset), reserved_(std::move(reserved)) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  int64_t opset() const { return opset_; }
  const std::string& name_of(Term term) const { return values_[term.number].name; }
  Dtype dtype_of(Term term) const { return values_[term.number].dtype; }
  void set_dtype(Term term, Dtype dtype) { values_[term.number].dtype = dtype; }
  /// Undefined unless it is a constant.
  const Tensor& value_of(Term term) const { return values_[term.number].constant; }

  /// An input of the graph that is being made. An empty name gets a new one.
  Term input(const std::string& name, const Tensor& like);
  void output(const std::string& name, Term term, const Tensor& like);
  /// It becomes an initializer if a node reads it.
  Term constant(const Tensor& value);
  Term number(Scalar value, Dtype dtype);
  Term integers(const Integers& values);
  /// One output for each dtype.
  Terms nodes(const std::string& op, const Terms& inputs, const Attributes& attributes,
              const std::vector<Dtype>& dtypes);
  /// Gives the last node a subgraph.
  void attach(const char* name, ModelGraph graph);
  /// Stands for what ONNX has no way to say. That is an error only if an output depends on it.
  Term untranslated(const std::string& complaint, Dtype dtype, const Terms& inputs = {});
  Term cast(Term term, Dtype dtype);

  /// Says what a dynamic size is: an int64 tensor [1].
  void bind(Dim symbol, Term size);
  bool is_bound(Dim symbol) const { return scopes_.back().sizes.contains(word(symbol)); }
  /// An int64 vector.
  Term sizes(DimSpan dims);

  /// The nodes from here to close() are a subgraph's.
  void open();
  ModelGraph close();
  /// Drops what no output needs. Of the rest, it adds the complaints to the list.
  ModelGraph finish(std::vector<std::string>& complaints);

 private:
  struct Value {
    std::string name;
    Dtype dtype = kFloat32;
    Tensor constant = {};
    /// What a cast from bool has made it from.
    Term flags = {};
  };

  struct Scope {
    ModelGraph graph;
    /// By the words of their Dims.
    std::unordered_map<int64_t, Term> sizes;
  };

  Term add(std::string_view stem, Dtype dtype);
  Term size(Dim dim);

  int64_t opset_;
  std::set<std::string> reserved_;
  /// The first is the absent one.
  std::vector<Value> values_ = std::vector<Value>(1);
  std::vector<Scope> scopes_ = std::vector<Scope>(1);
  /// Small ones, by their text.
  std::map<std::string, Term> constants_;
};

inline Dtype dtype_of(Term x) { return x.builder->dtype_of(x); }
inline Term cast(Term x, Dtype dtype) { return x.builder->cast(x, dtype); }
inline Term like(Term x, Scalar value) { return x.builder->number(value, dtype_of(x)); }

/// A node with one output, which by default has the dtype of the first input.
Term node(const char* op, const Terms& inputs, const Attributes& attributes = {},
          std::optional<Dtype> dtype = {});

Term reshape(Term x, DimSpan shape);
Term expand(Term x, DimSpan shape);
Term permute(Term x, const Integers& order);
Term unsqueeze(Term x, const Integers& axes);
Term slice(Term x, int64_t axis, Dim start, Dim end, int64_t step = 1);
/// Of a constant, it is a constant.
Term select(Term x, int64_t axis, Dim index);
Term concat(const Terms& parts, int64_t axis);
/// An op such as ReduceSum. No axes means all.
Term reduce(const char* op, Term x, const Integers& axes, bool keeps);
/// A size as a tensor with no dimensions.
Term scalar(Builder& builder, Dim size);
/// 0 to below `count`, in int64.
Term count_to(Builder& builder, Dim count);
Term choose(Term condition, Term a, Term b);

inline Term operator+(Term a, Term b) { return node("Add", {a, b}); }
inline Term operator-(Term a, Term b) { return node("Sub", {a, b}); }
inline Term operator*(Term a, Term b) { return node("Mul", {a, b}); }
inline Term operator/(Term a, Term b) { return node("Div", {a, b}); }
inline Term operator<(Term a, Term b) { return node("Less", {a, b}, {}, kBool); }
inline Term operator<=(Term a, Term b) { return node("LessOrEqual", {a, b}, {}, kBool); }
inline Term equals(Term a, Term b) { return node("Equal", {a, b}, {}, kBool); }

}  // namespace keen::detail::onnx
