/* Forward and backward. The caller's tensors are copied to and from the program's own buffers, so
 * they may lie anywhere with any alignment, and one CUDA graph serves them all. */
#include "engine/context/stream_interop.h"
#include "engine/network/network.h"

#include <inttypes.h>

/* A caller's tensors for the inputs or the outputs. */
struct tensors {
    const char *name; /* of one of them, for messages */
    const struct ports *ports;
    const rondo_tensor *items;
    int count;
    bool gradients;
};

static const char *type_name(rondo_type type)
{
    return type == RONDO_TYPE_FP32    ? "floats"
           : type == RONDO_TYPE_INT32 ? "labels"
                                      : "another type";
}

/* The first tensor sets *batch if that is 0, and all must agree with it. */
static rondo_status check_tensor(const struct tensors *tensors, int index, int64_t *batch)
{
    const rondo_tensor *given = &tensors->items[index], *own = &tensors->ports->items[index].shape;
    if (tensors->gradients && own->type == RONDO_TYPE_INT32)
        return FAIL(RONDO_ERROR_INPUT, "input %d holds labels, which have no gradient", index);
    if (given->type != own->type || given->height != own->height || given->width != own->width ||
        given->channels != own->channels)
        return FAIL(
            RONDO_ERROR_INPUT,
            "%s %d is %" PRId64 "x%" PRId64 "x%" PRId64 " of %s, but the network's is %" PRId64
            "x%" PRId64 "x%" PRId64 " of %s (height x width x channels)",
            tensors->name, index, given->height, given->width, given->channels,
            type_name(given->type), own->height, own->width, own->channels, type_name(own->type));
    if (given->batch < 1 || given->batch > own->batch)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s %d has %" PRId64 " samples, but the network was made for 1 to %" PRId64,
                    tensors->name, index, given->batch, own->batch);
    if (*batch != 0 && given->batch != *batch)
        return FAIL(RONDO_ERROR_INPUT, "%s %d has %" PRId64 " samples, but the batch has %" PRId64,
                    tensors->name, index, given->batch, *batch);
    *batch = given->batch;
    return RONDO_OK;
}

static rondo_status check_tensors(const struct tensors *tensors, int64_t *batch)
{
    if (!tensors->items || tensors->count != tensors->ports->count)
        return FAIL(RONDO_ERROR_INPUT,
                    "the number of %ss is %d, but the network has %d; a tensor whose data is NULL "
                    "leaves one out",
                    tensors->name, tensors->items ? tensors->count : 0, tensors->ports->count);
    for (int i = 0; i < tensors->count; i++) {
        if (tensors->items[i].data)
            TRY(check_tensor(tensors, i, batch));
    }
    return RONDO_OK;
}

static rondo_status check_needed_inputs(rondo_network *network, bool training,
                                        const struct tensors *inputs, const struct tensors *outputs)
{
    const rondo_graph *graph = network->graph;
    memset(network->needed, 0, (size_t)graph->node_count * sizeof *network->needed);
    for (int i = 0; i < outputs->count; i++)
        network->needed[outputs->ports->items[i].value] = training || outputs->items[i].data;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        for (int j = 0; network->needed[i] && j < graph->nodes[i].layer.input_count; j++)
            network->needed[graph->nodes[i].inputs[j]] = true;
    }
    for (int i = 0; i < inputs->count; i++) {
        if (!inputs->items[i].data && network->needed[inputs->ports->items[i].value])
            return FAIL(RONDO_ERROR_INPUT, "the data of input %d is NULL, but %s", i,
                        training ? "training needs every input"
                                 : "an output that is asked for depends on it");
    }
    return RONDO_OK;
}

static rondo_status check_lone_values(const struct program *program, int64_t batch)
{
    for (int i = 0; batch == 1 && i < program->operation_count; i++) {
        const struct layer *layer = &program->operations[i].layer;
        if (layer->uses_batch_stats && layer->inputs[0].h * layer->inputs[0].w == 1)
            return FAIL(RONDO_ERROR_INPUT,
                        "in a batch of 1, batch norm %s would see one value a channel; train on 2 "
                        "samples or more",
                        layer->name);
    }
    return RONDO_OK;
}

/* NULL for the gradient of an output that nothing trained leads to. */
static void *buffer_of(const struct program *program, const struct tensors *tensors, int index)
{
    const struct slots *slots = &program->slots[tensors->ports->items[index].value];
    return program_address(program, tensors->gradients ? slots->gradient : slots->value);
}

static int64_t bytes_of(const struct tensors *tensors, int index, int64_t batch)
{
    return batch * rondo_sample_size(&tensors->ports->items[index].shape) * (int64_t)sizeof(float);
}

/* What the caller left out is zero. */
static rondo_status copy_in(const struct program *program, const struct tensors *tensors,
                            int64_t batch)
{
    struct device *device = program->device;
    for (int i = 0; i < tensors->ports->count; i++) {
        void *buffer = buffer_of(program, tensors, i);
        const void *data = tensors->items ? tensors->items[i].data : NULL;
        const int64_t bytes = bytes_of(tensors, i, batch);
        if (buffer)
            TRY(data ? device->ops->copy(device, STREAM_COMPUTE, buffer, data, bytes)
                     : device->ops->zero(device, STREAM_COMPUTE, buffer, bytes));
    }
    return RONDO_OK;
}

