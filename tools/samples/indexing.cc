#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kMatrix{{kN, kM}};
const Input kSquare{{kM, kM}};
const Input kCube{{kN, kM, kM}};
const Input kPlaces = places({kN, kM}, kM);
const Input kPermutation = places({kM}, kM, Pattern::kDistinct);

void add_slices(const Rows& add) {
  add("index_select", {kSquare, places({kN}, kM)}, OF(index_select(a, 0, b)));
  add("index_select", {kMatrix, places({kM}, kM)}, OF(index_select(a, -1, b)));
  add("index_select", {kCube, places({kM}, kM)}, OF(index_select(a, 1, b)));
  add("index_add index_put", {kSquare, places({kN}, kM), kMatrix}, OF(index_add(a, 0, b, c)));
  add("index_add", {kMatrix, places({kM}, kM), kMatrix}, OF(a.clone().index_add_(1, b, c, 2)), 0,
      "a.clone().index_add_(1, b, c, alpha=2)");
  add("index_copy", {kCube, kPermutation, kCube}, OF(index_copy(a, 1, b, c)));
  add("index_copy", {kMatrix, places({2}, kM, Pattern::kDistinct), {{kN, 2}}},
      OF(a.clone().index_copy_(-1, b, c)));
  add("index_fill ravel", {kMatrix, signed_places({kM}, kM)}, OF(index_fill(a, 1, b, 7)));
  add("index_fill", {kCube, places({3}, kM), {{}}}, OF(a.clone().index_fill_(1, b, c)));
  add("take", {kSquare, signed_places({kN, kM}, kM)}, OF(take(a, b)));
  add("masked_select", {kMatrix, flags({kN, kM})}, OF(masked_select(a, b)), kReadsValues);
  add("masked_select", {{{kN, 1}}, flags({kM})}, OF(masked_select(a, b)), kReadsValues);
  add("masked_scatter", {kMatrix, flags({kN, kM}), kMatrix}, OF(masked_scatter(a, b, c)),
      kReadsValues);
  add("embedding", {kSquare, places({kN}, kM)}, OF(embedding(a, b)));
  add("embedding", {kSquare, places({kN, 2}, kM)}, OF(embedding(a, b, 1)), kHeavy);
  add("one_hot", {places({kN}, 7)}, OF(one_hot(a, 7)), kConstant);
}

void add_elements(const Rows& add) {
  add("gather", {kMatrix, kPlaces}, OF(gather(a, 1, b)));
  add("gather", {kSquare, kPlaces}, OF(gather(a, 0, b)));
  add("take_along_dim", {kMatrix, places({1, kM}, kM)}, OF(take_along_dim(a, b, 1)));
  add("scatter", {kMatrix, places({kN, kM}, kM, Pattern::kDistinct), kMatrix},
      OF(scatter(a, 1, b, c)));
  add("scatter", {kSquare, places({kN, 2}, kM)}, OF(a.clone().scatter_(0, b, 3)));
  add("scatter_add", {kMatrix, kPlaces, kMatrix}, OF(scatter_add(a, -1, b, c)));
  add("scatter_add", {kSquare, kPlaces, kMatrix}, OF(a.clone().scatter_add_(0, b, c)));
  add("scatter_reduce", {kMatrix, kPlaces, kMatrix}, OF(scatter_reduce(a, 1, b, c, "sum", false)),
      0, "scatter_reduce(a, 1, b, c, 'sum', include_self=False)");
  add("scatter_reduce scatter_prod", {kMatrix, kPlaces, kMatrix},
      OF(scatter_reduce(a, 1, b, c, "prod")));
  add("scatter_reduce scatter_prod", {kMatrix, kPlaces, kMatrix},
      OF(scatter_reduce(a, 1, b, c, "prod", false)), 0,
      "scatter_reduce(a, 1, b, c, 'prod', include_self=False)");
  add("scatter_reduce scatter_max", {kMatrix, kPlaces, kMatrix},
      OF(scatter_reduce(a, 1, b, c, "amax")));
  // What is left out would win, and most of what takes part is negative.
  add("scatter_reduce scatter_max", {{{kN, kM}, 3, 5}, kPlaces, {{kN, kM}, -4, 1}},
      OF(scatter_reduce(a, 1, b, c, "amax", false)), 0,
      "scatter_reduce(a, 1, b, c, 'amax', include_self=False)");
  add("scatter_reduce scatter_min", {kMatrix, kPlaces, kMatrix},
      OF(a.clone().scatter_reduce_(1, b, c, "amin", false)), 0,
      "scatter_reduce(a, 1, b, c, 'amin', include_self=False)");
}

