/* The layers that mix or move pixels or channels. */
#include "engine/onnx/export/translation.h"
#include "layers/flatten/flatten.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/pad/pad.h"
#include "layers/pool/pool.h"
#include "layers/rearrange/rearrange.h"
#include "layers/resize/resize.h"

/* Sets an attribute to the last `dimensions` of one array of AXES, or of two in turn. */
static void set_axes(struct translation *t, const char *name, int dimensions, const int *first,
                     const int *second)
{
    int64_t list[2 * AXES];
    const int count = second ? 2 * dimensions : dimensions;
    for (int i = 0; i < count; i++)
        list[i] = (second && i >= dimensions ? second : first)[AXES - dimensions + i % dimensions];
    onnx_set_integers(t->onnx, name, count, list);
}

static void set_window(struct translation *t, const struct window *window)
{
    set_axes(t, "kernel_shape", window->dimensions, window->kernel, NULL);
    set_axes(t, "strides", window->dimensions, window->stride, NULL);
    set_axes(t, "pads", window->dimensions, window->before, window->after);
    if (window->dilation[0] > 1 || window->dilation[1] > 1 || window->dilation[2] > 1)
        set_axes(t, "dilations", window->dimensions, window->dilation, NULL);
}

static struct tensor translate_conv(struct translation *t)
{
    const struct conv_config *config = t->node->layer.config;
    const int dimensions = config->window.dimensions;
    const char *x = input_as(t, 0, dimensions), *weight = parameter_constant(t, CONV_WEIGHT);
    const char *y = EMIT(t, config->transposed ? "ConvTranspose" : "Conv", x, weight,
                         config->bias ? parameter_constant(t, CONV_BIAS) : NULL);
    set_window(t, &config->window);
    if (config->transposed)
        set_axes(t, "output_padding", dimensions, config->output_padding, NULL);
    onnx_set_integer(t->onnx, "group", config->groups);
    return (struct tensor){y, dimensions};
}

static struct tensor translate_flatten(struct translation *t)
{
    return (struct tensor){input_as(t, 0, 0), 0};
}

static struct tensor translate_linear(struct translation *t)
{
    const struct conv_config *config = t->node->layer.config;
    const char *x = input_as(t, 0, 0), *weight = parameter_constant(t, CONV_WEIGHT);
    const char *y =
        EMIT(t, "Gemm", x, weight, config->bias ? parameter_constant(t, CONV_BIAS) : NULL);
    onnx_set_integer(t->onnx, "transB", 1);
    return (struct tensor){y, 0};
}

static struct tensor translate_pool(struct translation *t)
{
    const struct layer *layer = &t->node->layer;
    const struct pool_config *config = layer->config;
    const bool largest = layer->type == &max_pool_layer;
    if (!largest && pool_is_global(layer))
        return (struct tensor){EMIT(t, "GlobalAveragePool", input_as(t, 0, t->node->dimensions)),
                               t->node->dimensions};
    const int dimensions = config->window.dimensions;
    const char *y = EMIT(t, largest ? "MaxPool" : "AveragePool", input_as(t, 0, dimensions));
    set_window(t, &config->window);
    if (config->ceil_mode)
        onnx_set_integer(t->onnx, "ceil_mode", 1);
    if (!largest)
        onnx_set_integer(t->onnx, "count_include_pad", config->count_include_pad);
    return (struct tensor){y, dimensions};
}

static struct tensor with_affine(struct translation *t, const char *y, int dimensions)
{
    for (int i = 0; i < t->node->layer.parameter_count; i++)
        y = EMIT(t, i == GROUP_NORM_WEIGHT ? "Mul" : "Add", y, channel_constant(t, i, dimensions));
    return (struct tensor){y, dimensions};
}

