#include "tests/layers/kernel_run.h"

#include "tests/support/test.h"
#include "util/memory.h"

#include <stdlib.h>

/* All bits set is a NaN in both real types. */
enum { POISON = 0xff, GUARD_BYTES = 256, MAX_BUFFERS = 64 };

struct buffers {
    struct device *device;
    int count;
    char *memory[MAX_BUFFERS];
    int64_t bytes[MAX_BUFFERS];
};

static void poison(struct device *device, void *memory, int64_t bytes)
{
    char *host = NULL;
    ck_ok(ALLOCATE(&host, bytes));
    memset(host, POISON, (size_t)bytes);
    ck_ok(device_copy_now(device, memory, host, bytes));
    free(host);
}

static void *scratch(struct buffers *buffers, int64_t bytes)
{
    struct device *device = buffers->device;
    void *memory = NULL;
    ck_assert_int_lt(buffers->count, MAX_BUFFERS);
    ck_ok(device->ops->allocate(device, MEMORY_DEVICE, bytes + GUARD_BYTES, &memory));
    poison(device, memory, bytes + GUARD_BYTES);
    buffers->memory[buffers->count] = memory;
    buffers->bytes[buffers->count++] = bytes;
    return memory;
}

static int64_t bytes_of(const struct operand *operand)
{
    return operand->count * dtype_bytes(operand->type);
}

static void *upload(struct buffers *buffers, const struct operand *operand)
{
    if (!operand->values)
        return NULL;
    void *memory = scratch(buffers, bytes_of(operand)), *host = operand_encode(operand);
    ck_ok(device_copy_now(buffers->device, memory, host, bytes_of(operand)));
    free(host);
    return memory;
}

static void download(struct device *device, const void *memory, struct operand *operand)
{
    if (!operand->values)
        return;
    void *host = NULL;
    ck_ok(allocate_zeroed(&host, bytes_of(operand), 1));
    ck_ok(device_copy_now(device, host, memory, bytes_of(operand)));
    for (int64_t i = 0; i < operand->count; i++)
        operand->values[i] =
            operand->type == DTYPE_F32 ? ((float *)host)[i] : bf16_to_float(((uint16_t *)host)[i]);
    free(host);
}

static void check_guards_and_release(const struct layer *layer, struct buffers *buffers)
{
    unsigned char guard[GUARD_BYTES], intact[GUARD_BYTES];
    memset(intact, POISON, sizeof intact);
    for (int i = 0; i < buffers->count; i++) {
        ck_ok(device_copy_now(buffers->device, guard, buffers->memory[i] + buffers->bytes[i],
                              GUARD_BYTES));
        ck_assert_msg(memcmp(guard, intact, GUARD_BYTES) == 0, "%s, %s: wrote past buffer %d",
                      layer->type->name, layer->name, i);
        buffers->device->ops->release(buffers->device, MEMORY_DEVICE, buffers->memory[i]);
    }
}

static struct layer_call forward_call(const struct layer *layer, struct usage usage,
                                      const struct operands *operands, struct buffers *buffers)
{
    struct layer_call call = {.batch = operands->batch};
    call.output = scratch(buffers, bytes_of(&operands->output));
    call.workspace = scratch(buffers, layer->workspace_bytes);
    call.saved = scratch(buffers, layer->saved_bytes);
    call.cache = scratch(buffers, layer->cache_bytes);
    for (int i = 0; i < layer->input_count; i++)
        call.inputs[i] = upload(buffers, &operands->inputs[i]);
    for (int i = 0; i < layer->parameter_count; i++) {
        call.parameters[i] = upload(buffers, &operands->parameters[i]);
        call.gradients[i] = upload(buffers, &operands->sums[i]);
        struct operand rounded = operands->parameters[i];
        rounded.type = DTYPE_BF16;
        if (layer->activations == DTYPE_BF16 && layer->parameters[i].role == PARAMETER_TRAINED)
            call.bf16_copy[i] = upload(buffers, &rounded);
    }
    if (layer->gives_stats)
        call.output_stats = scratch(buffers, 2 * layer->output.c * (int64_t)sizeof(float));
    if (layer->uses_batch_stats && usage.stats) {
        const struct operand stats = operand_stats(&operands->inputs[0], layer->inputs[0].c);
        call.input_stats = upload(buffers, &stats);
        free(stats.values);
    }
    return call;
}

static void run_forward(const struct layer *layer, const struct layer_call *call,
                        struct operands *operands)
{
    if (layer->kernels->prepack)
        ck_ok(layer->kernels->prepack(layer, call));
    poison(layer->device, call->workspace, layer->workspace_bytes);
    ck_ok(layer->kernels->forward(layer, call));
    if (call->output)
        download(layer->device, call->output, &operands->output);
}

