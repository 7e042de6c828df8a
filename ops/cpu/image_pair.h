#pragma once

#include <keen/ops/cpu/kernel.h>

#include <algorithm>

namespace keen::detail {

/// The sizes of a batch of channels-last images and of the result of sliding a window over them.
struct ImagePair {
  ImagePair(DimSpan in, DimSpan out, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation)
      : batch(word(in[0])),
        in_channels(word(in[1])),
        out_channels(word(out[1])),
        in(word(in[2]), word(in[3])),
        out(word(out[2]), word(out[3])),
        kernel(kernel),
        stride(stride),
        padding(padding),
        dilation(dilation) {}

  int64_t in_pixels() const { return in.h * in.w; }
  int64_t out_pixels() const { return out.h * out.w; }
  int64_t in_elements() const { return in_pixels() * in_channels; }
  int64_t out_elements() const { return out_pixels() * out_channels; }

  /// Along one axis: the kernel's taps [first, end) fall inside the input, tap t at origin + t *
  /// step.
  struct Taps {
    Taps(int64_t origin, int64_t step, int64_t count, int64_t size)
        : origin(origin),
          step(step),
          first(origin >= 0 ? 0 : std::min(count, divide_up(-origin, step))),
          end(origin + (count - 1) * step < size
                  ? count
                  : std::max(first, divide_up(size - origin, step))) {}
    int64_t at(int64_t tap) const { return origin + tap * step; }

    int64_t origin;
    int64_t step;
    int64_t first;
    int64_t end;
  };
  Taps rows(int64_t y) const { return {y * stride.h - padding.h, dilation.h, kernel.h, in.h}; }
  Taps columns(int64_t x) const { return {x * stride.w - padding.w, dilation.w, kernel.w, in.w}; }

  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  Size2 in;
  Size2 out;
  Size2 kernel;
  Size2 stride;
  Size2 padding;
  Size2 dilation;
};

}  // namespace keen::detail
