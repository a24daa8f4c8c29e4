/* Translating a model's layers into operators that TensorRT lists. Nothing is folded, so the
 * constants are the weights file's tensors under their own names. */
#include "engine/model/weights.h"
#include "engine/onnx/builder.h"
#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/broadcast/broadcast.h"
#include "layers/concatenate/concatenate.h"
#include "layers/convert/convert.h"
#include "layers/dropout/dropout.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/flatten/flatten.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/normalize/normalize.h"
#include "layers/pad/pad.h"
#include "layers/pool/pool.h"
#include "layers/resize/resize.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"
#include "util/output_name.h"

#include <math.h>
#include <stdlib.h>

/* rondo's values all have four axes. In ONNX, one of 1x1 pixels may also be a matrix. */
struct value {
    const char *name;
    bool is_matrix; /* [N,C] and not [N,C,H,W] */
};

struct translation {
    const rondo_model *model;
    float *host; /* the parameters' values */
    struct onnx *onnx;
    struct value *values;    /* [the graph's nodes] */
    const struct node *node; /* in hand */
};

#define EMIT(t, operation, ...) \
    onnx_node((t)->onnx, (t)->node->layer.name, operation, (const char *const[]){__VA_ARGS__, NULL})

static struct value input(const struct translation *t, int index)
{
    return t->values[t->node->inputs[index]];
}

static const char *as_matrix(struct translation *t, struct value value)
{
    return value.is_matrix ? value.name : EMIT(t, "Flatten", value.name);
}

static const char *input_as_image(struct translation *t, int index)
{
    const struct value value = input(t, index);
    const int64_t shape[] = {-1, t->node->layer.inputs[index].c, 1, 1};
    return value.is_matrix ? EMIT(t, "Reshape", value.name, onnx_integers(t->onnx, 4, shape))
                           : value.name;
}

/* Gives both inputs one form, and returns whether that is a matrix. */
static bool input_pair(struct translation *t, const char *names[2])
{
    const bool matrices = input(t, 0).is_matrix && input(t, 1).is_matrix;
    for (int i = 0; i < 2; i++)
        names[i] = matrices ? input(t, i).name : input_as_image(t, i);
    return matrices;
}

static const struct parameter *parameter_of(const struct translation *t, int index)
{
    return &t->model->parameters.items[t->node->first_parameter + index];
}

static const char *shaped_constant(struct translation *t, int index, const char *name, int rank,
                                   const int64_t *dims)
{
    const struct parameter *parameter = parameter_of(t, index);
    const int64_t count = parameter_elements(&parameter->spec);
    float *elements = onnx_floats(t->onnx, name, rank, dims);
    for (int64_t i = 0; elements && i < count; i++)
        elements[i] = t->host[parameter_position(parameter, i)];
    return name;
}

static const char *constant(struct translation *t, int index)
{
    const struct parameter *parameter = parameter_of(t, index);
    return shaped_constant(t, index, parameter->name, parameter->spec.rank, parameter->spec.dims);
}

static void set_pair(struct translation *t, const char *name, const int pair[2])
{
    onnx_set_integers(t->onnx, name, 2, (const int64_t[]){pair[0], pair[1]});
}

static void set_window(struct translation *t, const struct window *window)
{
    const int *before = window->before, *after = window->after;
    set_pair(t, "kernel_shape", window->kernel + AXIS_HEIGHT);
    set_pair(t, "strides", window->stride + AXIS_HEIGHT);
    onnx_set_integers(t->onnx, "pads", 4,
                      (const int64_t[]){before[1], before[2], after[1], after[2]});
    if (window->dilation[AXIS_HEIGHT] > 1 || window->dilation[AXIS_WIDTH] > 1)
        set_pair(t, "dilations", window->dilation + AXIS_HEIGHT);
}

static void set_pool(struct translation *t)
{
    const struct pool_config *config = t->node->layer.config;
    set_window(t, &config->window);
    if (config->ceil_mode)
        onnx_set_integer(t->onnx, "ceil_mode", 1);
}

static struct value translate_normalize(struct translation *t)
{
    const int64_t dims[] = {1, t->node->layer.output.c, 1, 1};
    const char *centred =
        EMIT(t, "Sub", input(t, 0).name, shaped_constant(t, NORMALIZE_MEAN, "mean", 4, dims));
    return (struct value){
        EMIT(t, "Div", centred, shaped_constant(t, NORMALIZE_STD, "std", 4, dims)), false};
}

