#include <keen/graph/schedule.h>

#include <keen/core/geometry.h>
#include <keen/dispatch/writes.h>
#include <keen/graph/constants.h>
#include <keen/graph/control/ops.h>

#include <algorithm>

namespace keen::detail::ir {
namespace {

/// Where every root pretends to start. Nothing reads through it.
constexpr intptr_t kOrigin = 4096;

Tensor at_byte(Tensor tensor, int64_t byte) {
  header_of(tensor).data = std::bit_cast<void*>(kOrigin + byte);
  return tensor;
}

void add_outside_values(const Program& program, std::span<const Binding> bindings, Schedule& s) {
  for (const ValueId input : program.inputs) {
    const Header& like = header_of(program.values[input]);
    s.values[input] = at_byte(
        description(
            Spec{like.dtype, like.device, static_cast<uint8_t>(like.flags & (kLiteral | kRelaid)),
                 substituted(like.sizes(), bindings), substituted(like.strides(), bindings), 0}),
        0);
    s.homes[input].kind = Home::kOutside;
  }
  std::vector<Tensor> storages(program.values.size());
  for (const Capture& capture : program.captures) {
    const Header& like = header_of(program.values[capture.value]);
    Tensor& storage = storages[capture.root];
    if (!storage.defined()) storage = description(like);
    const Tensor value = new_alias(header_of(storage), like.sizes(), like.strides(), 0);
    Header& header = header_of(value);
    header.dtype = like.dtype;
    header.offset = like.offset;
    header.flags = (header.flags & kRowMajor) | (like.flags & (kLiteral | kRelaid));
    s.values[capture.value] = at_byte(value, (like.offset * element_size(like.dtype)).value());
    s.homes[capture.value].kind = Home::kOutside;
  }
}

/// Whether an op in place would overwrite what it has still to read.
bool needs_a_copy(const Instruction& instruction, const std::vector<Tensor>& values) {
  const Op& op = *instruction.op;
  for (size_t i = 1; instruction.in_place && i < instruction.inputs.size(); ++i) {
    const Header& destination = header_of(values[instruction.inputs[0]]);
    const Header& source = header_of(values[instruction.inputs[i]]);
    if (op.is(kElementwise) ? may_clobber(op, destination, source)
                            : may_overlap(destination, source))
      return true;
  }
  return false;
}

std::optional<Spread> spread_of(const Tensor& x, const Tensor& result) {
  const Shape strides = broadcast_strides(sizes_of(x), strides_of(x), sizes_of(result));
  const Ints order = memory_order(strides_of(result));
  Spread spread{1, 1};
  bool has_ended = false;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t size = size_of(result, order[i]);
    const int64_t stride = strides[order[i]].value();
    if (size == 1) continue;
    if (stride == 0) {
      has_ended = spread.period > 1;
      if (!has_ended) spread.run *= size;
    } else if (stride == spread.period && !has_ended) {
      spread.period *= size;
    } else {
      return std::nullopt;
    }
  }
  // Copying so few elements at a time would cost more than the memory that it saves.
  constexpr int64_t kShortest = 8;
  if (result.numel() == 0 || (spread.run == 1 ? spread.period : spread.run) < kShortest)
    return std::nullopt;
  return spread;
}

void choose_loop(Task& task, const std::vector<Tensor>& values) {
  const Op& op = *task.instruction->op;
  if (op.infer != &infer_elementwise || op.shortcut == nullptr) return;
  const Tensor& result = values[task.result()];
  if (!is_dense(sizes_of(result), strides_of(result))) return;
  for (size_t i = 0; i < task.instruction->inputs.size(); ++i) {
    const Tensor& x = values[task.instruction->inputs[i]];
    if (x.dtype() != result.dtype()) return;
    if (same(sizes_of(x), sizes_of(result)) && has_strides(x, strides_of(result))) continue;
    if (same(extent(sizes_of(x), strides_of(x)), 1)) {
      task.repeated |= 1U << i;
    } else if (const std::optional<Spread> spread = spread_of(x, result)) {
      task.spreads.at(i) = *spread;
    } else {
      return;
    }
  }
  task.loop = static_cast<const ElementwiseOp&>(op).loops[static_cast<size_t>(result.dtype())];
}

bool add(const Program& program, const Instruction& instruction, std::span<const Binding> bindings,
         Schedule& s) {
  const Op& op = *instruction.op;
  if (&op == &kReadSize) return false;
  Task task{&instruction, instruction.attributes};
  if (!bindings.empty()) bind_attributes(op, task.attributes.data(), bindings);
  const auto specs = infer(instruction, task.attributes.data(), s.values, bindings);
  if (instruction.is_view()) {
    const ValueId source = instruction.inputs[0];
    s.values[instruction.results[0]] = make_view(op, s.values[source], specs[0]);
    s.anchors[instruction.results[0]] = s.anchors[source];
    s.offsets[instruction.results[0]] =
        std::bit_cast<intptr_t>(header_of(s.values[instruction.results[0]]).data) -
        std::bit_cast<intptr_t>(header_of(s.values[s.anchors[source]]).data);
    // Only the real address tells whether the bytes are aligned for the other dtype.
    return !op.is(kReinterprets) || s.homes[s.anchors[source]].kind != Home::kOutside;
  }
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    const ValueId result = instruction.results[i];
    s.values[result] = at_byte(description(specs[i]), 0);
    if (!has_strides(s.values[result], substituted(strides_of(program.values[result]), bindings)))
      return false;
  }
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (instruction.writes(i)) check_writable(op, header_of(s.values[instruction.inputs[i]]));
  }
  task.device = device_of(instruction, s.values);
  if (instruction.regions.empty()) {
    const Tensor& first =
        s.values[instruction.inputs.empty() ? task.result() : instruction.inputs[0]];
    task.kernel = op.kernel_for(task.device, first.dtype());
    if (task.kernel == nullptr || needs_a_copy(instruction, s.values)) return false;
  }
  if (task.device.is_cpu()) choose_loop(task, s.values);
  s.tasks.push_back(std::move(task));
  return true;
}

}  // namespace

