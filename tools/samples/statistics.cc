// Reductions, scans, and ops on the order of elements.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kMatrix{{kN, kM}};
const Input kCube{{kN, kM, kM}};
/// Its products stay in range.
const Input kNearOne{{kN, kM}, 0.9, 1.1};

void add_sums(const Rows& add) {
  add("sum", {kMatrix}, OF(sum(a)), kIntegers);
  add("sum", {kMatrix}, OF(sum(a, 0)), kIntegers);
  add("sum", {kCube}, OF(a.sum({0, -1}, true)), kIntegers);
  add("sum", {kMatrix}, OF(a.sum(-1, false, kFloat64)), kIntegers,
      "a.sum(-1, dtype=torch.float64)");
  add("sum_to_size", {kCube}, OF(a.sum_to_size({a.sym_size(-2), 1})));
  add("mean", {kMatrix}, OF(mean(a)));
  add("mean", {kCube}, OF(mean(a, 1, true)));
  add("mean", {kMatrix}, OF(mean(a, 1, false, kFloat64)), kIntegers,
      "mean(a, 1, dtype=torch.float64)");
  add("prod", {kNearOne}, OF(prod(a, 0, true)));
  add("prod", {{{kN, 4}}}, OF(prod(a, -1)), kIntegers);
  add("prod", {{{2, 3}}}, OF(a.prod()), kIntegers);
  add("prod", {{{2, kN, 2}}}, OF(a.prod({0, 2})), kIntegers, "a.prod(2).prod(0)");
  add("nansum", {kMatrix}, OF(nansum(a, 1)), kIntegers);
  add("nanmean", {kMatrix}, OF(nanmean(a, -1, true)));
  add("var", {kMatrix}, OF(var(a, 1)));
  add("var", {kCube}, OF(a.var({1, 2}, false, true)));
  add("var", {kMatrix}, OF(var(a, 1, 0.5)), 0, "var(a, 1, correction=0.5)");
  add("std", {kCube}, OF(keen::std(a, 1)));
  add("var_mean", {kMatrix}, OF(var_mean(a, 1).var), 0, "var_mean(a, 1)[0]");
  add("std_mean", {kMatrix}, OF(std_mean(a, 1, false).mean), 0, "std_mean(a, 1, False)[1]");
  add("std_mean", {kCube}, OF(std_mean(a, {1, 2}, 2, true).std), 0,
      "std_mean(a, [1, 2], correction=2, keepdim=True)[0]");
  add("norm", {kMatrix}, OF(norm(a)));
  add("norm", {kMatrix}, OF(norm(a, 2, 1, true)));
  add("norm", {kMatrix}, OF(a.norm({}, 1)));
  add("linalg_vector_norm", {kMatrix}, OF(linalg_vector_norm(a, 1, -1)));
  add("norm", {kMatrix}, OF(norm(a, 1, -1)));
  add("norm", {kMatrix}, OF(norm(a, 3, 1)));
  add("norm", {kMatrix}, OF(norm(a, HUGE_VAL, 1)));
  add("norm", {kMatrix}, OF(norm(a, -HUGE_VAL, 1, true)));
  add("norm", {kMatrix}, OF(norm(a.detach().round(), 0, 1, true)), kConstant);
  add("norm", {positive({kN, kM})}, OF(norm(a, -1.5, 1)));
  add("logsumexp", {kMatrix}, OF(logsumexp(a, 1)), kIntegers);
  add("logsumexp", {kCube}, OF(logsumexp(a, {1, 2}, true)));
  add("softmax", {kMatrix}, OF(softmax(a, -1)));
  add("softmax", {kCube}, OF(softmax(a, 1)));
  add("log_softmax", {kMatrix}, OF(log_softmax(a, 1)));
  add("log_softmax", {kCube}, OF(log_softmax(a, -2)));
  add("softmax", {kMatrix}, OF(a.softmax(-1, kFloat64)));
  add("softmin", {kMatrix}, OF(softmin(a, 1)));
}

