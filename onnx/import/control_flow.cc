#include <keen/dispatch/tracing.h>
#include <keen/graph/control_flow.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>

namespace keen::detail::onnx {
namespace {

/// A trace takes a longer loop as one op.
constexpr int64_t kMostUnrolled = 64;

bool can_read(const Value& value) {
  return value.kind == Value::kConstant || value.kind == Value::kAbsent ||
         (value.kind == Value::kTensor && trace_listener() == nullptr);
}

bool is_true(const Value& flag) {
  return flag.kind == Value::kAbsent || flag.numbers<int64_t>().at(0) != 0;
}

Tensors tensors_of(const NodeCall& c, const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.on(c.setting()));
  return tensors;
}

Values branch(const NodeCall& c) {
  c.accept("then_branch");
  c.accept("else_branch");
  if (can_read(c.value(0))) return c.run(is_true(c.value(0)) ? "then_branch" : "else_branch", {});
  const Tensors results = keen::cond(
      c[0], [&] { return tensors_of(c, c.run("then_branch", {})); },
      [&] { return tensors_of(c, c.run("else_branch", {})); });
  return {results.begin(), results.end()};
}

/// What the turns of a loop have given for each output that is stacked.
class Stacks {
 public:
  Stacks(const NodeCall& c, size_t carried) : c_(c), carried_(carried) {
    if (c.output_count() < carried) c.refuse("it has fewer outputs than it carries values");
    turns_.resize(c.output_count() - carried);
  }

  bool empty() const { return turns_.empty(); }

  /// Takes them off the end of the body's results, which start at `first`.
  void take(Values& results, size_t first) {
    if (results.size() != first + c_.output_count())
      c_.refuse("its body gives {} values, not {}", results.size(), first + c_.output_count());
    for (size_t i = 0; i < turns_.size(); ++i)
      turns_[i].push_back(results[first + carried_ + i].on(c_.setting()));
    results.resize(first + carried_);
  }

  Tensor stacked(size_t i) const {
    if (turns_[i].empty()) c_.refuse("it stacks the results of no turn, whose shape is not known");
    return stack(turns_[i]);
  }

  size_t size() const { return turns_.size(); }

 private:
  const NodeCall& c_;
  size_t carried_;
  std::vector<Tensors> turns_;
};

/// A loop that has only a count ignores its body's condition.
bool has_condition(const NodeCall& c) { return c.is_given(1) || !c.is_given(0); }

/// The rest of a loop as one op. The state is the turn, the condition and the carried values.
Values traced_loop(const NodeCall& c, const Values& state) {
  const auto goes_on = [&](const Tensors& now) {
    const Tensor wanted = has_condition(c) ? now[1] : ones({}, c.options(kBool));
    return c.is_given(0) ? wanted & (now[0] < c[0].view({})) : wanted;
  };
  const auto turn = [&](const Tensors& now) {
    Tensors next = tensors_of(c, c.run("body", {now.begin(), now.end()}));
    next.at(0) = next.at(0).view(now[1].sym_sizes());
    next.insert(next.begin(), now[0] + 1);
    return next;
  };
  const Tensors last = keen::while_loop(goes_on, turn, tensors_of(c, state));
  return {last.begin() + 2, last.end()};
}

Values loop(const NodeCall& c) {
  c.accept("body");
  Values state = c.values();
  state.resize(std::max<size_t>(state.size(), 2));
  if (!c.is_given(1)) state[1] = Value::sizes({1}, {}, kBool);
  Stacks stacks(c, state.size() - 2);
  const int64_t most = c.is_given(0) && can_read(c.value(0)) ? c.integer_in(0) : INT64_MAX;
  const bool is_too_long =
      trace_listener() != nullptr && most > kMostUnrolled && (stacks.empty() || most == INT64_MAX);
  for (int64_t turn = 0; turn < most; ++turn) {
    state[0] = Value::sizes({turn}, {});
    const Value condition = has_condition(c) ? state[1] : Value();
    if (is_too_long || !can_read(condition)) {
      if (stacks.empty()) return traced_loop(c, state);
      fail(ErrorKind::kTrace, "",
           "it stacks results over a number of turns that a trace does not know; call the module "
           "eagerly");
    }
    if (!is_true(condition)) break;
    Values results = c.run("body", state);
    stacks.take(results, 1);
    std::ranges::move(results, state.begin() + 1);
  }
  state.erase(state.begin(), state.begin() + 2);
  for (size_t i = 0; i < stacks.size(); ++i) state.emplace_back(stacks.stacked(i));
  return state;
}

Values scan(const NodeCall& c) {
  c.accept("body");
  const auto scanned = static_cast<size_t>(c.integer("num_scan_inputs"));
  if (scanned < 1 || scanned > c.values().size()) c.refuse("num_scan_inputs is out of range");
  const size_t carried = c.values().size() - scanned;
  const auto setting = [&](const char* name, size_t i) {
    return c.has(name) ? c.get<Integers>(name).at(i) : 0;
  };
  Tensors lines;
  for (size_t i = 0; i < scanned; ++i) {
    const Tensor line = c[carried + i].movedim(setting("scan_input_axes", i), 0);
    lines.push_back(setting("scan_input_directions", i) != 0 ? line.flip(0) : line);
    if (line.size(0) != lines[0].size(0))
      c.refuse("its inputs have {} and {} steps", lines[0].size(0), line.size(0));
  }
  Values state(c.values().begin(), c.values().begin() + static_cast<int64_t>(carried));
  Stacks stacks(c, carried);
  for (int64_t turn = 0; turn < lines[0].size(0); ++turn) {
    for (const Tensor& line : lines) state.emplace_back(line[turn]);
    state = c.run("body", std::move(state));
    stacks.take(state, 0);
  }
  for (size_t i = 0; i < stacks.size(); ++i) {
    const Tensor line = stacks.stacked(i);
    state.emplace_back((setting("scan_output_directions", i) != 0 ? line.flip(0) : line)
                           .movedim(0, setting("scan_output_axes", i)));
  }
  return state;
}

}  // namespace

void add_control_flow(Importers& table) {
  table.add_unfolded("If", &branch);
  table.add_unfolded("Loop", &loop);
  table.add_unfolded("Scan", &scan);
}

}  // namespace keen::detail::onnx
