/* Sizes fall below, at and above each vector width and tile, and across each kernel's blocks. */
#include "tests/layers/cases.h"

#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/broadcast/broadcast.h"
#include "layers/concatenate/concatenate.h"
#include "layers/convert/convert.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/dropout/dropout.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/flatten/flatten.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/masked_loss/masked_loss.h"
#include "layers/normalize/normalize.h"
#include "layers/pad/pad.h"
#include "layers/per_channel/per_channel.h"
#include "layers/pool/pool.h"
#include "layers/rearrange/rearrange.h"
#include "layers/resize/resize.h"
#include "layers/segmentation_loss/segmentation_loss.h"
#include "util/numeric.h"

#include <math.h>

// clang-format off
#define SQUARE(kernel, stride, padding) .window = SQUARE_WINDOW(kernel, stride, padding)
#define CONV(k, ...) &conv_layer, &(struct conv_config){.channels = (k), __VA_ARGS__}
#define LINEAR(k, with_bias) &linear_layer, &(struct conv_config){.channels = (k), .bias = (with_bias)}
#define NORM(add, relu) &batch_norm_layer, &(struct batch_norm_config){.post_ops = {(add), (relu)}}
#define ACTIVATED_NORM(name, a, b) &batch_norm_layer, &(struct batch_norm_config){.activates = true, .activation = {a, b, ACTIVATION_##name}}
#define AVERAGED_NORM(add, relu) &batch_norm_layer, &(struct batch_norm_config){{(add), (relu)}, .averages = true}, .gpu_only = true
#define POOL(type, kernel, stride, padding) &(type), &(struct pool_config){.window = SQUARE_WINDOW(kernel, stride, padding), .count_include_pad = true}

