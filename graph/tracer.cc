// The interceptor that records a Program. It runs shape functions only.

#include <keen/graph/tracer.h>

#include <keen/autograd/engine.h>
#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/device/host_reads.h>
#include <keen/dispatch/call.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/writes.h>
#include <keen/graph/captures.h>
#include <keen/graph/signature.h>
#include <keen/graph/stand_ins.h>

#include <absl/cleanup/cleanup.h>
#include <keen/core/counters.h>
#include <keen/graph/control/blocks.h>
#include <keen/graph/control/ops.h>
#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace keen::detail::ir {
namespace {

[[noreturn]] void throw_escaped(const char* op) {
  fail(ErrorKind::kTrace, op,
       "this tensor was made inside a trace that has ended, and has no values; return it from the "
       "traced function instead of keeping it");
}

class Tracer final : public BlockRecorder {
 public:
  Tracer(Recording& recording, bool is_live)
      : recording_(recording), program_(recording.program), is_live_(is_live) {}
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() { restore(); }

  /// `like` has the sizes that the program will want.
  Tensor add_argument(const Tensor& like, const Tensor& example) {
    const Tensor tensor = add_input(like).requires_grad_(example.requires_grad());
    if (is_live_ && example.requires_grad() && example.is_leaf()) {
      const Tensor& gradient = leaf_of(header_of(example)).grad;
      arguments_[&leaf_of(header_of(tensor))] = {
          program_.inputs.size() - 1,
          gradient.defined() ? expected_gradient(like, gradient) : Tensor()};
    }
    return tensor;
  }

  void add_output(const char* op, const Tensor& tensor) {
    program_.outputs.push_back(tensor.defined() ? value_of(op, tensor) : kNoValue);
  }

  void add_result(const char* op, const Tensor& result, const std::vector<Tensor>& arguments) {
    add_output(op, result);
    ResultSlot& slot = recording_.results.emplace_back();
    if (!result.defined()) return;
    slot.had_history = result.requires_grad();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (result.is_same(arguments[i])) slot.argument = i;
    }
    if (slot.had_history && !slot.argument &&
        (header_of(result).has(kLeaf) || result.retains_grad()))
      recording_.needs_eager = "a result keeps a gradient; return its grad() or its detach()";
  }