static struct value translate_conv(struct translation *t)
{
    const struct conv_config *config = t->node->layer.config;
    const char *x = input_as_image(t, 0), *weight = constant(t, CONV_WEIGHT);
    const char *y = EMIT(t, config->transposed ? "ConvTranspose" : "Conv", x, weight,
                         config->bias ? constant(t, CONV_BIAS) : NULL);
    set_window(t, &config->window);
    if (config->transposed)
        set_pair(t, "output_padding", config->output_padding + AXIS_HEIGHT);
    onnx_set_integer(t->onnx, "group", config->groups);
    return (struct value){y, false};
}

static struct value translate_linear(struct translation *t)
{
    const struct conv_config *config = t->node->layer.config;
    const char *x = as_matrix(t, input(t, 0)), *weight = constant(t, CONV_WEIGHT);
    const char *y = EMIT(t, "Gemm", x, weight, config->bias ? constant(t, CONV_BIAS) : NULL);
    onnx_set_integer(t->onnx, "transB", 1);
    return (struct value){y, true};
}

static struct value translate_batch_norm(struct translation *t)
{
    const char *x = input_as_image(t, 0), *weight = constant(t, NORM_WEIGHT),
               *bias = constant(t, NORM_BIAS), *mean = constant(t, NORM_MEAN),
               *variance = constant(t, NORM_VARIANCE);
    const char *y = EMIT(t, "BatchNormalization", x, weight, bias, mean, variance);
    onnx_set_real(t->onnx, "epsilon", (float)batch_norm_epsilon(&t->node->layer));
    return (struct value){y, false};
}

static struct value translate_max_pool(struct translation *t)
{
    const char *y = EMIT(t, "MaxPool", input_as_image(t, 0));
    set_pool(t);
    return (struct value){y, false};
}

static struct value translate_avg_pool(struct translation *t)
{
    const struct pool_config *config = t->node->layer.config;
    const bool global = pool_is_global(&t->node->layer);
    const char *y = EMIT(t, global ? "GlobalAveragePool" : "AveragePool", input_as_image(t, 0));
    if (!global) {
        set_pool(t);
        onnx_set_integer(t->onnx, "count_include_pad", config->count_include_pad);
    }
    return (struct value){y, false};
}

static struct value translate_relu(struct translation *t)
{
    return (struct value){EMIT(t, "Relu", input(t, 0).name), input(t, 0).is_matrix};
}

static struct value translate_sigmoid(struct translation *t)
{
    return (struct value){EMIT(t, "Sigmoid", input(t, 0).name), input(t, 0).is_matrix};
}

static struct value translate_silu(struct translation *t)
{
    const struct value sigmoid = translate_sigmoid(t);
    return (struct value){EMIT(t, "Mul", input(t, 0).name, sigmoid.name), sigmoid.is_matrix};
}

static const char *scalar(struct translation *t, double value)
{
    return onnx_filled(t->onnx, 0, &(int64_t){1}, (float)value);
}

/* An element-wise result, in its input's form. */
static struct value like_input(const struct translation *t, const char *name)
{
    return (struct value){name, input(t, 0).is_matrix};
}

static struct value translate_leaky_relu(struct translation *t)
{
    const char *y = EMIT(t, "LeakyRelu", input(t, 0).name);
    onnx_set_real(t->onnx, "alpha", (float)activation_of(&t->node->layer)->a);
    return like_input(t, y);
}

/* x (1 + odd) / 2, in the order that runtimes know as GELU and fuse. */
static struct value finish_gelu(struct translation *t, const char *odd)
{
    const char *doubled = EMIT(t, "Mul", input(t, 0).name, EMIT(t, "Add", odd, scalar(t, 1)));
    return like_input(t, EMIT(t, "Mul", doubled, scalar(t, 0.5)));
}

static struct value translate_gelu(struct translation *t)
{
    return finish_gelu(t, EMIT(t, "Erf", EMIT(t, "Div", input(t, 0).name, scalar(t, M_SQRT2))));
}

