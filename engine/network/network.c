/* Making a network from the caller's graph. */
#include "engine/network/network.h"

#include "core/random.h"
#include "core/scoped.h"
#include "layers/custom/custom.h"
#include "layers/dropout/dropout.h"
#include "util/numeric.h"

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
    ports->items[ports->count++] =
        (struct port){.value = value,
                      .shape = tensor_of_shape(shape),
                      .sample = RONDO_SHAPE_INIT(shape.d, shape.h, shape.w, shape.c)};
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
static rondo_status compile(rondo_network *network, bool training, int64_t batch,
                            struct program *program)
{
    const struct program_options options = {
        .training = training,
        .batch = batch,
        .pixels = graph_shape(network->graph, 0).type,
        .open = true,
        .input_gradients = training && network->options.input_gradients,
        .deterministic = network->options.reproducible,
        .collective_blocks = training ? step_collective_blocks(&network->step) : 0,
    };
    int64_t bytes = 0;
    TRY(program_tensor_bytes(network->context, network->graph, &network->parameters, options,
                             &bytes));
    TRY(check_memory(network, bytes));
    TRY(program_compile(network->context, network->graph, &network->parameters, options, program));
    TRY(check_memory(network, program->arena_bytes));
    return program_allocate(program);
}

rondo_status network_compile_inference(rondo_network *network)
{
    const rondo_status status =
        compile(network, false, network->options.batch, &network->inference);
    if (status != RONDO_OK)
        program_destroy(&network->inference);
    return status;
}

static rondo_status compile_training(rondo_network *network)
{
    const rondo_network_options *options = &network->options;
    struct step *step = &network->step;
    *step = (struct step){.context = network->context,
                          .parameters = &network->parameters,
                          .options = {.reproducible = options->reproducible,
                                      .sync_bn = options->sync_bn,
                                      .batch_size = options->batch_size,
                                      .bucket_bytes = options->bucket_bytes,
                                      .ema = options->ema}};
    const int64_t count = ceil_div(options->batch, options->micro_batch);
    TRY(ALLOCATE(&network->batches, count));
    TRY(ALLOCATE(&step->programs, count));
    step->program_count = count;
    for (int64_t i = 0; i < count; i++)
        TRY(compile(network, true, options->micro_batch, &step->programs[i]));
    for (int i = 0; i < network->graph->node_count; i++)
        network->has_dropout |= network->graph->nodes[i].layer.type == &dropout_layer;
    return RONDO_OK;
}

static rondo_status check_options(const rondo_network_options *options)
{
    if (options->batch < 1 || options->batch > INT32_MAX)
        return REFUSE("a network's batch must be from 1 to %d, not %" PRId64, INT32_MAX,
                      options->batch);
    if (!options->training && (options->input_gradients || options->sync_bn || options->ema != 0))
        return REFUSE(
            "a network needs `training` to give `input_gradients`, and for `sync_bn` and `ema`");
    if (!(options->ema >= 0 && options->ema < 1))
        return REFUSE("ema must be at least 0 and below 1, not %g", options->ema);
    if (options->bucket_bytes != 0 &&
        (options->bucket_bytes < MIN_BUCKET_BYTES || options->bucket_bytes > MAX_BUCKET_BYTES))
        return REFUSE("bucket_bytes must be 0, or from %d to %d", MIN_BUCKET_BYTES,
                      MAX_BUCKET_BYTES);
    if (options->micro_batch < 0 || (options->micro_batch > 0 && !options->sync_bn))
        return REFUSE("micro_batch must be 0, or above 0 with `sync_bn`; without that, call "
                      "forward and backward once for each micro-batch");
    const bool scaled = options->reproducible && options->training;
    if (options->batch_size < scaled || options->batch_size > MAX_BATCH_SIZE)
        return REFUSE(
            "batch_size, the most samples of an update on all ranks, must be from %d to %d%s",
            scaled, MAX_BATCH_SIZE, scaled ? " with `reproducible`" : "");
    return RONDO_OK;
}

static rondo_status build(rondo_network *network, const rondo_graph *graph,
                          const rondo_network_options *options)
{
    struct device *device = network->context->device;
    rondo_network_options *settings = &network->options;
    TRY(options_adopt(settings, options, "rondo_network_options"));
    TRY(check_options(settings));
    if (settings->micro_batch == 0 || settings->micro_batch > settings->batch)
        settings->micro_batch = settings->batch;
    network->rng_key = (struct rng_key){
        settings->seed, 1, rondo_group_rank(network->context->group) * SAMPLES_BETWEEN_RANKS};
    TRY(graph_copy(graph, device->activations, &network->graph));
    TRY(list_ports(network));
    TRY(parameters_create(network->context, network->graph, &network->parameters));
    TRY(network_list_parameters(network));
    TRY(settings->training ? compile_training(network) : network_compile_inference(network));
    TRY(device->ops->allocate(device, MEMORY_STAGING, settings->batch * (int64_t)sizeof(float),
                              (void **)&network->ones));
    for (int64_t i = 0; i < settings->batch; i++)
        network->ones[i] = 1;
    return RONDO_OK;
}

