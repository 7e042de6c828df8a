#pragma once

// A graph as both formats hold it: names and numbers that nothing has checked. docs/graph-files.md
// says what the nodes mean.

#include <keen/core/tensor.h>

#include <string>
#include <vector>

namespace keen::detail::document {

/// Of both formats. It goes up whenever an op gains an attribute or changes its meaning, and the
/// builder must then go on reading the older ones.
inline constexpr uint32_t kVersion = 1;
inline constexpr int64_t kDynamic = -1;

struct Literal {
  /// Files store these numbers.
  enum Kind : uint8_t { kBoolean, kInteger, kUnsigned, kReal, kText, kDtype, kList };

  Kind kind;
  /// A bool, an integer, a Dtype, or the bits of an unsigned integer or of a double.
  int64_t bits = 0;
  std::string text = {};
  std::vector<Literal> items = {};
};

struct Attribute {
  std::string name;
  Literal value;
};

struct Type {
  Dtype dtype;
  std::vector<int64_t> sizes;
  friend bool operator==(const Type&, const Type&) = default;
};

struct Node;

struct Block {
  std::vector<Type> arguments;
  std::vector<Node> nodes;
};

struct Node {
  std::string name;
  /// A block's values are numbered in order: its arguments, and then each node's results.
  std::vector<uint32_t> operands = {};
  std::vector<Type> results = {};
  std::vector<Attribute> attributes = {};
  std::vector<Block> regions = {};
  /// Where the traced code called it, as in "train.cc:41".
  std::string place = {};
  /// Those of a constant or of memory, like its one result.
  Tensor elements = {};
  /// Where it is in its file, for the reader's Complainer.
  size_t position = 0;
};

/// Throws an Error of the kind kFile that names a file, and a position in it.
class Complainer {
 public:
  [[noreturn]] virtual void fail_at(size_t position, const std::string& cause) const = 0;

 protected:
  ~Complainer() = default;
};

// The names of the nodes and the attributes that are not ops' own.
inline constexpr char kOpPrefix[] = "keen.";
inline constexpr char kStructurePrefix[] = "graph.";
inline constexpr char kSize[] = "graph.size";
inline constexpr char kInput[] = "graph.input";
inline constexpr char kConstant[] = "graph.constant";
inline constexpr char kMemory[] = "graph.memory";
inline constexpr char kGenerator[] = "graph.generator";
inline constexpr char kOutput[] = "graph.output";
inline constexpr char kYield[] = "graph.yield";
inline constexpr char kInPlace[] = "graph.in_place";
inline constexpr char kLayouts[] = "graph.layouts";

Type type_of(const Tensor& like);
/// "tensor<?x10xf32>".
std::string to_string(const Type& type);
/// "f32".
const char* short_name(Dtype dtype);

/// How deep its regions nest: 0 if it has none.
int depth_of(const Block& block);

/// Throws an Error for a version that this one cannot read.
void check_version(int64_t version);

}  // namespace keen::detail::document
