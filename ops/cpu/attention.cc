// Scores exist only a tile at a time, in the cache. The forward pass rescales its running result
// whenever it meets a larger score, and the backward pass works each tile's weights out again.

#include <keen/ops/primitives/attention.h>

#include <keen/core/pool.h>
#include <keen/device/chunks.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/gemm.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/norm_loops.h>
#include <keen/ops/cpu/philox.h>
#include <keen/ops/cpu/softmax_loops.h>

#include <algorithm>
#include <cmath>

namespace keen::detail {
namespace {

constexpr int64_t kRows = 64;
constexpr int64_t kColumns = 256;
/// Between the rows of a tile: an odd number of cache lines, which spreads them over the cache's
/// sets.
constexpr int64_t kStride = kColumns + 16;

/// Which weights dropout keeps, of rows with `keys` each.
class Keeper {
 public:
  Keeper(const Tensor& seed, double dropout, int64_t keys)
      : seed_(*elements<int64_t>(seed)),
        least_(static_cast<uint64_t>(dropout * 0x1p32)),
        blocks_(divide_up(keys, 4)) {}

  /// Calls `use(j, whether it is kept)` for the columns first + j. `first` is a multiple of 4.
  template <class Use>
  void for_each(int64_t row, int64_t first, int64_t count, const Use& use) const {
    uint32_t words[kColumns];
    philox(seed_, row * blocks_ + first / 4, divide_up(count, 4), words);
    for (int64_t j = 0; j < count; ++j) use(j, words[j] >= least_);
  }

 private:
  uint64_t seed_;
  uint64_t least_;
  int64_t blocks_;
};

/// Some queries and some keys of one head, which is counted through the batch.
struct Tile {
  int64_t head;
  int64_t row;
  int64_t rows;
  int64_t column = 0;
  int64_t columns = 0;
};

/// c [m, n] += a [m, k] * b [k, n], or = unless it `adds`.
template <class T>
void multiply(T* c, int64_t c_stride, int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b,
              bool adds) {
  for (int64_t i = 0; i < m && k == 0 && !adds; ++i) std::fill_n(c + i * c_stride, n, T{0});
  if (n > 0 && k > 0) gemm<T>({m, n, k, a, b, c, c_stride, adds ? c : nullptr, c_stride});
}

template <class T>
class Problem {
 public:
  /// The query is input number `first`.
  Problem(const Launch& launch, size_t first)
      : op(attributes_of<Attention>(launch)),
        query(launch.inputs[first]),
        key(launch.inputs[first + 1]),
        value(launch.inputs[first + 2]),
        mask_(op.masked ? &launch.inputs[first + 3] : nullptr),
        seed_(launch.inputs[launch.inputs.size() - 1]) {}

  /// The rows from `row` of the head of x that goes with a head of the query.
  Matrix<T> rows_of(const Tensor& x, int64_t head, int64_t row) const {
    const int64_t own = head % heads / (heads / size_of(x, 1));
    return Matrix<T>{elements<T>(x) + head / heads * stride_of(x, 0) + own * stride_of(x, 1),
                     stride_of(x, 2), stride_of(x, 3)}
        .from(row, 0);
  }

  /// Calls `body(tile)` for the keys that these queries may see, with their scores in `scores`.
  template <class Body>
  void for_each_tile(Tile tile, T* scaled_query, T* scores, const Body& body) const {
    const Matrix<T> q = rows_of(query, tile.head, tile.row);
    const auto scale = static_cast<T>(op.scale);
    for (int64_t i = 0; i < tile.rows; ++i) {
      const T* from = q.from(i, 0).data;
      T* to = scaled_query + i * features;
      for (int64_t j = 0; j < features && q.column_stride != 1; ++j)
        to[j] = from[j * q.column_stride];
      loops.run_affine(q.column_stride == 1 ? from : to, nullptr, {0, scale, 0}, to, features);
    }
    const int64_t end = op.causal ? std::min(keys, tile.row + tile.rows) : keys;
    for (tile.column = 0; tile.column < end; tile.column += kColumns) {
      tile.columns = std::min(kColumns, end - tile.column);
      multiply<T>(scores, kStride, tile.rows, tile.columns, features, {scaled_query, features, 1},
                  rows_of(key, tile.head, tile.column).transposed(), false);
      for (int64_t i = 0; i < tile.rows && mask_ != nullptr; ++i) {
        const Matrix<T> mask = rows_of(*mask_, tile.head, tile.row + i).from(0, tile.column);
        for (int64_t j = 0; j < tile.columns; ++j)
          scores[i * kStride + j] += mask.data[j * mask.column_stride];
      }
      body(tile);
    }
  }

  /// How many of a tile's keys its query i sees.
  int64_t seen(const Tile& tile, int64_t i) const {
    return op.causal ? std::clamp<int64_t>(tile.row + i + 1 - tile.column, 0, tile.columns)
                     : tile.columns;
  }

