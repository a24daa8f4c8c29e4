#include "layers/layer.h"

#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Far past any memory, and low enough that sums of thousands of such sizes fit in 64 bits. */
static const double MAX_ELEMENTS = 0x1p46;

rondo_status layer_name_in_error(const struct layer *layer, rondo_status status)
{
    if (status == RONDO_OK)
        return status;
    return rondo_fail(status, "%s layer%s%s: %s", layer->type->name, layer->name[0] ? " " : "",
                      layer->name, rondo_error_message());
}

rondo_status layer_init(struct layer *layer, const struct layer_type *type, const void *config)
{
    *layer = (struct layer){.type = type, .name = "", .activations = DTYPE_F32};
    if (type->config_bytes == 0)
        return RONDO_OK;
    TRY(allocate_zeroed(&layer->config, 1, type->config_bytes));
    if (config)
        memcpy(layer->config, config, type->config_bytes);
    return RONDO_OK;
}

static rondo_status check_size(const int64_t *dims, int rank)
{
    double elements = 1;
    for (int i = 0; i < rank; i++)
        elements *= (double)dims[i];
    if (elements > MAX_ELEMENTS)
        return FAIL(RONDO_ERROR_MEMORY, "a tensor of %.3g elements is too large for any memory",
                    elements);
    return RONDO_OK;
}

rondo_status layer_check_size(struct shape shape)
{
    return check_size((const int64_t[]){shape.n, shape.d, shape.h, shape.w, shape.c}, 5);
}

static rondo_status describe(struct layer *layer)
{
    layer->parameter_count = 0;
    for (int i = 0; i < layer->input_count; i++)
        TRY(layer_check_size(layer->inputs[i]));
    TRY(layer->type->describe(layer));
    for (int i = 0; i < layer->parameter_count; i++)
        TRY(check_size(layer->parameters[i].dims, layer->parameters[i].rank));
    return layer_check_size(layer->output);
}

rondo_status layer_describe(struct layer *layer)
{
    return layer_name_in_error(layer, describe(layer));
}

static rondo_status prepare(struct layer *layer)
{
    if (!layer->kernels)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "there is no kernel for %s", layer->device->name);
    return layer->kernels->prepare ? layer->kernels->prepare(layer) : RONDO_OK;
}

rondo_status layer_prepare(struct layer *layer, struct device *device)
{
    layer->device = device;
    const struct layer_type *type = layer->type;
    layer->kernels =
        type->own_kernels ? type->own_kernels : device_find_kernels(device, type->kernels);
    return layer_name_in_error(layer, prepare(layer));
}

void layer_destroy(struct layer *layer)
{
    if (layer->plan && layer->kernels->release)
        layer->kernels->release(layer);
    free(layer->plan);
    free(layer->config);
    *layer = (struct layer){0};
}

struct sample_text format_sample(struct shape shape)
{
    struct sample_text result;
    const int used =
        shape.d == 1 ? 0 : snprintf(result.text, sizeof result.text, "%" PRId64 "x", shape.d);
    snprintf(result.text + used, sizeof result.text - (size_t)used,
             "%" PRId64 "x%" PRId64 "x%" PRId64, shape.h, shape.w, shape.c);
    return result;
}

rondo_status layer_check_inputs_alike(const struct layer *layer)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1];
    if (!shape_same_extents(a, b) || a.c != b.c)
        return REFUSE("its inputs differ in shape: %s and %s", format_sample(a).text,
                      format_sample(b).text);
    return RONDO_OK;
}

rondo_status layer_require_image(struct shape input)
{
    return input.d == 1 ? RONDO_OK
                        : REFUSE("it takes a depth of 1 only, but its input is a volume of %s",
                                 format_sample(input).text);
}

void layer_declare(struct layer *layer, struct parameter_spec spec)
{
    layer->parameters[layer->parameter_count++] = spec;
}

struct parameter_spec vector_parameter(const char *name, enum parameter_role role, int64_t length,
                                       double value)
{
    return (struct parameter_spec){
        .name = name, .role = role, .rank = 1, .dims = {length}, .init_scale = value};
}
