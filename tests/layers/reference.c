#include "tests/layers/reference.h"

#include "core/random.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/masked_loss/masked_loss.h"
#include "layers/segmentation_loss/segmentation_loss.h"
#include "tests/support/test.h"
#include "util/memory.h"

#include <stdlib.h>

bool operands_fit_bf16;

static bool is_real(enum dtype type)
{
    return type == DTYPE_F32 || type == DTYPE_BF16;
}

bool layer_has_backward(const struct layer *layer)
{
    return layer->training && layer->type->reference_backward;
}

void case_layer(const struct layer_case *row, enum dtype activations, struct usage usage,
                struct layer *layer)
{
    ck_ok(layer_init(layer, row->type, row->config));
    layer->name = row->name;
    layer->training = !row->inference;
    layer->activations = activations;
    layer->stats_wanted = usage.stats && layer->training;
    const enum dtype pixels = row->bytes ? DTYPE_U8 : DTYPE_F32;
    const enum dtype type = row->type->reference_backward ? layer_input_type(layer) : pixels;
    layer->inputs[0] = (struct shape){type,         row->input.n, row->depth ? row->depth : 1,
                                      row->input.h, row->input.w, row->input.c};
    layer->inputs[1] = layer->inputs[0];
    layer->input_count = 1;
    ck_ok(layer_describe(layer));

    if (row->type == &cross_entropy_layer || row->type == &segmentation_loss_layer) {
        layer->inputs[layer->input_count].type = DTYPE_I32;
        layer->inputs[layer->input_count++].c = 1;
    } else if (row->type == &masked_loss_layer)
        layer->inputs[layer->input_count++].type = DTYPE_F32;
    else if (row->second_input)
        layer->inputs[layer->input_count++] = layer->output;
    else if (row->second_channels)
        layer->inputs[layer->input_count++].c = row->second_channels;
    else if (row->second.c)
        layer->inputs[layer->input_count++] = (struct shape){
            type, row->input.n, row->second.d, row->second.h, row->second.w, row->second.c};
    for (int i = 0; i < row->repeats; i++, layer->input_count++)
        layer->inputs[layer->input_count] = layer->inputs[layer->input_count - 1];
    for (int i = 0; i < layer->input_count; i++)
        layer->needs_gradient[i] = layer_has_backward(layer) && is_real(layer->inputs[i].type);
    layer->needs_gradient[1] &= row->type != &masked_loss_layer;
    if (usage.first_layer && layer->parameter_count > 0 &&
        layer->parameters[0].role == PARAMETER_TRAINED)
        layer->needs_gradient[0] = false;
    ck_ok(layer_describe(layer));
}

static struct operand operand_normal(struct random *random, enum dtype type, int64_t count,
                                     double mean, double spread)
{
    struct operand operand = {type, count, NULL};
    ck_ok(ALLOCATE(&operand.values, count));
    for (int64_t i = 0; i < count; i++) {
        const float value = (float)(mean + spread * random_normal(random));
        operand.values[i] =
            type == DTYPE_BF16 || operands_fit_bf16 ? bf16_to_float(bf16_from_float(value)) : value;
    }
    return operand;
}

static struct operand make_input(const struct layer_case *row, struct random *random,
                                 struct shape shape, int64_t batch)
{
    struct operand input = operand_normal(random, shape.type, batch * shape_sample_elements(shape),
                                          row->offset, row->spread > 0 ? row->spread : 1);
    for (int64_t i = 0; i < input.count; i++) {
        if (!is_real(shape.type))
            input.values[i] =
                (double)random_below(random, shape.type == DTYPE_U8 ? 256 : row->input.c);
        else if (row->ties)
            input.values[i] = round(input.values[i]);
    }
    return input;
}

/* Makes every fifth target unknown, and those of bce probabilities. */
static void shape_targets(const struct layer *layer, struct operand *targets)
{
    const bool masked = layer->type == &masked_loss_layer;
    for (int64_t i = 0; i < targets->count; i++) {
        if (masked && ((const struct masked_loss_config *)layer->config)->loss == LOSS_bce)
            targets->values[i] = fmin(1, fabs(targets->values[i]));
        if (i % 5 == 3 && (masked || layer->type == &segmentation_loss_layer))
            targets->values[i] = masked ? NAN : -1;
    }
}

/* Drawn in the activations' type, so that a kernel's bf16 copy of its weights is exact. */
static struct operand make_parameter(struct random *random, const struct layer *layer,
                                     const struct parameter_spec *spec)
{
    const bool constant = spec->init == INIT_CONSTANT;
    struct operand parameter =
        operand_normal(random, layer->activations, parameter_elements(spec),
                       constant ? spec->init_scale : 0, constant ? 0.2 : spec->init_scale);
    parameter.type = DTYPE_F32;
    return parameter;
}