  /// Calls `use(j, factor)` with what dropout multiplies each weight of query i by.
  template <class Use>
  void for_each_factor(const Tile& tile, int64_t i, const Use& use) const {
    const auto gain = static_cast<T>(op.kept_gain());
    Keeper(seed_, op.dropout, keys)
        .for_each(tile.head * queries + tile.row + i, tile.column, tile.columns,
                  [&](int64_t j, bool kept) { use(j, kept ? gain : T{0}); });
  }

  /// A measure of the work for `rows` queries, which stops growing before it could overflow.
  int64_t cost_of(int64_t rows) const {
    constexpr int64_t kPlenty = 1 << 20;
    return std::min(rows, kPlenty) * std::min(keys, kPlenty) * std::min(features + 16, kPlenty);
  }

  const Attention& op;
  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  const int64_t heads = size_of(query, 1);
  const int64_t queries = size_of(query, 2);
  const int64_t features = size_of(query, 3);
  const int64_t keys = size_of(key, 2);
  const int64_t outputs = size_of(value, 3);
  const int64_t tile_rows = std::min(kRows, queries);
  const SoftmaxLoops<T>& softmax = SoftmaxLoops<T>::get();
  const NormLoops<T>& loops = NormLoops<T>::get();

 private:
  const Tensor* mask_;
  const Tensor& seed_;
};

template <class T>
void attend(const Problem<T>& p, Tile rows, T* scaled_query, T* scores, const Tensor& result,
            T* statistics) {
  T* out = const_cast<T*>(p.rows_of(result, rows.head, rows.row).data);
  const int64_t stride = stride_of(result, 2);
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  T most[kRows];
  T total[kRows] = {};
  std::fill_n(most, kRows, kNothing);
  if (p.keys == 0) multiply<T>(out, stride, rows.rows, p.outputs, 0, {}, {}, false);
  const auto rescale = [&](int64_t i, T factor) {
    p.loops.run_affine(out + i * stride, nullptr, {0, factor, 0}, out + i * stride, p.outputs);
  };
  p.for_each_tile(rows, scaled_query, scores, [&](const Tile& tile) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      T* row = scores + i * kStride;
      const int64_t seen = p.seen(tile, i);
      const T larger = seen > 0 ? std::max(most[i], p.softmax.maximum(row, seen)) : most[i];
      if (larger != most[i] && most[i] != kNothing) {
        const T factor = std::exp(most[i] - larger);
        total[i] *= factor;
        rescale(i, factor);
      }
      most[i] = larger;
      total[i] += p.softmax.exponentiate(row, larger == kNothing ? 0 : larger, row, seen);
      std::fill(row + seen, row + tile.columns, T{0});
      if (p.op.dropout > 0)
        p.for_each_factor(tile, i, [=](int64_t j, T factor) { row[j] *= factor; });
    }
    multiply<T>(out, stride, tile.rows, p.outputs, tile.columns, {scores, kStride, 1},
                p.rows_of(p.value, tile.head, tile.column), tile.column > 0);
  });
  for (int64_t i = 0; i < rows.rows; ++i) {
    statistics[2 * i] = most[i] == kNothing ? 0 : most[i];
    statistics[2 * i + 1] = total[i] == 0 ? 0 : 1 / total[i];
    rescale(i, statistics[2 * i + 1]);
  }
}

template <class T>
void forward_kernel(const Launch& launch) {
  if (launch.results[0].numel() == 0) return fill_zeros(launch.results[1]);
  const Problem<T> p(launch, 0);
  const int64_t bands = divide_up(p.queries, kRows);
  const int64_t tasks = size_of(p.query, 0) * p.heads * bands;
  const int parts = threads_for(tasks, grain_for(p.cost_of(p.tile_rows) / 8));
  // Under a causal mask later bands cost more, so the work cannot be shared out in advance.
  for_each_chunk(tasks, divide_up(tasks, 16 * parts), parts, [&](int64_t begin, int64_t end) {
    const Scratch<T> scaled_query(p.tile_rows * p.features);
    const Scratch<T> scores(p.tile_rows * kStride);
    for (int64_t task = begin; task < end; ++task) {
      const Tile rows{task / bands, task % bands * kRows,
                      std::min(kRows, p.queries - task % bands * kRows)};
      attend(p, rows, scaled_query.data(), scores.data(), launch.results[0],
             elements<T>(launch.results[1]) + 2 * (rows.head * p.queries + rows.row));
    }
  });
}