  void record(Call& call) {
    const Op& op = call.op;
    std::array<Spec, kMaxResults> specs;
    infer_results(call, specs.data());
    Instruction instruction = start_instruction(op, call.attributes);
    instruction.in_place = call.in_place;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      instruction.inputs.push_back(value_of(op.name, call.inputs[i]));
      if (instruction.writes(i)) begin_write(op, header_of(call.inputs[i]));
      if (call.in_place && is_grad_enabled() && call.inputs[i].requires_grad())
        note_taped_write(op.name, header_of(call.inputs[0]));
    }
    if (op.is(kRandom)) captures_.note_generator(header_of(call.inputs[0]));
    if (call.in_place) call.results[0] = call.inputs[0];
    for (size_t i = 0; i < op.result_count && !call.in_place; ++i) {
      call.results[i] = op.is(kView) ? StandIns::mark(make_view(op, call.inputs[0], specs[i]))
                                     : stand_ins_.make(specs[i]);
      instruction.results.push_back(define(header_of(call.results[i])));
    }
    program_.instructions.push_back(std::move(instruction));
  }

  Dim read_size(const char* op, const Tensor& count, int64_t most) override {
    // No name that a user gives has two underscores at its start.
    const SizeAttributes read{symbol(fmt::format("__size{}", sizes_read_++), 0, most), most};
    as_op(op, [&] { record_control(kReadSize, &read, {&count, 1}, {}); });
    return read.size;
  }

  std::vector<Tensor> record_control(const Op& op, const void* attributes,
                                     std::span<const Tensor> operands,
                                     std::vector<Program> regions) override {
    Instruction instruction = start_instruction(op, attributes);
    for (const Tensor& operand : operands) instruction.inputs.push_back(value_of(op.name, operand));
    set_regions(instruction, std::move(regions));
    for (size_t i = 0; i < operands.size(); ++i) {
      if (draws_from(instruction, i)) captures_.note_generator(header_of(operands[i]));
    }
    std::vector<Tensor> results;
    for (const Spec& spec : infer(instruction, attributes, program_.values))
      instruction.results.push_back(define(header_of(results.emplace_back(stand_ins_.make(spec)))));
    program_.instructions.push_back(std::move(instruction));
    return results;
  }

  Block record_block(const char* op, const TensorFunction& function) override {
    OpenBlock open{.outer_instructions = std::exchange(program_.instructions, {}),
                   .stand_ins_before = stand_ins_.count()};
    for (const Touched& touched : touched_) open.gradients.push_back(touched.gradient());
    blocks_.push_back(&open);
    const absl::Cleanup close = [&] {
      blocks_.pop_back();
      program_.instructions = std::move(open.outer_instructions);
      for (const auto& [key, value] : std::views::reverse(open.hidden))
        value != kNoValue ? void(values_[key] = value) : void(values_.erase(key));
    };
    for (const Tensor& result : function({}))
      open.block.outputs.push_back(result.defined() ? value_of(op, result) : kNoValue);
    for (size_t i = 0; i < touched_.size(); ++i) {
      if (static_cast<Leaf&>(*touched_[i].leaf).gathers &&
          touched_[i].gradient() != open.gradients[i]) {
        fail(ErrorKind::kTrace, op,
             "its function gives a leaf a gradient or takes one away, which a replay could not "
             "do in only some runs; call backward() and zero_grad() outside it");
      }
    }
    captures_.drop_dead_handles();
    for (const auto& [value, storage] : open.captured) {
      const Header& like = header_of(program_.values[value]);
      const bool is_local = captures_.is_local(storage) && !like.has(kLiteral);
      open.block.shared[value] = {captures_.tensor_in(storage, like), is_local};
    }
    open.block.instructions = std::move(program_.instructions);
    return std::move(open.block);
  }

  Tensor add_block_argument(const Tensor& like) override {
    Tensor tensor = stand_in_like(like);
    blocks_.back()->block.arguments.push_back(define(header_of(tensor)));
    return tensor;
  }
  size_t block_length() const override { return program_.instructions.size(); }
  const std::vector<Tensor>& descriptions() const override { return program_.values; }

  void check_read(const char* op, const Tensor& tensor) const {
    if (!is_live_ && !captures_.was_written(header_of(tensor))) return;
    fail(ErrorKind::kTrace, op,
         "a replay would not read the tensor again, though it may have changed; read it outside "
         "the function, or compute with it as a tensor");
  }

  void use_gradient(Leaf& leaf) override {
    if (!known_leaves_.insert(&leaf).second) return;
    touched_.push_back({share(&leaf), leaf.grad});
    if (is_live_) replace_gradient(leaf);
    for (OpenBlock* open : blocks_) open->gradients.push_back(touched_.back().gradient());
  }

  /// Makes what the leaf has from outside an input.
  void replace_gradient(Leaf& leaf) {
    const auto argument = arguments_.find(&leaf);
    const Tensor like = argument != arguments_.end() ? argument->second.gradient : leaf.grad;
    // A leaf that the function has made starts with nothing from outside.
    if (!like.defined() || header_of(like).has(kTraced)) return;
    if (like.requires_grad()) recording_.needs_eager = "a gradient has a history";
    leaf.grad = add_input(like);
    touched_.back().has_input = true;
  }

  void watch(const Tensor& tensor) override { captures_.note_handle(tensor); }
  void note_backward() override { has_run_backward_ = true; }
  bool wants_guard(const void* object) override {
    return is_live_ && guarded_.insert(object).second;
  }
  void add_guard(std::unique_ptr<Guard> guard) override {
    recording_.guards.push_back(std::move(guard));
  }

  /// Makes outputs of the gradients. The caller still holds the arguments, but nothing else.
  void collect_gradients(const char* op) {
    for (const Touched& touched : touched_) {
      auto& leaf = static_cast<Leaf&>(*touched.leaf);
      if (!is_live_) check_keeps_gradient(op, leaf, touched.original);
      if (!is_live_ || (!leaf.gathers && touched.leaf->refs.is_one() && !touched.has_input))
        continue;
      if (leaf.grad.defined() && leaf.grad.requires_grad())
        recording_.needs_eager = "a gradient has a history";
      add_output(op, leaf.grad);
      const auto argument = arguments_.find(&leaf);
      recording_.gradients.push_back(
          argument != arguments_.end()
              ? GradientSlot{nullptr, argument->second.index, touched.has_input}
              : GradientSlot{share(&leaf), 0, touched.has_input});
    }
    if (!has_run_backward_ && std::ranges::any_of(recording_.results, &ResultSlot::had_history))
      recording_.needs_eager =
          "a result requires a gradient; use a NoGradGuard, or call backward() inside";
  }

  /// Once the caller holds no stand-in either.
  void finish(const char* op) {
    restore();
    if (stand_ins_.has_survivor()) {
      fail(ErrorKind::kTrace, op,
           "a tensor that the function computed is still held outside it, and no replay could "
           "update that; return it, or write it to a tensor that exists with copy_()");
    }
    std::erase_if(recording_.guards, [](const auto& guard) { return !guard->seal(); });
    recording_.handles = captures_.settle(program_, is_live_);
    const auto has_new_history = [&](const Tensor& handle) {
      return handle.requires_grad() && captures_.had_taped_write(header_of(handle));
    };
    if (!has_run_backward_ && std::ranges::any_of(recording_.handles, has_new_history)) {
      fail(ErrorKind::kTrace, op,
           "a write gives a history to a tensor that the function captured, and no replay could "
           "add to that; detach() what is written, or use a NoGradGuard");
    }
  }

 private:
  struct Argument {
    size_t index;
    Tensor gradient;
  };
  struct Touched {
    const Header* gradient() const { return header_or_null(static_cast<Leaf&>(*leaf).grad); }

    NodePtr leaf;
    Tensor original;
    bool has_input = false;
  };
  struct OpenBlock {
    Block block = {};
    std::vector<Instruction> outer_instructions;
    size_t stand_ins_before;
    std::unordered_set<ValueId> own = {};
    /// The identities that its values have taken, with the values that had them.
    std::vector<std::pair<std::string, ValueId>> hidden = {};
    /// It holds no handle to these, so that it shows whether anything else does.
    std::map<ValueId, const Storage*> captured = {};
    /// For each of `touched_`, what it had before the block.
    std::vector<const Header*> gradients = {};
  };

  Instruction start_instruction(const Op& op, const void* attributes) {
    const CallStack stack;
    std::shared_ptr<const Origin>& origin = origins_[stack];
    if (origin == nullptr) origin = std::make_shared<Origin>(stack);
    return {
        .op = &op, .attributes = copy_attributes(op, attributes), .inputs = {}, .origin = origin};
  }

  void note_taped_write(const char* op, const Header& destination) {
    if (!blocks_.empty() &&
        stand_ins_.number_of(*destination.storage) <= blocks_.back()->stand_ins_before) {
      fail(ErrorKind::kTrace, op,
           "inside cond() or while_loop(), a write cannot give a history to a tensor from "
           "outside; return the new value, or use a NoGradGuard");
    }
    captures_.note_taped_write(destination);
  }

  static Tensor expected_gradient(const Tensor& like, const Tensor& gradient) {
    return like.sym_numel().is_symbolic() && gradient.dtype() == like.dtype() ? like : gradient;
  }

  /// A graph's copy of a gradient lasts from run to run, and nothing can take its place.
  void check_keeps_gradient(const char* op, const Leaf& leaf, const Tensor& original) const {
    if (!original.defined() || !captures_.was_written(header_of(original)) ||
        (leaf.grad.defined() && leaf.grad.is_alias_of(original))) {
      return;
    }
    fail(ErrorKind::kTrace, op,
         "the function adds to a gradient from before the trace and then drops it, but a graph "
         "would go on adding to it; call zero_grad() before tracing");
  }

  void restore() {
    for (Touched& touched : std::exchange(touched_, {}))
      static_cast<Leaf&>(*touched.leaf).grad = std::move(touched.original);
    captures_.restore_versions();
  }

  Tensor stand_in_like(const Tensor& like) {
    const Header& header = header_of(like);
    return stand_ins_.make({header.dtype, header.device,
                            static_cast<uint8_t>(header.flags & (kLiteral | kRelaid)),
                            header.sizes(), header.strides(), 0});
  }

  Tensor add_input(const Tensor& like) {
    Tensor tensor = stand_in_like(like);
    program_.inputs.push_back(define_outermost(header_of(tensor)));
    return tensor;
  }

  /// A value is known by its elements, since the tape hands back what it saved under new headers.
  std::string identity_of(const Header& header) const {
    const size_t number = stand_ins_.number_of(*header.storage);
    const std::array<uint64_t, 3> words{
        number != 0 ? 2 * number + 1 : std::bit_cast<uintptr_t>(header.storage),
        static_cast<uint64_t>(word(header.offset)),
        static_cast<uint64_t>(header.dtype) << 8 | (header.flags & kLiteral)};
    return std::string(reinterpret_cast<const char*>(words.data()), sizeof(words))
        .append(reinterpret_cast<const char*>(header.sizes().data()),
                2 * sizeof(Dim) * header.rank);
  }

  ValueId define_outermost(const Header& header) {
    return values_[identity_of(header)] = program_.add_value(header);
  }

  ValueId define(const Header& header) {
    if (blocks_.empty()) return define_outermost(header);
    const auto entry = values_.try_emplace(identity_of(header), kNoValue).first;
    blocks_.back()->hidden.emplace_back(*entry);
    entry->second = program_.add_value(header);
    blocks_.back()->own.insert(entry->second);
    return entry->second;
  }

  ValueId find_or_capture(const char* op, const Tensor& tensor) {
    const Header& header = header_of(tensor);
    if (!header.has(kTraced)) captures_.note_handle(tensor);
    if (const auto known = values_.find(identity_of(header)); known != values_.end())
      return known->second;
    if (stand_ins_.number_of(*header.storage) != 0) {
      fail(ErrorKind::kTrace, op,
           "this tensor was made inside cond() or while_loop(), and has no values outside; "
           "return it from there instead of keeping it");
    }
    if (header.has(kTraced)) throw_escaped(op);
    const ValueId value = define_outermost(header);
    captures_.add(value, header);
    return value;
  }

  ValueId value_of(const char* op, const Tensor& tensor) {
    if (tensor.is_quantized()) return value_of(op, tensor.dequantize());
    const ValueId value = find_or_capture(op, tensor);
    if (blocks_.empty() || blocks_.back()->own.contains(value)) return value;
    const Header& header = header_of(tensor);
    if (header.has(kTraced)) {
      blocks_.back()->block.shared.try_emplace(value, Shared{StandIns::mark(new_alias(header))});
    } else {
      blocks_.back()->captured[value] = header.storage;
    }
    return value;
  }

  Recording& recording_;
  Program& program_;
  bool is_live_;
  bool has_run_backward_ = false;
  StandIns stand_ins_;
  Captures captures_;
  std::unordered_map<std::string, ValueId> values_;
  std::map<CallStack, std::shared_ptr<const Origin>> origins_;
  std::unordered_map<const Leaf*, Argument> arguments_;
  std::unordered_set<const Leaf*> known_leaves_;
  std::vector<Touched> touched_;
  std::unordered_set<const void*> guarded_;
  /// Those being recorded, the innermost last.
  std::vector<OpenBlock*> blocks_;
  size_t sizes_read_ = 0;
};

