/* Describing a network. A graph is a list of layers, each reading earlier values and making one new
 * one. Values are batches of depth x height x width x channels.
 *
 * The graph remembers its first error and ignores the calls after it, so code that builds one needs
 * no check on each line: ask rondo_graph_status at the end. Names prefix the layers' tensors, as in
 * "conv1.weight", and must be unique. Arithmetic and initial values are torchvision's. */
#ifndef RONDO_GRAPH_H
#define RONDO_GRAPH_H

#include <rondo/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_graph rondo_graph;
typedef int32_t rondo_value; /* negative after an error */

/* A sliding window; each pair is {height, width}. */
typedef struct rondo_window {
    int kernel[2];
    int stride[2];
    int padding[2];
} rondo_window;

/* clang-format off */
#define RONDO_WINDOW(kernel, stride, padding) \
    {{(kernel), (kernel)}, {(stride), (stride)}, {(padding), (padding)}}
/* clang-format on */

typedef struct rondo_conv_options {
    size_t size;
    int64_t channels; /* of the output */
    rondo_window window;
    bool bias;
    int dilation[2]; /* the distance between taps */
    int groups; /* each makes its own part of the output's channels from its own part of the input's
                 */
} rondo_conv_options;

/* clang-format off */
#define RONDO_CONV_OPTIONS_INIT(channels, kernel, stride, padding) { \
    sizeof(rondo_conv_options),                                      \
    (channels),                                                      \
    RONDO_WINDOW(kernel, stride, padding),                           \
    false,  /* bias */                                               \
    {1, 1}, /* dilation */                                           \
    1       /* groups */                                             \
}
/* clang-format on */

/* A sliding window over a signal, an image or a volume. As in PyTorch and ONNX, only the first
 * `dimensions` entries of each array count: {width}, {height, width} or {depth, height, width}. */
typedef struct rondo_window_nd {
    int dimensions; /* 1, 2 or 3; 0 means the input's */
    int kernel[3], stride[3], dilation[3];
    int padding_before[3], padding_after[3];
} rondo_window_nd;

typedef struct rondo_conv_nd_options {
    size_t size;
    int64_t channels; /* of the output */
    rondo_window_nd window;
    bool bias;
    int groups;
    int output_padding[3]; /* transposed only: outputs added at the end of each axis */
} rondo_conv_nd_options;

typedef struct rondo_pool_options {
    size_t size;
    rondo_window_nd window; /* with less padding on each side than it spans */
    bool ceil_mode;         /* the output's size is rounded up */
    bool count_include_pad; /* padding counts as zeros in an average */
} rondo_pool_options;

typedef struct rondo_batch_norm_options {
    size_t size;
    double epsilon;  /* added to the variance */
    double momentum; /* as in PyTorch, the weight of each step in the running statistics */
} rondo_batch_norm_options;

/* clang-format off */
#define RONDO_WINDOW_ND(kernel, stride, padding) {                       \
    0, {(kernel), (kernel), (kernel)}, {(stride), (stride), (stride)},   \
    {1, 1, 1}, /* dilation */                                            \
    {(padding), (padding), (padding)}, {(padding), (padding), (padding)} \
}

#define RONDO_CONV_ND_OPTIONS_INIT(channels, kernel, stride, padding) { \
    sizeof(rondo_conv_nd_options),                                      \
    (channels),                                                         \
    RONDO_WINDOW_ND(kernel, stride, padding),                           \
    false,    /* bias */                                                \
    1,        /* groups */                                              \
    {0, 0, 0} /* output_padding */                                      \
}

#define RONDO_POOL_OPTIONS_INIT(kernel, stride, padding) { \
    sizeof(rondo_pool_options),                            \
    RONDO_WINDOW_ND(kernel, stride, padding),              \
    false, /* ceil_mode */                                 \
    true   /* count_include_pad */                         \
}

#define RONDO_BATCH_NORM_OPTIONS_INIT {sizeof(rondo_batch_norm_options), 1e-5, 0.1}
/* clang-format on */

/* For group, instance and layer norm. */
typedef struct rondo_norm_options {
    size_t size;
    bool affine;    /* each channel has a weight and a bias */
    double epsilon; /* added to the variance */
} rondo_norm_options;

