#include <keen/io/plot/axis.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::plot {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();
/// Narrower ranges would have ticks that doubles cannot tell apart.
constexpr double kNarrowestRelative = 1e-12, kNarrowest = 1e-300;
/// A tick that rounding has put this far outside the range still counts.
constexpr double kSlack = 1e-9;

/// The multiples of 1, 2 or 5 times a power of ten, of which the most fit.
std::vector<double> round_numbers(double low, double high, int most) {
  const double power = std::pow(10.0, std::floor(std::log10(high / most - low / most)));
  std::vector<double> numbers;
  for (const double step : {power, 2 * power, 5 * power, 10 * power, 20 * power}) {
    const double first = std::ceil(low / step - kSlack);
    const double count = std::floor(high / step + kSlack) - first + 1;
    if (count > most) continue;
    for (int i = 0; i < count; ++i) numbers.push_back((first + i) * step + 0.0);
    break;
  }
  return numbers;
}

/// The same for a range of exponents. Empty where fewer than two fit.
std::vector<double> round_powers(double low, double high, int most) {
  const int stride = static_cast<int>((high - low) / most) + 1;
  const std::vector<double> fine = {1, 2, 5}, coarse = {1};
  std::vector<double> numbers;
  for (const std::vector<double>& factors : {fine, coarse}) {
    numbers.clear();
    for (int exponent = static_cast<int>(std::floor(low)); exponent <= high + kSlack; ++exponent) {
      for (const double factor : factors) {
        const double at = exponent + std::log10(factor);
        if (exponent % stride == 0 && at >= low - kSlack && at <= high + kSlack)
          numbers.push_back(factor * std::pow(10.0, exponent));
      }
    }
    if (stride == 1 && std::ssize(numbers) <= most) break;
  }
  if (numbers.size() < 2) numbers.clear();
  return numbers;
}

}  // namespace

double share_between(double value, double low, double high) {
  return (value / 2 - low / 2) / (high / 2 - low / 2);
}

bool Axis::takes(double value) const {
  return std::isfinite(value) && (!is_logarithmic_ || value > 0);
}

void Axis::cover(double value) {
  const double at = is_logarithmic_ ? std::log10(value) : value;
  low_ = std::min(low_, at);
  high_ = std::max(high_, at);
}

void Axis::settle() {
  if (low_ > high_) low_ = 0, high_ = 1;
  const double size = is_logarithmic_ ? 1 : std::max(std::abs(low_), std::abs(high_));
  if (high_ - low_ > std::max(size * kNarrowestRelative, kNarrowest)) return;
  const double margin = size < kNarrowest ? 1 : size / 2;
  low_ = std::max(low_ - margin, -kLargest);
  high_ = std::min(high_ + margin, kLargest);
}

double Axis::share(double value) const {
  const double at = is_logarithmic_ ? std::log10(value) : value;
  return std::clamp(share_between(at, low_, high_), 0.0, 1.0);
}

std::vector<Tick> Axis::ticks(int most) const {
  const auto power = [](double exponent) {
    return std::pow(10.0, std::clamp(exponent, -300., 308.));
  };
  std::vector<double> numbers =
      is_logarithmic_ ? round_powers(low_, high_, most) : round_numbers(low_, high_, most);
  if (is_logarithmic_ && numbers.empty() && power(low_) < power(high_))
    numbers = round_numbers(power(low_), power(high_), most);
  std::vector<Tick> ticks;
  for (const double number : numbers) {
    if (takes(number)) ticks.push_back({share(number), fmt::format("{:.14g}", number)});
  }
  return ticks;
}

}  // namespace keen::detail::plot