static const struct layer_case conv_cases[] = {
    {"one of everything", CONV(1, SQUARE(1, 1, 0)), .input = {1, 1, 1, 1}},
    {"1x1, odd channels", CONV(67, SQUARE(1, 1, 0)), .input = {3, 5, 7, 19}},
    {"1x1, many pixels", CONV(24, SQUARE(1, 1, 0)), .input = {3, 27, 29, 16}},
    {"1x1, deep", CONV(40, SQUARE(1, 1, 0)), .input = {2, 3, 5, 552}},
    {"1x1, wide", CONV(552, SQUARE(1, 1, 0)), .input = {2, 5, 3, 40}},
    {"1x1, stride 2", CONV(32, SQUARE(1, 2, 0)), .input = {3, 9, 8, 16}},
    {"1x1, padded", CONV(5, SQUARE(1, 1, 2), .bias = true), .input = {2, 3, 4, 3}},
    {"3x3, odd channels", CONV(17, SQUARE(3, 1, 1), .bias = true), .input = {3, 7, 5, 9}},
    {"3x3, 16 channels", CONV(16, SQUARE(3, 1, 1)), .input = {5, 21, 23, 16}},
    {"3x3, widening", CONV(80, SQUARE(3, 1, 1), .bias = true), .input = {3, 7, 9, 32}},
    {"3x3, narrowing", CONV(16, SQUARE(3, 1, 0)), .input = {3, 10, 7, 48}},
    {"3x3, full padding", CONV(16, SQUARE(3, 1, 2)), .input = {2, 4, 6, 16}},
    {"3x3, one pixel", CONV(16, SQUARE(3, 1, 1)), .input = {3, 1, 1, 32}},
    {"3x3, many channels", CONV(272, SQUARE(3, 1, 1)), .input = {2, 2, 3, 288}},
    {"3x3, ResNet's deepest sum", CONV(16, SQUARE(3, 1, 1)), .input = {2, 7, 7, 512}, .offset = 1},
    {"3x3, tiles in several splits", CONV(16, SQUARE(3, 1, 1)), .input = {140, 1, 5, 16}},
    {"3x3, stride 2", CONV(32, SQUARE(3, 2, 1)), .input = {3, 15, 18, 16}},
    {"3x3, stride 2, deep", CONV(72, SQUARE(3, 2, 1)), .input = {2, 6, 7, 72}},
    {"3x3, past the largest tile", CONV(136, SQUARE(3, 1, 1)), .input = {2, 11, 13, 136}},
    {"1x1, long sums of pixels", CONV(72, SQUARE(1, 1, 0)), .input = {3, 19, 21, 72}},
    {"1x1, a mean of many deviations", CONV(8, SQUARE(1, 1, 0)), .input = {3, 17, 19, 8}, .offset = 100},
    {"7x7, patches in several pieces", CONV(8, SQUARE(7, 2, 3)), .input = {3, 61, 59, 16}},
    {"nine stride classes", CONV(8, SQUARE(2, 3, 1)), .input = {2, 10, 8, 8}},
    {"stride past the input", CONV(8, SQUARE(3, 4, 4)), .input = {2, 3, 2, 16}},
    {"the tallest tensor-core kernel", CONV(24, .window = {.kernel = {1, 8, 2}, .stride = {1, 3, 1}, .before = {0, 9, 0}, .after = {0, 9, 0}}), .input = {2, 13, 5, 8}},
    {"one row taller", CONV(8, .window = {.kernel = {1, 9, 1}, .stride = {1, 1, 1}, .before = {0, 4, 0}, .after = {0, 4, 0}}), .input = {2, 10, 3, 8}},
    {"oblong stem", CONV(8, .window = {.kernel = {1, 2, 5}, .stride = {1, 1, 3}, .before = {0, 1, 4}, .after = {0, 1, 4}}), .input = {2, 6, 11, 5}},
    {"small stem", CONV(16, SQUARE(3, 1, 1)), .input = {3, 13, 11, 1}},
    {"large stem", CONV(64, SQUARE(7, 2, 3)), .input = {2, 23, 19, 3}},
    {"stride past the kernel", CONV(7, SQUARE(2, 3, 0)), .input = {2, 10, 9, 5}},
    {"oblong", CONV(9, .window = {.kernel = {1, 2, 5}, .stride = {1, 1, 3}, .before = {0, 0, 2}, .after = {0, 0, 2}}, .bias = true), .input = {2, 6, 11, 4}},
    {"kernel of the input's size", CONV(6, SQUARE(3, 2, 0)), .input = {4, 3, 3, 5}},
    {"dilated", CONV(16, SQUARE(3, 1, 2), .window.dilation = {1, 2, 2}), .input = {2, 9, 7, 16}},
    {"dilation and stride share a factor", CONV(5, SQUARE(3, 2, 2), .window.dilation = {1, 2, 4}), .input = {2, 9, 12, 3}},
    {"dilation and stride share none", CONV(9, SQUARE(4, 3, 2), .window.dilation = {1, 2, 1}), .input = {2, 11, 8, 5}},
    {"widely dilated", CONV(8, SQUARE(3, 1, 7), .window.dilation = {1, 6, 12}), .input = {2, 9, 14, 8}},
    {"dilated down, strided across", CONV(8, .window = {.kernel = {1, 3, 3}, .stride = {1, 1, 2}, .before = {0, 1, 1}, .after = {0, 1, 1}}, .window.dilation = {1, 3, 1}), .input = {2, 9, 8, 8}},
    {"dilated and strided, whole vectors", CONV(8, SQUARE(3, 2, 6), .window.dilation = {1, 3, 2}), .input = {2, 7, 8, 8}},
    {"grouped, whole vectors", CONV(16, SQUARE(3, 1, 1), .groups = 2), .input = {2, 4, 5, 16}},
    {"depthwise, several bands", CONV(40, SQUARE(5, 1, 2), .groups = 40), .input = {2, 13, 11, 40}},
    {"grouped", CONV(33, SQUARE(3, 2, 1), .groups = 3, .bias = true), .input = {3, 7, 8, 18}},
    {"grouped 1x1", CONV(32, SQUARE(1, 1, 0), .groups = 2), .input = {2, 5, 3, 48}},
    {"depthwise", CONV(19, SQUARE(3, 1, 1), .groups = 19, .bias = true), .input = {3, 7, 6, 19}},
    {"depthwise, strided and dilated", CONV(16, SQUARE(3, 2, 2), .groups = 16, .window.dilation = {1, 2, 3}), .input = {2, 9, 10, 16}},
    {"depthwise, bands and splits", CONV(83, SQUARE(3, 1, 1), .groups = 83), .input = {2, 19, 31, 83}},
    {"depthwise, strided bands", CONV(136, SQUARE(5, 2, 2), .groups = 136), .input = {2, 13, 57, 136}},
    {"depthwise, a window past the image", CONV(24, SQUARE(7, 1, 3), .groups = 24, .bias = true), .input = {2, 3, 14, 24}},
    {"depthwise, stride past the kernel", CONV(5, SQUARE(2, 3, 3), .groups = 5), .input = {2, 8, 2, 5}},
    {"groups of 2, dilated", CONV(6, SQUARE(3, 1, 2), .groups = 3, .window.dilation = {1, 2, 2}), .input = {2, 5, 13, 6}},
    {"groups of 4, strided", CONV(20, SQUARE(3, 2, 1), .groups = 5), .input = {2, 7, 23, 20}},
    {"groups that straddle vectors", CONV(56, SQUARE(3, 2, 1), .groups = 4, .bias = true), .input = {2, 5, 6, 104}},
    {"wide groups", CONV(144, SQUARE(1, 1, 0), .groups = 2), .input = {2, 3, 5, 160}},
    {"groups of 16", CONV(32, SQUARE(3, 1, 1), .groups = 2), .input = {2, 3, 9, 32}},
    {"depthwise, two outputs a channel", CONV(6, SQUARE(3, 1, 0), .groups = 3), .input = {2, 3, 3, 3}},
    {"grouped, folded", CONV(12, SQUARE(3, 1, 1), .groups = 4, .norm = true, .post_ops = {true, true}),
     .input = {2, 5, 4, 8}, .second_input = true, .inference = true},
    {"depthwise, folded", CONV(9, SQUARE(3, 1, 1), .groups = 9, .norm = true, .post_ops = {false, true}),
     .input = {2, 5, 4, 9}, .inference = true},
    {"inference", CONV(19, SQUARE(3, 2, 1)), .input = {2, 7, 6, 5}, .inference = true},
    {"folded norm and ReLU", CONV(48, SQUARE(3, 1, 1), .norm = true, .post_ops = {false, true}),
     .input = {3, 9, 10, 16}, .inference = true},
    {"folded bias, norm, add and ReLU", CONV(21, SQUARE(1, 1, 0), .bias = true, .norm = true, .post_ops = {true, true}),
     .input = {3, 5, 4, 13}, .second_input = true, .inference = true},
    {"folded everything, strided stem", CONV(72, SQUARE(3, 2, 1), .bias = true, .norm = true, .post_ops = {true, true}),
     .input = {3, 21, 19, 3}, .second_input = true, .inference = true},
    {"folded add, wide", CONV(144, SQUARE(3, 1, 1), .post_ops = {true, false}),
     .input = {2, 5, 4, 16}, .second_input = true, .inference = true},
};