static struct value translate_gelu_tanh(struct translation *t)
{
    const char *x = input(t, 0).name, *square = EMIT(t, "Mul", x, x);
    const char *cubic = EMIT(t, "Mul", square, scalar(t, GELU_CUBIC));
    const char *factor = EMIT(t, "Add", cubic, scalar(t, GELU_LINEAR));
    return finish_gelu(t, EMIT(t, "Tanh", EMIT(t, "Mul", x, factor)));
}

static struct value translate_tanh(struct translation *t)
{
    return like_input(t, EMIT(t, "Tanh", input(t, 0).name));
}

static struct value translate_hard_swish(struct translation *t)
{
    const char *gate = EMIT(t, "HardSigmoid", input(t, 0).name);
    onnx_set_real(t->onnx, "alpha", 1.0F / 6);
    return like_input(t, EMIT(t, "Mul", input(t, 0).name, gate));
}

static struct value translate_clip(struct translation *t)
{
    const struct activation_config *config = activation_of(&t->node->layer);
    const char *min = scalar(t, config->a), *max = scalar(t, config->b);
    return like_input(t, EMIT(t, "Clip", input(t, 0).name, min, max));
}

static struct value translate_multiply(struct translation *t)
{
    const char *pair[2];
    const bool matrices = input_pair(t, pair);
    return (struct value){EMIT(t, "Mul", pair[0], pair[1]), matrices};
}

static const char *reshaped(struct translation *t, const char *x, int64_t c, int64_t h, int64_t w)
{
    return EMIT(t, "Reshape", x, onnx_integers(t->onnx, 4, (const int64_t[]){-1, c, h, w}));
}

static struct value with_affine(struct translation *t, const char *y)
{
    const int64_t dims[] = {t->node->layer.output.c, 1, 1};
    for (int i = 0; i < t->node->layer.parameter_count; i++)
        y = EMIT(t, i == GROUP_NORM_WEIGHT ? "Mul" : "Add", y,
                 shaped_constant(t, i, parameter_of(t, i)->name, 3, dims));
    return (struct value){y, false};
}

/* Opset 13 has only instance norm, so each group becomes one channel for it. */
static struct value translate_group_norm(struct translation *t)
{
    const struct group_norm_config *config = t->node->layer.config;
    const struct shape shape = t->node->layer.output;
    const char *groups =
        reshaped(t, input(t, 0).name, config->groups, shape.c / config->groups * shape.h, shape.w);
    const char *ones = onnx_filled(t->onnx, 1, &config->groups, 1),
               *zeros = onnx_filled(t->onnx, 1, &config->groups, 0);
    const char *y = EMIT(t, "InstanceNormalization", groups, ones, zeros);
    onnx_set_real(t->onnx, "epsilon", (float)config->epsilon);
    return with_affine(t, reshaped(t, y, shape.c, shape.h, shape.w));
}

static const char *mean_over_channels(struct translation *t, const char *x)
{
    const char *mean = EMIT(t, "ReduceMean", x);
    onnx_set_integers(t->onnx, "axes", 1, &(int64_t){1});
    return mean;
}

static struct value translate_layer_norm(struct translation *t)
{
    const struct group_norm_config *config = t->node->layer.config;
    const char *x = input_as_image(t, 0), *centred = EMIT(t, "Sub", x, mean_over_channels(t, x));
    const char *variance = mean_over_channels(t, EMIT(t, "Mul", centred, centred));
    const char *deviation = EMIT(t, "Sqrt", EMIT(t, "Add", variance, scalar(t, config->epsilon)));
    return with_affine(t, EMIT(t, "Div", centred, deviation));
}

/* Gathers rows, then columns. source(layer, axis, output) is an output's input. */
static struct value gathered(struct translation *t,
                             int64_t (*source)(const struct layer *, int, int64_t))
{
    const struct layer *layer = &t->node->layer;
    const char *y = input_as_image(t, 0), *name = NULL;
    for (int axis = 1; axis <= 2; axis++) {
        const int64_t count = shape_extent(layer->output, axis);
        int64_t *indices = onnx_new_integers(t->onnx, count, &name);
        for (int64_t i = 0; indices && i < count; i++)
            indices[i] = source(layer, axis, i);
        y = EMIT(t, "Gather", y, name);
        onnx_set_integer(t->onnx, "axis", 1 + axis);
    }
    return (struct value){y, false};
}

static int64_t nearest_source(const struct layer *layer, int axis, int64_t output)
{
    return resize_inputs_of(false, shape_extent(layer->inputs[0], axis),
                            shape_extent(layer->output, axis), output)
        .begin;
}

