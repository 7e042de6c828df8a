#include <keen/io/graph/builder.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/graph/constants.h>
#include <keen/graph/control/ops.h>
#include <keen/graph/signature.h>
#include <keen/io/graph/attributes.h>
#include <keen/io/json.h>
#include <keen/ops/generator.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

namespace keen::detail::document {
namespace {

using ir::Capture;
using ir::kNoValue;
using ir::Program;
using ir::ValueId;

template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> cause, const Args&... arguments) {
  if (!holds) fail(ErrorKind::kValue, "", cause, arguments...);
}

/// Makes each byte that a view of bools shows 0 or 1, as kernels expect. Those in its gaps may be
/// another constant's.
void mend_shown_bools(uint8_t* first, const Shape& sizes, const Shape& strides) {
  if (product(sizes) == 0) return;
  const std::span<uint8_t> bytes(first, extent(sizes, strides).value());
  if (std::ranges::max(bytes) <= 1) return;
  // By doubling, since a view that overlaps itself can have far more elements than bytes.
  std::vector<bool> is_shown(bytes.size());
  is_shown[0] = true;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const int64_t size = sizes[dim].value();
    for (int64_t done = 1; done < size;) {
      const int64_t more = std::min(done, size - done);
      const int64_t shift = more * strides[dim].value();
      for (int64_t i = std::ssize(bytes) - 1; i >= shift; --i) {
        if (is_shown[i - shift]) is_shown[i] = true;
      }
      done += more;
    }
  }
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (is_shown[i] && bytes[i] > 1) bytes[i] = 1;
  }
}

/// What all the blocks of a file share.
struct Context {
  explicit Context(const Complainer& complainer) : complainer(complainer) {
    for (const Op* op : registered_ops()) ops[kOpPrefix + std::string(op->name)] = op;
    for (const Op* op : ir::kControlOps) ops[kStructurePrefix + std::string(op->name)] = op;
  }

  const Complainer& complainer;
  std::unordered_map<std::string, const Op*> ops;
  std::unordered_map<std::string, std::shared_ptr<const ir::Origin>> origins;
};

class Builder {
 public:
  Builder(Context& context, Sizes& sizes) : context_(context), sizes_(sizes) {}

  Program outermost(const Block& block) {
    if (!block.arguments.empty())
      context_.complainer.fail_at(0, "the outermost block takes no arguments");
    for (const Node& node : block.nodes)
      at(node, [&](AttributeReader& attributes) { add_outermost(node, attributes); });
    std::ranges::stable_sort(program_.captures, {}, &Capture::root);
    ir::protect_captures(program_);
    return std::move(program_);
  }

 private:
  /// A value of the block.
  struct Slot {
    ValueId value = kNoValue;
    /// Only for graph.memory, whose `value` is the first constant in it.
    Tensor bytes = {};
    Device device = {};
  };

