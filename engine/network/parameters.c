/* A network's parameters: their first values, reading and setting them by name, and files. */
#include "core/parallel.h"
#include "core/scoped.h"
#include "engine/context/stream_interop.h"
#include "engine/graph/stored.h"
#include "engine/network/network.h"
#include "engine/onnx/onnx.h"
#include "engine/weights/state_dict.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_listed(const struct parameter *item)
{
    return item->spec.role == PARAMETER_TRAINED || item->spec.role == PARAMETER_STATISTIC;
}

rondo_status network_list_parameters(rondo_network *network)
{
    const struct parameters *parameters = &network->parameters;
    TRY(ALLOCATE(&network->listed, parameters->item_count));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        if (is_listed(item))
            network->listed[network->listed_count++] = (rondo_parameter_info){
                item->name, item->rank, item->dims, parameter_elements(&item->spec),
                item->spec.role == PARAMETER_TRAINED && !item->fixed};
    }
    return RONDO_OK;
}

const rondo_parameter_info *rondo_network_parameter(const rondo_network *network, int index)
{
    return network && index >= 0 && index < network->listed_count ? &network->listed[index] : NULL;
}

rondo_status network_initialize(rondo_network *network)
{
    struct parameters *parameters = &network->parameters;
    float *host = NULL;
    const rondo_status status = ALLOCATE(&host, parameters_floats(parameters));
    if (status == RONDO_OK && context_is_root(network->context)) {
        PARALLEL_FOR_DYNAMIC(parameters->device->threads)
        for (int i = 0; i < parameters->item_count; i++)
            parameter_initialize(&parameters->items[i], network->options.seed, host);
        parameters_take_given(parameters, network->graph, host);
    }
    graph_drop_values(network->graph);
    return parameters_broadcast(network->context, status, host, parameters);
}

/* Which numbers a call copies. */
struct selection {
    struct parameter item; /* with its offset 0 */
    float *stored;         /* on the device, in the kernels' layout */
};

static rondo_status select_numbers(const rondo_network *network, const char *name, bool gradient,
                                   int64_t count, struct selection *selection)
{
    const struct parameters *parameters = &network->parameters;
    const struct parameter *item = parameters->items, *end = item + parameters->item_count;
    while (item < end && !(is_listed(item) && strcmp(item->name, name) == 0))
        item++;
    if (item == end)
        return REFUSE("the network has no parameter %s; rondo_network_parameter lists them", name);
    if (count != parameter_elements(&item->spec))
        return REFUSE("%s has %" PRId64 " numbers, not %" PRId64, name,
                      parameter_elements(&item->spec), count);
    if (gradient && (item->spec.role != PARAMETER_TRAINED || !network->options.training))
        return REFUSE("%s is not trained, so it has no gradient", name);
    if (gradient && network->options.reproducible && !network->reduced)
        return REFUSE("a reproducible network holds its gradients in fixed point until "
                      "rondo_network_all_reduce; call that first");
    *selection = (struct selection){*item, (gradient ? parameters->gradients : parameters->values) +
                                               item->offset};
    selection->item.offset = 0;
    return RONDO_OK;
}

/* Changes the layout on the host, in `scratch`, which has room for the numbers twice. */
static rondo_status copy_numbers(rondo_context *context, const struct parameter *item,
                                 const float *from, float *to, bool storing, float *scratch)
{
    const int64_t count = parameter_elements(&item->spec), bytes = count * (int64_t)sizeof(float);
    float *arranged = scratch + count;
    TRY(interop_enter(context));
    TRY(device_copy_now(context->device, scratch, from, bytes));
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = parameter_position(item, i);
        arranged[storing ? at : i] = scratch[storing ? i : at];
    }
    return device_copy_now(context->device, to, arranged, bytes);
}

static rondo_status transfer(rondo_network *network, const char *name, float *values, int64_t count,
                             bool gradient, bool storing)
{
    if (!network || !name || !values)
        return REFUSE("cannot %s a %s: %s is NULL", storing ? "set" : "get",
                      gradient ? "gradient" : "parameter",
                      !network ? "network"
                      : !name  ? "name"
                               : "values");
    struct selection selection;
    SCOPED float *scratch = NULL;
    TRY(select_numbers(network, name, gradient, count, &selection));
    TRY(ALLOCATE(&scratch, 2 * count));
    if (storing && !gradient) {
        network->parameters.version++;
        network->awaits_backward = false;
    }
    return copy_numbers(network->context, &selection.item, storing ? values : selection.stored,
                        storing ? selection.stored : values, storing, scratch);
}

