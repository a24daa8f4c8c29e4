/* A network's forward, backward and inference. */
#include "engine/context/stream_interop.h"
#include "engine/network/tensors.h"
#include "engine/program/borrow.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

static rondo_status check_needed_inputs(rondo_network *network, bool training,
                                        const struct tensors *inputs, const struct tensors *outputs)
{
    const rondo_graph *graph = network->graph;
    memset(network->needed, 0, (size_t)graph->node_count * sizeof *network->needed);
    for (int i = 0; i < outputs->count; i++)
        network->needed[outputs->ports->items[i].value] =
            training || outputs->ports->items[i].given.data;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        for (int j = 0; network->needed[i] && j < graph->nodes[i].layer.input_count; j++)
            network->needed[graph->nodes[i].inputs[j]] = true;
    }
    for (int i = 0; i < inputs->count; i++) {
        const struct port *port = &inputs->ports->items[i];
        if (!port->given.data && network->needed[port->value])
            return REFUSE("the data of input %d is NULL, but %s", i,
                          training ? "training needs every input"
                                   : "an output that is asked for depends on it");
    }
    return RONDO_OK;
}

static rondo_status check_forward(rondo_network *network, bool training,
                                  const struct tensors *inputs, const struct tensors *outputs,
                                  int64_t *samples)
{
    TRY(tensors_check(inputs, samples));
    TRY(tensors_check(outputs, samples));
    TRY(check_needed_inputs(network, training, inputs, outputs));
    return *samples ? RONDO_OK : REFUSE("the data of every input and output is NULL");
}

static rondo_status queue_inference(rondo_network *network, const struct tensors *inputs,
                                    const struct tensors *outputs, int64_t samples)
{
    struct program *program = &network->inference;
    TRY(interop_enter(network->context));
    program_return_borrowed(program);
    tensors_lend(program, inputs, outputs, 0);
    TRY(tensors_copy_in(program, inputs, 0, samples));
    TRY(program_run(program, program->forward_begin, program->backward_begin,
                    &(struct batch){.count = samples}));
    return tensors_copy_out(program, outputs, 0, samples);
}

rondo_status rondo_network_infer(rondo_network *network, const rondo_tensor *inputs,
                                 int input_count, const rondo_tensor *outputs, int output_count)
{
    REQUIRE(network);
    const struct tensors in = {network, "input", &network->inputs, inputs, input_count, false};
    const struct tensors out = {network, "output", &network->outputs, outputs, output_count, false};
    int64_t samples = 0;
    TRY(check_forward(network, false, &in, &out, &samples));
    if (!network->inference.arena)
        TRY(network_compile_inference(network));
    return interop_leave(network->context, queue_inference(network, &in, &out, samples));
}

static rondo_status check_training_forward(rondo_network *network, const struct tensors *inputs,
                                           const struct tensors *outputs, int64_t *samples)
{
    if (network->reduced)
        return REFUSE("the gradients were all-reduced, so this step can take no more batches; call "
                      "rondo_network_update or rondo_network_clear");
    if (network->step.updater.swapped)
        return REFUSE("the network holds its moving average; call rondo_network_swap_average again "
                      "before the next step");
    if (network->options.sync_bn && !inputs->items && !inputs->count)
        return RONDO_OK;
    if (network->options.reproducible && network->has_dropout && !network->sought)
        return REFUSE("dropout would depend on the ranks; with `reproducible`, call "
                      "rondo_network_seek before each forward");
    return check_forward(network, true, inputs, outputs, samples);
}

/* Collective. Lists the sizes of every rank's micro-batches, and finds this rank's among them. */
static rondo_status gather_sizes(rondo_network *network, int64_t samples,
                                 struct synced_stats *shares)
{
    rondo_group *group = network->context->group;
    struct {
        int64_t samples, micro_batch;
    } own = {samples, network->options.micro_batch}, *all = NULL;
    TRY(group_all_gather(group, &own, sizeof own, (void **)&all));
    *shares = (struct synced_stats){.sizes = network->device_sizes};
    for (int rank = 0; rank < rondo_group_size(group); rank++) {
        if (rank == rondo_group_rank(group))
            shares->index = shares->count;
        for (int64_t left = all[rank].samples; left > 0; left -= all[rank].micro_batch)
            network->sizes[shares->count++] = (int32_t)min64(left, all[rank].micro_batch);
        shares->samples += all[rank].samples;
    }
    free(all);
    if (shares->samples == 0)
        return REFUSE("no rank has brought a sample to this forward");
    return device_copy_now(network->context->device, network->device_sizes, network->sizes,
                           shares->count * (int64_t)sizeof *network->sizes);
}

