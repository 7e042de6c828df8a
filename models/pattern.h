#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace keen::detail {

/// A regular expression over Unicode, as tokenizer.json has them. Any thread may use it.
class Pattern {
 public:
  explicit Pattern(const std::string& expression);

  /// Gives `take` each match and each stretch between two, in order. A byte that is not UTF-8 is a
  /// piece of its own.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace keen::detail