/// The gradients of one head of the key and the value, and of the query's heads that share it.
template <class T>
void derive_head(const Problem<T>& p, const Launch& launch, int64_t shared_head, const Tensor& g,
                 const Tensor& out, const T* statistics) {
  const Scratch<T> scaled_query(p.tile_rows * p.features);
  const Scratch<T> weights(p.tile_rows * kStride);
  const Scratch<T> pull(p.tile_rows * kStride);
  T* dkey = elements<T>(launch.results[1]) + shared_head * p.keys * p.features;
  T* dvalue = elements<T>(launch.results[2]) + shared_head * p.keys * p.outputs;
  std::fill_n(dkey, p.keys * p.features, T{0});
  std::fill_n(dvalue, p.keys * p.outputs, T{0});
  const int64_t sharing = p.heads / size_of(p.key, 1);
  for (int64_t head = shared_head * sharing; head < (shared_head + 1) * sharing; ++head) {
    for (int64_t row = 0; row < p.queries; row += kRows) {
      const Tile rows{head, row, std::min(kRows, p.queries - row)};
      const int64_t first = head * p.queries + row;
      const Matrix<T> dout = p.rows_of(g, head, row);
      const Matrix<T> made = p.rows_of(out, head, row);
      T* dquery = elements<T>(launch.results[0]) + first * p.features;
      std::fill_n(dquery, rows.rows * p.features, T{0});
      T mean_pull[kRows];
      for (int64_t i = 0; i < rows.rows; ++i) {
        mean_pull[i] = static_cast<T>(
            p.loops.run_sums(dout.from(i, 0).data, 0, made.from(i, 0).data, 0, p.outputs).products);
      }
      p.for_each_tile(rows, scaled_query.data(), weights.data(), [&](const Tile& tile) {
        multiply<T>(pull.data(), kStride, tile.rows, tile.columns, p.outputs, dout,
                    p.rows_of(p.value, head, tile.column).transposed(), false);
        for (int64_t i = 0; i < tile.rows; ++i) {
          T* weight = &weights[i * kStride];
          T* dscore = &pull[i * kStride];
          const int64_t seen = p.seen(tile, i);
          p.softmax.exponentiate(weight, statistics[2 * (first + i)], weight, seen);
          std::fill(weight + seen, weight + tile.columns, T{0});
          if (p.op.dropout > 0)
            p.for_each_factor(tile, i, [=](int64_t j, T factor) { dscore[j] *= factor; });
          p.softmax.derive(weight, statistics[2 * (first + i) + 1], dscore, mean_pull[i],
                           tile.columns);
          if (p.op.dropout > 0)
            p.for_each_factor(tile, i, [=](int64_t j, T factor) { weight[j] *= factor; });
        }
        multiply<T>(dvalue + tile.column * p.outputs, p.outputs, tile.columns, p.outputs, tile.rows,
                    {weights.data(), 1, kStride}, dout, true);
        multiply<T>(dkey + tile.column * p.features, p.features, tile.columns, p.features,
                    tile.rows, {pull.data(), 1, kStride}, {scaled_query.data(), p.features, 1},
                    true);
        multiply<T>(dquery, p.features, tile.rows, p.features, tile.columns,
                    {pull.data(), kStride, 1}, p.rows_of(p.key, head, tile.column), true);
      });
      p.loops.run_affine(dquery, nullptr, {0, static_cast<T>(p.op.scale), 0}, dquery,
                         rows.rows * p.features);
    }
  }
}

template <class T>
void gradient_kernel(const Launch& launch) {
  if (launch.inputs[0].numel() == 0) {
    for (const Tensor& gradient : launch.results) fill_zeros(gradient);
    return;
  }
  const Problem<T> p(launch, 3);
  const auto with_dense_rows = [](const Tensor& x) {
    if (stride_of(x, 3) == 1) return x;
    Tensor copy = allocate_tensor(sizes_of(x), x.dtype());
    copy_elements(copy, x);
    return copy;
  };
  const Tensor g = with_dense_rows(launch.inputs[0]);
  const Tensor out = with_dense_rows(launch.inputs[1]);
  const Arranged statistics(launch.inputs[2]);
  const int64_t heads = size_of(p.key, 0) * size_of(p.key, 1);
  const int parts = threads_for(heads, grain_for(p.cost_of(p.queries) / 4));
  for_each_chunk(heads, divide_up(heads, 16 * parts), parts, [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head)
      derive_head(p, launch, head, g, out, statistics.data<T>());
  });
}

void keep_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  const int64_t keys = result.size(-1);
  const Keeper keeper(launch.inputs[0], attributes_of<AttentionKeepOp>(launch).dropout, keys);
  parallel_for(result.numel() / keys, grain_for(4 * keys), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t first = 0; first < keys; first += kColumns) {
        bool* out = elements<bool>(result) + row * keys + first;
        keeper.for_each(row, first, std::min(kColumns, keys - first),
                        [=](int64_t j, bool kept) { out[j] = kept; });
      }
    }
  });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<AttentionOp>(
        &by_floating_dtype<forward_kernel<float>, forward_kernel<double>>) &&
    register_cpu_kernel<AttentionGradOp>(
        &by_floating_dtype<gradient_kernel<float>, gradient_kernel<double>>) &&
    register_cpu_kernel<AttentionKeepOp>(&keep_kernel);

}  // namespace
}  // namespace keen::detail
