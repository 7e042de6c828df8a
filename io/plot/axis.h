#pragma once

#include <limits>
#include <string>
#include <vector>

namespace keen::detail::plot {

/// Where `value` lies between `low`, at 0, and `high`, at 1. It does not overflow.
double share_between(double value, double low, double high);

struct Tick {
  double share;
  std::string label;
};

/// A range of numbers, which grows to cover what it is given.
class Axis {
 public:
  explicit Axis(bool is_logarithmic) : is_logarithmic_(is_logarithmic) {}

  /// Whether the value has a place on an axis of this kind.
  bool takes(double value) const;
  void cover(double value);
  /// Gives a range that is empty or a single point some width. Call it after the last cover().
  void settle();

  /// Where the value lies, from 0 to 1.
  double share(double value) const;
  /// Round numbers within the range, in order: at most `most`, which is 3 or more.
  std::vector<Tick> ticks(int most) const;

 private:
  bool is_logarithmic_;
  /// The logarithms of the ends, on such an axis.
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
};

}  // namespace keen::detail::plot
