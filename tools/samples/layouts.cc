// Factories, views and rearranged copies.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kMatrix{{kN, kM}};
const Input kCube{{kN, kM, kM}};

Tensor piece(const Tensors& pieces, size_t i) {
  if (i >= pieces.size()) throw Error(ErrorKind::kIndex, "piece", "there are too few");
  return pieces[i];
}

void add_factories(const Rows& add) {
  add("zeros", {kMatrix}, OF(zeros(a.sizes(), {.device = a.device()})));
  add("ones", {kMatrix}, OF(ones(a.sizes(), {.dtype = kInt32, .device = a.device()})));
  add("full", {kMatrix}, OF(full(a.sizes(), 7, {.device = a.device()})));
  add("empty", {kMatrix}, OF(empty(a.sizes(), {.device = a.device()}).fill_(2.5)));
  add("zeros_like", {kMatrix}, OF(zeros_like(a)));
  add("ones_like", {kMatrix}, OF(ones_like(a)));
  add("full_like", {kMatrix}, OF(full_like(a, 3)));
  add("empty_like", {kMatrix}, OF(empty_like(a).zero_()));
  add("new_full", {kMatrix}, OF(a.new_full(a.sizes(), 4)));
  add("arange", {kMatrix}, OF(arange(a.numel(), {.device = a.device()})));
  add("arange", {kMatrix}, OF(arange(a.numel(), -3, -0.75, {.device = a.device()})));
  add("linspace", {kMatrix}, OF(linspace(-1, 2.5, a.numel(), {.device = a.device()})));
  add("eye", {kMatrix}, OF(eye(a.size(-1), {.device = a.device()})));
  add("eye", {kMatrix}, OF(eye(a.size(-2), a.size(-1), {.device = a.device()})));
}

void add_views(const Rows& add) {
  add("view", {kMatrix}, OF(a.contiguous().view({1, a.sym_size(1), a.sym_size(0)})));
  add("view view_dtype", {{{kN, kM}, -2, 2, kFloat32}}, OF(a.view(kInt32)), kConstant);
  add("view view_dtype", {{{kN, 6}, -1e6, 1e6, kInt32}},
      OF(a.clone().contiguous().view(kInt64).view(kUInt8)), kConstant);
  add("reshape", {kCube}, OF(reshape(a.transpose(1, 2), {-1})));
  add("flatten", {kCube}, OF(flatten(a, -2)));
  add("flatten", {kCube}, OF(flatten(a, 0, -2)));
  add("unflatten", {{{kN, 6}}}, OF(unflatten(a, -1, {2, -1})));
  add("squeeze", {{{kN, 1, kM, 1}}}, OF(squeeze(a, {1, -1})));
  add("squeeze", {{{1, kM, 1}}}, OF(a.squeeze()));
  add("unsqueeze", {kMatrix}, OF(unsqueeze(a, -2)));
  add("permute", {kCube}, OF(permute(a, {2, 0, -2})));
  add("transpose", {kMatrix}, OF(transpose(a, 0, -1).contiguous()));
  add("swapaxes", {kCube}, OF(swapaxes(a, 0, 2).mT()));
  add("movedim", {kCube}, OF(movedim(a, {0, -1}, {1, 0})));
  add("expand", {{{kN, 1, kM}}}, OF(a.expand({2, -1, 3, -1})));
  add("broadcast_to", {{{kM}}}, OF(broadcast_to(a, {2, a.sym_size(-1)})));
  add("broadcast_tensors", {{{kN, 1}}, constant({{kM}})}, OF(broadcast_tensors({a, b})[0]), 0,
      "broadcast_tensors(a, b)[0]");
  add("slice", {kMatrix}, OF(slice(a, 1, -4, 99, 2)), 0, "aten.slice(a, 1, -4, 99, 2)");
  add("narrow", {kMatrix}, OF(narrow(a, -1, -3, 2)));
  add("select", {kMatrix}, OF(select(a, 1, -2)));
  add("diagonal", {kCube}, OF(diagonal(a, -1, 2, 1)));
  add("detach", {kMatrix}, OF(detach(a)), kConstant);
  add("unfold", {kCube}, OF(a.unfold(1, 3, 1)));
  add("unfold", {kMatrix}, OF(a.unfold(-1, 2, 3)));
  add("meshgrid", {{{kN}}, {{kM}}}, OF(stack(meshgrid({a, b}, "xy"))), 0,
      "stack(meshgrid(a, b, indexing='xy'))");
  add("meshgrid", {{{kN}}, {{kM}}}, OF(stack(meshgrid({a, b}))), 0,
      "stack(meshgrid(a, b, indexing='ij'))");
  add("split", {kMatrix}, OF(piece(split(a, 2, -1), 1)));
  add("split_with_sizes", {{{kN, 6}}}, OF(piece(split_with_sizes(a, {1, 0, 5}, 1), 2)));
  add("chunk", {kMatrix}, OF(piece(chunk(a, 3, 1), 1)));
  add("tensor_split", {kMatrix}, OF(piece(tensor_split(a, 4, 1), 1)));
  add("unbind", {{{kN, 3}}}, OF(piece(unbind(a, 1), 2)));
}