struct operands operands_make(const struct layer_case *row, const struct layer *layer,
                              struct usage usage)
{
    struct random random = random_stream(1, RANDOM_SYNTHETIC, 0, 0);
    struct operands made = {.batch = row->input.n - (usage.short_batch && row->input.n > 1)};
    for (int i = 0; i < layer->input_count; i++) {
        made.inputs[i] = make_input(row, &random, layer->inputs[i], made.batch);
        if (layer->needs_gradient[i])
            made.input_gradients[i] =
                operand_normal(&random, made.inputs[i].type, made.inputs[i].count, 0, 1);
    }
    shape_targets(layer, &made.inputs[1]);
    for (int i = 0; i < layer->parameter_count; i++) {
        if (layer->parameters[i].role == PARAMETER_COUNTER)
            continue;
        made.parameters[i] = make_parameter(&random, layer, &layer->parameters[i]);
        made.sums[i] = operand_normal(&random, DTYPE_F32, made.parameters[i].count, 0, 1);
    }
    const int64_t outputs = made.batch * shape_sample_elements(layer->output);
    made.output = operand_normal(&random, layer->output.type, outputs, 0, 1);
    made.output_gradient = operand_normal(&random, layer->output.type, outputs, 0, 1);
    return made;
}

void operands_free(struct operands *operands)
{
    for (int i = 0; i < LAYER_MAX_INPUTS; i++) {
        free(operands->inputs[i].values);
        free(operands->input_gradients[i].values);
    }
    for (int i = 0; i < LAYER_MAX_PARAMETERS; i++) {
        free(operands->parameters[i].values);
        free(operands->sums[i].values);
    }
    free(operands->output.values);
    free(operands->output_gradient.values);
}

void *operand_encode(const struct operand *operand)
{
    void *array = NULL;
    ck_ok(allocate_zeroed(&array, operand->count, (size_t)dtype_bytes(operand->type)));
    for (int64_t i = 0; i < operand->count; i++) {
        const double value = operand->values[i];
        if (operand->type == DTYPE_F32)
            ((float *)array)[i] = (float)value;
        else if (operand->type == DTYPE_BF16)
            ((uint16_t *)array)[i] = bf16_from_float((float)value);
        else if (operand->type == DTYPE_U8)
            ((uint8_t *)array)[i] = (uint8_t)value;
        else
            ((int32_t *)array)[i] = (int32_t)value;
    }
    return array;
}

void reference_run(const struct layer *layer, struct usage usage, bool backward,
                   struct operands *operands)
{
    struct layer_call call = {.batch = operands->batch, .output = operands->output.values};
    void *integers[LAYER_MAX_INPUTS] = {NULL};
    for (int i = 0; i < layer->input_count; i++) {
        const struct operand *input = &operands->inputs[i];
        integers[i] = is_real(input->type) ? NULL : operand_encode(input);
        call.inputs[i] = integers[i] ? integers[i] : input->values;
    }
    for (int i = 0; i < layer->parameter_count; i++) {
        call.parameters[i] = operands->parameters[i].values;
        call.gradients[i] = operands->sums[i].values;
    }
    ck_ok(allocate_zeroed(&call.saved, layer->saved_bytes, 1));
    ck_ok(layer->type->reference_forward(layer, &call));
    if (backward) {
        call.output_gradient = operands->output_gradient.values;
        for (int i = 0; i < layer->input_count; i++) {
            call.input_gradients[i] = operands->input_gradients[i].values;
            call.accumulate[i] = usage.accumulate;
        }
        ck_ok(layer->type->reference_backward(layer, &call));
    }
    free(call.saved);
    for (int i = 0; i < LAYER_MAX_INPUTS; i++)
        free(integers[i]);
}

struct operand operand_stats(const struct operand *tensor, int64_t channels)
{
    struct operand stats = {DTYPE_F32, 2 * channels, NULL};
    ck_ok(ALLOCATE(&stats.values, stats.count));
    double *mean = stats.values, *variance = mean + channels;
    const double share = (double)channels / (double)tensor->count;
    for (int64_t i = 0; i < tensor->count; i++)
        mean[i % channels] += share * tensor->values[i];
    for (int64_t i = 0; i < tensor->count; i++)
        variance[i % channels] += share * pow(tensor->values[i] - mean[i % channels], 2);
    return stats;
}
