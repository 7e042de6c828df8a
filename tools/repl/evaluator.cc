#include "tools/repl/evaluator.h"

#include <fmt/format.h>
#include <keen/io/terminal.h>

#include <algorithm>
#include <iostream>
#include <sstream>
#include <system_error>
#include <utility>

#include "tools/repl/advice.h"
#include "tools/repl/child.h"
#include "tools/repl/guard.h"
#include "tools/repl/help.h"
#include "tools/repl/runtime/display.h"

namespace keen::detail::repl {
namespace {

constexpr int kMostRepairRounds = 8;
constexpr int kMostMessageLines = 24;

/// The user's text has lines of its own, so that messages quote nothing else.
std::string between(std::string_view before, std::string_view text, std::string_view after) {
  return fmt::format("{}\n#line 1 \"input\"\n{}\n{}\n", before, text, after);
}

std::string packed(const Diagnosis& diagnosis) {
  std::string text =
      fmt::format("{:d} {:d} {}\n", diagnosis.compiles, diagnosis.links, diagnosis.repairs.size());
  for (const auto& [offset, erased, inserted] : diagnosis.repairs)
    text += fmt::format("{} {}{}\n", offset, erased, inserted);
  return text + diagnosis.messages;
}

Diagnosis unpacked(const std::string& text) {
  std::istringstream in(text);
  Diagnosis diagnosis;
  size_t count = 0;
  (in >> diagnosis.compiles >> diagnosis.links >> count).ignore();
  diagnosis.repairs.resize(count);
  for (auto& [offset, erased, inserted] : diagnosis.repairs)
    std::getline(in >> offset >> erased, inserted);
  std::getline(in, diagnosis.messages, '\0');
  return diagnosis;
}

/// Later errors mostly follow from the first.
std::string shortened(const std::string& messages) {
  std::istringstream in(messages);
  std::string result, line;
  int errors = 0;
  for (int lines = 0; std::getline(in, line); ++lines) {
    if (line.starts_with("In file included from input_line") || in.eof()) continue;
    const bool starts_message = line.find(": ") != std::string::npos && !line.starts_with(' ');
    errors += starts_message && line.find("error: ") != std::string::npos ? 1 : 0;
    if (errors > 1 || (lines >= kMostMessageLines && starts_message && errors > 0)) break;
    result += line + "\n";
  }
  return result + (result.find('\x1b') == std::string::npos ? "" : "\x1b[0m");
}

/// Such as `Tensor Net::forward(Tensor x) { ... }` or `Net::~Net() {}`.
bool is_member_definition(const std::vector<std::string>& tokens) {
  const auto call = std::ranges::find_if(
      tokens, [](const std::string& token) { return token[0] == '(' || token == "="; });
  if (call == tokens.end() || *call == "=" || call - tokens.begin() < 3 || tokens.back()[0] != '{')
    return false;
  return call[-2] == "::" || call[-2] == "~";
}

/// Only the real main() may leave its return out.
std::string with_returns(const std::vector<std::string>& tokens) {
  std::string text;
  for (const std::string& token : tokens)
    text += (token[0] == '{' ? token.substr(0, token.size() - 1) + "return 0; }" : token) + " ";
  return text;
}

}  // namespace

std::vector<Evaluator::Reading> Evaluator::readings_of(const Statement& statement) {
  const std::string& text = statement.text;
  const std::vector<std::string>& tokens = statement.outer_tokens;
  ++statements_;
  const auto in_function = [&](std::string_view before, std::string_view after) {
    const std::string opening =
        fmt::format("namespace {} {{ extern \"C\" void {}{}() {{ {}", kPromptNamespace,
                    kStatementPrefix, statements_, before);
    return Reading{between(opening, text, fmt::format("{}; }} }}", after))};
  };
  if (statement.kind == Statement::kDirective) return {{between("", text, "")}};
  if (statement.kind == Statement::kControl) return {in_function("", "")};

  const Reading at_file_scope{between("", text, ";")};
  const auto starts_with = [&](const std::vector<std::string>& start) {
    return std::ranges::mismatch(start, tokens).in1 == start.end();
  };
  const auto sign = std::ranges::find(tokens, "=");
  if ((starts_with({"namespace"}) && sign == tokens.end()) || starts_with({"using", "namespace"}))
    return {at_file_scope};
  const Reading at_prompt{between(fmt::format("namespace {} {{", kPromptNamespace), text, "; }")};
  // These must be in a namespace around what they add to.
  if (starts_with({"template", "<", ">"}) || is_member_definition(tokens))
    return {at_file_scope, at_prompt};
  std::string cell = fmt::format("cell_{}", statements_);
  // A definition goes where its prototype is.
  for (const std::string& token : tokens) {
    if (token == "=") break;
    if (promised_.contains(token)) cell = promised_[token];
  }
  const Reading in_cell{
      .source =
          between(fmt::format("namespace {} {{ inline namespace {} {{", kPromptNamespace, cell),
                  statement.is_main() ? with_returns(tokens) : text, "; } }"),
      .cell = cell};
  const Reading expression = statement.has_semicolon
                                 ? in_function("(void)(", ")")
                                 : in_function("(", "), ::keen::detail::repl::Shown()");
  if (statement.kind == Statement::kExpression || variables_.contains(tokens[0]))
    return {expression, in_cell};
  if (std::find(tokens.begin(), sign, "::") == sign) return {in_cell, expression};
  // It may be a partial specialisation, or a static member.
  const bool is_qualified = sign == tokens.end() || (sign - tokens.begin() > 1 && sign[-2] == "::");
  return is_qualified ? std::vector{in_cell, expression, at_file_scope}
                      : std::vector{in_cell, expression};
}

Diagnosis Evaluator::check(std::string& source) {
  const bool in_colour = Terminal(stderr).has_colour;
  for (int round = 0;; ++round) {
    std::optional<std::string> answer;
    try {
      answer = in_child([&] { return packed(interpreter_.check(source, in_colour)); });
    } catch (const std::system_error&) {
      // With no memory left for a child, the user must still be able to save.
      return {};
    }
    if (!answer)
      return {.compiles = false,
              .messages = "error: the compiler was stopped, or crashed; nothing has changed\n"};
    Diagnosis diagnosis = unpacked(*answer);
    if (diagnosis.repairs.empty() || round == kMostRepairRounds) return diagnosis;
    std::ranges::sort(diagnosis.repairs, std::greater(), &Repair::offset);
    size_t last = source.size();
    for (const auto& [offset, erased, inserted] : diagnosis.repairs) {
      if (std::exchange(last, offset) != offset) source.replace(offset, erased, inserted);
    }
  }
}

bool Evaluator::execute(const Reading& reading, const Statement& statement, bool links) {
  const auto functions = interpreter_.declare(reading.source, links);
  const bool has_run = functions && guarded([&] {
                         for (const Interpreter::Function function : *functions) function();
                       });
  if (reading.cell.empty()) return has_run;
  if (!has_run) {
    // What was not initialised must not be used.
    interpreter_.forget(reading.cell);
    std::erase_if(promised_, [&](const auto& promise) { return promise.second == reading.cell; });
    std::cerr << advice_on_exception(statement, names_);
    return false;
  }
  const std::vector<Declared> declared = interpreter_.adopt(reading.cell);
  for (const auto& [name, is_variable, is_defined] : declared) {
    names_.insert(name);
    variables_.erase(name);
    promised_.erase(name);
    if (is_variable) variables_.insert(name);
    if (!is_defined) promised_[name] = reading.cell;
  }
  std::cerr << advice_on_success(statement);
  if (statement.has_semicolon || declared.size() != 1 || !declared[0].is_variable) return true;
  return run({Statement::kExpression, declared[0].name, false, {declared[0].name}});
}

bool Evaluator::run(const Statement& statement) {
  std::optional<std::string> first_errors;
  for (Reading& reading : readings_of(statement)) {
    const Diagnosis diagnosis = check(reading.source);
    if (take_interrupt()) {
      std::cerr << "\ninterrupted\n";
      return false;
    }
    if (diagnosis.compiles) {
      std::cerr << shortened(diagnosis.messages);
      return execute(reading, statement, diagnosis.links);
    }
    if (!first_errors || !diagnosis.links) first_errors = diagnosis.messages;
    if (!diagnosis.links) break;
  }
  const std::string errors = first_errors.value_or("");
  // The name of a class or of overloads has no value to show.
  if (std::ranges::all_of(statement.text, is_in_name) &&
      errors.find("undeclared") == std::string::npos && has_help(statement.text)) {
    help(statement.text);
    return true;
  }
  std::cerr << shortened(errors) << advice_on_errors(statement, errors, names_);
  return false;
}

}  // namespace keen::detail::repl