void add_means(const Rows& add) {
  add("scatter_reduce", {kMatrix, kPlaces, kMatrix}, OF(scatter_reduce(a, 1, b, c, "mean")));
  add("scatter_reduce", {kSquare, kPlaces, kMatrix}, OF(scatter_reduce(a, 0, b, c, "mean", false)),
      0, "scatter_reduce(a, 0, b, c, 'mean', include_self=False)");
}

void add_subscripts(const Rows& add) {
  const Input some = signed_places({kM}, kM);
  add("index", {kCube}, OF(a.index({Slice(), -1, Slice(1, None, 2), None})), 0,
      "a[:, -1, 1::2, None]");
  add("index", {kCube}, OF(a.index({None, "...", 0})), 0, "a[None, ..., 0]");
  add("index", {kSquare, signed_places({kN}, kM)}, OF(a.index({b})), 0, "a[b]");
  add("index", {kMatrix, some}, OF(a.index({Slice(), b})), 0, "a[:, b]");
  add("index", {kSquare, signed_places({kN, 1}, kM), some}, OF(a.index({b, c})), 0, "a[b, c]");
  add("index", {kCube, some, signed_places({2, 1}, kM)}, OF(a.index({Ellipsis, b, c})), 0,
      "a[..., b, c]");
  add("index", {{{kM, kN, kM}}, some, some}, OF(a.index({b, Slice(), c})), 0, "a[b, :, c]");
  add("index", {{{2, kN, kM}}, some}, OF(a.index({1, Slice(), b})), 0, "a[1, :, b]");
  add("index", {kCube, some, some}, OF(a.index({Slice(), b, None, c})), 0, "a[:, b, None, c]");
  add("index", {kMatrix, flags({kN, kM})}, OF(a.index({b})), kReadsValues, "a[b]");
  add("index", {kCube, flags({kM, kM})}, OF(a.index({Slice(), b})), kReadsValues, "a[:, b]");
  add("index", {kCube, flags({kN}), signed_places({1}, kM)}, OF(a.index({b, Slice(1), c})),
      kReadsValues, "a[b, 1:, c]");
  add("index", {kMatrix}, OF(a.index({true, Slice(), 1})), kReadsValues, "a[True, :, 1]");
  add("index_put", {kCube, {{1, 1, kM}}}, OF(a.clone().index_put_({Slice(), 1}, b)), 0,
      "put(a, S[:, 1], b)");
  add("index_put", {kMatrix, kPermutation, kMatrix}, OF(a.index_put({Slice(), b}, c)), 0,
      "put(a, S[:, b], c)");
  add("index_put", {{{kM, kN, kM}}, kPermutation, some, {{kN}}},
      OF(a.index_put({b, Ellipsis, c}, d)), 0, "put(a, S[b, ..., c], d)");
  add("index_put", {kSquare, signed_places({kN, kM}, kM), some, kMatrix},
      OF(a.index_put({b, c}, d, true)));
  add("index_put", {kMatrix, flags({kN, kM})}, OF(a.index_put({b}, 3)), 0, "put(a, b, 3)");
  add("index_put", {kMatrix, flags({kN}), {{kM}}}, OF(a.index_put({b}, c)), kReadsValues);
}

}  // namespace

void add_indexing_samples(Samples& samples) {
  add_slices({samples, kIntegers | kSums});
  add_elements({samples, kIntegers | kSums});
  add_means({samples, kSums});
  add_subscripts({samples, kIntegers | kSums});
}

}  // namespace keen::test