/* Opset 13 has only instance norm, so each group becomes one channel for it. */
static struct tensor translate_group_norm(struct translation *t)
{
    const struct group_norm_config *config = t->node->layer.config;
    const struct shape shape = t->node->layer.output;
    const struct tensor x = input_of(t, 0);
    const int64_t grouped[] = {config->groups, shape_sample_elements(shape) / config->groups};
    const char *groups = reshaped(t, x.name, 2, grouped);
    const char *ones = onnx_filled(t->onnx, 1, &config->groups, 1),
               *zeros = onnx_filled(t->onnx, 1, &config->groups, 0);
    const char *y = EMIT(t, "InstanceNormalization", groups, ones, zeros);
    onnx_set_real(t->onnx, "epsilon", (float)config->epsilon);
    return with_affine(t, reshaped(t, y, 1 + x.dimensions, sample_dims(shape, x.dimensions).at),
                       x.dimensions);
}

static const char *mean_over_channels(struct translation *t, const char *x)
{
    const char *mean = EMIT(t, "ReduceMean", x);
    onnx_set_integers(t->onnx, "axes", 1, &(int64_t){1});
    return mean;
}

static struct tensor translate_layer_norm(struct translation *t)
{
    const struct group_norm_config *config = t->node->layer.config;
    const struct tensor x = input_of(t, 0);
    const char *centred = EMIT(t, "Sub", x.name, mean_over_channels(t, x.name));
    const char *variance = mean_over_channels(t, EMIT(t, "Mul", centred, centred));
    const char *deviation = EMIT(t, "Sqrt", EMIT(t, "Add", variance, scalar(t, config->epsilon)));
    return with_affine(t, EMIT(t, "Div", centred, deviation), x.dimensions);
}

/* Gathers along each axis in turn. source(layer, axis, output) is an output's input. */
static struct tensor gathered(struct translation *t,
                              int64_t (*source)(const struct layer *, int, int64_t))
{
    const struct layer *layer = &t->node->layer;
    const int dimensions = t->node->dimensions;
    const char *y = input_as(t, 0, dimensions), *name = NULL;
    for (int axis = AXES - dimensions; axis < AXES; axis++) {
        const int64_t count = shape_extent(layer->output, axis);
        int64_t *indices = onnx_new_integers(t->onnx, count, &name);
        for (int64_t i = 0; indices && i < count; i++)
            indices[i] = source(layer, axis, i);
        y = EMIT(t, "Gather", y, name);
        onnx_set_integer(t->onnx, "axis", 2 + axis - (AXES - dimensions));
    }
    return (struct tensor){y, dimensions};
}

static int64_t nearest_source(const struct layer *layer, int axis, int64_t output)
{
    return resize_inputs_of(resize_rule_of(layer), shape_extent(layer->inputs[0], axis),
                            shape_extent(layer->output, axis), output)
        .begin;
}

/* Runtimes round the nearest pixel in their own ways, so Resize picks it only where no rounding can
 * differ: at scales that are powers of two. */
static bool scales_exactly(struct shape in, struct shape out)
{
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t scale = shape_extent(out, axis) / shape_extent(in, axis);
        if (shape_extent(out, axis) % shape_extent(in, axis) != 0 || (scale & (scale - 1)) != 0)
            return false;
    }
    return true;
}

static struct tensor translate_resize(struct translation *t)
{
    const struct layer *layer = &t->node->layer;
    const struct resize_rule rule = resize_rule_of(layer);
    if (!rule.linear && !scales_exactly(layer->inputs[0], layer->output))
        return gathered(t, nearest_source);
    const int dimensions = t->node->dimensions;
    const char *x = input_as(t, 0, dimensions), *begin = onnx_integers(t->onnx, 1, &(int64_t){0}),
               *end = onnx_integers(t->onnx, 1, &(int64_t){2});
    const char *kept = EMIT(t, "Slice", EMIT(t, "Shape", x), begin, end);
    const struct sample_dims dims = sample_dims(layer->output, dimensions);
    const char *sizes = EMIT(t, "Concat", kept, onnx_integers(t->onnx, dimensions, dims.at + 1));
    onnx_set_integer(t->onnx, "axis", 0);
    const char *y = EMIT(t, "Resize", x, "", "", sizes); /* by default, about the pixels' centres */
    onnx_set_text(t->onnx, "mode", rule.linear ? "linear" : "nearest");
    if (rule.linear && rule.align_corners)
        onnx_set_text(t->onnx, "coordinate_transformation_mode", "align_corners");
    return (struct tensor){y, dimensions};
}