#define CUBE(k, s, p) .window = {{k, k, k}, {s, s, s}, {p, p, p}, {p, p, p}, .dimensions = 3}
#define LINE(k, s, before, after) .window = {{1, 1, k}, {1, 1, s}, {0, 0, before}, {0, 0, after}, .dimensions = 1}
#define UNEVEN .window = {{2, 3, 4}, {3, 1, 2}, {2, 0, 3}, {0, 2, 1}, {2, 1, 1}, 3}
static const struct layer_case conv_nd_cases[] = {
    {"a signal", CONV(24, LINE(7, 2, 3, 3), .bias = true), .input = {3, 1, 45, 3}},
    {"a signal, causal", CONV(16, LINE(3, 1, 4, 0), .window.dilation = {1, 1, 2}), .input = {2, 1, 21, 16}},
    {"padded after only", CONV(40, .window = {{1, 3, 3}, {1, 2, 2}, .after = {0, 1, 1}}), .input = {2, 6, 8, 40}},
    {"3x3, padded unevenly", CONV(16, .window = {{1, 3, 3}, {1, 1, 1}, {0, 2, 0}, {0, 7, 3}}), .input = {2, 4, 5, 16}},
    {"1x1, padded after", CONV(8, .window = {{1, 1, 1}, {1, 1, 1}, .after = {0, 1, 2}}), .input = {2, 3, 4, 8}},
    {"3x3x3", CONV(32, CUBE(3, 1, 1)), .input = {2, 5, 6, 16}, .depth = 3},
    {"3x3x3, blocks that split a plane's channels", CONV(48, CUBE(3, 1, 1)), .input = {2, 2, 3, 64}, .depth = 2},
    {"3x3x3, unpadded", CONV(16, CUBE(3, 1, 0), .bias = true), .input = {2, 3, 3, 16}, .depth = 4},
    {"3x3x3, stride 2", CONV(24, CUBE(3, 2, 1)), .input = {3, 6, 5, 8}, .depth = 5},
    {"a volume's stem", CONV(16, CUBE(7, 2, 3)), .input = {2, 7, 9, 4}, .depth = 6},
    {"4x4", CONV(16, SQUARE(4, 1, 2)), .input = {2, 6, 7, 16}},
    {"5x5, stride 2", CONV(16, SQUARE(5, 2, 1), .bias = true), .input = {2, 12, 9, 4}},
    {"a stem, folded", CONV(16, SQUARE(7, 2, 3), .norm = true, .post_ops = {false, true}), .input = {2, 9, 12, 4}, .inference = true},
    {"3x3x3, stride 2 in depth", CONV(16, .window = {{3, 3, 3}, {2, 1, 1}, {1, 1, 1}, {1, 1, 1}, .dimensions = 3}),
     .input = {2, 3, 4, 16}, .depth = 4},
    {"1x1x1", CONV(24, CUBE(1, 1, 0)), .input = {2, 3, 5, 16}, .depth = 3},
    {"1x1x1, stride 2", CONV(16, CUBE(1, 2, 0)), .input = {2, 3, 4, 8}, .depth = 4},
    {"kernel of the volume's size", CONV(6, CUBE(2, 1, 0)), .input = {3, 2, 2, 5}, .depth = 2},
    {"uneven in every way", CONV(7, UNEVEN, .bias = true), .input = {2, 4, 5, 3}, .depth = 7},
    {"a volume, grouped", CONV(16, CUBE(3, 2, 1), .groups = 2), .input = {2, 4, 3, 16}, .depth = 3},
    {"a volume, depthwise", CONV(19, UNEVEN, .groups = 19), .input = {2, 3, 4, 19}, .depth = 6},
    {"a volume, folded", CONV(16, CUBE(3, 1, 1), .norm = true, .norm_epsilon = 0.3, .post_ops = {true, true}),
     .input = {2, 4, 5, 16}, .depth = 3, .second_input = true, .inference = true},
    {"transposed, 2x2", CONV(24, SQUARE(2, 2, 0), .transposed = true, .bias = true), .input = {2, 5, 4, 40}},
    {"transposed, 3x3", CONV(16, SQUARE(3, 1, 1), .transposed = true), .input = {2, 5, 6, 32}},
    {"transposed, output padding", CONV(40, SQUARE(3, 2, 1), .transposed = true, .output_padding = {0, 1, 1}), .input = {2, 3, 4, 40}},
    {"transposed, output padding past the stride", CONV(8, SQUARE(2, 1, 0), .window.dilation = {1, 3, 2}, .transposed = true,
     .output_padding = {0, 2, 1}), .input = {2, 3, 4, 8}},
    {"transposed, from one pixel", CONV(5, SQUARE(4, 1, 0), .transposed = true), .input = {3, 1, 1, 9}},
    {"transposed, a signal with gaps", CONV(3, LINE(2, 3, 0, 1), .transposed = true, .bias = true), .input = {2, 1, 9, 8}},
    {"transposed, a volume", CONV(8, CUBE(4, 2, 1), .transposed = true), .input = {2, 2, 3, 16}, .depth = 2},
    {"transposed, uneven and grouped", CONV(6, UNEVEN, .transposed = true, .groups = 3, .output_padding = {2, 0, 1}),
     .input = {2, 3, 4, 9}, .depth = 2},
    {"transposed, depthwise", CONV(16, SQUARE(4, 2, 1), .transposed = true, .groups = 16), .input = {2, 3, 4, 16}},
    {"transposed, folded", CONV(16, CUBE(2, 2, 0), .transposed = true, .bias = true, .norm = true, .post_ops = {true, true}),
     .input = {2, 2, 3, 8}, .depth = 2, .second_input = true, .inference = true},
};

static const struct layer_case linear_cases[] = {
    {"ten classes", LINEAR(10, true), .input = {17, 1, 1, 64}},
    {"odd sizes", LINEAR(131, false), .input = {3, 1, 1, 77}},
    {"whole vectors", LINEAR(40, true), .input = {5, 2, 3, 24}},
    {"flattening", LINEAR(5, true), .input = {4, 3, 2, 7}},
    {"inference", LINEAR(33, true), .input = {7, 1, 1, 24}, .inference = true},
    {"a volume", LINEAR(8, true), .input = {3, 2, 3, 8}, .depth = 3},
};

