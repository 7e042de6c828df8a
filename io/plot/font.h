#pragma once

// The letters in a PNG figure. They are built in, since a server often has no font at all.

namespace keen::detail::plot {

/// In dots. The rows under a capital are for the tails of g, j, p, q and y.
inline constexpr int kGlyphWidth = 5, kGlyphHeight = 9, kCapitalHeight = 7;

/// Whether the character has a dot there. All that is not ASCII is a box.
bool has_dot(char32_t character, int row, int column);

}  // namespace keen::detail::plot
