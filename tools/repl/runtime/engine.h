#pragma once

// What the REPL needs of cling and of a line editor. The files beside this one supply it. They are
// compiled on first use, against the cling that is installed then.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace keen::detail::repl {

/// All that is declared at the prompt is in this namespace, and so hides Keen's and the C library's
/// names. Each declaration has an inline namespace of its own within it, a cell.
inline constexpr std::string_view kPromptNamespace = "keen_prompt";

/// The start of the names of the functions that run statements.
inline constexpr std::string_view kStatementPrefix = "keen_statement_";

/// An edit that makes code mean at the prompt what it would in a function.
struct Repair {
  size_t offset;
  size_t erased;
  std::string inserted;
};

struct Diagnosis {
  bool compiles = true;
  /// Code that has nothing to run yet compiles without this, as a caller of a prototype does.
  bool links = true;
  std::string messages = {};
  std::vector<Repair> repairs = {};
};

struct Declared {
  std::string name;
  bool is_variable;
  /// False for a prototype or a forward declaration.
  bool is_defined;
};

class Interpreter {
 public:
  virtual ~Interpreter() = default;

  /// Compiles source at file scope, and runs none of it. After this and names_in(), the interpreter
  /// is fit for nothing else: call them in a child process.
  virtual Diagnosis check(const std::string& source, bool in_colour) = 0;
  /// The public names in the namespace or the class that `source` calls `keen_probe`.
  virtual std::vector<std::string> names_in(const std::string& source) = 0;

  using Function = void (*)();
  /// Compiles source at file scope, and returns what to call: its variables' initialisers and its
  /// statements. Nothing if it has printed an error. `links` is what check() has said.
  virtual std::optional<std::vector<Function>> declare(const std::string& source, bool links) = 0;
  /// Hides the earlier declarations that those of this cell replace, and returns this cell's.
  virtual std::vector<Declared> adopt(const std::string& cell) = 0;
  /// Hides this cell's declarations.
  virtual void forget(const std::string& cell) = 0;
  virtual bool load_library(const std::string& name) = 0;
  /// Runs one of cling's own commands, such as `.I`. Returns false if that asks to quit.
  virtual bool command(const std::string& line) = 0;
  /// What stood on the command line to be run in place of standard input.
  virtual std::vector<std::string> inputs() const = 0;
  virtual void destroy_variables() = 0;
};

class LineEditor {
 public:
  struct Line {
    enum Kind : char { kText, kInterrupted, kEnd } kind;
    std::string text = {};
  };
  /// Takes the text before the cursor, and gives the words that its last one may become.
  using Completer = std::function<std::vector<std::string>(const std::string&)>;

  virtual ~LineEditor() = default;
  virtual Line read(const std::string& prompt, const Completer& completer) = 0;
};

/// Null where libedit is missing.
std::unique_ptr<LineEditor> make_line_editor(const std::string& history_file);

/// The whole REPL, in libkeen_repl.so. `headers` is the folder that has keen/keen.h.
void run_prompt(Interpreter& interpreter, LineEditor* editor, const std::string& headers);

}  // namespace keen::detail::repl