static const struct layer_case batch_norm_cases[] = {
    {"plain, odd channels", NORM(false, false), .input = {3, 5, 3, 19}},
    {"one channel", NORM(false, true), .input = {2, 9, 7, 1}},
    {"ReLU, several blocks", NORM(false, true), .input = {3, 27, 29, 16}},
    {"add", NORM(true, false), .input = {2, 3, 5, 24}, .second_input = true},
    {"add and ReLU", NORM(true, true), .input = {3, 7, 7, 33}, .second_input = true},
    {"add and ReLU, wide", NORM(true, true), .input = {3, 5, 5, 520}, .second_input = true},
    {"a mean of 100 deviations", NORM(false, false), .input = {4, 19, 17, 16}, .offset = 100},
    {"its own epsilon", &batch_norm_layer, &(struct batch_norm_config){.epsilon = 0.3}, .input = {3, 5, 3, 16}},
    {"its own epsilon, inference", &batch_norm_layer, &(struct batch_norm_config){.epsilon = 0.3}, .input = {2, 3, 3, 5}, .inference = true},
    {"one value a channel", NORM(false, true), .input = {1, 1, 1, 8}},
    {"SiLU, several blocks", ACTIVATED_NORM(silu, 0, 0), .input = {3, 27, 29, 16}},
    {"hard-swish, odd channels", ACTIVATED_NORM(hard_swish, 0, 0), .input = {3, 5, 3, 19}},
    {"clip", ACTIVATED_NORM(clip, -0.3, 0.7), .input = {2, 5, 3, 8}},
    {"LeakyReLU", ACTIVATED_NORM(leaky_relu, 0.2, 0), .input = {2, 5, 3, 24}},
    {"GELU, inference", ACTIVATED_NORM(gelu, 0, 0), .input = {2, 5, 3, 8}, .inference = true},
    {"averaged", AVERAGED_NORM(false, true), .input = {3, 5, 3, 19}},
    {"add and ReLU, averaged", AVERAGED_NORM(true, true), .input = {4, 7, 7, 264}, .second_channels = 264},
    {"inference", NORM(false, false), .input = {2, 3, 3, 16}, .inference = true},
    {"inference, add and ReLU", NORM(true, true), .input = {3, 4, 5, 21}, .second_input = true, .inference = true},
    {"a volume", NORM(true, true), .input = {2, 3, 5, 19}, .second_input = true, .depth = 3},
    {"a volume, averaged", AVERAGED_NORM(false, true), .input = {3, 2, 3, 16}, .depth = 3},
};

static const struct layer_case relu_cases[] = {
    {"less than a vector", &relu_layer, NULL, .input = {1, 1, 1, 3}},
    {"whole vectors", &relu_layer, NULL, .input = {2, 4, 4, 16}},
    {"ragged", &relu_layer, NULL, .input = {3, 17, 13, 7}},
    {"exact zeros", &relu_layer, NULL, .input = {2, 5, 5, 5}, .ties = true},
    {"a volume", &relu_layer, NULL, .input = {2, 3, 5, 7}, .depth = 3},
};

static const struct layer_case add_cases[] = {
    {"less than a vector", &add_layer, NULL, .input = {1, 1, 1, 3}, .second_input = true},
    {"whole vectors", &add_layer, NULL, .input = {2, 4, 4, 16}, .second_input = true},
    {"ragged", &add_layer, NULL, .input = {3, 17, 13, 7}, .second_input = true},
    {"a volume", &add_layer, NULL, .input = {2, 3, 5, 7}, .second_input = true, .depth = 3},
};

static const struct layer_case max_pool_cases[] = {
    {"ResNet's", POOL(max_pool_layer, 3, 2, 1), .input = {2, 12, 9, 64}},
    {"all negative, odd channels", POOL(max_pool_layer, 3, 2, 1), .input = {3, 7, 8, 19}, .offset = -9},
    {"ties", POOL(max_pool_layer, 3, 1, 1), .input = {2, 5, 6, 8}, .ties = true},
    {"leaving pixels out", POOL(max_pool_layer, 2, 3, 0), .input = {2, 9, 7, 3}},
    {"oblong", &max_pool_layer, &(struct pool_config){.window = {.kernel = {1, 2, 5}, .stride = {1, 1, 2}, .before = {0, 1, 2}, .after = {0, 1, 2}}, .count_include_pad = true}, .input = {2, 4, 9, 17}},
    {"the largest window", POOL(max_pool_layer, 16, 1, 0), .input = {2, 16, 17, 5}},
    {"past 16 taps, in whole packs", POOL(max_pool_layer, 5, 2, 2), .input = {2, 7, 9, 16}},
    {"a volume", &max_pool_layer, &(struct pool_config){CUBE(3, 2, 1)}, .input = {2, 6, 5, 16}, .depth = 5},
    {"a volume, ties", &max_pool_layer, &(struct pool_config){CUBE(2, 1, 0)}, .input = {2, 3, 4, 8}, .depth = 3, .ties = true},
    {"uneven, rounded up", &max_pool_layer, &(struct pool_config){UNEVEN, .ceil_mode = true}, .input = {2, 4, 5, 19}, .depth = 7},
    {"a signal, dilated", &max_pool_layer, &(struct pool_config){LINE(3, 2, 2, 1), .window.dilation = {1, 1, 3}}, .input = {2, 1, 17, 8}},
    {"inference", POOL(max_pool_layer, 3, 2, 1), .input = {2, 6, 5, 24}, .inference = true},
};

