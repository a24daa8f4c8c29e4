/* Running a program's passes, directly or from a device's CUDA graphs. */
#include "comm/buckets.h"
#include "core/scoped.h"
#include "engine/program/borrow.h"
#include "engine/program/freeze.h"
#include "engine/program/program.h"

void *program_address(const struct program *program, int buffer)
{
    if (buffer == NO_BUFFER)
        return NULL;
    return program->borrowed[buffer] ? program->borrowed[buffer]
                                     : program->arena + program->buffers[buffer].offset;
}

static void *address(const struct program *program, const struct batch *batch, int buffer)
{
    const bool given = buffer != NO_BUFFER && buffer < PROGRAM_INPUTS;
    return given ? (void *)batch->inputs[buffer] : program_address(program, buffer);
}

rondo_status program_allocate(struct program *program)
{
    struct device *device = program->device;
    TRY(device->ops->allocate(device, MEMORY_DEVICE, program->arena_bytes,
                              (void **)&program->arena));
    if (program->initial_gradient == NO_BUFFER)
        return RONDO_OK;
    const struct arena_buffer *seed = &program->buffers[program->initial_gradient];
    const int64_t count = seed->bytes / (int64_t)sizeof(float);
    SCOPED float *ones = NULL;
    TRY(ALLOCATE(&ones, count));
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    return device_copy_now(device, program->arena + seed->offset, ones, seed->bytes);
}

/* Of the output or its gradient, which may be a part of a concatenation's. */
static void *output_address(const struct program *program, const struct pass *pass, int buffer)
{
    char *whole = program_address(program, buffer);
    return whole ? whole + pass->operation->joined_offset : NULL;
}

static rondo_status run_pass(const struct program *program, const struct pass *pass,
                             const struct batch *batch)
{
    const struct parameters *parameters = program->parameters;
    const struct layer *layer = &pass->operation->layer;
    struct layer_call call = {
        .batch = batch->count,
        .rng_key = batch->rng_key,
        .shares = batch->shares,
        .output = output_address(program, pass, pass->output),
        .workspace = address(program, batch, pass->workspace),
        .saved = address(program, batch, pass->saved),
        .cache = address(program, batch, pass->cache),
        .output_stats = address(program, batch, pass->output_stats),
        .input_stats = address(program, batch, pass->input_stats),
        .output_gradient = output_address(program, pass, pass->output_gradient),
        .gradient_sums = address(program, batch, pass->gradient_sums),
        .pooled = {pass->pool, address(program, batch, pass->pool_saved)},
    };
    for (int i = 0; i < layer->input_count; i++) {
        call.inputs[i] = address(program, batch, pass->inputs[i]);
        call.input_gradients[i] = address(program, batch, pass->input_gradients[i]);
        call.accumulate[i] = pass->accumulate[i];
        const struct pass_norm *norm = &pass->norms[i];
        call.norms[i] = (struct norm_operands){
            address(program, batch, norm->x), address(program, batch, norm->saved),
            address(program, batch, norm->gradient_sums), norm->drelu_done};
    }
    for (int i = 0; i < layer->parameter_count; i++) {
        const struct parameter *parameter = &parameters->items[pass->operation->parameters[i]];
        if (parameter->spec.role != PARAMETER_COUNTER) {
            call.parameters[i] = parameters->values + parameter->offset;
            call.gradients[i] = parameters->gradients + parameter->offset;
        }
        if (parameters->bf16_copy && parameter->spec.role == PARAMETER_TRAINED)
            call.bf16_copy[i] = parameters->bf16_copy + parameter->offset;
    }
    float *table = address(program, batch, pass->frozen_table);
    const bool backward = pass >= program->passes + program->backward_begin;
    return layer_name_in_error(layer, table ? frozen_norm_run(layer, call, table, backward)
                                            : pass->run(layer, &call));
}

