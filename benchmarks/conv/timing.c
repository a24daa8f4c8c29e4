#include "benchmarks/conv/timing.h"

#include "core/random.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Random values, since a processor's speed can depend on them. A large buffer repeats its start. */
static rondo_status add_buffer(struct conv_timing *timing, enum dtype type, int64_t bytes,
                               void **buffer)
{
    struct device *device = timing->layer.device;
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, buffer));
    timing->buffers[timing->buffer_count++] = *buffer;
    const int64_t drawn = min64(bytes, 4 << 20);
    void *host = NULL;
    TRY(allocate_zeroed(&host, drawn, 1));
    struct random random = {1};
    for (int64_t i = 0; i < drawn / dtype_bytes(type); i++) {
        const float value = (float)random_uniform(&random) - 0.5F;
        if (type == DTYPE_BF16)
            ((uint16_t *)host)[i] = bf16_from_float(value);
        else
            ((float *)host)[i] = value;
    }
    rondo_status status = RONDO_OK;
    for (int64_t at = 0; at < bytes && status == RONDO_OK; at += drawn)
        status = device_copy_now(device, (char *)*buffer + at, host, min64(drawn, bytes - at));
    free(host);
    return status;
}

static rondo_status add_buffers(struct conv_timing *timing)
{
    const struct layer *layer = &timing->layer;
    struct layer_call *call = &timing->call;
    const enum dtype type = layer->activations;
    const int64_t x = shape_bytes(layer->inputs[0]), y = shape_bytes(layer->output);
    const int64_t weights = parameter_elements(&layer->parameters[CONV_WEIGHT]) * 4;
    call->batch = layer->output.n;
    TRY(add_buffer(timing, type, x, (void **)&call->inputs[0]));
    TRY(add_buffer(timing, type, x, &call->input_gradients[0]));
    TRY(add_buffer(timing, type, y, &call->output));
    TRY(add_buffer(timing, type, y, (void **)&call->output_gradient));
    TRY(add_buffer(timing, DTYPE_F32, weights, (void **)&call->parameters[CONV_WEIGHT]));
    TRY(add_buffer(timing, DTYPE_BF16, weights / 2, (void **)&call->bf16_copy[CONV_WEIGHT]));
    TRY(add_buffer(timing, DTYPE_F32, weights, &call->gradients[CONV_WEIGHT]));
    TRY(add_buffer(timing, DTYPE_F32, layer->workspace_bytes, &call->workspace));
    TRY(add_buffer(timing, DTYPE_F32, layer->saved_bytes, &call->saved));
    return add_buffer(timing, DTYPE_F32, layer->cache_bytes, &call->cache);
}

static rondo_status time_call(const struct layer *layer, layer_pass *run,
                              const struct layer_call *call, double *best)
{
    struct device *device = layer->device;
    const int repeats =
        device->kind == RONDO_DEVICE_CPU ? 1 : 10; /* hides a GPU's launch and wait */
    const double start = clock_seconds();
    for (int i = 0; i < repeats; i++)
        TRY(run(layer, call));
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    *best = fmin(*best, (clock_seconds() - start) / repeats);
    return RONDO_OK;
}

rondo_status conv_timing_round(struct conv_timing *timing)
{
    const struct layer *layer = &timing->layer;
    struct layer_call weights_alone = timing->call;
    weights_alone.input_gradients[0] = NULL;
    TRY(time_call(layer, layer->kernels->forward, &timing->call, &timing->forward));
    TRY(time_call(layer, layer->kernels->backward, &weights_alone, &timing->weight_gradient));
    if (!timing->first)
        TRY(time_call(layer, layer->kernels->backward, &timing->call, &timing->both_gradients));
    return RONDO_OK;
}

double conv_timing_seconds(const struct conv_timing *timing, enum pass pass)
{
    if (pass == DATA_GRADIENT)
        return timing->first ? 0 : timing->both_gradients - timing->weight_gradient;
    return pass == FORWARD ? timing->forward : timing->weight_gradient;
}

double conv_timing_gigaflop(const struct conv_timing *timing)
{
    const struct shape out = timing->layer.output;
    return 2e-9 * (double)(out.n * out.h * out.w) *
           (double)parameter_elements(&timing->layer.parameters[CONV_WEIGHT]);
}

