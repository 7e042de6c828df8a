// Convolution, pooling, resizing, norms and attention.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kChannels{{kM}};
const Input kSignals{{kN, kM, kM}};
const Input kImages{{kN, kM, kM, kM}};
/// Few enough elements for finite differences.
const Input kThinImages{{kN, 2, kM, kM}};
const Input kVolumes{{kN, 2, kM, kM, kM}};

Input weight(Index sizes) { return {std::move(sizes), -0.5, 0.5}; }

void add_convolutions(const Rows& add) {
  add("conv1d", {kSignals, weight({kM, kM, 3}), kChannels}, OF(conv1d(a, b, c, {.padding = 1})));
  add("conv1d", {{{4, kM}}, weight({6, 2, 2})},
      OF(conv1d(a, b, {}, {.stride = 2, .padding = 2, .dilation = 3, .groups = 2})));
  add("conv1d", {kSignals, weight({2, kM, 4})}, OF(conv1d(a, b, {}, {.padding = "same"})));
  add("conv2d", {kImages, weight({kM, kM, 3, 3}), kChannels}, OF(conv2d(a, b, c, {.padding = 1})),
      kHeavy);
  add("conv2d", {kImages, weight({kM, kM, 1, 1})},
      OF(conv2d(a, b, {}, {.stride = 2, .padding = "valid"})), kHeavy);
  add("conv2d", {kImages, weight({kM, 1, 3, 3})},
      OF(conv2d(a, b, {}, {.padding = 1, .groups = b.size(0)})), kHeavy);
  add("conv2d", {kThinImages, weight({4, 1, 2, 3}), {{4}}},
      OF(conv2d(a, b, c, {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 2}, .groups = 2})));
  add("conv2d", {kThinImages, weight({1, 2, 2, 3})},
      OF(conv2d(a, b, {}, {.padding = "same", .dilation = {3, 2}})));
  add("conv3d", {{{kN, kM, kM, kM, kM}}, weight({kM, kM, 3, 3, 3}), kChannels},
      OF(conv3d(a, b, c, {.padding = 1})), kHeavy);
  add("conv3d", {{{kN, 2, kM, 3, 2}}, weight({4, 1, 2, 2, 1}), {{4}}},
      OF(conv3d(a, b, c,
                {.stride = {2, 1, 2}, .padding = {1, 0, 1}, .dilation = {2, 1, 1}, .groups = 2})));
  add("conv3d", {{{kN, 2, kM, 2, 3}}, weight({2, 2, 2, 2, 2})},
      OF(conv3d(a, b, {}, {.stride = {3, 1, 2}, .padding = {0, 1, 2}, .dilation = {1, 2, 3}})));
  add("conv3d", {{{2, kM, 2, 3}}, weight({3, 2, 2, 1, 2})},
      OF(conv3d(a, b, {}, {.padding = "same"})));
  add("conv_transpose1d", {kSignals, weight({kM, kM, 4}), kChannels},
      OF(conv_transpose1d(a, b, c, {.stride = 2, .padding = 1})));
  add("conv_transpose1d", {{{kN, 4, kM}}, weight({4, 3, 2})},
      OF(conv_transpose1d(a, b, {}, {.output_padding = 2, .groups = 2, .dilation = 3})));
  add("conv_transpose2d", {kImages, weight({kM, kM, 4, 4}), kChannels},
      OF(conv_transpose2d(a, b, c, {.stride = 2, .padding = 1})), kHeavy);
  add("conv_transpose2d", {{{kN, 2, 2, kM}}, weight({2, 2, 3, 2}), {{4}}},
      OF(conv_transpose2d(a, b, c,
                          {.stride = {3, 1},
                           .padding = {2, 0},
                           .output_padding = {1, 0},
                           .groups = 2,
                           .dilation = {1, 2}})));
  add("conv_transpose2d", {{{kN, 2, kM, 2}}, weight({2, 2, 2, 3})},
      OF(conv_transpose2d(
          a, b, {},
          {.stride = {1, 2}, .padding = {0, 1}, .output_padding = {2, 1}, .dilation = {3, 1}})));
  add("conv_transpose3d", {{{kN, kM, kM, kM, kM}}, weight({kM, kM, 3, 3, 3}), kChannels},
      OF(conv_transpose3d(a, b, c, {.padding = 1})), kHeavy);
  add("conv_transpose3d", {{{kN, 2, 3, 2, 2}}, weight({2, 2, 2, 1, 2}), {{4}}},
      OF(conv_transpose3d(a, b, c,
                          {.stride = {2, 1, 1},
                           .padding = {1, 0, 1},
                           .output_padding = {1, 0, 0},
                           .groups = 2,
                           .dilation = {3, 1, 1}})));
}