/* Runtimes round the nearest pixel in their own ways, so Resize picks it only where no rounding can
 * differ: at scales that are powers of two. */
static bool scales_exactly(int64_t in, int64_t out)
{
    return out % in == 0 && (out / in & (out / in - 1)) == 0;
}

static struct value translate_resize(struct translation *t)
{
    const struct resize_config *config = t->node->layer.config;
    const struct shape in = t->node->layer.inputs[0], out = t->node->layer.output;
    if (!config->linear && !(scales_exactly(in.h, out.h) && scales_exactly(in.w, out.w)))
        return gathered(t, nearest_source);
    const char *x = input_as_image(t, 0), *begin = onnx_integers(t->onnx, 1, &(int64_t){0}),
               *end = onnx_integers(t->onnx, 1, &(int64_t){2});
    const char *kept = EMIT(t, "Slice", EMIT(t, "Shape", x), begin, end);
    const char *sizes =
        EMIT(t, "Concat", kept, onnx_integers(t->onnx, 2, (const int64_t[]){out.h, out.w}));
    onnx_set_integer(t->onnx, "axis", 0);
    const char *y = EMIT(t, "Resize", x, "", "", sizes); /* by default, about the pixels' centres */
    onnx_set_text(t->onnx, "mode", config->linear ? "linear" : "nearest");
    return (struct value){y, false};
}

static int64_t padded_source(const struct layer *layer, int axis, int64_t output)
{
    return pad_source(layer->config, layer->inputs[0], axis, output);
}

static struct value translate_pad(struct translation *t)
{
    const struct pad_config *pad = t->node->layer.config;
    if (pad->mode == RONDO_PAD_CIRCULAR) /* Pad wraps only from opset 19 */
        return gathered(t, padded_source);
    const int64_t pads[] = {0, 0, pad->before[1], pad->before[2],
                            0, 0, pad->after[1],  pad->after[2]};
    const char *x = input_as_image(t, 0), *y = EMIT(t, "Pad", x, onnx_integers(t->onnx, 8, pads));
    onnx_set_text(t->onnx, "mode", pad->mode == RONDO_PAD_REFLECT ? "reflect" : "constant");
    return (struct value){y, false};
}

static struct value translate_add(struct translation *t)
{
    const char *pair[2];
    const bool matrices = input_pair(t, pair);
    return (struct value){EMIT(t, "Add", pair[0], pair[1]), matrices};
}

static struct value translate_concatenate(struct translation *t)
{
    const char *pair[2];
    const bool matrices = input_pair(t, pair);
    const char *y = EMIT(t, "Concat", pair[0], pair[1]);
    onnx_set_integer(t->onnx, "axis", 1);
    return (struct value){y, matrices};
}

static struct value translate_mse(struct translation *t)
{
    const char *pair[2];
    const bool matrices = input_pair(t, pair);
    const char *errors = as_matrix(t, (struct value){EMIT(t, "Sub", pair[0], pair[1]), matrices});
    const char *y = EMIT(t, "ReduceMean", EMIT(t, "Mul", errors, errors));
    onnx_set_integers(t->onnx, "axes", 1, &(int64_t){1});
    return (struct value){y, true};
}

static struct value translate_flatten(struct translation *t)
{
    return (struct value){as_matrix(t, input(t, 0)), true};
}

static struct value pass_through(struct translation *t)
{
    return input(t, 0);
}

static const struct {
    const struct layer_type *type;
    struct value (*translate)(struct translation *t);
} translators[] = {
    {&add_layer, translate_add},
    {&avg_pool_layer, translate_avg_pool},
    {&batch_norm_layer, translate_batch_norm},
    {&broadcast_add_layer, translate_add},
    {&clip_layer, translate_clip},
    {&concatenate_layer, translate_concatenate},
    {&conv_layer, translate_conv},
    {&convert_layer, pass_through},
    {&dropout_layer, pass_through},
    {&elementwise_loss_layers[LOSS_mse], translate_mse},
    {&flatten_layer, translate_flatten},
    {&gelu_layer, translate_gelu},
    {&gelu_tanh_layer, translate_gelu_tanh},
    {&global_avg_pool_layer, translate_avg_pool},
    {&group_norm_layer, translate_group_norm},
    {&hard_swish_layer, translate_hard_swish},
    {&instance_norm_layer, translate_group_norm},
    {&layer_norm_layer, translate_layer_norm},
    {&leaky_relu_layer, translate_leaky_relu},
    {&linear_layer, translate_linear},
    {&max_pool_layer, translate_max_pool},
    {&multiply_layer, translate_multiply},
    {&normalize_layer, translate_normalize},
    {&pad_layer, translate_pad},
    {&relu_layer, translate_relu},
    {&resize_layer, translate_resize},
    {&sigmoid_layer, translate_sigmoid},
    {&silu_layer, translate_silu},
    {&tanh_layer, translate_tanh},
};