void conv_timing_print_shape(const struct conv_timing *timing)
{
    const struct window *window = &((const struct conv_config *)timing->layer.config)->window;
    const struct shape in = timing->layer.inputs[0];
    printf("%5d %4" PRId64 " %4" PRId64 " %4" PRId64 " %4" PRId64 " %4" PRId64 " %6d %6d %3d",
           timing->count, in.n, in.h, in.w, in.c, timing->layer.output.c,
           window->kernel[AXIS_WIDTH], window->stride[AXIS_WIDTH], window->before[AXIS_WIDTH]);
}

static rondo_status prepare(struct conv_timing *timing, const struct layer *model, int64_t batch,
                            struct device *device)
{
    struct layer *layer = &timing->layer;
    timing->forward = timing->weight_gradient = timing->both_gradients = INFINITY;
    TRY(layer_init(layer, model->type, model->config));
    layer->training = layer->needs_gradient[0] = true;
    layer->input_count = 1;
    layer->inputs[0] = model->inputs[0];
    layer->inputs[0].n = batch;
    layer->inputs[0].type = layer->activations = device->activations;
    TRY(layer_describe(layer));
    TRY(layer_prepare(layer, device));
    TRY(add_buffers(timing));
    return layer->kernels->prepack(layer, &timing->call);
}

static bool same_convolution(const struct layer *a, const struct layer *b)
{
    if (a->type != &conv_layer || b->type != &conv_layer)
        return false;
    const struct conv_config *x = a->config, *y = b->config;
    return a->inputs[0].h == b->inputs[0].h && a->inputs[0].w == b->inputs[0].w &&
           a->inputs[0].c == b->inputs[0].c && x->channels == y->channels &&
           memcmp(&x->window, &y->window, sizeof x->window) == 0;
}

/* How many layers share node `index`'s shape; 0 unless it is the first of them. */
static int count_if_first(const rondo_graph *graph, int index)
{
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        if (!same_convolution(&graph->nodes[i].layer, &graph->nodes[index].layer))
            continue;
        if (i < index)
            return 0;
        count++;
    }
    return count;
}

static rondo_status visit_graph(const rondo_graph *graph, int64_t batch, struct device *device,
                                conv_visitor *visit, void *state)
{
    for (int i = 0, visited = 0; i < graph->node_count; i++) {
        struct conv_timing timing = {.count = count_if_first(graph, i), .first = visited == 0};
        if (timing.count == 0)
            continue;
        visited++;
        rondo_status status = prepare(&timing, &graph->nodes[i].layer, batch, device);
        if (status == RONDO_OK)
            status = visit(&timing, state);
        for (int buffer = 0; buffer < timing.buffer_count; buffer++)
            device->ops->release(device, MEMORY_DEVICE, timing.buffers[buffer]);
        layer_destroy(&timing.layer);
        TRY(status);
    }
    return RONDO_OK;
}

rondo_status conv_timing_each(char *const words[3], struct device *device, conv_visitor *visit,
                              void *state)
{
    int64_t shape[3];
    char *text = words[1];
    for (int i = 0; i < 3; i++)
        shape[i] = strtoll(text + (*text == 'x'), &text, 10);
    rondo_graph *graph = NULL;
    TRY(rondo_graph_create(&graph));
    rondo_resnet(graph, words[0], rondo_input(graph, shape[0], shape[1], shape[2]), 10);
    rondo_status status = rondo_graph_status(graph);
    if (status == RONDO_OK)
        status = visit_graph(graph, max64(1, strtoll(words[2], NULL, 10)), device, visit, state);
    rondo_graph_destroy(graph);
    return status;
}

int conv_timing_main(rondo_status (*run)(int argc, char **argv, struct device **device), int argc,
                     char **argv)
{
    struct device *device = NULL;
    const rondo_status status = run(argc, argv, &device);
    if (status != RONDO_OK)
        fprintf(stderr, "%s\n", rondo_error_message());
    if (device)
        device->ops->close(device);
    return status != RONDO_OK;
}
