#pragma once

#include <keen/core/dim.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace keen {

/// The most dimensions that a tensor can have.
inline constexpr size_t kMaxRank = 16;

namespace detail {

[[noreturn]] void throw_too_many_dimensions(size_t count);

template <class Range, class T>
concept RangeOf = requires(const Range& range) {
  { *range.begin() } -> std::convertible_to<T>;
  range.size();
};

/// One value for each dimension, stored inline, so it is trivially copyable and never allocates.
template <class T>
class PerDimension {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted, or `Shape{}` would fill the unused room with zeros.
  PerDimension() {}  // NOLINT(modernize-use-equals-default)
  PerDimension(std::initializer_list<T> values) { assign(values); }
  template <RangeOf<T> Range>
  PerDimension(const Range& values) {
    assign(values);
  }
  /// A lone value, as in `x.sum(1)`.
  template <class U>
    requires std::integral<U> || std::same_as<U, T>
  PerDimension(U value) : size_(1) {
    values_[0] = static_cast<T>(value);
  }

  static PerDimension filled(size_t count, T value) {
    PerDimension result;
    while (result.size() < count) result.push_back(value);
    return result;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return values_; }
  const T* data() const { return values_; }
  T* begin() { return values_; }
  const T* begin() const { return values_; }
  T* end() { return values_ + size_; }
  const T* end() const { return values_ + size_; }
  T& operator[](size_t i) { return values_[i]; }
  const T& operator[](size_t i) const { return values_[i]; }
  T front() const { return values_[0]; }
  T& back() { return values_[size_ - 1]; }
  T back() const { return values_[size_ - 1]; }
  std::vector<T> vec() const { return {begin(), end()}; }

  void push_back(T value) {
    if (size_ == kMaxRank) throw_too_many_dimensions(size_ + 1);
    values_[size_++] = value;
  }
  void pop_back() { --size_; }
  void insert(size_t at, T value) {
    push_back(value);
    for (size_t i = size_ - 1; i > at; --i) values_[i] = values_[i - 1];
    values_[at] = value;
  }
  void erase(size_t at) {
    for (size_t i = at + 1; i < size_; ++i) values_[i - 1] = values_[i];
    --size_;
  }

  bool operator==(const PerDimension& other) const {
    if (size_ != other.size_) return false;
    for (size_t i = 0; i < size_; ++i) {
      if (values_[i] != other.values_[i]) return false;
    }
    return true;
  }

 private:
  template <class Range>
  void assign(const Range& values) {
    if (values.size() > kMaxRank) throw_too_many_dimensions(values.size());
    T* next = values_;
    for (const auto& value : values) *next++ = static_cast<T>(value);
    size_ = values.size();
  }

  size_t size_ = 0;
  T values_[kMaxRank];
};

using DimSpan = std::span<const Dim>;

std::ostream& operator<<(std::ostream& out, const PerDimension<Dim>& shape);
std::ostream& operator<<(std::ostream& out, const PerDimension<int64_t>& values);

}  // namespace detail

/// The sizes of a tensor, any of which may be symbolic in a trace: `{batch, 3, 28, 28}`. It is made
/// from braces, a range or one value, and throws beyond kMaxRank values. It has size(), empty(),
/// data(), begin(), end(), [], front(), back(), push_back(), pop_back() and == as a std::vector
/// does, and vec() for such a copy. No index is checked.
using Shape = detail::PerDimension<Dim>;
/// The same of integers: sizes, strides or a list of dimensions.
using Ints = detail::PerDimension<int64_t>;

/// "[2, 3]".
std::string to_string(const Shape& shape);
std::string to_string(const Ints& values);

/// A setting for height and width, given as `n` or as `{h, w}`.
struct Size2 {
  constexpr Size2(int64_t both) : h(both), w(both) {}
  constexpr Size2(int64_t height, int64_t width) : h(height), w(width) {}
  friend constexpr bool operator==(Size2, Size2) = default;
  int64_t h;
  int64_t w;
};

/// A setting for depth, height and width, given as `n` or as `{d, h, w}`.
struct Size3 {
  constexpr Size3(int64_t all) : d(all), h(all), w(all) {}
  constexpr Size3(int64_t depth, int64_t height, int64_t width) : d(depth), h(height), w(width) {}
  friend constexpr bool operator==(Size3, Size3) = default;
  int64_t d;
  int64_t h;
  int64_t w;
};

std::string to_string(Size2 size);

}  // namespace keen
