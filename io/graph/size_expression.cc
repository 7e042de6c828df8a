#include <keen/io/graph/size_expression.h>

#include <keen/core/fail.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>

#include <cctype>
#include <charconv>

namespace keen::detail::document {
namespace {

class SizeParser {
 public:
  SizeParser(std::string_view text, const Sizes& sizes)
      : whole_(text), rest_(text), sizes_(sizes) {}

  Dim all() {
    check_length(whole_.size());
    const Dim size = sum(0);
    skip_blanks();
    expect(rest_.empty(), "+, - or *");
    return size;
  }

 private:
  void expect(bool holds, const char* what) const {
    if (!holds)
      fail(ErrorKind::kValue, "", "expected {} at character {} of the size {}", what,
           whole_.size() - rest_.size() + 1, in_quotes(whole_));
  }
  void check_length(size_t bytes) const {
    if (bytes > limits::kSizeExpressionBytes)
      fail(ErrorKind::kValue, "", "the size {} comes to over {} characters", in_quotes(whole_),
           limits::kSizeExpressionBytes);
  }
  /// Products of the sums that a div() can give would else grow exponentially.
  Dim bounded(Dim size) const {
    if (size.is_symbolic()) check_length(keen::to_string(size).size());
    return size;
  }
  void skip_blanks() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(' '))); }
  bool take(char wanted) {
    skip_blanks();
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Dim sum(int depth) {
    if (depth > limits::kGraphDepth)
      fail(ErrorKind::kValue, "", "the size {} is nested too deeply: the limit is {}",
           in_quotes(whole_), limits::kGraphDepth);
    Dim total = take('-') ? -product(depth) : product(depth);
    for (bool adds = take('+'); adds || take('-'); adds = take('+'))
      total += adds ? product(depth) : -product(depth);
    return total;
  }

  Dim product(int depth) {
    Dim total = factor(depth);
    while (take('*')) total = bounded(bounded(total) * bounded(factor(depth)));
    return total;
  }

  Dim factor(int depth) {
    skip_blanks();
    size_t length = 0;
    while (length < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[length])) != 0 || rest_[length] == '_'))
      ++length;
    expect(length > 0, "a number or a name");
    const std::string_view word = rest_.substr(0, length);
    if (word[0] <= '9') {
      int64_t number = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
      expect(error == std::errc() && end == word.data() + length, "an integer of 64 bits");
      rest_.remove_prefix(length);
      return number;
    }
    rest_.remove_prefix(length);
    if (take('(')) return function(word, depth);
    const auto found = sizes_.find(word);
    if (found == sizes_.end())
      fail(ErrorKind::kValue, "", "nothing before it gives the size {} a value", in_quotes(word));
    return found->second;
  }

  Dim function(std::string_view name, int depth) {
    expect(name == "div" || name == "min" || name == "max", "the arguments of div, min or max");
    const Dim a = sum(depth + 1);
    expect(take(','), "a comma");
    const Dim b = sum(depth + 1);
    expect(take(')'), "a closing bracket");
    return name == "div" ? a / b : name == "min" ? smaller(a, b) : larger(a, b);
  }

  std::string_view whole_;
  std::string_view rest_;
  const Sizes& sizes_;
};

}  // namespace

Dim parse_size(std::string_view text, const Sizes& sizes) { return SizeParser(text, sizes).all(); }

}  // namespace keen::detail::document
