#include "tools/repl/help.h"

#include <algorithm>
#include <fstream>
#include <regex>
#include <set>

#include "tools/repl/runtime/display.h"

namespace keen {
namespace detail::repl {
namespace {

constexpr std::string_view kIntroduction =
    R"(Type C++. An expression with no semicolon after it shows its value.
  Tab             completes a name, or lists an object's members
  Up, Ctrl-R      earlier lines
  Ctrl-C          stops a loop, and keeps the variables
  help("conv2d")  what the headers say of a function, a class or a method
  .L FILE         loads a source file or a library; .help lists cling's other commands
  .q or Ctrl-D    leaves
)";

/// A comment, and the declarations that it is for.
struct Entry {
  std::string header;
  std::string owner = {};  ///< The class that it is in, if any.
  std::string text = {};
  std::set<std::string> names = {};
};

std::string headers_folder;

std::string code_of(const std::string& line) { return line.substr(0, line.find("//")); }

int depth_change(const std::string& line) {
  const std::string code = code_of(line);
  return static_cast<int>(std::ranges::count_if(code, [](char c) { return c == '{' || c == '('; }) -
                          std::ranges::count_if(code, [](char c) { return c == '}' || c == ')'; }));
}

/// The type, constant or function that the line declares, if any.
std::string name_in(const std::string& line) {
  static const std::regex kName(
      R"(^\s*(?:(?:struct|class|enum class|using|concept) (\w+)\b(?!::)|#define (\w+)|(?:[\w:<>,&*\[\]]+ )*[&*]?(\w+)(?:\(| = |;)))");
  std::smatch match;
  const std::string code = code_of(line);
  if (!std::regex_search(code, match, kName)) return "";
  return match[1].str() + match[2].str() + match[3].str();
}

/// Without its body.
std::string signature_in(const std::string& declaration) {
  static const std::regex kBody(R"((\)|const&?|override|noexcept)\s+(: \w+\(|\{))");
  std::smatch match;
  if (!std::regex_search(declaration, match, kBody)) return declaration;
  return match.prefix().str() + match[1].str() + ";\n";
}

bool is_detail(const std::string& space) { return space.find("detail") != std::string::npos; }

class HeaderReader {
 public:
  HeaderReader(std::vector<std::string> lines, std::string header, std::vector<Entry>& entries)
      : lines_(std::move(lines)), header_(std::move(header)), entries_(entries) {}

  /// Reads to the end of the class `owner`, or of the file, and returns the public part.
  std::string read(const std::string& owner, bool is_public) {
    std::string all;
    Entry entry{header_, owner};
    const auto finish = [&] {
      if (is_public) all += entry.text;
      if (is_public && !entry.names.empty()) entries_.push_back(entry);
      entry = {header_, owner};
    };
    while (at_ < lines_.size() && (owner.empty() || !lines_[at_].starts_with("};"))) {
      const std::string& line = lines_[at_];
      const size_t start = line.find_first_not_of(' ');
      const bool is_comment = start != std::string::npos && line.compare(start, 2, "//") == 0;
      if (start == std::string::npos || (is_comment && !entry.names.empty())) finish();
      if (line.starts_with("namespace ") || line.starts_with("}  // namespace") || line == "}" ||
          line == " public:" || line == " private:" || line == " protected:") {
        finish();
        if (line[0] == 'n' && line.ends_with('{')) namespaces_.push_back(line);
        if (line[0] == '}' && !namespaces_.empty()) namespaces_.pop_back();
        is_public =
            line[0] == ' ' ? line == " public:" : std::ranges::none_of(namespaces_, is_detail);
        ++at_;
      } else if (start == std::string::npos || is_comment ||
                 (line[0] == '#' && !line.starts_with("#define"))) {
        if (is_comment && line.find("NOLINT") == std::string::npos) entry.text += line + "\n";
        ++at_;
      } else {
        read_declaration(entry, is_public);
      }
    }
    finish();
    return all;
  }

