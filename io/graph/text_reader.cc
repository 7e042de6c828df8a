#include <keen/io/graph/attributes.h>
#include <keen/io/graph/builder.h>
#include <keen/io/graph/text.h>
#include <keen/io/graph/text_values.h>

#include <algorithm>
#include <unordered_map>

namespace keen::detail::document {
namespace {

class Parser {
 public:
  explicit Parser(const MappedFile& file) : in_(file), allowance_(file, file.bytes().size()) {}

  ir::Program read() {
    Scope scope;
    while (!in_.is_at_end()) {
      if (in_.take("{-#")) {
        parse_resources();
      } else if (in_.take("#")) {
        in_.word();
        in_.expect("=");
        parse_place();
      } else if (in_.take("module")) {
        in_.expect("{");
        while (!in_.take("}")) parse_node(scope, 0);
        if (in_.sees("loc")) parse_place();
      } else {
        parse_node(scope, 0);
      }
    }
    std::vector<Node>& nodes = scope.block.nodes;
    if (nodes.size() == 1 && nodes[0].name == "builtin.module" && nodes[0].regions.size() == 1)
      scope.block = Block(std::move(nodes[0].regions[0]));
    if (nodes.empty() || nodes[0].name != kFormat)
      in_.fail_at(nodes.empty() ? 0 : nodes[0].position,
                  fmt::format("expected \"{}\" first", kFormat));
    nodes.erase(nodes.begin());
    for (Node& node : nodes) fetch_resource(node);
    // Text has no length to tell that it is whole.
    if (std::ranges::count(nodes, kOutput, &Node::name) != outputs_) {
      in_.fail_at(
          in_.position(),
          fmt::format("the file has {} of \"{}\", but \"{}\" says {}; it may be cut short",
                      std::ranges::count(nodes, kOutput, &Node::name), kOutput, kFormat, outputs_));
    }
    return build_program(scope.block, in_);
  }

 private:
  struct Scope {
    Block block;
    /// For each name, the number of its first value, and how many it has.
    std::unordered_map<std::string_view, std::pair<size_t, size_t>> names;
    std::vector<Type> types;
  };
  struct Name {
    size_t position;
    std::string_view text;
    size_t count = 1;
  };

  Name parse_name() {
    const size_t position = in_.position();
    in_.expect("%");
    const std::string_view text = in_.word();
    if (text.empty()) in_.fail_expecting("a name");
    return {position, text};
  }

  size_t parse_count() {
    const std::optional<int64_t> count = in_.count();
    if (!count || *count > INT32_MAX) in_.fail_expecting("a count");
    return *count;
  }

  void define(Scope& scope, const Name& name, size_t first) {
    if (!scope.names.try_emplace(name.text, first, name.count).second)
      in_.fail_at(name.position, fmt::format("%{} is defined twice", name.text));
  }

  uint32_t parse_operand(const Scope& scope) {
    const Name name = parse_name();
    const size_t index = in_.take("#") ? parse_count() : 0;
    const auto found = scope.names.find(name.text);
    if (found == scope.names.end() || index >= found->second.second)
      in_.fail_at(name.position,
                  fmt::format("%{} is not defined before this in its block, or has too few values",
                              name.text));
    return found->second.first + index;
  }

  Block parse_region(int depth) {
    if (depth > limits::kGraphDepth)
      in_.fail_at(in_.position(), fmt::format("the regions are nested too deeply: the limit is {}",
                                              limits::kGraphDepth));
    Scope scope;
    in_.expect("{");
    if (in_.take("^")) {
      in_.word();
      if (in_.take("(")) {
        in_.list_until(")", [&] {
          define(scope, parse_name(), scope.types.size());
          in_.expect(":");
          scope.types.push_back(parse_type(in_));
          if (in_.sees("loc")) parse_place();
        });
      }
      in_.expect(":");
    }
    scope.block.arguments = scope.types;
    while (!in_.take("}")) parse_node(scope, depth);
    return std::move(scope.block);
  }

  /// "train.cc:41", or nothing for the kinds of location that say less.
  std::string parse_place() {
    in_.expect("loc");
    in_.expect("(");
    std::string place;
    if (in_.sees("\"")) {
      place = in_.string();
      if (in_.take(":")) place += fmt::format(":{}", parse_count());
    }
    for (int depth = 1; depth > 0;) {
      if (in_.is_at_end()) in_.fail_expecting("')'");
      depth += in_.sees("(") ? 1 : in_.sees(")") ? -1 : 0;
      in_.sees("\"") ? void(in_.string()) : in_.go_to(in_.position() + 1);
    }
    return place;
  }