void add_extrema(const Rows& add) {
  add("amax", {kCube}, OF(amax(a, {1, 2})));
  add("amin", {kCube}, OF(amin(a, 1, true)));
  add("aminmax", {kMatrix}, OF(aminmax(a, 1).max), 0, "aminmax(a, dim=1).max");
  add("aminmax", {kMatrix}, OF(aminmax(a, 1, true).min), 0, "aminmax(a, dim=1, keepdim=True).min");
  add("max", {kMatrix}, OF(max(a)), kNeedsElements);
  add("min", {kMatrix}, OF(min(a)), kNeedsElements);
  add("max", {kMatrix, kMatrix}, OF(a.max(b).min(b.abs())));
  add("max", {kMatrix}, OF(max(a, 1).values));
  add("max", {kMatrix}, OF(max(a, 0, true).indices), kConstant | kNeedsElements);
  add("min", {kCube}, OF(min(a, -2, true).values));
  add("argmax", {kMatrix}, OF(argmax(a)), kConstant | kNeedsElements);
  add("argmin", {kMatrix}, OF(argmin(a, 1, true)), kConstant);
  add("any", {kMatrix}, OF(any(a, 1)), kConstant);
  add("any", {flags({kN, kM})}, OF(any(a)), kConstant);
  add("all", {kMatrix}, OF(all(a, 0, true)), kConstant);
  add("all", {flags({kN, kM})}, OF(all(a, 1)), kConstant);
  add("count_nonzero", {kMatrix}, OF(count_nonzero(a, 1)), kConstant);
}

void add_scans(const Rows& add) {
  add("cumsum", {kMatrix}, OF(cumsum(a, -1)), kIntegers);
  add("cumsum", {kCube}, OF(a.clone().cumsum_(0)), kIntegers);
  add("cumsum", {kMatrix}, OF(cumsum(a, 1, kFloat64)), kIntegers,
      "cumsum(a, 1, dtype=torch.float64)");
  add("cumprod recurrence", {kNearOne}, OF(cumprod(a, 0)));
  add("cumprod", {{{kN, 4}}}, OF(cumprod(a, 1)), kIntegers);
  add("logcumsumexp", {kMatrix}, OF(logcumsumexp(a, 1)));
  add("logcumsumexp", {kCube}, OF(logcumsumexp(a, 1)));
  add("cummax running_extremum", {kMatrix}, OF(cummax(a, 1).values), kIntegers);
  add("cummax", {kMatrix}, OF(cummax(a, 0).indices), kIntegers | kConstant);
  add("cummin", {kCube}, OF(cummin(a, -2).values), kIntegers);
  add("diff", {kMatrix}, OF(diff(a)), kIntegers);
  add("diff", {kCube}, OF(diff(a, 2, 1)), kIntegers);
}

void add_order(const Rows& add) {
  add("sort", {kMatrix}, OF(sort(a).values), kIntegers, "sort(a, stable=True).values");
  add("sort", {kCube}, OF(sort(a, 1, true).values), kIntegers,
      "sort(a, dim=1, descending=True, stable=True).values");
  add("argsort", {{{kN}}}, OF(argsort(a)), kIntegers | kConstant, "argsort(a, stable=True)");
  add("argsort", {kMatrix}, OF(argsort(a, 0, true)), kIntegers | kConstant,
      "argsort(a, dim=0, descending=True, stable=True)");
  add("topk", {kMatrix}, OF(topk(a, 3).values), kAnyOfTies);
  add("topk", {kCube}, OF(topk(a, 2, 1, false).indices), kConstant | kAnyOfTies);
  add("topk", {kMatrix}, OF(topk(a.detach(), a.sym_size(1) / 2).values), kIntegers | kConstant,
      "topk(a.detach(), a.size(1) // 2).values");
  add("kthvalue argkth", {kMatrix}, OF(kthvalue(a, 2).values), kAnyOfTies);
  add("kthvalue", {kCube}, OF(kthvalue(a.detach(), 4, 1, true).values), kIntegers | kConstant);
  add("median", {{{kM, kM}}}, OF(median(a)), kIntegers);
  add("median", {kMatrix}, OF(median(a, 1).values), kIntegers);
  add("median", {kCube}, OF(median(a, -2, true).indices), kIntegers | kConstant);
  add("quantile", {kMatrix}, OF(quantile(a, 0.3)), kNeedsElements | kAnyOfTies);
  add("quantile", {kCube, constant(probabilities({3}))}, OF(quantile(a, b, 1, true)),
      kNeedsElements | kAnyOfTies);
  add("quantile", {kMatrix}, OF(quantile(a.detach(), 0.375, -1, false, "nearest")),
      kNeedsElements | kConstant, "quantile(a.detach(), 0.375, -1, interpolation='nearest')");
  add("quantile", {kMatrix}, OF(quantile(a, 0.625, 1, false, "midpoint")),
      kNeedsElements | kAnyOfTies, "quantile(a, 0.625, 1, interpolation='midpoint')");
  add("quantile", {kMatrix},
      OF(quantile(a, 0.625, 1, false, "lower") * quantile(a, 0.125, 1, false, "higher")),
      kNeedsElements | kAnyOfTies,
      "quantile(a, 0.625, 1, interpolation='lower') * quantile(a, 0.125, 1, "
      "interpolation='higher')");
}