/* clang-format off */
#define RONDO_NORM_OPTIONS_INIT {sizeof(rondo_norm_options), true, 1e-5}
/* clang-format on */

typedef enum rondo_resize_mode {
    RONDO_RESIZE_NEAREST = 0,
    RONDO_RESIZE_LINEAR = 1, /* also bilinear and trilinear */
} rondo_resize_mode;

typedef enum rondo_pad_mode {
    RONDO_PAD_ZEROS = 0,
    RONDO_PAD_REFLECT = 1,   /* about the edge pixel, by less than the axis's size */
    RONDO_PAD_CIRCULAR = 2,  /* by at most the axis's size */
    RONDO_PAD_REPLICATE = 3, /* the edge pixel, by 1; pad again for more */
} rondo_pad_mode;

RONDO_API rondo_status rondo_graph_create(rondo_graph **graph);
RONDO_API void rondo_graph_destroy(rondo_graph *graph);

/* The graph's first error, which also becomes this thread's message. */
RONDO_API rondo_status rondo_graph_status(const rondo_graph *graph);

RONDO_API rondo_value rondo_input(rondo_graph *graph, int64_t height, int64_t width,
                                  int64_t channels);

/* An input with 1, 2 or 3 spatial dimensions, whose `extents` are {width}, {height, width} or
 * {depth, height, width}. The values made from it have as many. Custom layers, and the calls that
 * take a rondo_window, refuse a depth above 1. */
RONDO_API rondo_value rondo_input_nd(rondo_graph *graph, int dimensions, const int64_t *extents,
                                     int64_t channels);

/* A volume if its depth is above 1, and else an image. */
RONDO_API rondo_value rondo_shaped_input(rondo_graph *graph, const rondo_shape *shape);

/* An input of one int32 a sample, its class from 0, which only rondo_cross_entropy reads. */
RONDO_API rondo_value rondo_label_input(rondo_graph *graph);

/* Makes `value` the graph's next output. A graph that never calls this has one, its last value. */
RONDO_API rondo_value rondo_output(rondo_graph *graph, rondo_value value);

RONDO_API rondo_value rondo_conv(rondo_graph *graph, const char *name, rondo_value x,
                                 const rondo_conv_options *options);

/* The weight is [channels][x's channels / groups][kernel...]. */
RONDO_API rondo_value rondo_conv_nd(rondo_graph *graph, const char *name, rondo_value x,
                                    const rondo_conv_nd_options *options);

/* The weight is [x's channels][channels / groups][kernel...], and padding crops the output. */
RONDO_API rondo_value rondo_conv_transpose(rondo_graph *graph, const char *name, rondo_value x,
                                           const rondo_conv_nd_options *options);

RONDO_API rondo_value rondo_batch_norm(rondo_graph *graph, const char *name, rondo_value x);
RONDO_API rondo_value rondo_batch_norm_with(rondo_graph *graph, const char *name, rondo_value x,
                                            const rondo_batch_norm_options *options);
RONDO_API rondo_value rondo_relu(rondo_graph *graph, rondo_value x);
RONDO_API rondo_value rondo_sigmoid(rondo_graph *graph, rondo_value x);
RONDO_API rondo_value rondo_silu(rondo_graph *graph, rondo_value x);
RONDO_API rondo_value rondo_add(rondo_graph *graph, rondo_value a, rondo_value b);
RONDO_API rondo_value rondo_leaky_relu(rondo_graph *graph, rondo_value x, double negative_slope);
RONDO_API rondo_value rondo_gelu(rondo_graph *graph, rondo_value x);
RONDO_API rondo_value rondo_gelu_tanh(rondo_graph *graph, rondo_value x); /* approximate="tanh" */
RONDO_API rondo_value rondo_tanh(rondo_graph *graph, rondo_value x);
RONDO_API rondo_value rondo_hard_swish(rondo_graph *graph, rondo_value x);

/* As torch.clamp, which passes the gradient of a value at a bound. A bound may be infinite. */
RONDO_API rondo_value rondo_clip(rondo_graph *graph, rondo_value x, double min, double max);

/* On each axis, a and b agree, or one has size 1 and is repeated. rondo_add takes only equal
 * shapes, and can be fused into the layer before it. */
RONDO_API rondo_value rondo_broadcast_add(rondo_graph *graph, rondo_value a, rondo_value b);
RONDO_API rondo_value rondo_multiply(rondo_graph *graph, rondo_value a, rondo_value b);