  template <class Add>
  void at(const Node& node, const Add& add) {
    try {
      AttributeReader attributes(node, sizes_);
      add(attributes);
      attributes.finish();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kFile) throw;
      const std::string name =
          context_.ops.contains(node.name) || node.name.starts_with(kStructurePrefix)
              ? in_quotes(node.name) + ": "
              : "";
      context_.complainer.fail_at(node.position, name + error.cause());
    }
  }

  Program region(const Block& block, const std::vector<Tensor>& inputs) {
    require(block.arguments.size() == inputs.size(), "a region takes {} arguments, but is given {}",
            block.arguments.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      program_.inputs.push_back(program_.add_value(header_of(inputs[i])));
      define(program_.inputs.back(), block.arguments[i]);
    }
    require(!block.nodes.empty() && block.nodes.back().name == kYield, "each region must end in {}",
            kYield);
    for (const Node& node : block.nodes) {
      at(node, [&](AttributeReader& attributes) {
        if (&node != &block.nodes.back()) return add_instruction(node, attributes);
        check_form(node, node.operands.size(), 0);
        program_.outputs = values_of(node);
      });
    }
    for (const std::string& name : read_sizes_) sizes_.erase(name);
    return std::move(program_);
  }

  void add_outermost(const Node& node, AttributeReader& attributes) {
    if (node.name == kSize) return add_size(node, attributes);
    if (node.name == kInput) return add_input(node, attributes);
    if (node.name == kMemory) return add_memory(node, attributes);
    if (node.name == kConstant) return add_constant(node, attributes);
    if (node.name == kGenerator) return add_generator(node, attributes);
    if (node.name != kOutput) return add_instruction(node, attributes);
    check_form(node, std::min<size_t>(node.operands.size(), 1), 0);
    program_.output_names.push_back(new_name(attributes, output_names_));
    program_.outputs.push_back(node.operands.empty() ? kNoValue : values_of(node)[0]);
  }

  static void check_form(const Node& node, size_t operands, size_t results,
                         bool has_elements = false) {
    require(
        node.operands.size() == operands && node.results.size() == results && node.regions.empty(),
        "expected {} operands, {} results and no region", operands, results);
    require(node.elements.defined() == has_elements, "expected {} value",
            has_elements ? "a" : "no");
  }

  static std::string new_name(AttributeReader& attributes, std::set<std::string>& taken) {
    auto name = attributes.take<std::string>("name");
    require(!name.empty() && taken.insert(name).second, "the name {} is empty, or another has it",
            in_quotes(name));
    return name;
  }

  Slot& slot(uint32_t number) {
    require(number < slots_.size(), "an operand is not defined before it");
    return slots_[number];
  }

  std::vector<ValueId> values_of(const Node& node) {
    std::vector<ValueId> values;
    values.reserve(node.operands.size());
    for (const uint32_t operand : node.operands) {
      require(!slot(operand).bytes.defined(), "only {} can take {}", kConstant, kMemory);
      values.push_back(slot(operand).value);
    }
    return values;
  }

  /// A `?` stands for any size, since an expression may turn out to be a number.
  void define(ValueId value, const Type& stated) {
    const Type type = type_of(program_.values[value]);
    const auto agrees = [](int64_t size, int64_t given) {
      return given == kDynamic || given == size;
    };
    require(type.dtype == stated.dtype && std::ranges::equal(type.sizes, stated.sizes, agrees),
            "a value is {}, but the file says {}", to_string(type), to_string(stated));
    slots_.push_back({value});
  }

  static Shape fixed_shape(const Type& type) {
    require(std::ranges::count(type.sizes, kDynamic) == 0, "{} has a dynamic size with no name",
            to_string(type));
    const Shape shape = type.sizes;
    check_sizes("", shape);
    return shape;
  }

  std::string new_name_of_size(const std::string& name) const {
    require(ir::is_name_of_size(name) && !sizes_.contains(name) && !declared_.contains(name),
            "{} cannot name a new size", in_quotes(name));
    return name;
  }

  void add_size(const Node& node, AttributeReader& attributes) {
    check_form(node, 0, 0);
    const std::string name = new_name_of_size(attributes.take<std::string>("name"));
    const auto min = attributes.take<int64_t>("min");
    const auto max = attributes.take<int64_t>("max");
    require(min >= 0 && min <= max, "expected bounds from 0 up, but got {} to {}", min, max);
    declared_[name] = symbol(name, min, max);
    bounds_[name] = {declared_[name], min, max};
  }

  void add_input(const Node& node, AttributeReader& attributes) {
    check_form(node, 0, 1);
    // This is where a size that has been declared gets its value.
    const auto given = std::ranges::find(node.attributes, "sizes", &Attribute::name);
    for (size_t i = 0; given != node.attributes.end() && i < given->value.items.size(); ++i) {
      const Literal& size = given->value.items[i];
      if (size.kind != Literal::kText) continue;
      require(declared_.contains(size.text), "no {} has the name {}", kSize, in_quotes(size.text));
      // One whose bounds are equal is an integer.
      if (sizes_.insert(*declared_.find(size.text)).second && declared_.at(size.text).is_symbolic())
        program_.symbols.push_back(bounds_.at(size.text));
    }
    const Shape sizes =
        attributes.has("sizes") ? attributes.take<Shape>("sizes") : fixed_shape(node.results[0]);
    check_sizes("", sizes);
    const Spec spec{node.results[0].dtype,
                    attributes.take("device", Device()),
                    0,
                    sizes,
                    row_major_strides(sizes),
                    0};
    program_.input_names.push_back(new_name(attributes, input_names_));
    program_.inputs.push_back(program_.add_value(header_of(ir::description(spec))));
    define(program_.inputs.back(), node.results[0]);
  }

  void add_memory(const Node& node, AttributeReader& attributes) {
    check_form(node, 0, 1, /*has_elements=*/true);
    require(node.elements.dtype() == kUInt8 && node.elements.dim() == 1,
            "expected a vector of ui8");
    slots_.push_back({kNoValue, node.elements, attributes.take("device", Device())});
  }

  static Tensor view_in(const Tensor& bytes, const Type& type, AttributeReader& attributes) {
    const Shape sizes = fixed_shape(type);
    const Shape strides = attributes.take<Ints>("strides");
    const Dim offset = attributes.take<int64_t>("offset");
    require(strides.size() == sizes.size() &&
                std::ranges::none_of(strides, [](Dim stride) { return stride < 0; }),
            "expected a stride of at least 0 for each size");
    require(offset >= 0 &&
                (offset + extent(sizes, strides)) * element_size(type.dtype) <= bytes.numel(),
            "it does not lie within the {} bytes of its memory", bytes.numel());
    if (type.dtype == kBool)
      mend_shown_bools(elements<uint8_t>(bytes) + offset.value(), sizes, strides);
    const Tensor like = new_tensor(sizes, strides, type.dtype, kCPU, nullptr);
    return ir::placed(header_of(bytes), header_of(like),
                      (offset * element_size(type.dtype)).value());
  }

  void add_constant(const Node& node, AttributeReader& attributes) {
    const bool is_view = !node.operands.empty();
    check_form(node, is_view ? 1 : 0, 1, !is_view);
    Slot own{kNoValue, node.elements, is_view ? Device() : attributes.take("device", Device())};
    Slot& memory = is_view ? slot(node.operands[0]) : own;
    require(memory.bytes.defined(), "its operand must be a {}", kMemory);
    const Tensor tensor =
        is_view ? view_in(memory.bytes, node.results[0], attributes) : node.elements;
    if (attributes.take("literal", false)) {
      require(tensor.dim() == 0 && memory.device.is_cpu(),
              "a literal must be one number on the CPU");
      header_of(tensor).flags |= kLiteral;
    }
    const ValueId value = program_.add_value(header_of(tensor));
    header_of(program_.values[value]).device = memory.device;
    if (memory.value == kNoValue) memory.value = value;
    program_.captures.push_back(
        {value, memory.value, tensor, Capture::kOwned, header_of(tensor).storage->is_borrowed()});
    define(value, node.results[0]);
  }

  void add_generator(const Node& node, AttributeReader& attributes) {
    check_form(node, 0, 1);
    const bool is_default = !attributes.has("state");
    require(!is_default || !std::exchange(has_default_generator_, true),
            "the default generator is there twice");
    const Generator generator =
        is_default ? default_generator()
                   : Generator().set_state(tensor(attributes.take<Ints>("state").vec()));
    const ValueId value = program_.add_constant(new_alias(header_of(state_of(generator))));
    program_.captures.back().kind = Capture::kGenerator;
    define(value, node.results[0]);
  }

  /// The value, or a copy whose dimensions nest in this order. The views that follow count on it,
  /// and another version of an op might lay its result out otherwise.
  ValueId laid_out(ValueId value, const Ints& order) {
    const Tensor like = program_.values[value];
    require(std::ssize(order) == like.dim() &&
                std::ranges::none_of(order, [](int64_t dim) { return dim < 0; }),
            "a layout must have each of its result's {} dimensions", like.dim());
    dimension_mask("", order, like.dim());
    if (ir::has_strides(like, strides_in_order(sizes_of(like), order))) return value;
    Ints inverse = order;
    for (int64_t i = 0; i < like.dim(); ++i) inverse[order[i]] = i;
    const ValueId nested = program_.append(PermuteOp{order}, {value});
    return program_.append(PermuteOp{inverse},
                           {program_.append(CloneOp{like.dtype(), like.device(), true}, {nested})});
  }

  std::vector<uint64_t> read_new_size(AttributeReader& attributes) {
    const std::string name = new_name_of_size(attributes.take<std::string>("size"));
    const auto most = attributes.take<int64_t>("most");
    require(most > 0, "expected a positive bound, but got {}", most);
    read_sizes_.push_back(name);
    const ir::SizeAttributes read{sizes_[name] = symbol(name, 0, most), most};
    return ir::copy_attributes(ir::kReadSize, &read);
  }

  void add_instruction(const Node& node, AttributeReader& attributes) {
    const auto found = context_.ops.find(node.name);
    require(
        found != context_.ops.end(), "{} {}", in_quotes(node.name),
        node.name.starts_with(kOpPrefix)
            ? "is an unknown op; it may be a newer Keen's, or a custom op that this program lacks"
            : "is unknown, or cannot stand here");
    const Op& op = *found->second;
    require(!node.elements.defined(), "expected no value");
    ir::Instruction call{
        &op, &op == &ir::kReadSize ? read_new_size(attributes) : attributes.take_all(op),
        values_of(node)};
    call.in_place = attributes.take(kInPlace, false);
    if (!node.place.empty()) {
      std::shared_ptr<const ir::Origin>& origin = context_.origins[node.place];
      call.origin =
          origin != nullptr ? origin : origin = std::make_shared<const ir::Origin>(node.place);
    }
    std::vector<Program> regions;
    regions.reserve(node.regions.size());
    for (const Block& block : node.regions)
      regions.push_back(Builder(context_, sizes_)
                            .region(block, ir::region_inputs(call, regions.size(),
                                                             program_.described(call.inputs))));
    if (!regions.empty()) ir::set_regions(call, std::move(regions));
    ir::check_call(call, program_.values);
    program_.add_results(call);
    require(call.results.size() == node.results.size(), "it has {} results, but the file says {}",
            call.results.size(), node.results.size());
    const std::vector<ValueId> results = call.results;
    program_.instructions.push_back(std::move(call));

    std::vector<Ints> layouts(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      while (std::ssize(layouts[i]) < program_.values[results[i]].dim())
        layouts[i].push_back(std::ssize(layouts[i]));
    }
    if (!op.is(kView)) layouts = attributes.take(kLayouts, layouts);
    require(layouts.size() == results.size(), "expected a layout for each result");
    for (size_t i = 0; i < results.size(); ++i)
      define(op.is(kView) ? results[i] : laid_out(results[i], layouts[i]), node.results[i]);
  }

  Context& context_;
  /// The sizes that have values by now. A region takes its own, `read_sizes_`, out at its end.
  Sizes& sizes_;
  std::vector<std::string> read_sizes_;
  Program program_;
  std::vector<Slot> slots_;

  // Only for the outermost block.
  Sizes declared_;
  std::map<std::string, ir::Symbol> bounds_;
  std::set<std::string> input_names_;
  std::set<std::string> output_names_;
  bool has_default_generator_ = false;
};

}  // namespace

Program build_program(const Block& block, const Complainer& complainer) {
  Context context(complainer);
  Sizes sizes;
  return Builder(context, sizes).outermost(block);
}

}  // namespace keen::detail::document