static rondo_status copy_out(const struct program *program, const struct tensors *tensors,
                             int64_t batch)
{
    struct device *device = program->device;
    for (int i = 0; i < tensors->count; i++) {
        if (tensors->items[i].data)
            TRY(device->ops->copy(device, STREAM_COMPUTE, tensors->items[i].data,
                                  buffer_of(program, tensors, i), bytes_of(tensors, i, batch)));
    }
    return RONDO_OK;
}

static rondo_status queue_forward(rondo_network *network, struct program *program,
                                  const struct tensors *inputs, const struct tensors *outputs,
                                  const struct batch *batch)
{
    TRY(interop_enter(network->context));
    TRY(copy_in(program, inputs, batch->count));
    TRY(program_run(program, program->forward_begin, program->backward_begin, batch));
    return copy_out(program, outputs, batch->count);
}

static rondo_status run_forward(rondo_network *network, bool training,
                                const rondo_tensor *input_items, int input_count,
                                const rondo_tensor *output_items, int output_count,
                                struct batch *batch)
{
    const struct tensors inputs = {"input", &network->inputs, input_items, input_count, false};
    const struct tensors outputs = {"output", &network->outputs, output_items, output_count, false};
    struct program *program = training ? &network->training : &network->inference;
    TRY(check_tensors(&inputs, &batch->count));
    TRY(check_tensors(&outputs, &batch->count));
    TRY(check_needed_inputs(network, training, &inputs, &outputs));
    if (batch->count == 0)
        return FAIL(RONDO_ERROR_INPUT, "the data of every input and output is NULL");
    TRY(check_lone_values(program, batch->count));
    if (!program->arena)
        TRY(network_compile(network, training));
    const rondo_status status =
        interop_leave(network->context, queue_forward(network, program, &inputs, &outputs, batch));
    return status != RONDO_OK && training ? network_abandon_step(network, status) : status;
}

rondo_status rondo_network_infer(rondo_network *network, const rondo_tensor *inputs,
                                 int input_count, const rondo_tensor *outputs, int output_count)
{
    REQUIRE(network);
    return run_forward(network, false, inputs, input_count, outputs, output_count,
                       &(struct batch){0});
}

rondo_status rondo_network_forward(rondo_network *network, const rondo_tensor *inputs,
                                   int input_count, const rondo_tensor *outputs, int output_count)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    if (network->reduced)
        return FAIL(RONDO_ERROR_INPUT,
                    "the gradients were all-reduced, so this step can take no more "
                    "batches; call rondo_network_update or rondo_network_clear");
    struct batch batch = {.rng_key = network->rng_key};
    TRY(run_forward(network, true, inputs, input_count, outputs, output_count, &batch));
    network->forwarded = batch;
    network->forward_samples += batch.count;
    network->rng_key.step++;
    return RONDO_OK;
}

static rondo_status queue_backward(rondo_network *network, const struct tensors *given,
                                   const struct tensors *wanted)
{
    struct program *program = &network->training;
    struct device *device = program->device;
    const struct batch *batch = &network->forwarded;
    const int last = network->outputs.count - 1;
    TRY(interop_enter(network->context));
    TRY(copy_in(program, given, batch->count));
    if (!given->items && buffer_of(program, given, last))
        TRY(device->ops->copy(device, STREAM_COMPUTE, buffer_of(program, given, last),
                              network->ones, bytes_of(given, last, batch->count)));
    TRY(program_run(program, program->backward_begin, program->pass_count, batch));
    return copy_out(program, wanted, batch->count);
}

static rondo_status check_backward(rondo_network *network, const struct tensors *given,
                                   const struct tensors *wanted)
{
    int64_t batch = network->forwarded.count;
    if (batch == 0)
        return FAIL(RONDO_ERROR_INPUT,
                    "each rondo_network_backward needs a rondo_network_forward of its own, with no "
                    "all-reduce or change of the parameters between them");
    const int64_t last_size =
        rondo_sample_size(&network->outputs.items[network->outputs.count - 1].shape);
    if (given->items || given->count)
        TRY(check_tensors(given, &batch));
    else if (last_size != 1)
        return FAIL(RONDO_ERROR_INPUT,
                    "the last output has %" PRId64
                    " numbers a sample, so it is no loss; give the outputs' gradients",
                    last_size);
    if (!wanted->items && !wanted->count)
        return RONDO_OK;
    if (!network->options.input_gradients)
        return FAIL(RONDO_ERROR_INPUT, "the network was made without `input_gradients`");
    return check_tensors(wanted, &batch);
}

rondo_status rondo_network_backward(rondo_network *network, const rondo_tensor *output_gradients,
                                    int output_count, const rondo_tensor *input_gradients,
                                    int input_count)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    const struct tensors given = {"output gradient", &network->outputs, output_gradients,
                                  output_count, true};
    const struct tensors wanted = {"input gradient", &network->inputs, input_gradients, input_count,
                                   true};
    TRY(check_backward(network, &given, &wanted));
    const rondo_status status =
        interop_leave(network->context, queue_backward(network, &given, &wanted));
    if (status != RONDO_OK)
        return network_abandon_step(network, status);
    network->backward_samples += network->forwarded.count;
    network->forwarded.count = 0;
    return RONDO_OK;
}

rondo_status rondo_network_seek(rondo_network *network, int64_t step, int64_t sample)
{
    REQUIRE(network);
    if (step < 0 || step > INT64_MAX / 2 || sample < 0)
        return FAIL(RONDO_ERROR_INPUT, "there is no step %" PRId64 " with a sample %" PRId64, step,
                    sample);
    network->rng_key.step = step;
    network->rng_key.first = sample;
    return RONDO_OK;
}
