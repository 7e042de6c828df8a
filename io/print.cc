#include <keen/io/print.h>

#include <keen/core/fail.h>
#include <keen/ops/primitives/copies.h>
#include <keen/ops/quantization.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace keen {
namespace detail {
namespace {

constexpr int64_t kMostElements = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 80;
constexpr std::string_view kOpening = "tensor(";

/// One style for all the numbers, so that their points line up.
std::string choose_pattern(const std::vector<Scalar>& values) {
  double least = HUGE_VAL;
  double most = 0;
  bool whole = true;
  for (const Scalar value : values) {
    const double size = std::abs(value.to<double>());
    if (!std::isfinite(size) || size == 0) continue;
    least = std::min(least, size);
    most = std::max(most, size);
    whole = whole && size == std::floor(size);
  }
  if (most > 1e8 || least < 1e-4) return "{:.4e}";
  return whole ? "{:#.0f}" : "{:.4f}";
}

std::string format_number(Scalar value, const std::string& pattern, bool as_real) {
  if (!as_real && value.dtype() == kBool)
    return fmt::format(fmt::runtime(pattern), value.to<bool>());
  if (!as_real && value.to<double>() < 0)
    return fmt::format(fmt::runtime(pattern), value.to<int64_t>());
  if (!as_real) return fmt::format(fmt::runtime(pattern), value.to<uint64_t>());
  const auto real = value.to<double>();
  return fmt::format(fmt::runtime(pattern), std::isnan(real) ? std::abs(real) : real);
}

class Printer {
 public:
  Printer(const Tensor& tensor, std::string_view specification)
      : tensor_(tensor), data_(host_data("print", tensor)) {
    collect(0, 0);
    const bool as_real =
        tensor.is_floating_point() ||
        (!specification.empty() &&
         std::string_view("aAeEfFgG").find(specification.back()) != std::string::npos);
    const std::string pattern = !specification.empty() ? fmt::format("{{:{}}}", specification)
                                : as_real              ? choose_pattern(values_)
                                                       : "{}";
    try {
      for (const Scalar value : values_) cells_.push_back(format_number(value, pattern, as_real));
    } catch (const fmt::format_error& error) {
      fail(ErrorKind::kValue, "print", "cannot format {} as {}: {}", tensor.dtype(), pattern,
           error.what());
    }
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  std::string text() {
    write(0);
    return text_;
  }

 private:
  /// The indices of a dimension that are shown, with -1 for the gap.
  std::vector<int64_t> shown(int64_t dim) const {
    const int64_t size = tensor_.size(dim);
    const bool has_gap = tensor_.numel() > kMostElements && size > 2 * kEdgeItems;
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < size; ++i) {
      if (has_gap && i == kEdgeItems) {
        indices.push_back(-1);
        i = size - kEdgeItems;
      }
      indices.push_back(i);
    }
    return indices;
  }

  void collect(int64_t dim, int64_t offset) {
    if (dim == tensor_.dim()) {
      return with_type(tensor_.dtype(), [&]<class T>(T) {
        values_.emplace_back(static_cast<const T*>(data_)[offset]);
      });
    }
    for (const int64_t i : shown(dim)) {
      if (i >= 0) collect(dim + 1, offset + i * tensor_.stride(dim));
    }
  }

  void write(int64_t dim) {
    if (dim == tensor_.dim()) {
      text_ += fmt::format("{:>{}}", cells_[next_cell_++], width_);
      return;
    }
    const size_t indent = kOpening.size() + dim + 1;
    const size_t per_line = std::max<size_t>(1, (kLineWidth - indent) / (width_ + 2));
    const int64_t inner_dims = tensor_.dim() - dim - 1;
    const std::vector<int64_t> indices = shown(dim);
    text_ += '[';
    for (size_t i = 0; i < indices.size(); ++i) {
      if (i > 0 && (inner_dims > 0 || i % per_line == 0)) {
        text_ +=
            "," + std::string(std::max<int64_t>(inner_dims, 1), '\n') + std::string(indent, ' ');
      } else if (i > 0) {
        text_ += ", ";
      }
      if (indices[i] < 0) text_ += "...";
      if (indices[i] >= 0) write(dim + 1);
    }
    text_ += ']';
  }

  const Tensor& tensor_;
  const void* data_;
  std::vector<Scalar> values_;
  std::vector<std::string> cells_;
  size_t width_ = 0;
  size_t next_cell_ = 0;
  std::string text_;
};

}  // namespace

std::string format_tensor(const Tensor& tensor, std::string_view specification) {
  std::string text(kOpening);
  if (!tensor.defined()) return text + "undefined)";
  const bool traced = header_of(tensor).has(kTraced);
  const bool has_values = !traced && !tensor.device().is_meta();
  const bool is_empty = has_values && tensor.numel() == 0;
  text += traced        ? "traced"
          : !has_values ? "..."
          : is_empty    ? "[]"
                        : Printer(on_host("print", tensor), specification).text();

  const Dtype dtype = tensor.dtype();
  const bool shows_values = has_values && !is_empty;
  if (is_empty ? tensor.dim() != 1 : !has_values || tensor.numel() > kMostElements) {
    text += fmt::format(", shape={}", tensor.sym_sizes());
  }
  if (dtype != kFloat32 && !(shows_values && (dtype == kInt64 || dtype == kBool))) {
    text += fmt::format(", dtype={}", dtype);
  }
  if (const auto format = quantization_of(tensor)) text += ", quantization=" + to_string(*format);
  if (!tensor.device().is_cpu()) text += fmt::format(", device={}", tensor.device());
  if (tensor.requires_grad()) text += ", requires_grad=true";
  return text + ")";
}

}  // namespace detail

std::string to_string(const Tensor& tensor) { return detail::format_tensor(tensor, ""); }

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace keen
