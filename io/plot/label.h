#pragma once

// Labels, which are UTF-8.

#include <string>
#include <string_view>
#include <vector>

namespace keen::detail::plot {

/// Valid UTF-8 on one line: a control character becomes a space, and a bad byte U+FFFD.
std::string cleaned(std::string_view text);
std::vector<std::string> cleaned(std::vector<std::string> texts);

/// The rest take text that is clean.
std::u32string characters_of(std::string_view text);
/// The columns that it takes in a terminal.
int width_of(std::string_view text);
int widest(const std::vector<std::string>& texts);
/// As much of its start as fits.
std::string clipped(std::string_view text, int width);

}  // namespace keen::detail::plot