static const struct layer_case avg_pool_cases[] = {
    {"global", POOL(avg_pool_layer, 7, 1, 0), .input = {3, 7, 7, 72}},
    {"padded, odd channels", POOL(avg_pool_layer, 3, 2, 1), .input = {2, 7, 8, 19}},
    {"leaving pixels out", POOL(avg_pool_layer, 2, 3, 0), .input = {2, 9, 7, 3}},
    {"oblong", &avg_pool_layer, &(struct pool_config){.window = {.kernel = {1, 2, 5}, .stride = {1, 1, 2}, .before = {0, 1, 2}, .after = {0, 1, 2}}, .count_include_pad = true}, .input = {2, 4, 9, 16}},
    {"a window in a volume", &avg_pool_layer, &(struct pool_config){CUBE(2, 2, 0)}, .input = {2, 4, 5, 16}, .depth = 5},
    {"padding not counted", &avg_pool_layer, &(struct pool_config){UNEVEN}, .input = {2, 4, 5, 19}, .depth = 7},
    {"rounded up", &avg_pool_layer, &(struct pool_config){UNEVEN, .ceil_mode = true, .count_include_pad = true},
     .input = {2, 4, 5, 8}, .depth = 7},
    {"in bands", &global_avg_pool_layer, NULL, .input = {2, 24, 20, 136}},
    {"in one band", &global_avg_pool_layer, NULL, .input = {3, 1, 67, 5}},
    {"a volume", &global_avg_pool_layer, NULL, .input = {2, 3, 5, 19}, .depth = 3},
};

static const struct layer_case cross_entropy_cases[] = {
    {"one class", &cross_entropy_layer, NULL, .input = {2, 1, 1, 1}},
    {"fewer than five classes", &cross_entropy_layer, NULL, .input = {5, 1, 1, 3}},
    {"ten classes", &cross_entropy_layer, NULL, .input = {70, 1, 1, 10}},
    {"a thousand and one", &cross_entropy_layer, NULL, .input = {3, 1, 1, 1001}},
    {"ties", &cross_entropy_layer, NULL, .input = {33, 1, 1, 17}, .ties = true},
    {"logits that overflow exp", &cross_entropy_layer, NULL, .input = {9, 1, 1, 21}, .spread = 60},
    {"logits that underflow exp", &cross_entropy_layer, NULL, .input = {9, 1, 1, 5}, .offset = -200},
    {"inference", &cross_entropy_layer, NULL, .input = {19, 1, 1, 12}, .inference = true},
};

#define MASKED(loss, smoothing) &masked_loss_layer, &(struct masked_loss_config){LOSS_##loss, (smoothing)}
static const struct layer_case masked_loss_cases[] = {
    {"one value", MASKED(mse, 0), .input = {5, 1, 1, 1}},
    {"smoothed labels", MASKED(bce, 0.125F), .input = {9, 1, 1, 37}, .spread = 3},
    {"a signal", MASKED(mae, 0), .input = {3, 1, 45, 2}},
    {"a field of several runs", MASKED(huber, 0), .input = {2, 29, 31, 3}},
    {"a volume", MASKED(mse, 0), .input = {2, 5, 7, 5}, .depth = 3},
};

#define SEGMENTATION(...) &segmentation_loss_layer, &(struct segmentation_loss_config){.cross_entropy = __VA_ARGS__}
static const struct layer_case segmentation_loss_cases[] = {
    {"cross-entropy of a signal", SEGMENTATION(true, false), .input = {3, 1, 45, 2}},
    {"smoothed, in many classes", SEGMENTATION(true, false, 0.125F), .input = {2, 3, 5, 21}},
    {"Dice of a volume", SEGMENTATION(false, true), .input = {3, 5, 7, 3}, .depth = 3},
    {"both, over several bands", SEGMENTATION(true, true, 0.25F), .input = {2, 67, 63, 2}},
    {"logits that overflow exp", SEGMENTATION(true, true), .input = {2, 4, 5, 4}, .spread = 60},
    {"inference", SEGMENTATION(true, true), .input = {2, 4, 5, 4}, .inference = true},
};

static const struct layer_case normalize_cases[] = {
    {"grey bytes", &normalize_layer, NULL, .input = {3, 5, 7, 1}, .bytes = true},
    {"colour bytes", &normalize_layer, NULL, .input = {2, 9, 23, 3}, .bytes = true},
    {"floats", &normalize_layer, NULL, .input = {2, 4, 5, 13}},
    {"a volume", &normalize_layer, NULL, .input = {2, 3, 5, 3}, .depth = 3},
};

static const struct layer_case sigmoid_cases[] = {
    {"whole vectors", &sigmoid_layer, NULL, .input = {2, 4, 4, 16}, .spread = 3},
    {"ragged, past exp's range", &sigmoid_layer, NULL, .input = {3, 7, 5, 7}, .spread = 60},
    {"far in the lower tail", &sigmoid_layer, NULL, .input = {2, 1, 1, 3}, .offset = -30},
};

static const struct layer_case silu_cases[] = {
    {"whole vectors", &silu_layer, NULL, .input = {2, 4, 4, 16}, .spread = 3},
    {"ragged, past exp's range", &silu_layer, NULL, .input = {3, 7, 5, 7}, .spread = 60},
    {"a volume", &silu_layer, NULL, .input = {2, 3, 5, 7}, .depth = 3},
};

