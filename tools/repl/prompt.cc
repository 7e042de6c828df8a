// The REPL's loop: reads lines until they make whole statements, and has those run.

#include <keen/core/version.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <regex>
#include <utility>

#include "tools/repl/completion.h"
#include "tools/repl/evaluator.h"
#include "tools/repl/guard.h"
#include "tools/repl/help.h"
#include "tools/repl/runtime/display.h"

namespace keen::detail::repl {
namespace {

using Line = LineEditor::Line;

/// Reads standard input with no editing, and no further than the line's end.
class PlainReader : public LineEditor {
 public:
  Line read(const std::string& prompt, const Completer& /*completer*/) override {
    if (isatty(STDIN_FILENO) != 0) std::cerr << prompt;
    std::string text;
    for (char c = 0;;) {
      const ssize_t count = ::read(STDIN_FILENO, &c, 1);
      if (count < 0 && errno == EINTR) return {Line::kInterrupted};
      if (count <= 0 && text.empty()) return {Line::kEnd};
      if (std::exchange(is_after_return_, c == '\r') && c == '\n') continue;
      if (count <= 0 || c == '\n' || c == '\r') return {Line::kText, text};
      text += c;
    }
  }

 private:
  bool is_after_return_ = false;
};

bool has_piped_input() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  return isatty(STDIN_FILENO) == 0 && poll(&input, 1, 0) > 0;
}

std::string trimmed(const std::string& line) {
  const size_t first = std::min(line.find_first_not_of(" \t"), line.size());
  return line.substr(first, line.find_last_not_of(" \t") + 1 - first);
}

bool is_command(const std::string& line) {
  return line.size() > 1 && line[0] == '.' &&
         std::isdigit(static_cast<unsigned char>(line[1])) == 0;
}

class Prompt {
 public:
  Prompt(Interpreter& interpreter, LineEditor& editor)
      : interpreter_(interpreter), editor_(editor), evaluator_(interpreter) {
    for (const std::string& input : interpreter.inputs()) {
      std::error_code ignored;
      const bool is_file = std::filesystem::is_regular_file(input, ignored);
      if (input != "-") ahead_.push_back({Line::kText, is_file ? ".x " + input : input});
    }
    if (!ahead_.empty()) ahead_.push_back({Line::kEnd});
  }

  void run() {
    for (std::string text;;) {
      const Line line = next_line(text.empty() ? ">>> " : "... ");
      if (line.kind != Line::kText && isatty(STDIN_FILENO) != 0) std::cerr << '\n';
      if (line.kind == Line::kEnd) {
        if (!text.empty()) std::cerr << "error: the input ends in the middle of:\n" << text << '\n';
        return;
      }
      take_interrupt();
      if (line.kind == Line::kInterrupted || trimmed(line.text) == ".@") {
        text.clear();
      } else if (text.empty() && is_command(trimmed(line.text))) {
        if (!run_command(trimmed(line.text))) return;
      } else {
        text += (text.empty() ? "" : "\n") + line.text;
        if (run_if_whole(text)) text.clear();
      }
    }
  }

 private:
  Line next_line(const std::string& prompt) {
    if (ahead_.empty())
      return editor_.read(prompt,
                          [&](const std::string& text) { return completions(interpreter_, text); });
    Line line = std::move(ahead_.front());
    ahead_.pop_front();
    return line;
  }

  /// Returns false if it asks to quit.
  bool run_command(const std::string& line) {
    const std::string file = trimmed(line.substr(std::min<size_t>(3, line.size())));
    std::error_code ignored;
    if (line.starts_with(".L ")) {
      static const std::regex kSource(R"(.*\.(h|hh|hpp|C|cc|cpp|cxx))");
      // As an include, it is tried in a child first.
      if (std::regex_match(file, kSource)) {
        const std::string include = "#include \"" + file + "\"";
        evaluator_.run({Statement::kDirective, include, false, {include}});
      } else if (!interpreter_.load_library(file)) {
        std::cerr << "error: cannot load the library " << file << '\n';
      }
      return true;
    }
    if (line.starts_with(".x ") &&
        !std::filesystem::exists(file.substr(0, file.find('(')), ignored)) {
      std::cerr << "error: there is no file " << file << '\n';
      return true;
    }
    bool goes_on = true;
    guarded([&] { goes_on = interpreter_.command(line); });
    return goes_on;
  }

  bool run_if_whole(const std::string& text) {
    // As in Python, help needs neither brackets nor quotes.
    static const std::regex kHelp(R"(^ *help(\(([\w:]+)\))? *$)");
    const bool asks_help = text.size() < 100 && std::regex_match(text, kHelp);
    const auto statements =
        statements_of(asks_help ? std::regex_replace(text, kHelp, R"(help("$2"))") : text);
    if (!statements) return false;
    // A terminal cannot know whether `else` will follow, but a file can.
    while (ahead_.empty() && has_piped_input()) {
      const Line line = next_line("");
      if (line.kind != Line::kText || !is_blank(line.text)) ahead_.push_back(line);
    }
    if (!ahead_.empty() && continues(text, ahead_.front().text)) return false;
    for (const Statement& statement : *statements) {
      if (!evaluator_.run(statement)) break;
    }
    return true;
  }

  Interpreter& interpreter_;
  LineEditor& editor_;
  Evaluator evaluator_;
  std::deque<Line> ahead_;
};

Interpreter* running = nullptr;

/// So that files are flushed, after a call of exit() too.
void destroy_variables() {
  if (Interpreter* interpreter = std::exchange(running, nullptr))
    guarded([&] { interpreter->destroy_variables(); });
}

}  // namespace

void run_prompt(Interpreter& interpreter, LineEditor* editor, const std::string& headers) {
  install_guard();
  // A statement that reads standard input must leave the later lines there.
  std::setvbuf(stdin, nullptr, _IONBF, 0);
  set_help_headers(headers);
  running = &interpreter;
  std::atexit(destroy_variables);
  if (editor != nullptr && interpreter.inputs().empty())
    print_line("Keen " KEEN_VERSION " in cling. Type help to begin, and .q to leave.");
  PlainReader reader;
  Prompt(interpreter, editor != nullptr ? *editor : reader).run();
  destroy_variables();
}

}  // namespace keen::detail::repl
