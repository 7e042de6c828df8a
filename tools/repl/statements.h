#pragma once

// Cuts what was typed into statements, by its brackets and keywords alone.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keen::detail::repl {

struct Statement {
  enum Kind : char {
    kDirective,    ///< For the preprocessor.
    kControl,      ///< A loop, a branch or a block.
    kDeclaration,  ///< It looks like one, as `a * b` does.
    kExpression,
  };

  bool is_main() const;

  Kind kind;
  /// Without a last semicolon, unless it is kControl.
  std::string text;
  bool has_semicolon;
  /// The words and signs outside all brackets.
  std::vector<std::string> outer_tokens;
};

/// Nothing if the text breaks off, and more lines must come.
std::optional<std::vector<Statement>> statements_of(std::string_view text);

/// Whether `line` goes on from `text`, though that could stand alone: as `else` does.
bool continues(std::string_view text, std::string_view line);

/// Whether it has nothing but spaces and whole comments.
bool is_blank(std::string_view line);

bool is_in_name(char c);

}  // namespace keen::detail::repl
