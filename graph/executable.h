#pragma once

#include <keen/graph/runners.h>

#include <list>
#include <mutex>

namespace keen::detail::ir {

/// An optimised program, ready to run. Any number of threads may run it at once, unless it has live
/// captures. Those of one that writes to its own take turns.
class Executable {
 public:
  Executable(Program program, const Passes& passes);

  /// What is saved. Its fixed instructions are still in their places.
  const Program& program() const { return program_; }
  /// What each run does.
  const Program& body() const { return body_; }
  const Runners& runners() const { return runners_; }
  bool uses(size_t input) const { return is_used_[input]; }
  bool writes(size_t input) const {
    return runners_.memory().is(body_.inputs[input], Memory::kWritten);
  }
  /// Whether it writes to captures of its own.
  bool has_state() const { return has_state_; }
  /// No run changes those while the result is held.
  std::unique_lock<std::mutex> hold_state() const { return std::unique_lock(state_mutex_); }

  /// Two inputs, or an input and a capture, that share memory to which the program writes. The
  /// trace took them for distinct. Returns the index of one.
  std::optional<size_t> find_alias(std::span<const Tensor> inputs) const;

  /// bind_input() has passed the inputs, of which those not used may be undefined. It adds to
  /// `outputs`.
  void run(std::span<const Tensor> inputs, std::span<const Binding> bindings,
           std::vector<Tensor>& outputs) const;

 private:
  struct Idle {
    std::vector<Binding> bindings;
    /// A GPU's plan depends on it.
    bool is_deterministic;
    /// Null where the dispatcher runs the program.
    std::unique_ptr<Runner> runner = {};
    /// It stops counting at 2.
    int runs = 0;
  };

  /// Sets `setup_` and `is_fixed_`, and returns the body.
  Program split(Program lowered);
  void watch_captures();
  void refresh() const;
  bool can_plan(std::span<const Tensor> inputs) const;
  std::list<Idle> take_runner(std::span<const Binding> bindings) const;
  void execute(std::span<const Tensor> inputs, std::span<const Binding> bindings,
               std::vector<Tensor>& outputs) const;

  Passes passes_;
  Program program_;
  /// The fixed instructions. Their outputs are the last captures of the body.
  Program setup_;
  /// For each value, whether it is the same in every run in which the captures are.
  std::vector<bool> is_fixed_;
  mutable Program body_;
  Runners runners_;
  std::vector<bool> is_used_;
  bool has_state_ = false;
  /// The live storages of which something derived is kept, with their versions when it was made.
  mutable std::vector<std::pair<const Storage*, uint64_t>> sources_;
  /// Those of the captures, sorted, and whether the program writes to each.
  std::vector<std::pair<const Storage*, bool>> captured_;

  mutable std::mutex state_mutex_;
  mutable std::mutex runners_mutex_;
  /// The latest first.
  mutable std::list<Idle> idle_;
};

}  // namespace keen::detail::ir