static struct layer_call backward_call(const struct layer *layer, struct usage usage,
                                       struct layer_call call, void *output_gradient,
                                       const struct operands *operands, struct buffers *buffers)
{
    call.output_gradient = output_gradient;
    call.output = layer->backward_reads_output ? call.output : NULL;
    call.output_stats = NULL;
    call.input_stats = NULL;
    for (int i = 0; i < layer->input_count; i++) {
        call.inputs[i] = layer->backward_reads_input[i] ? call.inputs[i] : NULL;
        if (!layer->needs_gradient[i])
            continue;
        call.accumulate[i] = usage.accumulate;
        if (usage.accumulate)
            call.input_gradients[i] = upload(buffers, &operands->input_gradients[i]);
        else if (usage.in_place && layer->gradient_in_place[i])
            call.input_gradients[i] = output_gradient;
        else
            call.input_gradients[i] = scratch(buffers, bytes_of(&operands->input_gradients[i]));
    }
    return call;
}

static void run_backward(const struct layer *layer, const struct layer_call *call,
                         struct operands *operands)
{
    poison(layer->device, call->workspace, layer->workspace_bytes);
    ck_ok(layer->kernels->backward(layer, call));
    for (int i = 0; i < layer->input_count; i++)
        download(layer->device, call->input_gradients[i], &operands->input_gradients[i]);
}

static void download_sums(const struct layer *layer, const struct layer_call *call,
                          struct operands *operands)
{
    for (int i = 0; i < layer->parameter_count; i++)
        download(layer->device, call->gradients[i], &operands->sums[i]);
}

struct operand kernel_run(const struct layer *layer, struct usage usage, struct operands *operands)
{
    struct buffers buffers = {.device = layer->device};
    struct layer_call call = forward_call(layer, usage, operands, &buffers);
    run_forward(layer, &call, operands);

    struct operand stats = {DTYPE_F32, 2 * layer->output.c, NULL};
    if (layer->gives_stats)
        ck_ok(ALLOCATE(&stats.values, stats.count));
    download(layer->device, call.output_stats, &stats);

    if (layer_has_backward(layer)) {
        call = backward_call(layer, usage, call, upload(&buffers, &operands->output_gradient),
                             operands, &buffers);
        run_backward(layer, &call, operands);
    }
    download_sums(layer, &call, operands);
    check_guards_and_release(layer, &buffers);
    return stats;
}

/* Returns the gradient that it leaves for the norm, and sets `sums` if it has masked that. */
static void *run_consumer_backward(const struct layer *consumer, struct usage usage,
                                   struct layer_call call, struct operands *operands,
                                   struct buffers *buffers, const void **sums)
{
    const int input = consumer->input_count - 1;
    const bool fuses_drelu = consumer->taken[input].epilogue;
    call = backward_call(consumer, usage, call, upload(buffers, &operands->output_gradient),
                         operands, buffers);
    if (fuses_drelu)
        *sums = call.norms[input].gradient_sums =
            scratch(buffers, 2 * consumer->inputs[input].c * (int64_t)sizeof(float));
    run_backward(consumer, &call, operands);
    if (usage.twice) {
        call.norms[input].drelu_done = fuses_drelu;
        run_backward(consumer, &call, operands);
    }
    return call.input_gradients[input];
}

void kernel_run_pair(const struct layer *norm, const struct layer *consumer, struct usage usage,
                     struct operands *of_norm, struct operands *of_consumer)
{
    struct buffers buffers = {.device = norm->device};
    const int input = consumer->input_count - 1;
    const bool applies = consumer->taken[input].prologue;
    struct layer_call first = forward_call(norm, usage, of_norm, &buffers);
    struct layer_call second = forward_call(consumer, usage, of_consumer, &buffers);
    first.output = applies ? NULL : first.output;
    second.inputs[input] = applies ? first.inputs[0] : first.output;
    second.norms[input] = (struct norm_operands){.x = first.inputs[0], .saved = first.saved};
    run_forward(norm, &first, of_norm);
    run_forward(consumer, &second, of_consumer);

    void *gradient = NULL;
    if (consumer->norm_unpools) {
        gradient = upload(&buffers, &of_consumer->output_gradient);
        first.pooled = (struct pooled_gradient){consumer, second.saved};
        usage.in_place = false;
    } else {
        gradient = run_consumer_backward(consumer, usage, second, of_consumer, &buffers,
                                         &first.gradient_sums);
    }
    first = backward_call(norm, usage, first, gradient, of_norm, &buffers);
    run_backward(norm, &first, of_norm);
    download_sums(norm, &first, of_norm);
    download_sums(consumer, &second, of_consumer);
    check_guards_and_release(consumer, &buffers);
}
