/* Convolutions, matrix products and pools. */
#include "engine/onnx/import/import.h"
#include "layers/linear/linear.h"
#include "layers/pad/pad.h"
#include "layers/pool/pool.h"

#include <inttypes.h>

enum { MOST_WINDOW_SETTING = 1 << 24 };

/* Puts an attribute's `rows` x `dimensions` numbers at the ends of that many arrays of AXES. */
static rondo_status read_axes(struct import *im, const char *name, int dimensions, int fallback,
                              int *first, int *second)
{
    struct list list;
    TRY(list_of(im, name, 0, &list));
    const int count = second ? 2 * dimensions : dimensions;
    if (list.count != 0 && list.count != count)
        return REFUSE("its %s has %d numbers, not %d", name, list.count, count);
    for (int i = 0; i < count; i++) {
        const int64_t number = list.count ? list.at[i] : fallback;
        if (number < fallback || number > MOST_WINDOW_SETTING)
            return REFUSE("its %s cannot be %" PRId64, name, number);
        (second && i >= dimensions ? second : first)[AXES - dimensions + i % dimensions] =
            (int)number;
    }
    return RONDO_OK;
}

/* Settles y, and reads all but auto_pad. */
static rondo_status read_window(struct import *im, struct value *y, struct window *window)
{
    const int dimensions = y->dims.rank - 2;
    if (dimensions < 1 || dimensions > AXES)
        return REFUSE("it takes signals, images or volumes, not %s", format_dims(&y->dims).text);
    *window = (struct window){{1, 1, 1}, {1, 1, 1}, {0}, {0}, {1, 1, 1}, dimensions};
    TRY(read_axes(im, "kernel_shape", dimensions, 1, window->kernel, NULL));
    TRY(read_axes(im, "strides", dimensions, 1, window->stride, NULL));
    TRY(read_axes(im, "dilations", dimensions, 1, window->dilation, NULL));
    TRY(read_axes(im, "pads", dimensions, 0, window->before, window->after));
    return view_settle(im, y, 1);
}

static bool pads_itself(const struct import *im)
{
    return strncmp(attribute_text(im, "auto_pad", ""), "SAME", strlen("SAME")) == 0;
}

static rondo_status share_padding(const struct import *im, struct window *window, int axis,
                                  int64_t total)
{
    if (total > MOST_WINDOW_SETTING)
        return REFUSE("its padding cannot be %" PRId64, total);
    const bool more_after = strcmp(attribute_text(im, "auto_pad", ""), "SAME_UPPER") == 0;
    window->before[axis] = (int)(more_after ? total / 2 : total - total / 2);
    window->after[axis] = (int)total - window->before[axis];
    return RONDO_OK;
}

static rondo_status pad_automatically(const struct import *im, struct shape in,
                                      struct window *window)
{
    for (int axis = 0; pads_itself(im) && axis < AXES; axis++) {
        const int64_t size = shape_extent(in, axis), stride = window->stride[axis];
        const int64_t covered = (ceil_div(size, stride) - 1) * stride + window_span(window, axis);
        TRY(share_padding(im, window, axis, max64(covered - size, 0)));
    }
    return RONDO_OK;
}

/* TensorFlow's "same" padding is exported as a Pad before the window, which can do it for free. */
static void absorb_pad(const struct import *im, struct value *y, bool below_all,
                       struct window *window)
{
    const struct node *node = draft_node(im, y->layer);
    const struct pad_config *pad = node->layer.config;
    if (node->layer.type != &pad_layer || pad->mode != RONDO_PAD_ZEROS ||
        im->notes[y->layer].pads_below_all != below_all)
        return;
    struct window wider = *window;
    for (int axis = 0; axis < AXES; axis++) {
        wider.before[axis] += pad->before[axis];
        wider.after[axis] += pad->after[axis];
        if (max64(wider.before[axis], wider.after[axis]) >= window_span(window, axis))
            return;
    }
    *window = wider;
    y->layer = node->inputs[0];
}

static rondo_status crop_transposed(struct import *im, struct shape in, struct conv_config *config)
{
    struct window *window = &config->window;
    int wanted[AXES] = {1, 1, 1};
    TRY(read_axes(im, "output_padding", window->dimensions, 0, config->output_padding, NULL));
    TRY(read_axes(im, "output_shape", window->dimensions, 1, wanted, NULL));
    const bool sized = attribute_of(im->node, "output_shape");
    for (int axis = 0; (sized || pads_itself(im)) && axis < AXES; axis++) {
        const int64_t size = shape_extent(in, axis), stride = window->stride[axis];
        const int64_t excess = (size - 1) * stride + window_span(window, axis) +
                               config->output_padding[axis] -
                               (sized ? wanted[axis] : size * stride);
        config->output_padding[axis] += (int)max64(-excess, 0);
        TRY(share_padding(im, window, axis, max64(excess, 0)));
    }
    return RONDO_OK;
}

/* A weight that is computed from parameters would silently stay as it starts. */
static rondo_status check_weight(const struct value *weight)
{
    if (weight->computed_from)
        return REFUSE("its weight is computed from %.200s, as by weight norm or weight "
                      "standardisation, and rondo can train only weights that are stored",
                      weight->computed_from);
    return RONDO_OK;
}