static int64_t padded_source(const struct layer *layer, int axis, int64_t output)
{
    return pad_source(layer->config, layer->inputs[0], axis, output);
}

static struct tensor translate_pad(struct translation *t)
{
    const struct pad_config *pad = t->node->layer.config;
    if (pad->mode == RONDO_PAD_CIRCULAR) /* Pad wraps only from opset 19 */
        return gathered(t, padded_source);
    const int dimensions = t->node->dimensions, rank = 2 + dimensions;
    int64_t pads[2 * (2 + AXES)] = {0};
    for (int i = 0; i < dimensions; i++) {
        pads[2 + i] = pad->before[AXES - dimensions + i];
        pads[rank + 2 + i] = pad->after[AXES - dimensions + i];
    }
    const char *x = input_as(t, 0, dimensions);
    const char *y = EMIT(t, "Pad", x, onnx_integers(t->onnx, 2 * rank, pads));
    onnx_set_text(t->onnx, "mode",
                  pad->mode == RONDO_PAD_REFLECT     ? "reflect"
                  : pad->mode == RONDO_PAD_REPLICATE ? "edge"
                                                     : "constant");
    return (struct tensor){y, dimensions};
}

static struct tensor translate_slice(struct translation *t)
{
    const struct slice_config *slice =
        &((const struct rearrange_config *)t->node->layer.config)->slice;
    const int dimensions = input_of(t, 0).dimensions;
    int64_t lists[4][SLICE_AXES]; /* starts, ends, axes and steps */
    for (int i = 0; i <= dimensions; i++) {
        const int own = i ? AXES - dimensions + i - 1 : SLICE_AXES - 1;
        lists[0][i] = slice->begin[own];
        lists[1][i] = slice->begin[own] + (slice->count[own] - 1) * slice->step[own] + 1;
        lists[2][i] = 1 + i;
        lists[3][i] = slice->step[own];
    }
    const char *names[4];
    for (int i = 0; i < 4; i++)
        names[i] = onnx_integers(t->onnx, 1 + dimensions, lists[i]);
    return (struct tensor){
        EMIT(t, "Slice", input_of(t, 0).name, names[0], names[1], names[2], names[3]), dimensions};
}

/* Of a sample's axes, as `order` counts them. */
static const char *transposed(struct translation *t, const char *x, int64_t count,
                              const int64_t *order)
{
    int64_t all[1 + PERMUTE_AXES] = {0};
    for (int i = 0; i < count; i++)
        all[1 + i] = 1 + order[i];
    const char *y = EMIT(t, "Transpose", x);
    onnx_set_integers(t->onnx, "perm", 1 + (int)count, all);
    return y;
}

static struct tensor translate_permute(struct translation *t)
{
    const struct layer *layer = &t->node->layer;
    const struct permute_config *permute =
        &((const struct rearrange_config *)layer->config)->permute;
    static const int64_t swap[] = {1, 0};
    const struct shape in = layer->inputs[0], out = layer->output;
    const char *y = reshaped(t, input_of(t, 0).name, 2, (int64_t[]){in.c, shape_pixels(in, 1)});
    y = reshaped(t, transposed(t, y, 2, swap), (int)permute->axes, permute->sizes);
    y = transposed(t, y, permute->axes, permute->order);
    y = transposed(t, reshaped(t, y, 2, (int64_t[]){shape_pixels(out, 1), out.c}), 2, swap);
    const int dimensions = t->node->dimensions;
    return (struct tensor){reshaped(t, y, 1 + dimensions, sample_dims(out, dimensions).at),
                           dimensions};
}

const struct translator spatial_translators[] = {
    {&avg_pool_layer, translate_pool},         {&conv_layer, translate_conv},
    {&flatten_layer, translate_flatten},       {&global_avg_pool_layer, translate_pool},
    {&group_norm_layer, translate_group_norm}, {&instance_norm_layer, translate_group_norm},
    {&layer_norm_layer, translate_layer_norm}, {&linear_layer, translate_linear},
    {&max_pool_layer, translate_pool},         {&pad_layer, translate_pad},
    {&permute_layer, translate_permute},       {&resize_layer, translate_resize},
    {&slice_layer, translate_slice},           {NULL, NULL},
};