static rondo_status run_passes(const struct program *program, int first, int end,
                               const struct batch *batch)
{
    for (int i = first; i < end; i++) {
        if (program->buckets)
            TRY(buckets_throttle(program->buckets, STREAM_COMPUTE));
        TRY(run_pass(program, &program->passes[i], batch));
        if (program->observer.after_pass)
            TRY(program->observer.after_pass(program->observer.user, i));
    }
    return RONDO_OK;
}

static rondo_status capture(const struct program *program, struct replay *replay)
{
    struct device *device = program->device;
    TRY(device->ops->capture_begin(device));
    const int64_t bytes_before = device->bytes_moved;
    rondo_status status = RONDO_OK;
    for (int i = replay->first; i < replay->end && status == RONDO_OK; i++)
        status = run_pass(program, &program->passes[i], &replay->batch);
    replay->bytes_moved = device->bytes_moved - bytes_before;
    device->bytes_moved = bytes_before;
    if (status == RONDO_OK)
        return device->ops->capture_end(device, &replay->cuda_graph);
    struct kept_error error;
    error_keep(&error, status);
    device->ops->capture_end(device, &replay->cuda_graph);
    return error_restore(&error);
}

static rondo_status play(struct device *device, const struct replay *replay)
{
    device->bytes_moved += replay->bytes_moved;
    return device->ops->replay(device, replay->cuda_graph);
}

/* Passes run directly the first time that they meet a batch size, which lets libraries load and set
 * themselves up outside a capture. After that they are captured once for each set of operands. */
static rondo_status replay_passes(struct program *program, int first, int end,
                                  const struct batch *batch)
{
    struct device *device = program->device;
    bool warm = false;
    for (int i = 0; i < program->replay_count; i++) {
        const struct replay *replay = &program->replay_list[i];
        if (replay->first != first || replay->end != end || replay->batch.count != batch->count)
            continue;
        if (replay->cuda_graph &&
            memcmp(replay->batch.inputs, batch->inputs, sizeof batch->inputs) == 0)
            return play(device, replay);
        warm = true;
    }
    TRY(GROW(&program->replay_list, program->replay_count));
    struct replay *replay = &program->replay_list[program->replay_count++];
    *replay = (struct replay){first, end, *batch, NULL, 0};
    if (!warm)
        return run_passes(program, first, end, batch);
    TRY(capture(program, replay));
    return play(device, replay);
}

/* A CUDA graph would keep the address of borrowed memory, which the next call may not bring. */
static bool is_captured(const struct program *program, const struct pass *pass)
{
    return !pass->operation->layer.never_captured && !pass_uses_borrowed(program, pass);
}

/* Replays the ranges between the passes that are not captured, and runs those directly. */
static rondo_status replay_around(struct program *program, int first, int end,
                                  const struct batch *batch)
{
    for (int i = first; i <= end; i++) {
        if (i < end && is_captured(program, &program->passes[i]))
            continue;
        if (first < i)
            TRY(replay_passes(program, first, i, batch));
        if (i < end)
            TRY(run_passes(program, i, i + 1, batch));
        first = i + 1;
    }
    return RONDO_OK;
}

static rondo_status queue(struct program *program, const char *phase, int first, int end,
                          const struct batch *batch)
{
    if (first == end)
        return RONDO_OK;
    const bool replays = program->replays && !program->observer.after_pass;
    return IN_RANGE(program->device, phase,
                    replays ? replay_around(program, first, end, batch)
                            : run_passes(program, first, end, batch));
}

rondo_status program_run(struct program *program, int first, int end, const struct batch *batch)
{
    if (program->prepacked_version != program->parameters->version) {
        TRY(parameters_round(program->parameters));
        TRY(queue(program, "prepack", 0, program->forward_begin,
                  &(struct batch){.count = program->options.batch}));
        program->prepacked_version = program->parameters->version;
    }
    return queue(program, first < program->backward_begin ? "forward" : "backward", first, end,
                 batch);
}