static rondo_status describe_conv(struct import *im, struct value *y, struct conv_config *config)
{
    const struct dims *weight = &im->in[1].dims;
    const int64_t groups = attribute_integer(im, "group", 1);
    TRY(read_window(im, y, &config->window));
    const struct shape in = graph_shape(im->draft, y->layer);
    if (weight->rank != y->dims.rank || groups < 1 || groups > min64(in.c, INT16_MAX) ||
        in.c != (config->transposed ? weight->at[0] : weight->at[1] * groups))
        return REFUSE("a weight of %s in %" PRId64 " groups does not fit an input of %s",
                      format_dims(weight).text, groups, format_dims(&y->dims).text);
    config->groups = (int)groups;
    config->channels = config->transposed ? weight->at[1] * groups : weight->at[0];
    for (int axis = 2; axis < weight->rank; axis++)
        config->window.kernel[layer_axis(weight->rank, 1, axis)] =
            (int)min64(weight->at[axis], MOST_WINDOW_SETTING);
    if (config->transposed)
        return crop_transposed(im, in, config);
    TRY(pad_automatically(im, in, &config->window));
    absorb_pad(im, y, false, &config->window);
    return RONDO_OK;
}

/* The newer exporter gives a convolution without a bias one of zeros. */
rondo_status import_conv(struct import *im, struct value *y)
{
    const struct value bias = as_weight(im, im->in[2]);
    struct conv_config config = {.bias = bias.kind != ABSENT && !constant_is(im, &bias, 0),
                                 .transposed = node_is(im->node, "ConvTranspose"),
                                 .init = CONV_INIT_PYTORCH};
    const struct value weight = as_weight(im, im->in[1]);
    TRY(check_weight(&weight));
    TRY(describe_conv(im, y, &config));
    TRY(draft_apply(im, &conv_layer, &config, &y->layer));
    view_follow(im, y, 1);
    TRY(draft_bind(im, y->layer, CONV_WEIGHT, &weight));
    return config.bias ? draft_bind(im, y->layer, CONV_BIAS, &bias) : RONDO_OK;
}

/* Multiplies y's last axis by a weight of [outputs][inputs]. Over pixels, that is a convolution. */
static rondo_status project(struct import *im, struct value *y, struct value weight, bool turns)
{
    const int last = y->dims.rank - 1;
    if (weight.dims.rank != 2 || last < 1 || weight.dims.at[!turns] != y->dims.at[last])
        return REFUSE("it cannot multiply %s by %s", format_dims(&y->dims).text,
                      format_dims(&weight.dims).text);
    weight = as_weight(im, weight);
    if (turns)
        TRY(transpose(im, &weight, (const int[]){1, 0}));
    TRY(check_weight(&weight));
    if (last > 1 || !view_is_channels_first(im, y))
        TRY(view_settle(im, y, last));
    struct conv_config config = {.channels = weight.dims.at[0], .init = CONV_INIT_PYTORCH};
    if (last > 1)
        config.window =
            (struct window){{1, 1, 1}, {1, 1, 1}, {0}, {0}, {1, 1, 1}, (int)min64(last - 1, AXES)};
    TRY(draft_apply(im, last > 1 ? &conv_layer : &linear_layer, &config, &y->layer));
    y->dims.at[last] = config.channels;
    view_reset(y, last);
    return draft_bind(im, y->layer, CONV_WEIGHT, &weight);
}

rondo_status import_matmul(struct import *im, struct value *y)
{
    return project(im, y, im->in[1], true);
}

rondo_status import_gemm(struct import *im, struct value *y)
{
    if (attribute_integer(im, "transA", 0) || y->dims.rank != 2)
        return REFUSE("its first input must be a matrix with a row for each sample");
    TRY(project(im, y, im->in[1], !attribute_integer(im, "transB", 0)));
    TRY(activate(im, y, &affine_layer, attribute_real(im, "alpha", 1), 0));
    struct value bias = as_weight(im, im->in[2]);
    if (bias.kind == ABSENT)
        return RONDO_OK;
    TRY(activate(im, &bias, &affine_layer, attribute_real(im, "beta", 1), 0));
    return add_to(im, y, bias);
}

static bool changes_nothing(const struct window *window)
{
    return window_taps(window) == 1 && !window_skips_pixels(window) && !window_is_padded(window);
}

rondo_status import_pool(struct import *im, struct value *y)
{
    const bool largest = node_is(im->node, "MaxPool");
    struct pool_config config = {
        .ceil_mode = attribute_integer(im, "ceil_mode", 0) && !pads_itself(im),
        .count_include_pad = attribute_integer(im, "count_include_pad", 0),
    };
    TRY(read_window(im, y, &config.window));
    const struct shape in = graph_shape(im->draft, y->layer);
    TRY(window_check(&config.window, in));
    TRY(pad_automatically(im, in, &config.window));
    if (changes_nothing(&config.window))
        return RONDO_OK;
    const bool global = !largest && window_covers_all(&config.window, in);
    if (largest && !config.ceil_mode)
        absorb_pad(im, y, true, &config.window);
    TRY(draft_apply(im,
                    largest  ? &max_pool_layer
                    : global ? &global_avg_pool_layer
                             : &avg_pool_layer,
                    &config, &y->layer));
    view_follow(im, y, 1);
    return RONDO_OK;
}
