#pragma once

#include <cling/Interpreter/InterpreterCallbacks.h>

#include <map>
#include <string>
#include <vector>

namespace clang {
class VarDecl;
}
namespace llvm {
class Module;
}

namespace keen::detail::repl {

/// Sees to it that each global variable is initialised once. cling 1.2 alone would run the first
/// variable's initialiser in place of every later one, and would initialise a constant, a static
/// variable or a lambda again in each statement that names it.
class Initialisers : public cling::InterpreterCallbacks {
 public:
  /// Names of symbols.
  struct Work {
    /// Initialisers and statements, in order.
    std::vector<std::string> to_call;
    /// What the modules take from elsewhere, and what they give.
    std::vector<std::string> needed;
    std::vector<std::string> defined;
  };

  explicit Initialisers(cling::Interpreter& cling) : InterpreterCallbacks(&cling) {}

  /// Between these two, cling runs nothing of what it compiles.
  /// A module that is known not to link keeps its inline functions to itself.
  void start_deferring(bool links) {
    is_deferring_ = true;
    links_ = links;
  }
  Work take_deferred();

  void TransactionCodeGenFinished(const cling::Transaction& transaction) override;

 private:
  void note_internal_variables(clang::Decl* declaration);
  void defer(llvm::Module& module);
  std::string new_name() { return "keen_initialiser_" + std::to_string(++names_); }

  bool is_deferring_ = false;
  bool links_ = true;
  Work work_;
  int names_ = 0;
  /// By symbol, those that no module has defined yet.
  std::map<std::string, clang::VarDecl*> internal_variables_;
};

}  // namespace keen::detail::repl
