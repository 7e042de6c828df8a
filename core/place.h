#pragma once

#include <array>
#include <compare>
#include <string>

namespace keen::detail {

/// "train.cc:41": the line from which user code called into Keen, or empty if that code has no line
/// tables. The first call reads the program's debug information, so this is for errors only.
///
/// A defaulted std::source_location argument would not need line tables, but operators cannot take
/// one, and it would sit in every signature and be passed down every composition.
std::string caller_place();

/// Whether Keen is part of another file than libkeen.so.
bool is_linked_statically();

/// The calls that have led here. Taking it is cheap beside asking for its place.
class CallStack {
 public:
  CallStack();
  /// What caller_place() would have said when this was made.
  std::string place() const;
  auto operator<=>(const CallStack&) const = default;

 private:
  std::array<void*, 64> frames_{};
  int count_;
};

}  // namespace keen::detail