rondo_status rondo_network_get(rondo_network *network, const char *name, float *values,
                               int64_t count)
{
    return transfer(network, name, values, count, false, false);
}

rondo_status rondo_network_set(rondo_network *network, const char *name, const float *values,
                               int64_t count)
{
    return transfer(network, name, (float *)values, count, false, true);
}

rondo_status rondo_network_get_gradient(rondo_network *network, const char *name, float *values,
                                        int64_t count)
{
    return transfer(network, name, values, count, true, false);
}

rondo_status rondo_network_set_gradient(rondo_network *network, const char *name,
                                        const float *values, int64_t count)
{
    return transfer(network, name, (float *)values, count, true, true);
}

static rondo_status save_here(const rondo_network *network, const char *path)
{
    REQUIRE(path);
    SCOPED char *graph = NULL;
    TRY(graph_to_text(network->graph, &graph));
    json_auto_t *metadata = json_pack("{s:s, s:s}", "format", "pt", GRAPH_KEY, graph);
    if (!metadata)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", path);
    SCOPED float *host = NULL;
    TRY(parameters_download(&network->parameters, &host));
    return state_dict_write(&network->parameters, host, network->parameters.steps, metadata, path);
}

rondo_status rondo_network_save(rondo_network *network, const char *path)
{
    REQUIRE(network);
    const rondo_context *context = network->context;
    return context_agree(context, context_is_root(context) ? save_here(network, path) : RONDO_OK);
}

rondo_status rondo_network_export(rondo_network *network, const char *path)
{
    REQUIRE(network);
    REQUIRE(path);
    const struct onnx_export what = {.graph = network->graph,
                                     .parameters = &network->parameters,
                                     .output = graph_prediction(network->graph),
                                     .name = "network",
                                     .input_name = "input",
                                     .output_name = "output",
                                     .takes_vectors = true};
    const rondo_context *context = network->context;
    return context_agree(context, context_is_root(context) ? onnx_export(&what, path) : RONDO_OK);
}

rondo_status rondo_graph_load(const char *weights, rondo_graph **graph)
{
    REQUIRE(weights);
    REQUIRE(graph);
    *graph = NULL;
    SCOPED_BY(safetensors_close) struct safetensors file = {0};
    TRY(safetensors_open(weights, &file));
    const char *text = safetensors_metadata(&file, GRAPH_KEY);
    if (!text)
        return REFUSE("%s stores no graph; build its network in a graph of your own", weights);
    TRY_OR_DESTROY(graph_from_text(text, weights, 0, graph), rondo_graph_destroy, graph);
    return RONDO_OK;
}

static rondo_status read_file(const char *path, struct parameters *parameters, float *host)
{
    REQUIRE(path);
    const struct recipient recipient = {.parameters = parameters,
                                        .name = "the network",
                                        .has_given_values = true,
                                        .remedy = "build the graph that it was saved from"};
    SCOPED_BY(safetensors_close) struct safetensors file = {0};
    TRY(safetensors_open(path, &file));
    return state_dict_read(&file, &recipient, host);
}

rondo_status rondo_network_load(rondo_network *network, const char *path)
{
    REQUIRE(network);
    struct parameters *parameters = &network->parameters;
    struct parameters trial = *parameters; /* whose items take the counters until all is read */
    const size_t item_bytes = (size_t)trial.item_count * sizeof *trial.items;
    float *host = NULL;
    rondo_status status = ALLOCATE(&trial.items, trial.item_count);
    if (status == RONDO_OK) {
        memcpy(trial.items, parameters->items, item_bytes);
        status = parameters_download(parameters, &host);
    }
    if (status == RONDO_OK && context_is_root(network->context))
        status = read_file(path, &trial, host);
    status = parameters_broadcast(network->context, status, host, parameters);
    if (status == RONDO_OK) {
        memcpy(parameters->items, trial.items, item_bytes);
        parameters->steps = 0;
        network->awaits_backward = false;
    }
    free(trial.items);
    return status;
}
