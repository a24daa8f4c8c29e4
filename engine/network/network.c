/* Making a network from the caller's graph. */
#include "engine/network/network.h"

#include "core/random.h"
#include "layers/custom/custom.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Left to themselves, ranks number their samples this far apart. */
static const int64_t SAMPLES_BETWEEN_RANKS = (int64_t)1 << 32;

static rondo_status add_port(const rondo_network *network, rondo_value value, struct ports *ports)
{
    struct shape shape = graph_shape(network->graph, value);
    shape.n = network->options.batch;
    TRY(GROW(&ports->items, ports->count));
    ports->items[ports->count++] = (struct port){value, tensor_of_shape(shape)};
    return RONDO_OK;
}

static rondo_status list_ports(rondo_network *network)
{
    const rondo_graph *graph = network->graph;
    for (rondo_value value = 0; value < graph->node_count; value++) {
        if (!graph->nodes[value].layer.type)
            TRY(add_port(network, value, &network->inputs));
    }
    for (int i = 0; i < graph_output_count(graph); i++)
        TRY(add_port(network, graph_output(graph, i), &network->outputs));
    return ALLOCATE(&network->needed, graph->node_count);
}

static rondo_status check_memory(const rondo_network *network, int64_t needed)
{
    int64_t available = 0;
    TRY(context_available_bytes(network->context, &available));
    if (needed > available)
        return FAIL(RONDO_ERROR_MEMORY,
                    "out of memory: the network needs %s for a batch of %" PRId64
                    ", but %s has %s free for this rank; choose a smaller batch",
                    format_bytes(needed).text, network->options.batch,
                    network->context->device->name, format_bytes(available).text);
    return RONDO_OK;
}

/* Tensors are sized first, because preparing a GPU's kernels runs them. */
static rondo_status compile(rondo_network *network, bool training, struct program *program)
{
    const struct program_options options = {
        .training = training,
        .batch = network->options.batch,
        .pixels = graph_shape(network->graph, 0).type,
        .open = true,
        .input_gradients = training && network->options.input_gradients,
    };
    int64_t bytes = 0;
    TRY(program_tensor_bytes(network->context, network->graph, &network->parameters, options,
                             &bytes));
    TRY(check_memory(network, bytes));
    TRY(program_compile(network->context, network->graph, &network->parameters, options, program));
    TRY(check_memory(network, program->arena_bytes));
    return program_allocate(program);
}

rondo_status network_compile(rondo_network *network, bool training)
{
    struct program *program = training ? &network->training : &network->inference;
    const rondo_status status = compile(network, training, program);
    if (status != RONDO_OK)
        program_destroy(program);
    return status;
}

static rondo_status build(rondo_network *network, const rondo_graph *graph,
                          const rondo_network_options *options)
{
    struct device *device = network->context->device;
    const rondo_network_options *settings = &network->options;
    TRY(options_adopt(&network->options, options, "rondo_network_options"));
    if (settings->batch < 1 || settings->batch > INT32_MAX)
        return FAIL(RONDO_ERROR_INPUT, "a network's batch must be from 1 to %d, not %" PRId64,
                    INT32_MAX, settings->batch);
    if (settings->input_gradients && !settings->training)
        return FAIL(RONDO_ERROR_INPUT, "a network needs `training` to give `input_gradients`");
    network->rng_key = (struct rng_key){
        settings->seed, 1, rondo_group_rank(network->context->group) * SAMPLES_BETWEEN_RANKS};
    TRY(graph_copy(graph, device->activations, &network->graph));
    TRY(list_ports(network));
    TRY(parameters_create(network->context, network->graph, &network->parameters));
    TRY(network_list_parameters(network));
    TRY(network_compile(network, settings->training));
    TRY(device->ops->allocate(device, MEMORY_STAGING, settings->batch * (int64_t)sizeof(float),
                              (void **)&network->ones));
    for (int64_t i = 0; i < settings->batch; i++)
        network->ones[i] = 1;
    return RONDO_OK;
}

static rondo_status check_ranks_agree(const rondo_network *network)
{
    const struct parameters *parameters = &network->parameters;
    uint64_t digest = 0;
    for (int i = 0; i < parameters->item_count; i++)
        digest = random_mix(digest + random_key(parameters->items[i].name)) +
                 (uint64_t)parameter_elements(&parameters->items[i].spec);
    char text[128];
    snprintf(text, sizeof text,
             "a network for %s\nseed %" PRIu64 "\nparameters with the digest %" PRIx64,
             network->options.training ? "training" : "inference", network->options.seed, digest);
    return rondo_group_check_same(network->context->group, text);
}

static rondo_status create(rondo_context *context, const rondo_graph *graph,
                           const rondo_network_options *options, rondo_network **network)
{
    TRY(ALLOCATE(network, 1));
    (*network)->context = context;
    context->users++;
    (*network)->options = (rondo_network_options)RONDO_NETWORK_OPTIONS_INIT(0);
    return build(*network, graph, options);
}

rondo_status rondo_network_create(rondo_context *context, const rondo_graph *graph,
                                  const rondo_network_options *options, rondo_network **network)
{
    REQUIRE(network);
    *network = NULL;
    REQUIRE(context);
    rondo_status status = context_agree(context, create(context, graph, options, network));
    if (status == RONDO_OK)
        status = check_ranks_agree(*network);
    if (status == RONDO_OK)
        status = network_initialize(*network);
    if (status != RONDO_OK) {
        rondo_network_destroy(*network);
        *network = NULL;
    }
    return status;
}

static const rondo_tensor *port_shape(const struct ports *ports, int index)
{
    return index >= 0 && index < ports->count ? &ports->items[index].shape : NULL;
}

const rondo_tensor *rondo_network_input(const rondo_network *network, int index)
{
    return network ? port_shape(&network->inputs, index) : NULL;
}

const rondo_tensor *rondo_network_output(const rondo_network *network, int index)
{
    return network ? port_shape(&network->outputs, index) : NULL;
}

rondo_status network_require_training(const rondo_network *network, const char *call)
{
    if (!network->options.training)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s: the network was made without `training`, so only rondo_network_infer runs",
                    call);
    return RONDO_OK;
}

void rondo_network_destroy(rondo_network *network)
{
    if (!network)
        return;
    struct device *device = network->context->device;
    device_drain(device);
    updater_close(&network->updater);
    program_destroy(&network->training);
    program_destroy(&network->inference);
    parameters_destroy(&network->parameters);
    device->ops->release(device, MEMORY_STAGING, network->ones);
    rondo_graph_destroy(network->graph);
    free(network->inputs.items);
    free(network->outputs.items);
    free(network->needed);
    free(network->listed);
    rondo_context_close(network->context);
    free(network);
}
