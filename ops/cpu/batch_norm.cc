#include <keen/core/pool.h>
#include <keen/ops/cpu/aids.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/lines.h>
#include <keen/ops/cpu/norm_loops.h>
#include <keen/ops/primitives/normalization.h>

#include <cmath>

namespace keen::detail {
namespace {

/// An input as dense memory [outer, channels, inner], where inner is 1 if the channels are last.
template <class T>
class Channels {
 public:
  explicit Channels(const Tensor& x)
      : order(channel_order(x)), lines_(sizes_of(x), 1, order), input_(x, order), zeros_(count()) {
    std::fill_n(zeros_.data(), count(), T{0});
  }

  int64_t count() const { return lines_.length; }
  double values_each() const { return static_cast<double>(lines_.count()); }
  const T* x() const { return input_.data<T>(); }
  const T* zeros() const { return zeros_.data(); }

  /// The Sums of each channel, for which `sums` has room.
  void sum(const T* a, const T* a0, const T* b0, Sums* sums) const {
    const int64_t channels = count();
    const int64_t inner = lines_.inner;
    std::fill_n(sums, channels, Sums{});
    if (inner != 1) {
      return parallel_for(channels, grain_for(lines_.count()), [&](int64_t begin, int64_t end) {
        for (int64_t c = begin; c < end; ++c) {
          for (int64_t at = c * inner; at < lines_.count() * channels; at += channels * inner) {
            const Sums run = loops_.run_sums(a + at, a0[c], x() + at, b0[c], inner);
            sums[c] = {sums[c].plain + run.plain, sums[c].products + run.products};
          }
        }
      });
    }
    const int parts = threads_for(lines_.outer, grain_for(channels));
    const Scratch<Sums> partial(parts * channels);
    run_parts(parts, [&](int part) {
      const Share rows(lines_.outer, parts, part);
      Sums* mine = partial.data() + part * channels;
      std::fill_n(mine, channels, Sums{});
      loops_.column_sums(a + rows.begin * channels, a0, x() + rows.begin * channels, b0,
                         rows.end - rows.begin, channels, mine);
    });
    for (int64_t i = 0; i < parts * channels; ++i) {
      sums[i % channels].plain += partial[i].plain;
      sums[i % channels].products += partial[i].products;
    }
  }

  void apply(const T* g, Affine<const T*> affine, T* y, const Epilogue* epilogue = nullptr) const {
    const int64_t channels = count();
    const int64_t inner = lines_.inner;
    const auto from = [](const T* values, int64_t at) {
      return values != nullptr ? values + at : nullptr;
    };
    if (inner == 1) {
      return parallel_for(lines_.outer, grain_for(channels), [&](int64_t begin, int64_t end) {
        const int64_t band = epilogue != nullptr ? divide_up(kGrain / 8, channels) : end - begin;
        for (int64_t row = begin; row < end; row += band) {
          const int64_t at = row * channels;
          const int64_t rows = std::min(band, end - row);
          loops_.column_affine(x() + at, from(g, at), affine, y + at, rows, channels);
          if (epilogue != nullptr) epilogue->finish(at, at + rows * channels);
        }
      });
    }
    parallel_for(lines_.outer * channels, grain_for(inner), [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end; ++run) {
        const int64_t c = run % channels;
        loops_.run_affine(
            x() + run * inner, from(g, run * inner),
            {affine.center[c], affine.scale[c], affine.shift[c], g != nullptr ? affine.gain[c] : 0},
            y + run * inner, inner);
        if (epilogue != nullptr) epilogue->finish(run * inner, (run + 1) * inner);
      }
    });
  }

  Ints order;