static void cut_micro_batches(rondo_network *network, int64_t samples, struct synced_stats shares)
{
    const int64_t each = network->options.micro_batch;
    network->forwarded = (struct synced_batches){network->batches, ceil_div(samples, each), shares};
    for (int64_t i = 0; i < network->forwarded.count; i++) {
        network->batches[i] =
            (struct batch){.count = min64(each, samples - i * each), .rng_key = network->rng_key};
        network->batches[i].rng_key.first += i * each;
    }
}

static int64_t forwarded_samples(const rondo_network *network)
{
    const int64_t last = network->forwarded.count - 1;
    return last < 0 ? 0 : last * network->options.micro_batch + network->batches[last].count;
}

static void lend_micro_batches(const rondo_network *network, const struct tensors *read,
                               const struct tensors *written)
{
    for (int64_t i = 0; i < network->forwarded.count; i++)
        tensors_lend(&network->step.programs[i], read, written, i * network->options.micro_batch);
}

static rondo_status copy_micro_batches(const rondo_network *network, const struct tensors *tensors,
                                       bool in)
{
    for (int64_t i = 0; i < network->forwarded.count; i++)
        TRY((in ? tensors_copy_in : tensors_copy_out)(&network->step.programs[i], tensors,
                                                      i * network->options.micro_batch,
                                                      network->batches[i].count));
    return RONDO_OK;
}

/* Copies to the caller could block behind an all-reduce, where no timeout holds, so this waits. */
static rondo_status run_synced(rondo_network *network, int first, int end)
{
    const rondo_status status = step_run_synced(&network->step, first, end, &network->forwarded);
    if (status == RONDO_OK)
        return buckets_wait(&network->step.buckets);
    network->step.buckets.broken = network->step.buckets.collective; /* the others cannot know */
    return network_abandon_step(network, status);
}

static rondo_status queue_forward(rondo_network *network, const struct tensors *inputs,
                                  const struct tensors *outputs)
{
    const struct program *program = &network->step.programs[0];
    TRY(interop_enter(network->context));
    for (int64_t i = 0; i < network->forwarded.count; i++)
        program_return_borrowed(&network->step.programs[i]);
    lend_micro_batches(network, inputs, outputs);
    TRY(copy_micro_batches(network, inputs, true));
    TRY(network->options.sync_bn
            ? run_synced(network, program->forward_begin, program->backward_begin)
            : step_forward(&network->step, network->batches));
    return copy_micro_batches(network, outputs, false);
}

rondo_status rondo_network_forward(rondo_network *network, const rondo_tensor *inputs,
                                   int input_count, const rondo_tensor *outputs, int output_count)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    const struct tensors in = {network, "input", &network->inputs, inputs, input_count, false};
    const struct tensors out = {network, "output", &network->outputs, outputs, output_count, false};
    const bool synced = network->options.sync_bn;
    int64_t samples = 0;
    rondo_status status = check_training_forward(network, &in, &out, &samples);
    TRY(synced ? context_agree(network->context, status) : status);
    struct synced_stats shares = {.samples = samples};
    if (synced) {
        network->awaits_backward = false; /* since the sizes of its micro-batches are replaced */
        TRY(gather_sizes(network, samples, &shares));
    }
    const struct layer *norm =
        shares.samples == 1 ? program_find_1x1_norm(network->step.programs) : NULL;
    if (norm)
        return REFUSE("in a batch of 1, batch norm %s would see one value a channel; train on 2 "
                      "samples or more",
                      norm->name);
    cut_micro_batches(network, samples, shares);
    status = interop_leave(network->context, queue_forward(network, &in, &out));
    if (status != RONDO_OK)
        return network_abandon_step(network, status);
    network->awaits_backward = true;
    network->sought = false;
    network->forward_samples += samples;
    network->rng_key.step++;
    return RONDO_OK;
}