static rondo_status check_finite(const struct translation *t)
{
    for (int i = 0; i < t->node->layer.parameter_count; i++) {
        const struct parameter *parameter = parameter_of(t, i);
        const int64_t count =
            parameter->spec.role == PARAMETER_COUNTER ? 0 : parameter_elements(&parameter->spec);
        for (int64_t j = 0; j < count; j++) {
            if (!isfinite(t->host[parameter->offset + j]))
                return FAIL(RONDO_ERROR_DIVERGED, "%s is not finite, so the model was not exported",
                            parameter->name);
        }
    }
    return RONDO_OK;
}

static rondo_status translate_node(struct translation *t, struct value *value)
{
    const struct layer *layer = &t->node->layer;
    TRY(check_finite(t));
    if (layer->output.d > 1)
        return REFUSE("the %s layer %s makes a volume, which an export cannot hold; run the model "
                      "with rondo_predictor_run",
                      layer->type->name, layer->name);
    for (int i = 0; i < COUNT_OF(translators); i++) {
        if (translators[i].type == layer->type) {
            *value = translators[i].translate(t);
            return RONDO_OK;
        }
    }
    return REFUSE(
        "ONNX has no operator for the %s layer %s; build it from rondo's own layers, or run "
        "the model with rondo_predictor_run",
        layer->type->name, layer->name);
}

static const char *column_constant(struct translation *t, const char *name, const float *values)
{
    const int64_t columns = t->model->info.classes;
    float *elements = onnx_floats(t->onnx, name, 1, &columns);
    if (elements)
        memcpy(elements, values, (size_t)columns * sizeof *values);
    return name;
}

/* A regression's outputs go back to the targets' units. */
static void translate_output(struct translation *t, const char *outputs)
{
    const rondo_model_info *info = &t->model->info;
    if (info->target_mean) {
        const char *scaled =
            EMIT(t, "Mul", outputs, column_constant(t, "target_std", info->target_std));
        EMIT(t, "Add", scaled, column_constant(t, "target_mean", info->target_mean));
    }
    onnx_output(t->onnx, output_name(info), info->classes);
}

static rondo_status translate(struct translation *t, json_t *description)
{
    const rondo_model_info *info = &t->model->info;
    const rondo_value logits = model_logits(t->model);
    if (!description)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for the model's description");
    TRY(parameters_download(&t->model->parameters, &t->host));
    TRY(ALLOCATE(&t->values, logits + 1));
    TRY(onnx_create(info->name, &t->onnx));
    const char *key = NULL;
    json_t *text = NULL;
    json_object_foreach(description, key, text)
        onnx_property(t->onnx, key, json_string_value(text));

    t->values[0].name = "images";
    onnx_input(t->onnx, "images", 3, (const int64_t[]){info->channels, info->height, info->width});
    for (rondo_value value = 1; value <= logits; value++) {
        t->node = &t->model->graph->nodes[value];
        TRY(translate_node(t, &t->values[value]));
    }
    translate_output(t, as_matrix(t, t->values[logits]));
    return RONDO_OK;
}

static rondo_status export_here(const rondo_model *model, const char *path)
{
    TRY(file_check_writable(path));
    struct translation translation = {.model = model};
    json_auto_t *description = weights_describe(&model->info);
    rondo_status status = translate(&translation, description);
    if (status == RONDO_OK)
        status = onnx_write(translation.onnx, path);
    onnx_destroy(translation.onnx);
    free(translation.values);
    free(translation.host);
    return status;
}

rondo_status rondo_model_export(rondo_model *model, const char *path)
{
    REQUIRE(model);
    REQUIRE(path);
    return context_agree(model->context,
                         context_is_root(model->context) ? export_here(model, path) : RONDO_OK);
}
