#pragma once

#include <map>
#include <set>
#include <string>

#include "tools/repl/runtime/engine.h"
#include "tools/repl/statements.h"

namespace keen::detail::repl {

/// Runs statements. Each is first compiled in a child process, since cling does not always recover
/// from an error, and so the real interpreter only ever sees code that compiles.
class Evaluator {
 public:
  explicit Evaluator(Interpreter& interpreter) : interpreter_(interpreter) {}

  /// Returns false if it has printed an error.
  bool run(const Statement& statement);

 private:
  /// One reading of a statement, as source at file scope.
  struct Reading {
    std::string source;
    std::string cell = {};  ///< That it declares its names in, if any.
  };

  std::vector<Reading> readings_of(const Statement& statement);
  /// Repairs the source where it can.
  Diagnosis check(std::string& source);
  bool execute(const Reading& reading, const Statement& statement, bool links);

  Interpreter& interpreter_;
  int statements_ = 0;
  std::set<std::string> names_;
  std::set<std::string> variables_;
  /// The cell of each name that is declared and not yet defined.
  std::map<std::string, std::string> promised_;
};

}  // namespace keen::detail::repl