void add_copies(const Rows& add) {
  add("clone", {kMatrix}, OF(clone(a)));
  add("copy", {kMatrix, {{kM}}}, OF(a.clone().copy_(b)));
  add("fill_diagonal", {{{kM, kM}}}, OF(a.clone().fill_diagonal_(4)));
  add("cat", {kMatrix, {{kN, 2}}, kMatrix}, OF(cat({a, b, c}, -1)));
  add("concat", {kMatrix, {{2, kM}}}, OF(concat({a, b})));
  add("stack", {kMatrix, kMatrix}, OF(stack({a, b}, 1)));
  add("stack", {kMatrix, kMatrix}, OF(stack({a, b}, -1)));
  add("hstack", {kMatrix, kMatrix}, OF(hstack({a, b})));
  add("vstack", {kMatrix, {{kM}}}, OF(vstack({a, b})));
  add("repeat", {kMatrix}, OF(a.repeat({2, 1, 3})));
  add("tile", {kMatrix}, OF(tile(a, {2})));
  add("repeat_interleave", {kMatrix}, OF(repeat_interleave(a, 2, 0)));
  add("repeat_interleave", {kMatrix}, OF(repeat_interleave(a, 3)));
  add("repeat_interleave", {kMatrix, places({kM}, 4)}, OF(repeat_interleave(a, b, 1)),
      kReadsValues);
  add("flip", {kCube}, OF(flip(a, {0, -1})));
  add("roll", {kMatrix}, OF(roll(a, {-2, 7}, {0, 1})));
  add("roll", {kMatrix}, OF(roll(a, 3)));
  add("rot90", {kMatrix}, OF(rot90(a)));
  add("rot90", {kCube}, OF(rot90(a, -1, {2, 1})));
  add("rot90", {kMatrix}, OF(a.rot90(6)));
  add("pad", {kCube}, OF(pad(a, {1, 2, -1, 3}, "constant", 4)));
  add("pad", {kCube}, OF(pad(a, {1, 2, 3, 0}, "reflect")));
  add("pad", {kCube}, OF(pad(a, {2, 7}, "replicate")));
  add("pad", {kCube}, OF(pad(a, {1, 2, 0, 3}, "circular")));
  add("pad", {kCube}, OF(pad(a, {-1, 2, 2, -2}, "reflect")));
  add("pad", {kCube}, OF(pad(a, {1, -1}, "circular")));
  add("constant_pad_nd", {kMatrix}, OF(constant_pad_nd(a, {0, 2}, 3)));
  add("tril triangle", {kCube}, OF(tril(a, -1)));
  add("triu", {kMatrix}, OF(triu(a, 2)));
  add("triu", {kMatrix}, OF(a.clone().triu_().tril_(1)));
  add("diag", {kMatrix}, OF(diag(a, 1)));
  add("diag", {{{kM}}}, OF(diag(a, -2)));
  add("diag_embed", {{{kN, 3}}}, OF(diag_embed(a, 1, 2, 0)));
  add("pixel_shuffle", {{{kN, 8, kM, 3}}}, OF(pixel_shuffle(a, 2)));
  add("pixel_shuffle", {{{kN, 9, 2, kM}}}, OF(pixel_shuffle(a, 3)));
  add("pixel_unshuffle", {{{kN, kM, 4, 6}}}, OF(pixel_unshuffle(a, 2)));
  add("pixel_unshuffle", {{{kN, kM, 3, 6}}}, OF(pixel_unshuffle(a, 3)));
}

}  // namespace

void add_layout_samples(Samples& samples) {
  add_factories({samples, kConstant | kEagerOnly | kIntegers});
  add_views({samples, kIntegers});
  add_copies({samples, kIntegers});
}

}  // namespace keen::test
