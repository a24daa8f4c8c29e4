#include "engine/program/parameters.h"

#include "core/random.h"
#include "layers/conv/conv.h"
#include "optim/kernels.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

static rondo_status describe_item(const struct node *node, int index, struct parameter *item)
{
    const struct given_tensor given =
        node->tensors ? node->tensors[index] : (struct given_tensor){0};
    item->spec = node->layer.parameters[index];
    item->frozen = item->fixed = given.fixed;
    item->transposed = given.transposed;
    item->rank = given.reshaped ? given.rank : item->spec.rank;
    memcpy(item->dims, given.reshaped ? given.dims : item->spec.dims, sizeof item->dims);
    return given.name ? format_text(&item->name, "%s", given.name)
                      : format_text(&item->name, "%s.%s", node->layer.name, item->spec.name);
}

static rondo_status list_items(const rondo_graph *graph, struct parameters *parameters)
{
    TRY(ALLOCATE(&parameters->items, graph->parameter_count));
    for (int node = 0; node < graph->node_count; node++) {
        const struct layer *layer = &graph->nodes[node].layer;
        for (int i = 0; i < layer->parameter_count; i++) {
            struct parameter *item = &parameters->items[parameters->item_count++];
            TRY(describe_item(&graph->nodes[node], i, item));
            for (const struct parameter *other = parameters->items; other < item; other++) {
                if (parameter_is_saved(item) && strcmp(other->name, item->name) == 0)
                    return REFUSE("two parameters are named %s", item->name);
            }
        }
    }
    return RONDO_OK;
}

static void lay_out(struct parameters *parameters)
{
    int64_t offset = 0;
    for (enum parameter_role role = 0; role < PARAMETER_COUNTER; role++) {
        for (int i = parameters->item_count - 1; i >= 0; i--) {
            struct parameter *item = &parameters->items[i];
            if (item->spec.role != role)
                continue;
            item->offset = offset;
            offset += round_up(parameter_elements(&item->spec), TENSOR_ALIGNMENT / sizeof(float));
        }
        if (role == PARAMETER_ACCUMULATOR) {
            parameters->status_flags = offset;
            offset += STATUS_FLAG_FLOATS;
        }
        parameters->region[role + 1] = offset;
    }
}

rondo_status parameters_create(const rondo_context *context, const rondo_graph *graph,
                               struct parameters *parameters)
{
    struct device *device = context->device;
    *parameters = (struct parameters){.device = device};
    TRY(list_items(graph, parameters));
    lay_out(parameters);

    /* The values, the gradients, and a third copy: the optimiser's, or the one that is being
     * loaded. */
    const int64_t bytes = parameters_floats(parameters) * (int64_t)sizeof(float);
    int64_t available = 0;
    TRY(context_available_bytes(context, &available));
    if (bytes > available / 3)
        return FAIL(
            RONDO_ERROR_MEMORY,
            "the model is too large for memory: its weights and their gradients need %s, but %s "
            "has %s free for this rank; choose a smaller --model, or check the number of classes",
            format_bytes(3 * bytes).text, device->name, format_bytes(available).text);
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, (void **)&parameters->values));
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, (void **)&parameters->gradients));
    if (device->activations == DTYPE_BF16)
        TRY(DEVICE_ALLOCATE(device, &parameters->bf16_copy, parameters_trained_floats(parameters)));
    return device->ops->zero(device, STREAM_COMPUTE, parameters->gradients, bytes);
}

rondo_status parameters_round(struct parameters *parameters)
{
    if (!parameters->bf16_copy || parameters->bf16_version == parameters->version)
        return RONDO_OK;
    const struct optimizer_kernels *kernels = device_find_kernels(parameters->device, "optimizer");
    TRY(kernels->round(parameters->device, parameters->values, parameters->bf16_copy,
                       parameters_trained_floats(parameters)));
    parameters->bf16_version = parameters->version;
    return RONDO_OK;
}