std::optional<Schedule> Schedule::make(const Program& program, const Memory& memory,
                                       std::span<const Binding> bindings) {
  const size_t count = program.values.size();
  Schedule s{std::vector<Tensor>(count),
             std::vector<ValueId>(count),
             std::vector<int64_t>(count),
             std::vector<Home>(count),
             {}};
  for (ValueId value = 0; value < count; ++value) s.anchors[value] = value;
  add_outside_values(program, bindings, s);
  for (const Instruction& instruction : program.instructions) {
    try {
      if (!add(program, instruction, bindings, s)) return std::nullopt;
    } catch (Error& error) {
      instruction.locate(error);
      throw;
    }
  }
  for (const ValueId output : program.outputs) {
    if (output != kNoValue && !memory.is(output, Memory::kOutside))
      s.homes[s.anchors[output]].kind = Home::kResult;
  }
  s.number_tasks();
  return s;
}

void Schedule::number_tasks() {
  for (Home& home : homes) home = {home.kind};
  for (size_t at = 0; at < tasks.size(); ++at) {
    Task& task = tasks[at];
    task.stage = task.group = {at, at};
    for (const auto* used : {&task.instruction->inputs, &task.instruction->results}) {
      for (const ValueId value : *used) {
        Home& home = homes[anchors[value]];
        home.born = std::min(home.born, at);
        home.dies = at;
      }
    }
  }
}

int64_t Schedule::bytes_of(ValueId value) const {
  const Tensor& x = values[value];
  return (extent(sizes_of(x), strides_of(x)) * x.element_size()).value();
}

Tensor Schedule::allocate(ValueId value) const {
  const Header& like = header_of(values[value]);
  Tensor tensor = allocate_tensor(like.sizes(), like.strides(), like.dtype, like.device);
  header_of(tensor).flags |= like.flags & (kLiteral | kRelaid);
  return tensor;
}

Tensor Schedule::view_of(ValueId value, const Tensor& whole) const {
  if (anchors[value] == value) return whole;
  return placed(header_of(whole), header_of(values[value]),
                first_byte(header_of(whole)) + offsets[value]);
}

}  // namespace keen::detail::ir