void add_searches(const Rows& add) {
  // With no negative number, they are sorted as unsigned integers and as bools too.
  const auto in_order = [](Index sizes) {
    return Input{std::move(sizes), 0, 2, {}, Pattern::kSorted};
  };
  const Input sorted = in_order({kM});
  add("searchsorted", {sorted, kMatrix}, OF(searchsorted(a, b)));
  add("searchsorted", {in_order({kN, kM}), kMatrix}, OF(searchsorted(a, b, true, true)), 0,
      "searchsorted(a, b, out_int32=True, right=True)");
  add("searchsorted", {sorted}, OF(searchsorted(a, 0.5)));
  add("searchsorted", {in_order({14}), {{kN, kM}, 0, 2}},
      OF(searchsorted(a.slice(-1, 1, {}, 2), b)), 0, "searchsorted(a[..., 1::2], b)");
  add("bucketize", {kMatrix, sorted}, OF(bucketize(a, b)));
  // Rounded, some values equal a boundary, and only there does `right` matter.
  add("bucketize", {kMatrix, sorted}, OF(bucketize(a.round(), b.round(), true, true)), 0,
      "bucketize(a.round(), b.round(), out_int32=True, right=True)");
  add("isin", {kMatrix, {{kM}}}, OF(isin(a.round(), b.round())));
  add("isin", {{{kN, 7}}, {{kM}}}, OF(isin(a.round(), b.round(), false, true)), 0,
      "isin(a.round(), b.round(), invert=True)");
  add("isin empty_set", {kMatrix},
      OF(stack(
          {isin(a.round(), a.narrow(-1, 0, 0)), isin(a.round(), a.narrow(-1, 0, 0), false, true)})),
      0, "stack([isin(a.round(), a.narrow(-1, 0, 0), invert=i) for i in [False, True]])");
  add("nonzero", {flags({kN, kM})}, OF(nonzero(a)), kReadsValues);
  add("nonzero", {kCube}, OF(nonzero(a)), kReadsValues);
  add("where", {flags({kN, kM})}, OF(stack(where(a))), kReadsValues);
  add("bincount", {places({kN}, 300)}, OF(bincount(a, {}, 2)), kReadsValues);
  add("bincount", {places({kN}, 4)}, OF(bincount(a, {}, 9)), kReadsValues);
  add("bincount", {places({kN}, 4), {{kN}}}, OF(bincount(a, b.detach())), kReadsValues | kSums);
  add("unique", {kMatrix}, OF(unique(a).values), kReadsValues,
      "unique(a.detach(), return_inverse=True, return_counts=True)[0]");
  add("unique", {places({kN, kM}, 300)}, OF(unique(a).inverse_indices), kReadsValues,
      "unique(a, return_inverse=True, return_counts=True)[1]");
  add("unique", {places({kN, 3}, 2)}, OF(unique(a, 0).counts), kReadsValues,
      "unique(a, return_inverse=True, return_counts=True, dim=0)[2]");
  add("unique", {places({2, kN}, 3)}, OF(unique(a, 1).values), kReadsValues,
      "unique(a, return_inverse=True, return_counts=True, dim=1)[0]");
  add("unique_consecutive", {places({kN, kM}, 2)}, OF(unique_consecutive(a).counts), kReadsValues,
      "unique_consecutive(a, True, True)[2]");
  add("unique_consecutive", {places({2, kN}, 2)}, OF(unique_consecutive(a, 1).inverse_indices),
      kReadsValues, "unique_consecutive(a, True, True, 1)[1]");
}

}  // namespace

void add_statistic_samples(Samples& samples) {
  add_sums({samples, kSums});
  add_extrema({samples, kIntegers});
  add_scans({samples, kSums});
  add_order({samples});
  add_searches({samples, kIntegers | kConstant});
}

}  // namespace keen::test
