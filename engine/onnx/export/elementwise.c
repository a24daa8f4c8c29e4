/* The layers that treat each pixel by itself. */
#include "engine/onnx/export/translation.h"
#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/broadcast/broadcast.h"
#include "layers/concatenate/concatenate.h"
#include "layers/convert/convert.h"
#include "layers/dropout/dropout.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/normalize/normalize.h"
#include "layers/per_channel/per_channel.h"

#include <math.h>

static struct tensor like_input(const struct translation *t, const char *name)
{
    return (struct tensor){name, input_of(t, 0).dimensions};
}

static struct tensor pass_through(struct translation *t)
{
    return input_of(t, 0);
}

/* x (1 + odd) / 2, in the order that runtimes know as GELU and fuse. */
static const char *finish_gelu(struct translation *t, const char *x, const char *odd)
{
    const char *doubled = EMIT(t, "Mul", x, EMIT(t, "Add", odd, scalar(t, 1)));
    return EMIT(t, "Mul", doubled, scalar(t, 0.5));
}

static const char *gelu_by_tanh(struct translation *t, const char *x)
{
    const char *square = EMIT(t, "Mul", x, x);
    const char *cubic = EMIT(t, "Mul", square, scalar(t, GELU_CUBIC));
    const char *factor = EMIT(t, "Add", cubic, scalar(t, GELU_LINEAR));
    return finish_gelu(t, x, EMIT(t, "Tanh", EMIT(t, "Mul", x, factor)));
}

/* `second` names the attribute after alpha, or is NULL. */
static const char *with_alpha(struct translation *t, const char *operation, const char *x, double a,
                              const char *second, double b)
{
    const char *y = EMIT(t, operation, x);
    onnx_set_real(t->onnx, "alpha", (float)a);
    if (second)
        onnx_set_real(t->onnx, second, (float)b);
    return y;
}

static const char *affine(struct translation *t, const char *x, double a, double b)
{
    x = a == 1 ? x : EMIT(t, "Mul", x, scalar(t, a));
    return b == 0 ? x : EMIT(t, "Add", x, scalar(t, b));
}

static const char *activation(struct translation *t, const char *x)
{
    static const char *const plain[] = {
        [ACTIVATION_relu] = "Relu", [ACTIVATION_sigmoid] = "Sigmoid",
        [ACTIVATION_tanh] = "Tanh", [ACTIVATION_softplus] = "Softplus",
        [ACTIVATION_abs] = "Abs",   [ACTIVATION_erf] = "Erf",
        [ACTIVATION_exp] = "Exp",   [ACTIVATION_log] = "Log",
        [ACTIVATION_sqrt] = "Sqrt", [ACTIVATION_reciprocal] = "Reciprocal",
    };
    const struct activation_config *config = activation_of(&t->node->layer);
    const double a = config->a, b = config->b;
    switch (config->kind) {
    case ACTIVATION_silu:
        return EMIT(t, "Mul", x, EMIT(t, "Sigmoid", x));
    case ACTIVATION_leaky_relu:
        return with_alpha(t, "LeakyRelu", x, a, NULL, 0);
    case ACTIVATION_gelu:
        return finish_gelu(t, x, EMIT(t, "Erf", EMIT(t, "Div", x, scalar(t, M_SQRT2))));
    case ACTIVATION_gelu_tanh:
        return gelu_by_tanh(t, x);
    case ACTIVATION_hard_swish:
        return EMIT(t, "Mul", x, with_alpha(t, "HardSigmoid", x, 1.0 / 6, NULL, 0));
    case ACTIVATION_hard_sigmoid:
        return with_alpha(t, "HardSigmoid", x, a, "beta", b);
    case ACTIVATION_clip: {
        const char *low = scalar(t, a);
        return EMIT(t, "Clip", x, low, scalar(t, b));
    }
    case ACTIVATION_affine:
        return affine(t, x, a, b);
    case ACTIVATION_mish:
        return EMIT(t, "Mul", x, EMIT(t, "Tanh", EMIT(t, "Softplus", x)));
    case ACTIVATION_elu:
        return with_alpha(t, b == 1 ? "Elu" : "Selu", x, a, b == 1 ? NULL : "gamma", b);
    case ACTIVATION_power:
        return EMIT(t, "Pow", x, scalar(t, a));
    default:
        return EMIT(t, plain[config->kind], x);
    }
}