#define ACTIVATION(name, low, high) &name##_layer, &(struct activation_config){.a = (low), .b = (high)}
static const struct layer_case activation_cases[] = {
    {"whole vectors", ACTIVATION(leaky_relu, 0.01, 0), .input = {2, 4, 4, 16}},
    {"a negative slope, exact zeros", ACTIVATION(leaky_relu, -0.5, 0), .input = {3, 7, 5, 7}, .ties = true},
    {"whole vectors", &gelu_layer, NULL, .input = {2, 4, 4, 16}, .spread = 2},
    {"ragged, past exp's range", &gelu_layer, NULL, .input = {3, 7, 9, 7}, .spread = 60},
    {"whole vectors", &gelu_tanh_layer, NULL, .input = {2, 4, 4, 16}, .spread = 2},
    {"ragged, past exp's range", &gelu_tanh_layer, NULL, .input = {3, 7, 5, 7}, .spread = 60},
    {"whole vectors", &tanh_layer, NULL, .input = {2, 4, 4, 16}},
    {"near zero", &tanh_layer, NULL, .input = {2, 3, 5, 7}, .spread = 1e-4},
    {"ragged, past exp's range", &tanh_layer, NULL, .input = {3, 7, 5, 7}, .spread = 60},
    {"a volume", &hard_swish_layer, NULL, .input = {2, 3, 5, 8}, .depth = 3, .spread = 3},
    {"at the corners", &hard_swish_layer, NULL, .input = {3, 7, 5, 7}, .spread = 3, .ties = true},
    {"one bound", ACTIVATION(clip, -INFINITY, 0.5), .input = {2, 4, 4, 16}},
    {"at the bounds", ACTIVATION(clip, -1, 2), .input = {3, 7, 5, 7}, .spread = 2, .ties = true},
    {"ragged", ACTIVATION(affine, -1.5, 0.25), .input = {2, 3, 3, 7}},
    {"ragged", ACTIVATION(hard_sigmoid, 0.25, 0.5), .input = {2, 3, 3, 7}, .spread = 3},
    {"ragged", &mish_layer, NULL, .input = {2, 3, 3, 7}, .spread = 3},
    {"past exp's range", &mish_layer, NULL, .input = {2, 3, 3, 8}, .spread = 60},
    {"past exp's range", &softplus_layer, NULL, .input = {2, 3, 3, 7}, .spread = 40},
    {"past exp's range", ACTIVATION(elu, 1.5, 1.25), .input = {2, 3, 3, 7}, .spread = 40},
    {"ragged", &abs_layer, NULL, .input = {2, 3, 3, 7}},
    {"ragged", &erf_layer, NULL, .input = {2, 3, 3, 7}},
    {"ragged", &exp_layer, NULL, .input = {2, 3, 3, 7}},
    {"ragged", &log_layer, NULL, .input = {2, 3, 3, 7}, .offset = 6},
    {"ragged", &reciprocal_layer, NULL, .input = {2, 3, 3, 7}, .offset = -6},
    {"ragged", &sqrt_layer, NULL, .input = {2, 3, 3, 7}, .offset = 6},
    {"ragged", ACTIVATION(power, 2.5, 0), .input = {2, 3, 3, 7}, .offset = 6},
};

#define SHARED &(struct per_channel_config){.shared = true}
static const struct layer_case per_channel_cases[] = {
    {"several bands", &scale_layer, NULL, .input = {3, 5, 7, 24}},
    {"one for all", &scale_layer, SHARED, .input = {2, 3, 3, 8}},
    {"a volume, odd channels", &shift_layer, NULL, .input = {2, 3, 5, 19}, .depth = 2},
    {"exact zeros", &prelu_layer, NULL, .input = {2, 3, 3, 8}, .ties = true},
    {"one for all, odd channels", &prelu_layer, SHARED, .input = {3, 5, 4, 7}},
    {"inference", &prelu_layer, NULL, .input = {2, 1, 1, 16}, .inference = true},
};

#define SLICE(...) &slice_layer, &(struct rearrange_config){.slice = {__VA_ARGS__}}
#define PERMUTE(...) &permute_layer, &(struct rearrange_config){.permute = {__VA_ARGS__}}
static const struct layer_case rearrange_cases[] = {
    {"whole vectors of channels", SLICE({0, 0, 0, 8}, {1, 1, 1, 1}, {1, 3, 5, 16}), .input = {3, 3, 5, 32}},
    {"channels off a vector", SLICE({0, 0, 0, 3}, {1, 1, 1, 1}, {1, 3, 5, 8}), .input = {2, 3, 5, 16}},
    {"steps in a volume", SLICE({1, 0, 1, 0}, {1, 2, 3, 2}, {2, 3, 2, 4}), .input = {2, 5, 6, 7}, .depth = 3},
    {"one number", SLICE({0, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}), .input = {2, 2, 2, 2}},
    {"a channel shuffle", PERMUTE(3, {15, 2, 12}, {0, 2, 1}, {1, 3, 5, 24}), .input = {3, 3, 5, 24}},
    {"space to depth", PERMUTE(5, {2, 2, 3, 2, 8}, {0, 2, 1, 3, 4}, {1, 2, 3, 32}), .input = {2, 4, 6, 8}},
    {"only a new shape", PERMUTE(1, {19}, {0}, {1, 1, 19, 1}), .input = {2, 1, 1, 19}},
};

static const struct layer_case broadcast_cases[] = {
    {"squeeze and excite", &multiply_layer, NULL, .input = {3, 9, 8, 24}, .second = {1, 1, 1, 24}},
    {"squeeze and excite, several bands", &multiply_layer, NULL, .input = {2, 24, 20, 136}, .second = {1, 1, 1, 136}},
    {"the gate first, odd channels", &multiply_layer, NULL, .input = {2, 1, 1, 19}, .second = {1, 5, 3, 19}},
    {"one shape", &multiply_layer, NULL, .input = {2, 3, 5, 7}, .second = {1, 3, 5, 7}},
    {"a gate for each pixel", &multiply_layer, NULL, .input = {2, 3, 5, 40}, .second = {1, 3, 5, 1}},
    {"one number a sample", &multiply_layer, NULL, .input = {2, 7, 6, 37}, .second = {1, 1, 1, 1}},
    {"rows by columns", &multiply_layer, NULL, .input = {2, 35, 1, 8}, .second = {1, 1, 3, 8}},
    {"a bias for each channel", &broadcast_add_layer, NULL, .input = {3, 7, 5, 19}, .second = {1, 1, 1, 19}},
    {"a volume, each on other axes", &broadcast_add_layer, NULL, .input = {2, 1, 5, 1}, .depth = 3, .second = {1, 4, 5, 8}},
};

