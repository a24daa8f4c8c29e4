#include "tests/layers/kernel_run.h"

#include "core/memory.h"
#include "tests/support/test.h"

#include <stdlib.h>

/* All bits set is a NaN in both real types. */
enum { POISON = 0xff, GUARD_BYTES = 256, MAX_BUFFERS = 32 };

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
        call.sums[i] = upload(buffers, &operands->sums[i]);
    }
    if (layer->gives_moments)
        call.output_moments = scratch(buffers, 2 * layer->output.c * (int64_t)sizeof(float));
    if (layer->uses_moments && usage.moments) {
        const struct operand moments = operand_moments(&operands->inputs[0], layer->inputs[0].c);
        call.input_moments = upload(buffers, &moments);
        free(moments.values);
    }
    return call;
}

static void run_backward(const struct layer *layer, struct usage usage, struct layer_call call,
                         struct operands *operands, struct buffers *buffers)
{
    void *output_gradient = upload(buffers, &operands->output_gradient);
    call.output_gradient = output_gradient;
    call.output = layer->backward_reads_output ? call.output : NULL;
    call.output_moments = NULL;
    call.input_moments = NULL;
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
    poison(layer->device, call.workspace, layer->workspace_bytes);
    ck_ok(layer->kernels->backward(layer, &call));
    for (int i = 0; i < layer->input_count; i++)
        download(layer->device, call.input_gradients[i], &operands->input_gradients[i]);
}

struct operand kernel_run(const struct layer *layer, struct usage usage, struct operands *operands)
{
    struct buffers buffers = {.device = layer->device};
    const struct layer_call call = forward_call(layer, usage, operands, &buffers);
    if (layer->kernels->refresh)
        ck_ok(layer->kernels->refresh(layer, &call));
    poison(layer->device, call.workspace, layer->workspace_bytes);
    ck_ok(layer->kernels->forward(layer, &call));
    download(layer->device, call.output, &operands->output);

    struct operand moments = {DTYPE_F32, 2 * layer->output.c, NULL};
    if (layer->gives_moments)
        ck_ok(ALLOCATE(&moments.values, moments.count));
    download(layer->device, call.output_moments, &moments);

    if (layer_has_backward(layer))
        run_backward(layer, usage, call, operands, &buffers);
    for (int i = 0; i < layer->parameter_count; i++)
        download(layer->device, call.sums[i], &operands->sums[i]);
    check_guards_and_release(layer, &buffers);
    return moments;
}