void add_pooling(const Rows& add) {
  add("max_pool1d", {kSignals},
      OF(max_pool1d(a, 2, {.stride = 2, .padding = 1, .ceil_mode = true})));
  add("max_pool1d_with_indices", {kSignals},
      OF(max_pool1d_with_indices(a, 2, {.dilation = 2}).indices), kConstant,
      "max_pool1d_with_indices(a, 2, dilation=2)[1]");
  add("max_pool2d", {kImages}, OF(max_pool2d(a, 2)), kHeavy);
  add("max_pool2d", {kThinImages},
      OF(max_pool2d(a, {3, 2},
                    {.stride = 2, .padding = 1, .dilation = {2, 1}, .ceil_mode = true})));
  add("max_pool2d", {kThinImages},
      OF(max_pool2d(
          a, {2, 3},
          {.stride = Size2(1, 2), .padding = {0, 1}, .dilation = {1, 2}, .ceil_mode = true})),
      0, "max_pool2d(a, [2, 3], [1, 2], [0, 1], [1, 2], True)");
  add("max_pool2d_with_indices", {kImages},
      OF(max_pool2d_with_indices(a, 3, {.stride = 2}).indices), kConstant,
      "max_pool2d_with_indices(a, 3, 2)[1]");
  add("max_pool3d", {kVolumes}, OF(max_pool3d(a, 2)), kHeavy);
  add("max_pool3d", {{{kN, 2, kM, 3, 2}}},
      OF(max_pool3d(a, {3, 2, 1}, {.stride = 2, .padding = {1, 1, 0}, .ceil_mode = true})));
  add("max_pool3d_with_indices", {kVolumes},
      OF(max_pool3d_with_indices(a, 2, {.stride = 1}).indices), kConstant,
      "max_pool3d_with_indices(a, 2, 1)[1]");
  add("max_pool3d_with_indices", {{{kN, 2, kM, 4, 5}}},
      OF(max_pool3d_with_indices(
             a, {2, 3, 2}, {.stride = Size3(2, 3, 1), .padding = {0, 1, 0}, .dilation = {2, 1, 3}})
             .indices),
      kConstant, "max_pool3d_with_indices(a, [2, 3, 2], [2, 3, 1], [0, 1, 0], [2, 1, 3])[1]");
  add("avg_pool1d", {kSignals},
      OF(avg_pool1d(a, 3, {.stride = 2, .padding = 1, .count_include_pad = false})));
  add("avg_pool2d", {kImages}, OF(avg_pool2d(a, 2)), kHeavy);
  add("avg_pool2d", {kThinImages},
      OF(avg_pool2d(a, {3, 2}, {.stride = 2, .padding = 1, .ceil_mode = true})));
  add("avg_pool2d", {kThinImages},
      OF(avg_pool2d(a, {2, 3}, {.stride = Size2(1, 2), .padding = {0, 1}, .ceil_mode = true})), 0,
      "avg_pool2d(a, [2, 3], [1, 2], [0, 1], True)");
  add("avg_pool3d", {kVolumes},
      OF(avg_pool3d(a, 3,
                    {.stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false})),
      kHeavy);
  add("avg_pool3d", {{{kN, 2, kM, 3, 2}}}, OF(avg_pool3d(a, 2, {.divisor_override = 3})));
  add("adaptive_avg_pool1d", {kSignals}, OF(adaptive_avg_pool1d(a, 3)));
  add("adaptive_avg_pool2d", {kImages}, OF(adaptive_avg_pool2d(a, 1)), kHeavy);
  add("adaptive_avg_pool2d", {kThinImages}, OF(adaptive_avg_pool2d(a, {7, 3})));
  add("adaptive_avg_pool3d", {kVolumes}, OF(adaptive_avg_pool3d(a, {2, 3, 4})), kHeavy);
  add("adaptive_max_pool1d adaptive_argmax", {kSignals}, OF(adaptive_max_pool1d(a, 3)));
  add("adaptive_max_pool2d", {kThinImages}, OF(adaptive_max_pool2d(a, {2, 7})));
  add("adaptive_max_pool3d", {kVolumes}, OF(adaptive_max_pool3d(a, {3, 1, 2})), kHeavy);
}