static rondo_status check_backward(const rondo_network *network, const struct tensors *given,
                                   const struct tensors *wanted)
{
    if (!network->awaits_backward)
        return REFUSE(
            "each rondo_network_backward needs a rondo_network_forward of its own, with no "
            "all-reduce or change of the parameters between them");
    int64_t samples = forwarded_samples(network);
    if (samples == 0)
        return RONDO_OK;
    const int64_t last_size =
        rondo_sample_size(&network->outputs.items[network->outputs.count - 1].shape);
    if (given->items || given->count)
        TRY(tensors_check(given, &samples));
    else if (last_size != 1)
        return REFUSE("the last output has %" PRId64
                      " numbers a sample, so it is no loss; give the outputs' gradients",
                      last_size);
    if (!wanted->items && !wanted->count)
        return RONDO_OK;
    if (!network->options.input_gradients)
        return REFUSE("the network was made without `input_gradients`");
    return tensors_check(wanted, &samples);
}

/* With no gradients given, the last output is the loss. */
static rondo_status seed_with_ones(const rondo_network *network, const struct tensors *given)
{
    struct device *device = network->context->device;
    for (int64_t i = 0; !given->items && i < network->forwarded.count; i++) {
        void *seed = tensors_buffer(&network->step.programs[i], given, network->outputs.count - 1);
        if (seed)
            TRY(device->ops->copy(device, STREAM_COMPUTE, seed, network->ones,
                                  network->batches[i].count * (int64_t)sizeof(float)));
    }
    return RONDO_OK;
}

static rondo_status queue_backward(rondo_network *network, const struct tensors *given,
                                   const struct tensors *wanted, bool last)
{
    const struct program *program = &network->step.programs[0];
    TRY(interop_enter(network->context));
    lend_micro_batches(network, given, wanted);
    TRY(copy_micro_batches(network, given, true));
    TRY(seed_with_ones(network, given));
    /* A loss that nobody reads must not overflow the fixed point. */
    if (network->options.reproducible)
        TRY(parameters_zero_gradients(&network->parameters, PARAMETER_ACCUMULATOR));
    return network->options.sync_bn
               ? run_synced(network, program->backward_begin, program->pass_count)
               : step_backward(&network->step, network->batches, last);
}

static rondo_status backward_alone(rondo_network *network, const struct tensors *given,
                                   const struct tensors *wanted)
{
    rondo_status status = check_backward(network, given, wanted);
    TRY(network->options.sync_bn ? context_agree(network->context, status) : status);
    status = queue_backward(network, given, wanted, false);
    if (status == RONDO_OK)
        status = copy_micro_batches(network, wanted, false);
    status = interop_leave(network->context, status);
    if (status != RONDO_OK)
        return network_abandon_step(network, status);
    network->backward_samples += forwarded_samples(network);
    network->awaits_backward = false;
    return RONDO_OK;
}

static rondo_status backward_overlapped(rondo_network *network, const struct tensors *given,
                                        const struct tensors *wanted)
{
    struct rank_state total;
    TRY(network_begin_overlap(network, check_backward(network, given, wanted),
                              forwarded_samples(network), &total));
    rondo_status status =
        network_finish_all_reduce(network, &total, queue_backward(network, given, wanted, true));
    if (status == RONDO_OK)
        status = copy_micro_batches(network, wanted, false);
    return interop_leave(network->context, status);
}

rondo_status rondo_network_backward(rondo_network *network, const rondo_tensor *output_gradients,
                                    int output_count, const rondo_tensor *input_gradients,
                                    int input_count)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    const struct tensors given = {network,          "output gradient", &network->outputs,
                                  output_gradients, output_count,      true};
    const struct tensors wanted = {network,         "input gradient", &network->inputs,
                                   input_gradients, input_count,      true};
    return backward_alone(network, &given, &wanted);
}

rondo_status rondo_network_last_backward(rondo_network *network,
                                         const rondo_tensor *output_gradients, int output_count,
                                         const rondo_tensor *input_gradients, int input_count)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    const struct tensors given = {network,          "output gradient", &network->outputs,
                                  output_gradients, output_count,      true};
    const struct tensors wanted = {network,         "input gradient", &network->inputs,
                                   input_gradients, input_count,      true};
    if (!network->options.sync_bn)
        return backward_overlapped(network, &given, &wanted);
    TRY(backward_alone(network, &given, &wanted)); /* whose batch norms need the transport */
    return rondo_network_all_reduce(network, NULL);
}

rondo_status rondo_network_seek(rondo_network *network, int64_t step, int64_t sample)
{
    REQUIRE(network);
    if (step < 0 || step > INT64_MAX / 2 || sample < 0)
        return REFUSE("there is no step %" PRId64 " with a sample %" PRId64, step, sample);
    network->rng_key.step = step;
    network->rng_key.first = sample;
    network->sought = true;
    return RONDO_OK;
}