static struct tensor translate_activation(struct translation *t)
{
    return like_input(t, activation(t, input_of(t, 0).name));
}

static struct tensor translate_per_channel(struct translation *t)
{
    static const char *const operations[] = {
        [PER_CHANNEL_scale] = "Mul", [PER_CHANNEL_shift] = "Add", [PER_CHANNEL_prelu] = "PRelu"};
    const struct tensor x = input_of(t, 0);
    return like_input(t, EMIT(t, operations[per_channel_of(&t->node->layer).kind], x.name,
                              channel_constant(t, 0, x.dimensions)));
}

static struct tensor translate_normalize(struct translation *t)
{
    const struct tensor x = input_of(t, 0);
    const int64_t dims[] = {1, t->node->layer.output.c, 1, 1, 1};
    const char *centred =
        EMIT(t, "Sub", x.name, parameter_constant_as(t, NORMALIZE_MEAN, 2 + x.dimensions, dims));
    return like_input(t, EMIT(t, "Div", centred,
                              parameter_constant_as(t, NORMALIZE_STD, 2 + x.dimensions, dims)));
}

static struct tensor translate_batch_norm(struct translation *t)
{
    const char *tensors[4];
    for (int i = NORM_WEIGHT; i <= NORM_VARIANCE; i++)
        tensors[i] = parameter_constant(t, i);
    const struct layer *layer = &t->node->layer;
    const char *y = EMIT(t, "BatchNormalization", input_of(t, 0).name, tensors[0], tensors[1],
                         tensors[2], tensors[3]);
    onnx_set_real(t->onnx, "epsilon", (float)batch_norm_epsilon(layer));
    onnx_set_real(t->onnx, "momentum", (float)(1 - layer->parameters[NORM_MEAN].momentum));
    return like_input(t, y);
}

/* Gives all inputs the axes of the one with the most. */
static struct tensor combine(struct translation *t, const char *operation)
{
    const char *inputs[LAYER_MAX_INPUTS + 1] = {NULL};
    int dimensions = 0;
    for (int i = 0; i < t->node->layer.input_count; i++)
        dimensions = (int)max64(dimensions, input_of(t, i).dimensions);
    for (int i = 0; i < t->node->layer.input_count; i++)
        inputs[i] = input_as(t, i, dimensions);
    return (struct tensor){onnx_node(t->onnx, t->node->layer.name, operation, inputs), dimensions};
}

static struct tensor translate_add(struct translation *t)
{
    return combine(t, "Add");
}

static struct tensor translate_multiply(struct translation *t)
{
    return combine(t, "Mul");
}

static struct tensor translate_concatenate(struct translation *t)
{
    const struct tensor y = combine(t, "Concat");
    onnx_set_integer(t->onnx, "axis", 1);
    return y;
}

static struct tensor translate_mse(struct translation *t)
{
    const char *errors = EMIT(t, "Flatten", combine(t, "Sub").name);
    const char *y = EMIT(t, "ReduceMean", EMIT(t, "Mul", errors, errors));
    onnx_set_integers(t->onnx, "axes", 1, &(int64_t){1});
    return (struct tensor){y, 0};
}

#define ACTIVATION_ROW(name, ...) {&name##_layer, translate_activation},
#define PER_CHANNEL_ROW(name, ...) {&name##_layer, translate_per_channel},

// clang-format off
const struct translator elementwise_translators[] = {
    FOR_EACH_ACTIVATION(ACTIVATION_ROW)
    FOR_EACH_PER_CHANNEL(PER_CHANNEL_ROW)
    {&add_layer, translate_add},
    {&batch_norm_layer, translate_batch_norm},
    {&broadcast_add_layer, translate_add},
    {&concatenate_layer, translate_concatenate},
    {&convert_layer, pass_through},
    {&dropout_layer, pass_through},
    {&elementwise_loss_layers[LOSS_mse], translate_mse},
    {&multiply_layer, translate_multiply},
    {&normalize_layer, translate_normalize},
    {NULL, NULL},
};
// clang-format on