void add_resizing(const Rows& add) {
  add("interpolate resample", {kThinImages}, OF(interpolate(a, {.scale_factor = 2.0})));
  add("interpolate", {kSignals}, OF(interpolate(a, {.scale_factor = 1.7})));
  add("interpolate", {kThinImages}, OF(interpolate(a, {.size = {3, 11}, .mode = "nearest-exact"})));
  add("interpolate", {kThinImages}, OF(interpolate(a, {.size = {4, 2}, .mode = "area"})));
  add("interpolate", {kSignals}, OF(interpolate(a, {.scale_factor = 1.3, .mode = "linear"})));
  add("interpolate", {kSignals},
      OF(interpolate(a, {.scale_factor = 0.7, .mode = "linear", .recompute_scale_factor = true})));
  add("interpolate", {kImages}, OF(interpolate(a, {.scale_factor = 2.0, .mode = "bilinear"})),
      kHeavy);
  add("interpolate", {kThinImages},
      OF(interpolate(a, {.size = {7, 3}, .mode = "bilinear", .align_corners = true})));
  add("interpolate", {kThinImages},
      OF(interpolate(a, {.scale_factor = {1.9, 0.6}, .mode = "bilinear", .align_corners = true})));
  add("interpolate", {kThinImages},
      OF(interpolate(a, {.scale_factor = {0.5, 1.5}, .mode = "bilinear", .antialias = true})));
  add("interpolate", {kThinImages},
      OF(interpolate(a, {.scale_factor = {1.5, 0.75}, .mode = "bicubic"})));
  add("interpolate", {kThinImages},
      OF(interpolate(
          a, {.size = {3, 4}, .mode = "bicubic", .align_corners = true, .antialias = true})));
  add("interpolate", {kVolumes},
      OF(interpolate(a, {.scale_factor = {1.5, 0.5, 2.0}, .mode = "trilinear"})), kHeavy);
}

void add_norms(const Rows& add) {
  const Input rows{{kN, kM}};
  const Input mean = constant(kChannels);
  const Input variance = constant(positive({kM}));
  add("layer_norm row_norm_grad", {rows, kChannels, kChannels},
      OF(layer_norm(a, {a.sym_size(-1)}, b, c)));
  add("layer_norm", {{{kN, 3, kM}}}, OF(layer_norm(a, {3, a.sym_size(-1)}, {}, {}, 0.125)));
  add("rms_norm", {rows, kChannels}, OF(rms_norm(a, {a.sym_size(-1)}, b, 1e-6)));
  add("rms_norm", {kSignals}, OF(rms_norm(a, {a.sym_size(-1)})));
  add("rms_norm", {{{kN, 3, kM}}}, OF(rms_norm(a, {3, a.sym_size(-1)}, {}, 0.5)));
  add("group_norm", {{{kN, 6, kM}}, {{6}}, {{6}}}, OF(group_norm(a, 2, b, c)));
  add("group_norm", {kImages}, OF(group_norm(a, 1)), kHeavy);
  add("group_norm", {{{kN, 8}}, {{8}}, {{8}}}, OF(group_norm(a, 2, b, c, 0.125)));
  add("instance_norm", {kSignals, kChannels, kChannels}, OF(instance_norm(a, b, c)), 0,
      "F.instance_norm(a, None, None, b, c)");
  add("instance_norm", {kSignals, kChannels, kChannels},
      OF(instance_norm(a, b, c, {}, {}, true, 0.1, 0.5)), 0,
      "F.instance_norm(a, None, None, b, c, eps=0.5)");
  add("instance_norm", {kSignals, kChannels, kChannels, mean, variance},
      OF(instance_norm(a, b, c, d, e, false, 0.1, 0.5)), 0,
      "F.instance_norm(a, d, e, b, c, False, eps=0.5)");
  add("batch_norm channel_moments batch_norm_grad", {kSignals, kChannels, kChannels},
      OF(batch_norm(a, b, c, {}, {}, true)), 0, "F.batch_norm(a, None, None, b, c, True)");
  add("batch_norm", {kImages, kChannels, kChannels}, OF(batch_norm(a, b, c, {}, {}, true)), kHeavy,
      "F.batch_norm(a, None, None, b, c, True)");
  add("batch_norm", {{{kM, kM}}}, OF(batch_norm(a, {}, {}, {}, {}, true, 0.1, 0.125)), 0,
      "F.batch_norm(a, None, None, None, None, True, eps=0.125)");
  add("batch_norm", {kSignals, kChannels, kChannels, mean, variance},
      OF(batch_norm(a, b, c, d, e, false)), 0, "F.batch_norm(a, d, e, b, c)");
  add("batch_norm running", {kSignals, mean, variance}, OF([&] {
        const Tensor running = stack({b, c});
        batch_norm(a, {}, {}, running[0], running[1], true, 0.25);
        return running;
      }()),
      kConstant, "running(F.batch_norm, a, b, c)");
  add("instance_norm running", {kSignals, mean, variance}, OF([&] {
        const Tensor running = stack({b, c});
        instance_norm(a, {}, {}, running[0], running[1], true, 0.25);
        return running;
      }()),
      kConstant, "running(F.instance_norm, a, b, c)");
  add("normalize", {rows}, OF(normalize(a)));
  // About half of the norms are below eps.
  add("normalize", {{{kM, kN}}}, OF(normalize(a, 1, 0, 4.75)));
}