#define RESIZE(linear, d, h, w) &resize_layer, &(struct resize_config){(linear), (d), (h), (w), false}
static const struct layer_case resize_cases[] = {
    {"nearest, doubled", RESIZE(false, 1, 8, 10), .input = {2, 4, 5, 16}},
    {"nearest, skipping pixels", RESIZE(false, 1, 3, 4), .input = {2, 7, 11, 3}},
    {"nearest, where fp32 rounds down", RESIZE(false, 1, 1, 22), .input = {2, 1, 26, 1}},
    {"nearest, a volume", RESIZE(false, 5, 2, 7), .input = {2, 3, 3, 8}, .depth = 2},
    {"linear, doubled", RESIZE(true, 1, 8, 10), .input = {2, 4, 5, 24}},
    {"linear, a signal", RESIZE(true, 1, 1, 37), .input = {3, 1, 16, 19}},
    {"linear, from one pixel", RESIZE(true, 1, 5, 6), .input = {2, 1, 1, 8}},
    {"linear, skipping pixels", RESIZE(true, 1, 3, 2), .input = {2, 23, 19, 5}},
    {"linear, the same size", RESIZE(true, 1, 3, 4), .input = {2, 3, 4, 5}, .inference = true},
    {"corners aligned", &resize_layer, &(struct resize_config){true, 1, 7, 3, true}, .input = {2, 3, 8, 8}, .depth = 2},
    {"linear, a volume", RESIZE(true, 5, 3, 7), .input = {2, 5, 3, 7}, .depth = 3},
};

#define SAMPLE_NORM(kind, groups, affine) &kind##_norm_layer, &(struct group_norm_config){(groups), 1e-5, (affine), false}
static const struct layer_case group_norm_cases[] = {
    {"groups across vectors", SAMPLE_NORM(group, 4, true), .input = {3, 5, 4, 24}},
    {"odd channels, not affine", SAMPLE_NORM(group, 3, false), .input = {2, 5, 3, 21}},
    {"wide, one pixel", SAMPLE_NORM(group, 1, true), .input = {2, 1, 1, 264}},
    {"bands, a mean of 100 deviations", SAMPLE_NORM(group, 2, true), .input = {2, 19, 17, 34}, .offset = 100},
    {"a volume, inference", SAMPLE_NORM(group, 2, true), .input = {2, 3, 5, 8}, .depth = 3, .inference = true},
    {"not affine", SAMPLE_NORM(instance, 0, false), .input = {3, 5, 3, 19}},
    {"a volume, a mean of 100 deviations", SAMPLE_NORM(instance, 0, true), .input = {2, 9, 11, 8}, .depth = 3, .offset = 100},
    {"whole vectors", SAMPLE_NORM(layer, 0, true), .input = {2, 3, 3, 96}},
    {"bands, a mean of 100 deviations", SAMPLE_NORM(layer, 0, true), .input = {2, 9, 8, 67}, .offset = 100},
    {"a volume, not affine", SAMPLE_NORM(layer, 0, false), .input = {2, 3, 5, 7}, .depth = 2},
    {"inference", SAMPLE_NORM(layer, 0, true), .input = {3, 1, 1, 264}, .inference = true},
};

#define PAD(mode, ...) &pad_layer, &(struct pad_config){RONDO_PAD_##mode, __VA_ARGS__}
static const struct layer_case pad_cases[] = {
    {"zeros, past the size", PAD(ZEROS, {1, 4, 0}, {0, 1, 2}), .input = {2, 3, 5, 7}},
    {"reflect", PAD(REFLECT, {0, 1, 1}, {0, 1, 1}), .input = {2, 5, 6, 16}},
    {"reflect, a volume's widest", PAD(REFLECT, {1, 2, 3}, {1, 2, 3}), .input = {2, 3, 4, 3}, .depth = 2},
    {"replicate", PAD(REPLICATE, {1, 1, 0}, {1, 1, 1}), .input = {2, 3, 4, 8}},
    {"circular, across only", PAD(CIRCULAR, {0, 0, 2}, {0, 0, 1}), .input = {3, 4, 7, 19}},
    {"circular, a volume's widest", PAD(CIRCULAR, {2, 1, 3}, {2, 1, 3}), .input = {2, 1, 3, 8}, .depth = 2},
};

#define DROPOUT(probability) &dropout_layer, &(struct dropout_config){(probability), 7, DROP_ELEMENTS}
static const struct layer_case dropout_cases[] = {
    {"whole vectors", DROPOUT(0.5), .input = {3, 4, 4, 16}},
    {"ragged", DROPOUT(0.9), .input = {3, 7, 5, 7}},
    {"channels", &dropout_layer, &(struct dropout_config){0.5, 7, DROP_CHANNELS}, .input = {3, 2, 3, 19}},
    {"samples", &dropout_layer, &(struct dropout_config){0.5, 7, DROP_SAMPLES}, .input = {9, 2, 3, 7}},
    {"nothing dropped", DROPOUT(0), .input = {1, 1, 1, 3}},
    {"inference", DROPOUT(0.5), .input = {2, 3, 3, 5}, .inference = true},
    {"a volume", DROPOUT(0.5), .input = {2, 3, 5, 7}, .depth = 3},
};

static const struct layer_case flatten_cases[] = {
    {"an image", &flatten_layer, NULL, .input = {3, 5, 4, 19}},
    {"flat already", &flatten_layer, NULL, .input = {2, 1, 1, 16}},
    {"a volume", &flatten_layer, NULL, .input = {2, 3, 5, 7}, .depth = 3},
};

static const struct layer_case concatenate_cases[] = {
    {"whole vectors", &concatenate_layer, NULL, .input = {3, 3, 4, 16}, .second_channels = 40},
    {"four inputs", &concatenate_layer, NULL, .input = {2, 3, 2, 16}, .second_channels = 8, .repeats = 2},
    {"only the sum is whole vectors", &concatenate_layer, NULL, .input = {3, 5, 3, 13}, .second_channels = 3},
    {"only the first is whole vectors", &concatenate_layer, NULL, .input = {2, 1, 1, 32}, .second_channels = 1},
    {"a volume", &concatenate_layer, NULL, .input = {2, 3, 5, 7}, .second_channels = 2, .depth = 3},
};

