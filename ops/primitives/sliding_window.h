#pragma once

// What convolution and pooling share.

#include <keen/ops/composing.h>

namespace keen::detail {

/// The order in memory of a channels-last tensor's dimensions.
inline Ints channels_last() { return {0, 2, 3, 1}; }

/// Gives a 4-d result these sizes, in channels-last memory.
inline void lay_channels_last(const Shape& sizes, Spec& result) {
  result.sizes = sizes;
  const Shape strides = strides_in_order(sizes, channels_last());
  if (is_row_major(sizes, strides)) return;
  result.strides = strides;
  result.flags = kRelaid;
}

inline void check_at_least(const char* op, const char* what, Size2 value, int64_t least) {
  constexpr int64_t kMost = INT32_MAX;
  if (value.h < least || value.w < least || value.h > kMost || value.w > kMost) {
    fail(ErrorKind::kValue, op, "expected a {} from {} to {}, but got {}", what, least, kMost,
         value);
  }
}

inline void check_window(const char* op, Size2 kernel, Size2 stride, Size2 padding,
                         Size2 dilation) {
  check_at_least(op, "kernel size", kernel, 1);
  check_at_least(op, "stride", stride, 1);
  check_at_least(op, "padding", padding, 0);
  check_at_least(op, "dilation", dilation, 1);
}

struct SlidingWindow {
  Size2 kernel;
  Size2 stride;
  Size2 padding;
  Size2 dilation;
  bool ceil_mode;

  /// The shape of an image of `channels` with one pixel for each place of the window on `input`.
  Shape result_shape(const char* op, DimSpan input, Dim channels) const {
    check_window(op, kernel, stride, padding, dilation);
    const Dim h = places(input[2], kernel.h, stride.h, padding.h, dilation.h);
    const Dim w = places(input[3], kernel.w, stride.w, padding.w, dilation.w);
    if (known_less(h, 1) || known_less(w, 1) || same(input[2], 0) || same(input[3], 0)) {
      fail(ErrorKind::kShape, op,
           "the kernel {} with the dilation {} does not fit in the input {} with the padding {}",
           kernel, dilation, Shape(input), padding);
    }
    return {input[0], channels, h, w};
  }

 private:
  Dim places(Dim size, int64_t length, int64_t step, int64_t pad, int64_t spacing) const {
    const Dim room = size + 2 * pad - ((length - 1) * spacing + 1);
    if (!ceil_mode) return room / step + 1;
    // The last window must still start inside the input or its left padding.
    return smaller((room + step - 1) / step, (size + pad - 1) / step) + 1;
  }
};

/// Calls `body` on x [batch, channels, ...] with `rank` more dimensions, or on a batch of the one x
/// [channels, ...].
template <class Body>
Tensor on_batch(const char* op, const Tensor& x, int64_t rank, const Body& body) {
  return as_op(op, [&] {
    if (x.dim() == rank + 1) return as_new(body(x.unsqueeze(0)).squeeze(0));
    if (x.dim() != rank + 2) {
      fail(ErrorKind::kShape, op, "expected [batch, channels, {0}] or [channels, {0}], but got {1}",
           rank == 1   ? "length"
           : rank == 2 ? "h, w"
                       : "d, h, w",
           x.sym_sizes());
    }
    return as_new(body(x));
  });
}

// A setting for the images that a signal or a volume is treated as. `neutral` is what changes
// nothing.
inline Size2 plane_of(int64_t size, int64_t neutral) { return {neutral, size}; }
inline Size2 plane_of(Size2 size, int64_t /*neutral*/) { return size; }
inline Size2 plane_of(Size3 size, int64_t /*neutral*/) { return {size.h, size.w}; }

/// Marks a new tensor whose layout a composition has chosen.
inline Tensor as_relaid(Tensor x) {
  if (!x.is_contiguous()) header_of(x).flags |= kRelaid;
  return x;
}

/// The planes of volumes as images [batch * depth, channels, h, w], which are channels-last if they
/// are a copy.
inline Tensor as_images(const Tensor& volumes) {
  const Shape v = volumes.sym_sizes();
  return reshaped(volumes.movedim(1, -1), {v[0] * v[2], v[3], v[4], v[1]}).movedim(-1, 1);
}

/// The inverse, as a view.
inline Tensor as_volumes(const Tensor& images, Dim batch, Dim depth) {
  const Shape i = images.sym_sizes();
  return as_relaid(reshaped(images, {batch, depth, i[1], i[2], i[3]}).transpose(1, 2));
}

}  // namespace keen::detail