[[maybe_unused]] const bool kInstalled = install_interceptor(kTracerKey, [](Call& call) {
  if (trace_listener() == nullptr) throw_escaped(call.op.name);
  static_cast<Tracer*>(trace_listener())->record(call);
});

void check_read(const char* op, const Tensor& tensor) {
  if (trace_listener() != nullptr) static_cast<Tracer*>(trace_listener())->check_read(op, tensor);
}

}  // namespace

Recording record(const char* op, const TensorFunction& function,
                 const std::vector<Tensor>& examples, const std::vector<DynamicSize>& dynamic,
                 bool is_live) {
  if (current_trace != nullptr) fail(ErrorKind::kTrace, op, "a trace is already running");
  count(Counter::kTraces);
  Recording recording;
  Tracer tracer(recording, is_live);
  {
    std::vector<Tensor> arguments = as_op(
        op, [&] { return describe_inputs(examples, dynamic, is_live, recording.program.symbols); });
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = tracer.add_argument(arguments[i], examples[i]);

    const ScopedValue current(current_trace, &tracer);
    const ScopedValue keeping(last_kept_node, thread_state.sequence);
    const ScopedValue reads(before_host_read, &check_read);
    const ScopedValue tracing(thread_state.forced, thread_state.forced | kTracerKey);
    for (const Tensor& result : function(arguments)) tracer.add_result(op, result, arguments);
    tracer.collect_gradients(op);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].requires_grad() != examples[i].requires_grad())
        recording.needs_eager = "the function changes whether an argument requires a gradient";
    }
  }
  tracer.finish(op);
  return recording;
}

}  // namespace keen::detail::ir
