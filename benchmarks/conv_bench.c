/* Times each pass of each distinct convolution of a ResNet, on one device.
 *
 *     conv_bench MODEL HxWxC BATCH [DEVICE [KERNEL]]
 *
 * DEVICE is an instruction set, "cpu", "cuda-bf16" or "cuda-fp32". The output is one line a shape,
 * for scripts that time a peer on the same shapes. Times are the best of several runs, on one
 * thread. */
#include "core/clock.h"
#include "core/memory.h"
#include "core/numeric.h"
#include "core/random.h"
#include "engine/backend.h"
#include "engine/graph/graph.h"
#include "layers/conv/conv.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum pass { FORWARD, WEIGHT_GRADIENT, BOTH_GRADIENTS, PASS_COUNT };
enum { ROUNDS = 5, MAX_BUFFERS = 12 };

struct bench {
    struct device *device;
    struct layer layer;
    struct layer_call call;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
};

/* Random values, since a processor's speed can depend on them. */
static rondo_status add_buffer(struct bench *bench, enum dtype type, int64_t bytes, void **buffer)
{
    struct device *device = bench->device;
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, buffer));
    bench->buffers[bench->buffer_count++] = *buffer;
    void *host = NULL;
    TRY(allocate_zeroed(&host, bytes, 1));
    struct random random = {1};
    for (int64_t i = 0; i < bytes / dtype_bytes(type); i++) {
        const float value = (float)random_uniform(&random) - 0.5F;
        if (type == DTYPE_BF16)
            ((uint16_t *)host)[i] = bf16_from_float(value);
        else
            ((float *)host)[i] = value;
    }
    const rondo_status status = device_copy_now(device, *buffer, host, bytes);
    free(host);
    return status;
}

static rondo_status add_buffers(struct bench *bench)
{
    const struct layer *layer = &bench->layer;
    struct layer_call *call = &bench->call;
    const enum dtype type = layer->activations;
    const int64_t x = shape_bytes(layer->inputs[0]), y = shape_bytes(layer->output);
    const int64_t weights = parameter_elements(&layer->parameters[CONV_WEIGHT]) * 4;
    call->batch = layer->output.n;
    TRY(add_buffer(bench, type, x, (void **)&call->inputs[0]));
    TRY(add_buffer(bench, type, x, &call->input_gradients[0]));
    TRY(add_buffer(bench, type, y, &call->output));
    TRY(add_buffer(bench, type, y, (void **)&call->output_gradient));
    TRY(add_buffer(bench, DTYPE_F32, weights, (void **)&call->parameters[CONV_WEIGHT]));
    TRY(add_buffer(bench, DTYPE_F32, weights, &call->sums[CONV_WEIGHT]));
    TRY(add_buffer(bench, DTYPE_F32, layer->workspace_bytes, &call->workspace));
    TRY(add_buffer(bench, DTYPE_F32, layer->saved_bytes, &call->saved));
    return add_buffer(bench, DTYPE_F32, layer->cache_bytes, &call->cache);
}

static rondo_status time_pass(struct bench *bench, enum pass pass, double *best)
{
    struct device *device = bench->device;
    struct layer_call call = bench->call;
    if (pass == WEIGHT_GRADIENT)
        call.input_gradients[0] = NULL;
    layer_pass *run =
        pass == FORWARD ? bench->layer.kernels->forward : bench->layer.kernels->backward;
    const int repeats =
        device->kind == RONDO_DEVICE_CPU ? 1 : 10; /* hides a GPU's launch and wait */
    const double start = clock_seconds();
    for (int i = 0; i < repeats; i++)
        TRY(run(&bench->layer, &call));
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    *best = fmin(*best, (clock_seconds() - start) / repeats);
    return RONDO_OK;
}