/* These normalise within a sample, so they keep no running statistics: each group of channels, each
 * channel, or the channels of each pixel. NULL options are PyTorch's defaults, by which instance
 * norm alone is not affine. A norm that is not affine needs no name. */
RONDO_API rondo_value rondo_group_norm(rondo_graph *graph, const char *name, rondo_value x,
                                       int64_t groups, const rondo_norm_options *options);
RONDO_API rondo_value rondo_instance_norm(rondo_graph *graph, const char *name, rondo_value x,
                                          const rondo_norm_options *options);
RONDO_API rondo_value rondo_layer_norm(rondo_graph *graph, const char *name, rondo_value x,
                                       const rondo_norm_options *options);

/* As PyTorch's interpolate to a size, with align_corners false and no antialiasing. An image has a
 * depth of 1, and a signal a height of 1 too. */
RONDO_API rondo_value rondo_resize(rondo_graph *graph, rondo_value x, rondo_resize_mode mode,
                                   int64_t depth, int64_t height, int64_t width);

/* `before` and `after` are the borders' sizes, as {depth, height, width}. */
RONDO_API rondo_value rondo_pad(rondo_graph *graph, rondo_value x, rondo_pad_mode mode,
                                const int before[3], const int after[3]);

RONDO_API rondo_value rondo_max_pool(rondo_graph *graph, rondo_value x, rondo_window window);

/* Padding counts as zeros in the average. */
RONDO_API rondo_value rondo_avg_pool(rondo_graph *graph, rondo_value x, rondo_window window);

RONDO_API rondo_value rondo_max_pool_nd(rondo_graph *graph, rondo_value x,
                                        const rondo_pool_options *options);
RONDO_API rondo_value rondo_avg_pool_nd(rondo_graph *graph, rondo_value x,
                                        const rondo_pool_options *options);
RONDO_API rondo_value rondo_global_avg_pool(rondo_graph *graph, rondo_value x);

/* Training zeroes each number with this probability, and divides the others by 1 - probability.
 * The choice depends on the seed, the step, the sample and the layer's place in the graph alone. */
RONDO_API rondo_value rondo_dropout(rondo_graph *graph, rondo_value x, double probability);

/* Gives 1 x 1 x all of a sample's numbers, channel by channel, as PyTorch does. */
RONDO_API rondo_value rondo_flatten(rondo_graph *graph, rondo_value x);

/* Each pixel gets the channels of `a`, then those of `b`. */
RONDO_API rondo_value rondo_concatenate(rondo_graph *graph, rondo_value a, rondo_value b);

/* With a bias. An image is flattened first, channel by channel, as PyTorch does. */
RONDO_API rondo_value rondo_linear(rondo_graph *graph, const char *name, rondo_value x,
                                   int64_t outputs);

/* One number a sample: its mean of (x - target)^2. */
RONDO_API rondo_value rondo_mse_loss(rondo_graph *graph, rondo_value x, rondo_value target);

/* One number a sample: its mean of the loss with this name, such as "mse". */
RONDO_API rondo_value rondo_elementwise_loss(rondo_graph *graph, const char *loss, rondo_value x,
                                             rondo_value target);

/* One number a sample: the softmax cross-entropy of logits that are 1 x 1 x classes. A label that
 * is no class gives a NaN, and a gradient that no update accepts. */
RONDO_API rondo_value rondo_cross_entropy(rondo_graph *graph, rondo_value logits,
                                          rondo_value labels);

/* Appends a built-in network, such as "resnet50", and returns its logits. Its kernels have as many
 * dimensions as x. */
RONDO_API rondo_value rondo_resnet(rondo_graph *graph, const char *model, rondo_value x,
                                   int64_t classes);

/* Appends a U-Net around the built-in ResNet `encoder`, and returns `outputs` channels for each of
 * x's pixels. Structure and tensor names are those of segmentation_models_pytorch's Unet. */
RONDO_API rondo_value rondo_unet(rondo_graph *graph, const char *encoder, rondo_value x,
                                 int64_t outputs);

/* The built-in ResNets' names, from index 0; NULL past the last. */
RONDO_API const char *rondo_resnet_name(int index);

#ifdef __cplusplus
}
#endif
#endif