 private:
  void read_declaration(Entry& entry, bool is_public) {
    static const std::regex kElementwise(R"(KEEN_(UN|BIN)ARY\((\w+),.*)");
    static const std::regex kPreamble(R"(^ *(template|requires)\b)");
    const std::string& first = lines_[at_];
    if (std::smatch match; std::regex_match(first, match, kElementwise)) {
      entry.names.insert(match[2]);
      entry.text +=
          fmt::format("Tensor {0}({1});  // Also the methods {0}() and {0}_().\n", match[2].str(),
                      match[1] == "UN" ? "const Tensor& x" : "const Operand& a, const Operand& b");
      ++at_;
      return;
    }
    if (std::regex_search(first, kPreamble) && !first.ends_with(';') && !first.ends_with('{')) {
      entry.text += lines_[at_++] + "\n";
      return;
    }
    const std::string name = name_in(first);
    if ((first.starts_with("struct ") || first.starts_with("class ")) &&
        code_of(first).ends_with("{")) {
      const size_t known = entries_.size();
      ++at_;
      const bool is_struct = first.starts_with("struct ");
      entry.text += first + (is_struct ? "\n" : "\n public:\n") + read(name, is_struct) + "};\n";
      entry.names.insert(name);
      if (!is_public) entries_.resize(known);
      ++at_;
      return;
    }
    std::string declaration;
    int depth = 0;
    bool goes_on = true;
    for (; goes_on && at_ < lines_.size(); ++at_) {
      const std::string& line = lines_[at_];
      if (!first.starts_with("#define") || declaration.empty()) declaration += line + "\n";
      depth += depth_change(line);
      const size_t end = code_of(line).find_last_not_of(' ');
      const bool has_ended =
          end != std::string::npos && std::string_view(";}").find(line[end]) != std::string::npos;
      const bool is_macro = name.starts_with("KEEN_") || first.starts_with("#define");
      goes_on = line.ends_with('\\') || depth > 0 || !(has_ended || is_macro);
    }
    const bool is_forward = std::regex_match(first, std::regex(R"((struct|class) \w+;)"));
    if (is_forward || declaration.find("friend ") != std::string::npos) return;
    entry.text += first.starts_with("#define") ? first.substr(0, first.find(')') + 1) + "\n"
                                               : signature_in(declaration);
    if (!name.empty() && name != entry.owner && !declaration.ends_with("= delete;\n"))
      entry.names.insert(name);
  }

  std::vector<std::string> lines_;
  size_t at_ = 0;
  std::vector<std::string> namespaces_;
  std::string header_;
  std::vector<Entry>& entries_;
};

const std::vector<Entry>& all_entries() {
  static const std::vector<Entry> entries = [] {
    constexpr std::string_view kInclude = "#include <keen/";
    std::vector<Entry> result;
    std::vector<std::string> headers = {"keen.h", "distributed.h", "images.h", "models.h",
                                        "onnx.h"};
    for (size_t i = 0; i < headers.size(); ++i) {
      std::ifstream file(headers_folder + "/keen/" + headers[i]);
      std::vector<std::string> lines;
      for (std::string line; std::getline(file, line); lines.push_back(line)) {
        if (!line.starts_with(kInclude)) continue;
        const std::string name = line.substr(kInclude.size(), line.find('>') - kInclude.size());
        if (std::ranges::find(headers, name) == headers.end()) headers.push_back(name);
      }
      HeaderReader(std::move(lines), headers[i], result).read("", true);
    }
    return result;
  }();
  return entries;
}

/// For "Tensor::sum", "nn::Linear" or "sum". Methods come only if nothing else has the name.
std::vector<const Entry*> entries_for(std::string_view name) {
  const size_t split = name.find_last_of(":.");
  const std::string last(name.substr(split + 1));
  std::string_view scope =
      name.substr(0, split == std::string::npos ? 0 : name.find_last_not_of(":.", split) + 1);
  scope.remove_prefix(scope.find_last_of(':') + 1);
  std::vector<const Entry*> of_scope, free, others;
  for (const Entry& entry : all_entries()) {
    if (!entry.names.contains(last)) continue;
    (entry.owner.empty() ? free : entry.owner == scope ? of_scope : others).push_back(&entry);
  }
  return !of_scope.empty() ? of_scope : !free.empty() ? free : others;
}

std::string lowered(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (c != '_') result += static_cast<char>(std::tolower(c));
  }
  return result;
}

std::string suggestions_for(std::string_view name) {
  constexpr size_t kMost = 20;
  std::set<std::string> near;
  for (const Entry& entry : all_entries()) {
    for (const std::string& known : entry.names) {
      if (near.size() < kMost && lowered(known).find(lowered(name)) != std::string::npos)
        near.insert(known);
    }
  }
  std::string text = fmt::format("Keen has nothing called \"{}\".", name);
  if (!near.empty()) text += " These have it in their names:\n ";
  for (const std::string& known : near) text += " " + known;
  return text;
}

std::string help_on(std::string_view name) {
  std::vector<const Entry*> entries = entries_for(name);
  if (entries.empty()) return suggestions_for(name);
  // The settings that they take come after them.
  static const std::regex kOptions(R"(\w+Options\b)");
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& text = entries[i]->text;
    for (std::sregex_iterator match(text.begin(), text.end(), kOptions), end; match != end;
         ++match) {
      std::vector<const Entry*> found = entries_for(match->str());
      // A function and a layer may have options of one name.
      const auto own = std::ranges::find(found, entries[i]->header, &Entry::header);
      if (own != found.end()) found = {*own};
      for (const Entry* options : found) {
        if (std::ranges::find(entries, options) == entries.end()) entries.push_back(options);
      }
    }
  }
  std::string text;
  for (const Entry* entry : entries) {
    text += fmt::format("{}<keen/{}>{}\n{}", text.empty() ? "" : "\n", entry->header,
                        entry->owner.empty() ? "" : ", in " + entry->owner, entry->text);
  }
  return text;
}

}  // namespace

void set_help_headers(std::string folder) { headers_folder = std::move(folder); }

bool has_help(std::string_view name) { return !entries_for(name).empty(); }

}  // namespace detail::repl

void help(std::string_view name) {
  using namespace detail::repl;
  print_line(name.empty() ? std::string(kIntroduction) : help_on(name));
}

}  // namespace keen