static rondo_status time_layer(struct bench *bench, const struct layer *model, int64_t batch,
                               double *seconds)
{
    struct layer *layer = &bench->layer;
    TRY(layer_init(layer, model->type, model->config));
    layer->training = layer->needs_gradient[0] = true;
    layer->input_count = 1;
    layer->inputs[0] = model->inputs[0];
    layer->inputs[0].n = batch;
    layer->inputs[0].type = layer->activations = bench->device->activations;
    TRY(layer_describe(layer));
    TRY(layer_prepare(layer, bench->device));
    TRY(add_buffers(bench));
    TRY(layer->kernels->refresh(layer, &bench->call));
    for (int round = 0; round < ROUNDS; round++) {
        for (int pass = 0; pass < PASS_COUNT; pass++)
            TRY(time_pass(bench, pass, &seconds[pass]));
    }
    return RONDO_OK;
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

static void print_row(const struct layer *layer, int count, bool first, const double *seconds,
                      double *total)
{
    const rondo_window *window = &((const struct conv_config *)layer->config)->window;
    const struct shape in = layer->inputs[0], out = layer->output;
    const double gigaflop =
        2e-9 * (double)(out.n * shape_sample_elements(out) * in.c * window_taps(window));
    /* A network's first layer has no data gradient. */
    const double passes[] = {seconds[FORWARD],
                             first ? 0 : seconds[BOTH_GRADIENTS] - seconds[WEIGHT_GRADIENT],
                             seconds[WEIGHT_GRADIENT]};
    printf("%5d %4" PRId64 " %4" PRId64 " %4" PRId64 " %4" PRId64 " %4" PRId64 " %6d %6d %3d",
           count, in.n, in.h, in.w, in.c, out.c, window->kernel[0], window->stride[0],
           window->padding[0]);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        printf(" %9.3f %7.0f", 1e3 * passes[pass], passes[pass] > 0 ? gigaflop / passes[pass] : 0);
        *total += count * passes[pass];
    }
    printf("  %s\n", layer->candidate);
}

static rondo_status time_graph(const rondo_graph *graph, struct device *device, int64_t batch)
{
    printf("#count   n    h    w    c    k kernel stride pad  fprop_ms GFLOP/s  dgrad_ms GFLOP/s  "
           "wgrad_ms GFLOP/s  candidate\n");
    double total = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const int count = count_if_first(graph, i);
        if (count == 0)
            continue;
        struct bench bench = {.device = device};
        double seconds[PASS_COUNT] = {INFINITY, INFINITY, INFINITY};
        const rondo_status status = time_layer(&bench, &graph->nodes[i].layer, batch, seconds);
        if (status == RONDO_OK)
            print_row(&bench.layer, count, total == 0, seconds, &total);
        for (int buffer = 0; buffer < bench.buffer_count; buffer++)
            device->ops->release(device, MEMORY_DEVICE, bench.buffers[buffer]);
        layer_destroy(&bench.layer);
        TRY(status);
    }
    printf("# all convolutions: %.3f ms on %s\n", 1e3 * total, device->name);
    return RONDO_OK;
}

static rondo_status open_device(const char *name, struct device **device)
{
    if (strncmp(name, "cuda", 4) == 0)
        return cuda_device_open(
            0, strstr(name, "fp32") ? RONDO_PRECISION_FP32 : RONDO_PRECISION_BF16, device);
    return cpu_backend_open(strcmp(name, "cpu") == 0 ? cpu_backend_best() : name, device);
}

static rondo_status run(int argc, char **argv, rondo_graph **graph, struct device **device)
{
    if (argc < 4)
        return FAIL(RONDO_ERROR_INPUT, "usage: conv_bench MODEL HxWxC BATCH [DEVICE [KERNEL]]");
    int64_t shape[3];
    char *text = argv[2];
    for (int i = 0; i < 3; i++)
        shape[i] = strtoll(text + (*text == 'x'), &text, 10);
    TRY(rondo_graph_create(graph));
    rondo_resnet(*graph, argv[1], rondo_input(*graph, shape[0], shape[1], shape[2]), 10);
    TRY(rondo_graph_status(*graph));
    TRY(open_device(argc > 4 ? argv[4] : "cpu", device));
    (*device)->threads = 1;
    snprintf((*device)->forced_kernel, sizeof(*device)->forced_kernel, "%s",
             argc > 5 ? argv[5] : "");
    return time_graph(*graph, *device, max64(1, strtoll(argv[3], NULL, 10)));
}

int main(int argc, char **argv)
{
    rondo_graph *graph = NULL;
    struct device *device = NULL;
    const rondo_status status = run(argc, argv, &graph, &device);
    if (status != RONDO_OK)
        fprintf(stderr, "%s\n", rondo_error_message());
    if (device)
        device->ops->close(device);
    rondo_graph_destroy(graph);
    return status != RONDO_OK;
}