rondo_status parameters_zero_gradients(const struct parameters *parameters,
                                       enum parameter_role first)
{
    struct device *device = parameters->device;
    const int64_t begin = parameters->region[first], end = parameters->region[PARAMETER_CONSTANT];
    return device->ops->zero(device, STREAM_COMPUTE, parameters->gradients + begin,
                             (end - begin) * (int64_t)sizeof(float));
}

void parameters_destroy(struct parameters *parameters)
{
    struct device *device = parameters->device;
    if (!device)
        return;
    for (int i = 0; i < parameters->item_count; i++)
        free(parameters->items[i].name);
    free(parameters->items);
    device->ops->release(device, MEMORY_DEVICE, parameters->values);
    device->ops->release(device, MEMORY_DEVICE, parameters->bf16_copy);
    if (!parameters->gradients_leaked)
        device->ops->release(device, MEMORY_DEVICE, parameters->gradients);
}

bool parameter_is_saved(const struct parameter *parameter)
{
    return parameter->spec.role != PARAMETER_ACCUMULATOR &&
           parameter->spec.role != PARAMETER_CONSTANT;
}

int64_t parameter_position(const struct parameter *parameter, int64_t index)
{
    const int64_t taps = parameter->spec.taps;
    if (parameter->transposed)
        index = index % parameter->dims[1] * parameter->dims[0] + index / parameter->dims[1];
    if (taps <= 1)
        return parameter->offset + index;
    const int64_t row = parameter_elements(&parameter->spec) / parameter->spec.dims[0],
                  within = index % row;
    const int64_t depth = parameter->spec.rank == 5 ? parameter->spec.dims[2] : 1;
    const int64_t tap = conv_stored_tap(within % taps, taps, depth);
    return parameter->offset + index - within + tap * (row / taps) + within / taps;
}

void parameter_initialize(const struct parameter *parameter, uint64_t seed, float *host)
{
    const struct parameter_spec *spec = &parameter->spec;
    if (spec->role == PARAMETER_COUNTER)
        return;
    struct random random = random_stream(seed, RANDOM_WEIGHTS, random_key(parameter->name), 0);
    const int64_t count = parameter_elements(spec);
    for (int64_t i = 0; i < count; i++) {
        const double unit = spec->init == INIT_NORMAL    ? random_normal(&random)
                            : spec->init == INIT_UNIFORM ? 2 * random_uniform(&random) - 1
                                                         : 1;
        host[parameter->offset + i] = (float)(unit * spec->init_scale);
    }
}

void parameters_take_given(const struct parameters *parameters, const rondo_graph *graph,
                           float *host)
{
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; node->tensors && i < node->layer.parameter_count; i++) {
            const struct parameter *item = &parameters->items[node->first_parameter + i];
            const float *values = node->tensors[i].values;
            const int64_t count = values ? parameter_elements(&item->spec) : 0;
            for (int64_t j = 0; j < count; j++)
                host[parameter_position(item, j)] = values[j];
        }
    }
}

rondo_status parameters_upload(struct parameters *parameters, const float *host)
{
    parameters->version++;
    return device_copy_now(parameters->device, parameters->values, host,
                           parameters_floats(parameters) * (int64_t)sizeof *host);
}

rondo_status parameters_broadcast(const rondo_context *context, rondo_status status, float *host,
                                  struct parameters *parameters)
{
    status = context_agree(context, status);
    if (status == RONDO_OK)
        status = group_broadcast(context->group, host,
                                 parameters_floats(parameters) * (int64_t)sizeof *host, 0);
    if (status == RONDO_OK)
        status = parameters_upload(parameters, host);
    free(host);
    return status;
}

rondo_status parameters_download(const struct parameters *parameters, float **host)
{
    TRY(ALLOCATE(host, parameters_floats(parameters)));
    return device_copy_now(parameters->device, *host, parameters->values,
                           parameters_floats(parameters) * (int64_t)sizeof **host);
}
