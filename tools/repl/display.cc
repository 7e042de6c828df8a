#include "tools/repl/runtime/display.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <regex>
#include <utility>

#include "tools/repl/runtime/engine.h"

namespace keen::detail::repl {
namespace {

constexpr size_t kWidestLine = 96;
constexpr size_t kMostOpsShown = 30;

std::string indented(std::string_view text, size_t indent) {
  std::string result;
  for (const char c : text) result.append(1, c).append(c == '\n' ? indent : 0, ' ');
  return result;
}

std::string kind_of(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  return fmt::format("{} {} on {}", tensor.dtype(), tensor.sym_sizes(), tensor.device());
}

/// With a point, which tells it from an integer.
std::string as_real(std::string digits) {
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

}  // namespace

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  static const std::regex kNoise(
      fmt::format(R"({}::(cell_\d+::)?|\bkeen::|__cxx11::)", kPromptNamespace));
  const std::string name =
      std::regex_replace(demangled ? demangled.get() : type.name(), kNoise, "");
  const bool is_lambda = name.find('<') > std::min(name.find("$_"), name.find("{lambda"));
  return is_lambda ? "lambda" : name;
}

std::string listed(std::string_view opening, const std::vector<Item>& items,
                   std::string_view closing, size_t more) {
  std::vector<std::string> parts;
  for (const auto& [name, text] : items) {
    const std::string head = name.empty() ? "" : name + " = ";
    parts.push_back(head +
                    indented(text, text.find("{\n") < text.find('\n') ? 2 : head.size() + 2));
  }
  if (more > 0) parts.push_back(fmt::format("... and {} more", more));
  // Short elements fill their lines, and anything else has its own.
  const bool fills = std::ranges::all_of(items, [](const Item& item) {
    return item.name.empty() && item.text.size() < kWidestLine / 4;
  });
  std::string line, block;
  size_t column = kWidestLine;
  for (const std::string& part : parts) {
    line += (line.empty() ? "" : ", ") + part;
    if (!fills || column + part.size() + 2 > kWidestLine) {
      block += "\n ";
      column = 1;
    }
    block += " " + part + ",";
    column += part.size() + 2;
  }
  const bool fits =
      opening.size() + line.size() < kWidestLine && line.find('\n') == std::string::npos;
  return fmt::format("{}{}{}", opening, fits ? line : block + "\n", closing);
}

std::string text_of_number(long long value) { return std::to_string(value); }
std::string text_of_number(unsigned long long value) { return std::to_string(value); }
std::string text_of_number(float value) { return as_real(fmt::format("{}", value)); }
std::string text_of_number(double value) { return as_real(fmt::format("{}", value)); }

std::string text_of_address(const void* address) {
  return address == nullptr ? "nullptr" : fmt::format("{}", address);
}

std::string literal_of(std::string_view text, char quote) {
  return quote == '"' ? fmt::format("{:?}", text) : fmt::format("{:?}", text[0]);
}

std::string text_of_state(const StateDict& state) {
  size_t width = 0;
  int64_t elements = 0;
  for (const auto& [name, tensor] : state) {
    width = std::max(width, name.size());
    elements += tensor.defined() ? tensor.numel() : 0;
  }
  std::string text = fmt::format("StateDict of {} tensor{}, {} elements", state.size(),
                                 state.size() == 1 ? "" : "s", elements);
  for (const auto& [name, tensor] : state)
    text += fmt::format("\n  {:{}}  {}", name, width, kind_of(tensor));
  for (const auto& [key, value] : state.metadata())
    text += fmt::format("\n  {:{}}  {:.60}", key, width, literal_of(value, '"'));
  return text;
}

std::string text_of_module(const nn::Module& module) { return nn::summary(module); }

std::string text_of_graph(const Graph& graph) {
  const std::string ops = to_string(graph);
  const auto lines = static_cast<size_t>(std::ranges::count(ops, '\n'));
  const std::string signature = to_string(graph.signature());
  return signature + (signature.ends_with('\n') ? "" : "\n") +
         (lines <= kMostOpsShown ? ops
                                 : fmt::format("{} lines of ops; to_string() has them", lines));
}

std::string text_in_full(const Tensor& tensor) {
  if (!tensor.defined()) return to_string(tensor);
  std::string facts = kind_of(tensor);
  if (!tensor.is_leaf()) facts += ", with a history";
  if (tensor.requires_grad() && (tensor.is_leaf() || tensor.retains_grad()))
    facts += tensor.grad().defined() ? ", with a gradient" : ", with no gradient yet";
  return fmt::format("{}\n  // {}", tensor, facts);
}

void print_line(const std::string& text) {
  std::cout << text << (text.ends_with('\n') ? "" : "\n") << std::flush;
}

void Fields::add_name(const char* /*indent*/, const char* /*type*/, const char* name) {
  next_name_ = name;
}

void Fields::add(const char* name, std::string text) {
  levels_.back().items.push_back({name, std::move(text)});
}

void Fields::punctuate(std::string_view format) {
  if (format.ends_with("{\n")) levels_.push_back({std::exchange(next_name_, ""), {}});
  // The outermost braces are left to text().
  if (!format.ends_with("}\n") || levels_.size() <= 2) return;
  const Level level = std::move(levels_.back());
  levels_.pop_back();
  add(level.name.c_str(), listed("{", level.items, "}"));
}

std::string Fields::text(const std::type_info& type) const {
  return listed(name_of(type) + "{", levels_.back().items, "}");
}

}  // namespace keen::detail::repl