uint64_t network_digest(const rondo_network *network)
{
    const struct parameters *parameters = &network->parameters;
    uint64_t digest = 0;
    for (int i = 0; i < parameters->item_count; i++)
        digest = random_mix(digest + random_key(parameters->items[i].name)) +
                 (uint64_t)parameter_elements(&parameters->items[i].spec);
    return digest;
}

static rondo_status check_ranks_agree(const rondo_network *network)
{
    const rondo_network_options *o = &network->options;
    char text[320];
    snprintf(text, sizeof text,
             "a network for %s\nseed %" PRIu64 "\nparameters with the digest %" PRIx64
             "\nbucket_bytes %" PRId64
             "\nema %.17g\nreproducible %d\nsync_bn %d\nbatch_size %" PRId64,
             o->training ? "training" : "inference", o->seed, network_digest(network),
             o->bucket_bytes, o->ema, o->reproducible, o->sync_bn, o->batch_size);
    return rondo_group_check_same(network->context->group, text);
}

static rondo_status allocate_step(rondo_network *network, int64_t micro_batches)
{
    if (network->options.sync_bn) {
        TRY(ALLOCATE(&network->sizes, micro_batches));
        TRY(DEVICE_ALLOCATE(network->context->device, &network->device_sizes, micro_batches));
    }
    return step_allocate(&network->step, micro_batches);
}

static rondo_status open_step(rondo_network *network)
{
    double micro_batches = (double)network->step.program_count;
    if (network->options.sync_bn)
        TRY(group_all_reduce(network->context->group, &micro_batches, 1));
    TRY(context_agree(network->context, allocate_step(network, (int64_t)micro_batches)));
    return step_connect(&network->step);
}

static rondo_status start(rondo_context *context, const rondo_graph *graph,
                          const rondo_network_options *options, rondo_network **network)
{
    TRY(ALLOCATE(network, 1));
    **network = (rondo_network){.context = context, .options = RONDO_NETWORK_OPTIONS_INIT(0)};
    context->users++;
    return build(*network, graph, options);
}

static rondo_status set_up(rondo_context *context, const rondo_graph *graph,
                           const rondo_network_options *options, rondo_network **network)
{
    TRY(context_agree(context, start(context, graph, options, network)));
    TRY(check_ranks_agree(*network));
    TRY(network_initialize(*network));
    return (*network)->options.training ? open_step(*network) : RONDO_OK;
}

rondo_status rondo_network_create(rondo_context *context, const rondo_graph *graph,
                                  const rondo_network_options *options, rondo_network **network)
{
    REQUIRE(network);
    *network = NULL;
    REQUIRE(context);
    TRY_OR_DESTROY(set_up(context, graph, options, network), rondo_network_destroy, network);
    return RONDO_OK;
}

static bool has_port(const struct ports *ports, int index)
{
    return index >= 0 && index < ports->count;
}

const rondo_tensor *rondo_network_input(const rondo_network *network, int index)
{
    return network && has_port(&network->inputs, index) ? &network->inputs.items[index].shape
                                                        : NULL;
}

const rondo_tensor *rondo_network_output(const rondo_network *network, int index)
{
    return network && has_port(&network->outputs, index) ? &network->outputs.items[index].shape
                                                         : NULL;
}

const rondo_shape *rondo_network_input_shape(const rondo_network *network, int index)
{
    return network && has_port(&network->inputs, index) ? &network->inputs.items[index].sample
                                                        : NULL;
}

const rondo_shape *rondo_network_output_shape(const rondo_network *network, int index)
{
    return network && has_port(&network->outputs, index) ? &network->outputs.items[index].sample
                                                         : NULL;
}

rondo_status network_require_training(const rondo_network *network, const char *call)
{
    if (!network->options.training)
        return REFUSE(
            "%s: the network was made without `training`, so only rondo_network_infer runs", call);
    return buckets_check(&network->step.buckets);
}

void rondo_network_destroy(rondo_network *network)
{
    if (!network)
        return;
    struct device *device = network->context->device;
    step_close(&network->step);
    device_drain(device);
    program_destroy(&network->inference);
    parameters_destroy(&network->parameters);
    device->ops->release(device, MEMORY_STAGING, network->ones);
    device->ops->release(device, MEMORY_DEVICE, network->device_sizes);
    rondo_graph_destroy(network->graph);
    free(network->sizes);
    free(network->batches);
    free(network->inputs.items);
    free(network->outputs.items);
    free(network->needed);
    free(network->packed.data);
    free(network->listed);
    rondo_context_close(network->context);
    free(network);
}