  /// Returns the type of the node's elements, if it has any.
  std::optional<Type> parse_attributes(Node& node) {
    std::optional<Type> of_elements;
    in_.list_until("}", [&] {
      std::string name = in_.sees("\"") ? in_.string() : std::string(in_.word());
      if (name.empty()) in_.fail_expecting("the name of an attribute");
      in_.expect("=");
      if (name != "value" || of_elements || !in_.take("dense"))
        return node.attributes.push_back({std::move(name), parse_literal(in_)});
      const bool is_resource = in_.take("_resource");
      in_.expect("<");
      const size_t start = in_.position();
      if (is_resource) wanted_[node.position] = {start, in_.word()};
      is_resource ? in_.expect(">") : skip_elements(in_);
      in_.expect(":");
      of_elements = parse_type(in_);
      if (is_resource) return;
      const size_t end = in_.position();
      in_.go_to(start);
      node.elements = parse_elements(in_, *of_elements, allowance_);
      in_.go_to(end);
    });
    return of_elements;
  }

  void parse_signature(Node& node, const Scope& scope) {
    in_.expect(":");
    const size_t start = in_.position();
    in_.expect("(");
    size_t count = 0;
    in_.list_until(")", [&] {
      const size_t position = in_.position();
      const Type type = parse_type(in_);
      if (count < node.operands.size() && type != scope.types[node.operands[count]])
        in_.fail_at(position,
                    fmt::format("operand {} is a {}, not a {}", count,
                                to_string(scope.types[node.operands[count]]), to_string(type)));
      ++count;
    });
    if (count != node.operands.size())
      in_.fail_at(start,
                  fmt::format("there are {} operands, but {} types", node.operands.size(), count));
    in_.expect("->");
    const auto add_result = [&] { node.results.push_back(parse_type(in_)); };
    in_.take("(") ? in_.list_until(")", add_result) : add_result();
  }

  void parse_node(Scope& scope, int depth) {
    Node node{.name = {}, .position = in_.position()};
    std::vector<Name> names;
    if (in_.sees("%")) {
      in_.list_until("=", [&] {
        names.push_back(parse_name());
        if (in_.take(":")) names.back().count = parse_count();
      });
    }
    if (!in_.sees("\"")) in_.fail_expecting("the name of an op in quotes");
    node.name = in_.string();
    in_.expect("(");
    in_.list_until(")", [&] { node.operands.push_back(parse_operand(scope)); });
    if (in_.take("("))
      in_.list_until(")", [&] { node.regions.push_back(parse_region(depth + 1)); });
    const std::optional<Type> of_elements = in_.take("{") ? parse_attributes(node) : std::nullopt;
    parse_signature(node, scope);
    if (in_.sees("loc")) node.place = parse_place();
    if (of_elements && node.results != std::vector{*of_elements})
      in_.fail_at(node.position,
                  "its one result must be a " + to_string(*of_elements) + ", as its value is");
    // A newer version may have another syntax.
    if (node.name == kFormat) check_format(node);

    size_t count = 0;
    for (const Name& name : names)
      define(scope, name, scope.types.size() + std::exchange(count, count + name.count));
    if (count != node.results.size())
      in_.fail_at(node.position,
                  fmt::format("there are {} names for {} results", count, node.results.size()));
    scope.types.insert(scope.types.end(), node.results.begin(), node.results.end());
    scope.block.nodes.push_back(std::move(node));
  }

  void check_format(const Node& node) {
    try {
      const Sizes none;
      AttributeReader attributes(node, none);
      check_version(attributes.take<int64_t>("version"));
      outputs_ = attributes.take<int64_t>("outputs");
      attributes.finish();
      if (!node.results.empty()) fail(ErrorKind::kValue, "", "expected no result");
    } catch (const Error& error) {
      in_.fail_at(node.position, error.cause());
    }
  }

  void parse_resources() {
    const auto entries = [&](std::string_view end, const auto& value) {
      in_.list_until(end, [&] {
        const std::string_view key = in_.word();
        in_.expect(":");
        value(key);
      });
    };
    entries("#-}", [&](std::string_view /*section*/) {
      in_.expect("{");
      entries("}", [&](std::string_view /*dialect*/) {
        in_.expect("{");
        entries("}", [&](std::string_view key) {
          if (!resources_.try_emplace(key, in_.position()).second)
            in_.fail_at(in_.position(), fmt::format("the resource {} is there twice", key));
          in_.raw_string();
        });
      });
    });
  }

  void fetch_resource(Node& node) {
    const auto wanted = wanted_.find(node.position);
    if (wanted == wanted_.end()) return;
    const auto found = resources_.find(wanted->second.text);
    if (found == resources_.end())
      in_.fail_at(
          wanted->second.position,
          fmt::format("the file has no resource {}; it may be cut short", wanted->second.text));
    const size_t end = in_.position();
    in_.go_to(found->second);
    node.elements = parse_resource(in_, node.results[0], allowance_);
    in_.go_to(end);
  }

  Scanner in_;
  limits::Allowance allowance_;
  int64_t outputs_ = 0;
  /// By the position of the node.
  std::unordered_map<size_t, Name> wanted_;
  std::unordered_map<std::string_view, size_t> resources_;
};

}  // namespace

ir::Program read_text(const MappedFile& file) { return Parser(file).read(); }

}  // namespace keen::detail::document
