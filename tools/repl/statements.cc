#include "tools/repl/statements.h"

#include <algorithm>
#include <cctype>
#include <span>

namespace keen::detail::repl {
namespace {

constexpr size_t kNone = std::string_view::npos;
/// Parts of the text. A pair of brackets counts as one, with all that is between them.
using Tokens = std::span<const std::string_view>;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_name(std::string_view token) {
  return is_in_name(token[0]) && std::isdigit(static_cast<unsigned char>(token[0])) == 0 &&
         std::ranges::all_of(token, is_in_name);
}

std::string_view unindented(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

size_t after(std::string_view text, std::string_view end) {
  const size_t at = text.find(end);
  return at == kNone ? kNone : at + end.size();
}

/// A line that ends in a backslash goes on. kNone if the last one does.
size_t line_length(std::string_view text) {
  size_t end = text.find('\n');
  while (end != kNone && end > 0 && text[end - 1] == '\\') end = text.find('\n', end + 1);
  return end != kNone ? end : text.ends_with('\\') ? kNone : text.size();
}

/// That of the token or the comment that `text` starts with, or kNone if it breaks off.
size_t token_length(std::string_view text) {
  if (text.starts_with("//") || text[0] == '#') return line_length(text);
  if (text.starts_with("/*"))
    return after(text.substr(2), "*/") == kNone ? kNone : 2 + after(text.substr(2), "*/");
  size_t end = 1;
  if (text[0] == '"' || text[0] == '\'') {
    // One that is not closed ends with its line, for the compiler to complain of.
    while (end < text.size() && text[end] != text[0] && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  if (is_in_name(text[0])) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
    while (end < text.size() &&
           (is_in_name(text[end]) || (is_number && (text[end] == '\'' || text[end] == '.'))))
      ++end;
    const size_t opening = text.find('(', end);
    if (text[end - 1] != 'R' || !text.substr(end).starts_with('"') || opening == kNone) return end;
    return after(text, ")" + std::string(text.substr(end + 1, opening - end - 1)) + "\"");
  }
  return is_one_of(text.substr(0, 2), {"::", "++", "--", "<<", "->"}) ? 2 : 1;
}

std::optional<std::vector<std::string_view>> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  std::string closers;
  size_t opened_at = 0;
  for (size_t at = 0, length = 0; at < text.size(); at += length) {
    length = token_length(text.substr(at));
    if (length == kNone) return {};
    const std::string_view token = text.substr(at, length);
    if (std::isspace(static_cast<unsigned char>(token[0])) != 0 || token.starts_with("//") ||
        token.starts_with("/*")) {
      continue;
    }
    if (const size_t kind = std::string_view("([{").find(token[0]); kind != kNone) {
      if (closers.empty()) opened_at = at;
      closers += ")]}"[kind];
    } else if (closers.empty()) {
      tokens.push_back(token);
    } else if (is_one_of(token, {")", "]", "}"})) {
      // No further line could mend a wrong bracket, so the compiler gets it all now.
      if (token[0] != closers.back()) length = text.size() - at;
      closers.resize(token[0] == closers.back() ? closers.size() - 1 : 0);
      if (closers.empty()) tokens.push_back(text.substr(opened_at, at + length - opened_at));
    }
  }
  if (!closers.empty()) return {};
  return tokens;
}

bool is_control(std::string_view first) {
  return first[0] == '{' ||
         is_one_of(first, {"if", "for", "while", "do", "switch", "try", "return"});
}

/// The index after the template arguments that open at `at`.
size_t after_angles(Tokens tokens, size_t at) {
  for (int depth = 0; at < tokens.size(); ++at) {
    depth += tokens[at] == "<" ? 1 : tokens[at] == ">" ? -1 : 0;
    if (depth == 0) return at + 1;
  }
  return at;
}

bool looks_like_declaration(Tokens tokens) {
  if (tokens[0].starts_with("[[") ||
      is_one_of(tokens[0],
                {"auto", "class", "const", "constexpr", "decltype", "enum", "extern", "namespace",
                 "static_assert", "struct", "template", "typedef", "union", "using"})) {
    return true;
  }
  if (is_one_of(tokens[0], {"delete", "new", "not", "sizeof", "throw"})) return false;
  // A type, and then a name.
  size_t at = tokens[0] == "::" ? 1 : 0;
  for (;; ++at) {
    if (at == tokens.size() || !is_name(tokens[at])) return false;
    ++at;
    if (at < tokens.size() && tokens[at] == "<") at = after_angles(tokens, at);
    if (at == tokens.size() || tokens[at] != "::") break;
  }
  while (at < tokens.size() && is_one_of(tokens[at], {"*", "&"})) ++at;
  return at < tokens.size() && is_name(tokens[at]);
}

bool defines_type(Tokens tokens) {
  if (tokens.size() > 1 && tokens[0] == "template")
    tokens = tokens.subspan(after_angles(tokens, 1));
  return !tokens.empty() && is_one_of(tokens[0], {"class", "enum", "struct", "typedef", "union"});
}

/// How many tokens the first statement has.
size_t first_length(Tokens tokens) {
  if (tokens[0][0] == '#') {
    int depth = 0;
    for (size_t at = 0; at < tokens.size(); ++at) {
      const std::string_view word = tokens[at][0] == '#' ? unindented(tokens[at].substr(1)) : "";
      depth += word.starts_with("if") ? 1 : word.starts_with("endif") ? -1 : 0;
      if (depth <= 0) return at + 1;
    }
    return kNone;
  }
  int unclosed_dos = 0;
  for (size_t at = 0; at + 1 < tokens.size(); ++at) {
    const std::string_view token = tokens[at], next = tokens[at + 1];
    if (token == "do") ++unclosed_dos;
    const bool may_end = token == ";" || next[0] == '#' ||
                         (token[0] == '{' && is_name(next) && !defines_type(tokens));
    if (!may_end || is_one_of(next, {"else", "catch"})) continue;
    if (next != "while" || unclosed_dos-- == 0) return at + 1;
  }
  return tokens.size();
}

/// Whether the last statement of the text lacks a part.
bool breaks_off(Tokens tokens) {
  const std::string_view first = tokens[0], last = tokens.back();
  if (first[0] == '#') return false;
  if (first == "do" && std::ranges::find(tokens, "while") == tokens.end()) return true;
  if (last == ";") return false;
  if (first == "try" && std::ranges::find(tokens, "catch") == tokens.end()) return true;
  if (is_one_of(last, {"+", "-", "*", "/", "%", "=", ",", "<", "<<", "&", "|", "?", ":", ".", "->",
                       "::", "else", "\\"}))
    return true;
  if (first == "template") return last[0] != '{';
  if (defines_type(tokens) && first != "typedef")
    return std::ranges::none_of(tokens, [](auto token) { return token[0] == '{'; });
  return first != "do" && tokens.size() >= 2 && last[0] == '(' &&
         is_one_of(tokens[tokens.size() - 2], {"if", "for", "while", "switch", "catch"});
}

Statement statement_of(Tokens tokens) {
  const Statement::Kind kind = tokens[0][0] == '#'              ? Statement::kDirective
                               : is_control(tokens[0])          ? Statement::kControl
                               : looks_like_declaration(tokens) ? Statement::kDeclaration
                                                                : Statement::kExpression;
  const bool has_semicolon = tokens.back() == ";";
  if (has_semicolon && kind != Statement::kControl) tokens = tokens.first(tokens.size() - 1);
  return {kind,
          {tokens[0].begin(), tokens.back().end()},
          has_semicolon,
          {tokens.begin(), tokens.end()}};
}

}  // namespace

bool is_in_name(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

std::optional<std::vector<Statement>> statements_of(std::string_view text) {
  const auto tokens = tokens_of(text);
  if (!tokens) return {};
  std::vector<Statement> statements;
  for (Tokens rest = *tokens; !rest.empty();) {
    const size_t length = rest[0] == ";" ? 1 : first_length(rest);
    if (length == kNone || (length == rest.size() && breaks_off(rest))) return {};
    if (rest[0] != ";") statements.push_back(statement_of(rest.first(length)));
    rest = rest.subspan(length);
  }
  return statements;
}

bool Statement::is_main() const {
  return outer_tokens.size() > 3 && outer_tokens[0] == "int" && outer_tokens[1] == "main";
}

bool is_blank(std::string_view line) {
  const auto tokens = tokens_of(line);
  return tokens && tokens->empty();
}

bool continues(std::string_view text, std::string_view line) {
  const auto statements = statements_of(text);
  const bool is_indented = unindented(line).size() < line.size();
  line = unindented(line);
  if (!statements || statements->empty() || line.empty()) return false;
  const Statement& last = statements->back();
  const std::string_view first = line.substr(0, token_length(line));
  if (last.kind == Statement::kControl) return is_one_of(first, {"else", "catch"});
  if (last.has_semicolon || last.kind == Statement::kDirective) return false;
  if (first == "{") return last.kind == Statement::kDeclaration && last.text.back() != '}';
  // These may start an expression too.
  if (is_one_of(first, {"+", "-", "*", "&"}))
    return is_indented || line.find(' ') == 1 || line.starts_with("&&");
  // cling's commands start with a point.
  if (first != ".")
    return is_one_of(first, {"<<", "?", ":", "->", "/", "%", "|", "^", "=", "<", ">", ","});
  const std::string_view rest = line.substr(1);
  const auto* end = std::ranges::find_if_not(rest, is_in_name);
  return end != rest.end() && (*end == '(' || *end == '<');
}

}  // namespace keen::detail::repl
