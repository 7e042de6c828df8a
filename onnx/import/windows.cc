// Convolution and pooling.

#include <keen/onnx/import/windows.h>

#include <keen/core/geometry.h>
#include <keen/ops/convolution.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/pooling.h>
#include <keen/ops/rearranging.h>

#include <algorithm>

namespace keen::detail::onnx {
namespace {

enum AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

/// A node's settings for each dimension after the first two.
struct Window {
  Window(const NodeCall& c, const Tensor& x, const Tensor& weight = {})
      : rank(x.dim() - 2),
        auto_pad(static_cast<AutoPad>(
            c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
    if (x.dim() < 3 || (weight.defined() && weight.dim() != x.dim()))
      c.refuse("expected [batch, channels, ...] and a kernel of that rank, but the input is {}",
               x.sym_sizes());
    kernel = c.integers("kernel_shape", rank, 0);
    for (size_t i = 0; i < rank && weight.defined(); ++i) {
      const int64_t size = weight.size(static_cast<int64_t>(i) + 2);
      if (c.has("kernel_shape") && kernel[i] != size)
        c.refuse("the kernel_shape {} is not that of the weight {}", kernel, weight.sym_sizes());
      kernel[i] = size;
    }
    strides = c.integers("strides", rank, 1);
    dilations = c.integers("dilations", rank, 1);
    for (const Integers* each : {&kernel, &strides, &dilations}) {
      if (std::ranges::count(*each, 0) != 0)
        c.refuse("a kernel's sizes, strides and dilations cannot be 0");
    }
    const Integers pads = c.integers("pads", 2 * rank, 0);
    before.assign(pads.begin(), pads.begin() + std::ssize(kernel));
    after.assign(pads.begin() + std::ssize(kernel), pads.end());
  }

  int64_t reach(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  void share(size_t i, int64_t total) {
    const int64_t half = total >> 1;
    before[i] = auto_pad == kSameUpper ? half : total - half;
    after[i] = total - before[i];
  }

  /// Applies auto_pad as a convolution or a pool does.
  Window& padded_for(const Tensor& x) {
    for (size_t i = 0; i < rank && auto_pad >= kSameUpper; ++i) {
      const int64_t last =
          strides[i] == 1 ? 0 : (sizes_of(x)[i + 2].value() + strides[i] - 1) % strides[i];
      share(i, std::max<int64_t>(reach(i) - 1 - last, 0));
    }
    return *this;
  }

  size_t rank;
  AutoPad auto_pad;
  Integers kernel;
  Integers strides;
  Integers dilations;
  Integers before;
  Integers after;
};

Tensor padded(const Tensor& x, const Integers& before, const Integers& after, Scalar value = 0) {
  Ints widths;
  for (size_t i = before.size(); i-- > 0;) {
    widths.push_back(before[i]);
    widths.push_back(after[i]);
  }
  return std::ranges::count(widths, 0) == std::ssize(widths) ? x
                                                             : pad(x, widths, "constant", value);
}

Size2 two(const Integers& values) { return {values[0], values[1]}; }
Size3 three(const Integers& values) { return {values[0], values[1], values[2]}; }

void check_convolution(const NodeCall& c, const Window& w) {
  if (w.rank > 3) c.refuse("{} spatial dimensions are not supported, only 1 to 3", w.rank);
}

Tensor convolve_transposed(const NodeCall& c) {
  const Tensor x = c[0];
  const Tensor weight = c[1];
  Window w(c, x, weight);
  check_convolution(c, w);
  Integers extra = c.integers("output_padding", w.rank, 0);
  const Integers wanted = c.integers("output_shape", w.rank, 0);
  for (size_t i = 0; i < w.rank; ++i) {
    if (c.has("output_shape")) {
      w.share(i,
              w.strides[i] * (sizes_of(x)[i + 2].value() - 1) + extra[i] + w.reach(i) - wanted[i]);
    } else if (w.auto_pad >= kSameUpper) {
      w.share(i, extra[i] + w.reach(i) - w.strides[i]);
    }
    // A larger result than the kernel reaches has its zeros at the end.
    if (w.before[i] + w.after[i] < 0) w.after[i] += std::exchange(w.before[i], 0);
  }
  const bool is_plain = w.before == w.after;
  const Integers none(w.rank, 0);
  const Integers& pads = is_plain ? w.before : none;
  const Integers& more = is_plain ? extra : none;
  const Tensor bias = is_plain ? c[2] : Tensor();
  const int64_t groups = c.integer("group");
  Tensor y =
      w.rank == 1 ? conv_transpose1d(x, weight, bias,
                                     {w.strides[0], pads[0], more[0], groups, w.dilations[0]})
      : w.rank == 2
          ? conv_transpose2d(x, weight, bias,
                             {two(w.strides), two(pads), two(more), groups, two(w.dilations)})
          : conv_transpose3d(
                x, weight, bias,
                {three(w.strides), three(pads), three(more), groups, three(w.dilations)});
  if (is_plain) return y;
  for (size_t i = 0; i < w.rank; ++i) {
    w.before[i] = -w.before[i];
    extra[i] -= w.after[i];
  }
  y = padded(y, w.before, extra);
  return c.is_given(2) ? (y.movedim(1, -1) + c[2]).movedim(-1, 1) : y;
}

/// Pools in any form that ONNX has. Keen's kernels take the usual ones.
class Pool {
 public:
  Pool(const NodeCall& c, Tensor x) : x_(std::move(x)), w_(c, x_) {
    w_.padded_for(x_);
    ceils_ = c.flag("ceil_mode") && w_.auto_pad == kExplicit;
  }

  Tensor largest() const {
    const Tensor x = x_.is_floating_point() ? x_ : x_.to(kFloat32);
    if (w_.rank > 3) return windows(x, -kInfinity).amax(-1).to(x_.dtype());
    const Tensor y = has_plain_pads() ? x : padded(x, w_.before, ends(), -kInfinity);
    const Integers pads = has_plain_pads() ? w_.before : Integers(w_.rank, 0);
    const bool ceils = ceils_ && has_plain_pads();
    return (w_.rank == 1
                ? max_pool1d(y, w_.kernel[0], {w_.strides[0], pads[0], w_.dilations[0], ceils})
            : w_.rank == 2
                ? max_pool2d(y, two(w_.kernel),
                             {two(w_.strides), two(pads), two(w_.dilations), ceils})
                : max_pool3d(y, three(w_.kernel),
                             {three(w_.strides), three(pads), three(w_.dilations), ceils}))
        .to(x_.dtype());
  }

  /// In x flattened, with the pooled dimensions in reverse if `by_columns`.
  Tensor places_of_largest(bool by_columns) const {
    Ints order{0, 1};
    Shape shape{x_.sym_size(0), x_.sym_size(1)};
    for (int64_t dim = 2; dim < x_.dim(); ++dim) {
      order.push_back(by_columns ? x_.dim() + 1 - dim : dim);
      shape.push_back(x_.sym_size(order.back()));
    }
    const Tensor places = arange(x_.sym_numel(), {kInt64, x_.device()}).view(shape).permute(order);
    const Tensor wide = x_.is_floating_point() ? x_.detach() : x_.to(kFloat32);
    return windows(places, 0).gather(-1, windows(wide, -kInfinity).argmax(-1, true)).squeeze(-1);
  }

  Tensor mean(bool counts_pads) const {
    if (has_plain_pads() && w_.rank <= 3 && w_.dilations == Integers(w_.rank, 1)) {
      return w_.rank == 1
                 ? avg_pool1d(x_, w_.kernel[0], {w_.strides[0], w_.before[0], ceils_, counts_pads})
             : w_.rank == 2
                 ? avg_pool2d(x_, two(w_.kernel),
                              {two(w_.strides), two(w_.before), ceils_, counts_pads})
                 : avg_pool3d(x_, three(w_.kernel),
                              {three(w_.strides), three(w_.before), ceils_, counts_pads});
    }
    Shape image = x_.sym_sizes();
    image[0] = image[1] = 1;
    Integers beyond = ends();
    for (size_t i = 0; i < w_.rank; ++i) beyond[i] -= w_.after[i];
    const Tensor counted = padded(x_.new_ones(image), w_.before, w_.after, counts_pads ? 1 : 0);
    return sum(x_) / unfolded(padded(counted, Integers(w_.rank, 0), beyond)).sum(-1);
  }

  Tensor sum(const Tensor& like_x) const { return windows(like_x, 0).sum(-1); }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  bool has_plain_pads() const {
    return w_.before == w_.after &&
           std::ranges::equal(w_.before, w_.kernel,
                              [](int64_t pad, int64_t size) { return pad <= size / 2; });
  }

  /// The pads after, with room for a last window that sticks out but starts before them.
  Integers ends() const {
    Integers after = w_.after;
    for (size_t i = 0; i < w_.rank && ceils_; ++i) {
      const int64_t size = sizes_of(x_)[i + 2].value() + w_.before[i];
      const int64_t step = w_.strides[i];
      const int64_t start = (size + after[i] - w_.reach(i) + step - 1) / step * step;
      if (start < size) after[i] = std::max(after[i], start + w_.reach(i) - size);
    }
    return after;
  }

  /// Each window along a new last dimension.
  Tensor unfolded(Tensor y) const {
    for (size_t i = 0; i < w_.rank; ++i)
      y = y.unfold(static_cast<int64_t>(i) + 2, w_.reach(i), w_.strides[i])
              .slice(-1, 0, {}, w_.dilations[i]);
    return y.flatten(x_.dim());
  }

  Tensor windows(const Tensor& like_x, Scalar outside) const {
    return unfolded(padded(like_x, w_.before, ends(), outside));
  }

  Tensor x_;
  Window w_;
  bool ceils_ = false;
};

Tensor max_unpool(const NodeCall& c) {
  const Tensor x = c[0];
  const Window w(c, x);
  Shape shape = x.sym_sizes();
  for (size_t i = 0; i < w.rank; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * w.strides[i] + w.kernel[i] - w.before[i] - w.after[i];
  // The standard counts the indices in the smaller shape, and exporters in the larger.
  if (c.is_given(2) && !same(Shape(c.value(2).dims()), shape))
    c.refuse("an output_shape other than {} is not supported, since runtimes differ on it", shape);
  return x.new_zeros({product(shape)}).scatter(0, c[1].flatten(), x.flatten()).view(shape);
}

Ints image_dims(const NodeCall& c) {
  Ints dims;
  for (int64_t dim = 2; dim < c[0].dim(); ++dim) dims.push_back(dim);
  if (dims.empty()) c.refuse("expected [batch, channels, ...], but got {}", c[0].sym_sizes());
  return dims;
}

}  // namespace

Tensor convolve(const NodeCall& c, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Window w(c, x, weight);
  check_convolution(c, w.padded_for(x));
  const Tensor y = w.before == w.after ? x : padded(x, w.before, w.after);
  const Integers pads = w.before == w.after ? w.before : Integers(w.rank, 0);
  const int64_t groups = c.integer("group");
  return w.rank == 1 ? conv1d(y, weight, bias, {w.strides[0], pads[0], w.dilations[0], groups})
         : w.rank == 2
             ? conv2d(y, weight, bias, {two(w.strides), two(pads), two(w.dilations), groups})
             : conv3d(y, weight, bias, {three(w.strides), three(pads), three(w.dilations), groups});
}

void add_windows(Importers& table) {
  using C = const NodeCall&;
  table.add("Conv", [](C c) { return convolve(c, c[0], c[1], c[2]); });
  table.add("ConvTranspose", &convolve_transposed);
  table.add("MaxPool", [](C c) {
    const Pool pool(c, c[0]);
    const bool by_columns = c.flag("storage_order");
    return Tensors{pool.largest(), c.wants(1) ? pool.places_of_largest(by_columns) : Tensor()};
  });
  table.add("AveragePool", [](C c) { return Pool(c, c[0]).mean(c.flag("count_include_pad")); });
  table.add("LpPool", [](C c) {
    const auto p = static_cast<double>(c.integer("p"));
    return Pool(c, c[0]).sum(c[0].abs().pow(p)).pow(1 / p);
  });
  table.add("MaxUnpool", &max_unpool);
  table.add("GlobalAveragePool", [](C c) {
    return c[0].dim() == 4 ? adaptive_avg_pool2d(c[0], 1) : c[0].mean(image_dims(c), true);
  });
  table.add("GlobalMaxPool", [](C c) { return c[0].amax(image_dims(c), true); });
  table.add("GlobalLpPool", [](C c) { return c[0].norm(c.integer("p"), image_dims(c), true); });
}

}  // namespace keen::detail::onnx
