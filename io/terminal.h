#pragma once

#include <cstdio>

namespace keen::detail {

/// What a file can show. A pipe has the defaults.
struct Terminal {
  explicit Terminal(std::FILE* file);

  bool can_redraw = false;
  /// Unless NO_COLOR is set.
  bool has_colour = false;
  int columns = 80;
  int lines = 24;
};

}  // namespace keen::detail