 private:
  const NormLoops<T>& loops_ = NormLoops<T>::get();
  Lines lines_;
  Arranged input_;
  Scratch<T> zeros_;
};

template <class T>
void moments_kernel(const Launch& launch) {
  if (launch.inputs[0].numel() == 0) return fill_zeros(launch.results[0]);
  const Channels<T> channels(launch.inputs[0]);
  const Scratch<Sums> sums(channels.count());
  T* mean = elements<T>(launch.results[0]);
  T* variance = mean + channels.count();
  channels.sum(channels.x(), channels.zeros(), channels.zeros(), sums.data());
  bool is_done = true;
  for (int64_t c = 0; c < channels.count(); ++c) {
    mean[c] = static_cast<T>(sums[c].plain / channels.values_each());
    const std::optional<double> quick = variance_in_one_pass(sums[c], 1 / channels.values_each());
    variance[c] = static_cast<T>(quick.value_or(0));
    is_done = is_done && quick;
  }
  if (is_done) return;
  channels.sum(channels.x(), mean, mean, sums.data());
  for (int64_t c = 0; c < channels.count(); ++c)
    variance[c] = static_cast<T>(sums[c].products / channels.values_each());
}

void any_moments_kernel(const Launch& launch) {
  const Dtype dtype = launch.inputs[0].dtype();
  if (is_narrow_float(dtype)) return run_widened(dtype, &moments_kernel<float>, launch);
  by_floating_dtype<moments_kernel<float>, moments_kernel<double>>(launch);
}

template <class T>
void forward_kernel(const Launch& launch) {
  if (launch.results[0].numel() == 0) return;
  const double eps = attributes_of<BatchNorm>(launch).eps;
  const Channels<T> channels(launch.inputs[0]);
  const Arranged weight(launch.inputs[1]);
  const Arranged bias(launch.inputs[2]);
  const Arranged moments(launch.inputs[3]);
  const T* variance = moments.data<T>() + channels.count();
  const Scratch<T> scale(channels.count());
  for (int64_t c = 0; c < channels.count(); ++c)
    scale[c] = static_cast<T>(weight.data<T>()[c] / std::sqrt(variance[c] + eps));
  channels.apply(nullptr, {moments.data<T>(), scale.data(), bias.data<T>()},
                 elements<T>(launch.results[0]), take_epilogue(launch));
}

template <class T>
void gradient_kernel(const Launch& launch) {
  if (launch.results[0].numel() == 0) {
    fill_zeros(launch.results[1]);
    return fill_zeros(launch.results[2]);
  }
  const auto& op = attributes_of<BatchNorm>(launch);
  const Channels<T> channels(launch.inputs[0]);
  const Arranged weight(launch.inputs[1]);
  const Arranged moments(launch.inputs[2]);
  const Arranged g(launch.inputs[3], channels.order);
  const int64_t count = channels.count();
  const T* mean = moments.data<T>();
  const Scratch<Sums> sums(count);
  channels.sum(g.data<T>(), channels.zeros(), mean, sums.data());
  const Scratch<T> scale(count);
  const Scratch<T> shift(count);
  const Scratch<T> gain(count);
  for (int64_t c = 0; c < count; ++c) {
    const double inverse = 1 / std::sqrt(mean[count + c] + op.eps);
    elements<T>(launch.results[1])[c] = static_cast<T>(sums[c].products * inverse);
    elements<T>(launch.results[2])[c] = static_cast<T>(sums[c].plain);
    gain[c] = static_cast<T>(weight.data<T>()[c] * inverse);
    scale[c] =
        static_cast<T>(-gain[c] * sums[c].products * inverse * inverse / channels.values_each());
    shift[c] = static_cast<T>(-gain[c] * sums[c].plain / channels.values_each());
  }
  T* dx = elements<T>(launch.results[0]);
  if (op.training)
    return channels.apply(g.data<T>(), {mean, scale.data(), shift.data(), gain.data()}, dx);
  channels.apply(g.data<T>(), {channels.zeros(), channels.zeros(), channels.zeros(), gain.data()},
                 dx);
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<ChannelMomentsOp>(&any_moments_kernel) &&
    register_cpu_kernel<BatchNormOp>(
        &by_floating_dtype<forward_kernel<float>, forward_kernel<double>>) &&
    register_cpu_kernel<BatchNormGradOp>(
        &by_floating_dtype<gradient_kernel<float>, gradient_kernel<double>>);

}  // namespace
}  // namespace keen::detail