void add_attention(const Rows& add) {
  const Input heads{{2, 2, kN, kM}};
  const Input keys{{2, 2, 4, kM}};
  const Input wide{{kM, 2, kN, 32}};
  const Input flat{{kN, kM}};
  const char* name = "scaled_dot_product_attention attention attention_grad";
  add(name, {wide, wide, wide}, OF(scaled_dot_product_attention(a, b, c)), kHeavy);
  add(name, {wide, wide, wide}, OF(scaled_dot_product_attention(a, b, c, {.is_causal = true})),
      kHeavy);
  add(name, {heads, keys, {{2, 2, 4, 3}}},
      OF(scaled_dot_product_attention(a, b, c, {.is_causal = true, .scale = 0.3})));
  add(name, {heads, keys, keys, flags({kN, 4})},
      OF(scaled_dot_product_attention(a, b, c, {.attn_mask = d})));
  add(name, {heads, keys, keys, constant({{2, 1, 1, 4}})},
      OF(scaled_dot_product_attention(a, b, c, {.attn_mask = d})));
  add(name, {heads, keys, keys, {{2, kN, 4}}},
      OF(scaled_dot_product_attention(a, b, c, {.attn_mask = d})));
  add(name, {{{2, 4, kN, kM}}, keys, keys},
      OF(scaled_dot_product_attention(a, b, c, {.enable_gqa = true})));
  add(name, {heads, {{2, 1, 4, kM}}, {{2, 1, 4, kM}}},
      OF(scaled_dot_product_attention(a, b, c, {.is_causal = true, .enable_gqa = true})));
  add(name, {{{2, kN, 2, kM}}, keys, keys},
      OF(scaled_dot_product_attention(a.transpose(1, 2), b, c).transpose(1, 2).flatten(2) * 2));
  add(name, {{{kM, kM}}, flat, flat}, OF(scaled_dot_product_attention(a, b, c)));
  add(name, {{{kN, 1, 2, 3, kM}}, keys, {{4, 2}}}, OF(scaled_dot_product_attention(a, b, c)));
  // PyTorch drops other weights, so these are checked against finite differences alone.
  add(name, {heads, keys, keys},
      OF((manual_seed(1),
          scaled_dot_product_attention(a, b, c, {.dropout_p = 0.25, .is_causal = true}))),
      kEagerOnly, "");
  add("attention_keep", {heads, keys, keys, {{4}}},
      OF((manual_seed(1),
          scaled_dot_product_attention(a, b, c, {.attn_mask = d, .dropout_p = 0.25}))),
      kEagerOnly, "");
  add("rope", {{{kM, kN, 64}}}, OF(rope(a)), kHeavy);
  add("rope", {{{2, kN, 6}}},
      OF(rope(a, {.base = 50, .offset = 3, .interleaved = true, .dims = 4})));
  add("rope", {{{kN, 3, 4}}, places({kN, 3}, 999)}, OF(rope(a, {.positions = b})));
}

}  // namespace

void add_layer_samples(Samples& samples) {
  for (const auto add : {add_convolutions, add_pooling, add_resizing, add_norms, add_attention})
    add({samples, kSums});
}

}  // namespace keen::test