static const struct layer_case elementwise_loss_cases[] = {
    {"one number a sample", &elementwise_loss_layers[LOSS_mse], NULL, .input = {5, 1, 1, 1}, .second_channels = 1},
    {"ragged", &elementwise_loss_layers[LOSS_mse], NULL, .input = {3, 5, 3, 7}, .second_channels = 7},
    {"more than a block", &elementwise_loss_layers[LOSS_mse], NULL, .input = {2, 23, 25, 8}, .second_channels = 8},
    {"a volume", &elementwise_loss_layers[LOSS_mse], NULL, .input = {2, 3, 5, 7}, .second_channels = 7, .depth = 3},
    {"absolute", &elementwise_loss_layers[LOSS_mae], NULL, .input = {3, 5, 3, 7}, .second_channels = 7},
    {"Huber", &elementwise_loss_layers[LOSS_huber], NULL, .input = {3, 5, 3, 7}, .second_channels = 7},
    {"binary cross-entropy", &elementwise_loss_layers[LOSS_bce], NULL, .input = {3, 5, 3, 7}, .second_channels = 7},
};

static const struct layer_case convert_cases[] = {
    {"to fp32", &convert_layer, &(struct convert_config){true}, .input = {3, 7, 5, 9}},
    {"from fp32", &convert_layer, &(struct convert_config){false}, .input = {3, 7, 5, 9}},
};

static const struct layer_case consumer_cases[] = {
    {"1x1", CONV(24, SQUARE(1, 1, 0)), .input = {3, 9, 11, 16}},
    {"1x1, odd channels", CONV(8, SQUARE(1, 1, 0), .bias = true), .input = {3, 5, 7, 19}},
    {"1x1, deep", CONV(72, SQUARE(1, 1, 0)), .input = {2, 3, 5, 328}},
    {"1x1, stride 2", CONV(32, SQUARE(1, 2, 0)), .input = {3, 9, 8, 16}},
    {"1x1, padded", CONV(8, SQUARE(1, 1, 2)), .input = {2, 3, 4, 8}},
    {"3x3, many pixels", CONV(16, SQUARE(3, 1, 1)), .input = {3, 13, 11, 16}},
    {"3x3, several blocks of tiles", CONV(16, SQUARE(3, 1, 1)), .input = {7, 10, 9, 16}},
    {"3x3, several blocks of channels", CONV(16, SQUARE(3, 1, 1)), .input = {2, 3, 5, 144}},
    {"3x3, past a tile", CONV(72, SQUARE(3, 1, 1)), .input = {2, 5, 6, 72}},
    {"3x3, stride 2", CONV(40, SQUARE(3, 2, 1)), .input = {3, 15, 13, 24}},
    {"a mean of many deviations", CONV(16, SQUARE(3, 1, 1)), .input = {2, 6, 5, 16}, .offset = 20},
    {"nine stride classes", CONV(8, SQUARE(2, 3, 1)), .input = {2, 10, 8, 8}},
    {"dilated", CONV(16, SQUARE(3, 1, 2), .window.dilation = {1, 2, 2}), .input = {2, 9, 7, 16}},
    {"grouped", CONV(12, SQUARE(3, 2, 1), .groups = 3), .input = {3, 7, 8, 12}},
    {"depthwise", CONV(16, SQUARE(3, 1, 1), .groups = 16), .input = {3, 7, 6, 16}},
    {"groups of 4, past a tile", CONV(72, SQUARE(3, 2, 1), .groups = 18), .input = {2, 7, 6, 72}},
    {"groups that straddle tiles", CONV(120, SQUARE(3, 1, 1), .groups = 5), .input = {2, 4, 5, 40}},
    {"depthwise, strided bands", CONV(131, SQUARE(3, 2, 1), .groups = 131), .input = {2, 9, 41, 131}},
    {"3x3x3", CONV(16, CUBE(3, 1, 1)), .input = {2, 4, 5, 16}, .depth = 3},
    {"3x3x3, stride 2", CONV(8, CUBE(3, 2, 1)), .input = {2, 4, 4, 8}, .depth = 5},
    {"1x1x1", CONV(8, CUBE(1, 1, 0)), .input = {2, 3, 4, 16}, .depth = 3},
    {"transposed", CONV(8, SQUARE(2, 2, 0), .transposed = true), .input = {2, 3, 4, 16}},
    {"a volume's pool", &max_pool_layer, &(struct pool_config){CUBE(3, 2, 1)}, .input = {2, 4, 5, 16}, .depth = 5},
    {"linear", LINEAR(16, true), .input = {5, 2, 3, 8}},
    {"ResNet's pool", POOL(max_pool_layer, 3, 2, 1), .input = {2, 12, 9, 16}},
    {"pool, odd channels", POOL(max_pool_layer, 2, 3, 0), .input = {3, 9, 7, 3}},
    {"average pool", POOL(avg_pool_layer, 3, 2, 1), .input = {2, 7, 6, 16}},
    {"shortcut", NORM(true, true), .input = {3, 13, 11, 24}, .second_input = true},
    {"shortcut, odd channels", NORM(true, false), .input = {3, 5, 3, 7}, .second_input = true},
};

#define TABLE(layer) {#layer, layer##_cases, COUNT_OF(layer##_cases)}
const struct case_table case_tables[] = {
    TABLE(conv), TABLE(conv_nd), TABLE(linear), TABLE(batch_norm), TABLE(relu), TABLE(add), TABLE(max_pool),
    TABLE(avg_pool), TABLE(cross_entropy), TABLE(normalize), TABLE(sigmoid), TABLE(silu),
    TABLE(dropout), TABLE(flatten), TABLE(concatenate), TABLE(elementwise_loss), TABLE(convert),
    TABLE(activation), TABLE(broadcast), TABLE(resize), TABLE(group_norm), TABLE(pad),
    TABLE(masked_loss), TABLE(segmentation_loss),
    TABLE(per_channel), TABLE(rearrange),
};
const struct case_table consumer_table = TABLE(consumer);
// clang-format on
const int case_table_count = COUNT_OF(case_tables);
