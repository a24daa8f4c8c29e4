#include "diagnostics/doctor/checkup.h"
#include "layers/conv/conv.h"
#include "util/clock.h"
#include "util/memory.h"

enum { SIDE = 8, CHANNELS = 64, KERNEL = 3, LARGEST_BATCH = 1 << 14, BATCH_GROWTH = 4 };
enum { INPUT, OUTPUT, WEIGHTS, WORKSPACE, CACHE, BUFFER_COUNT };

/* A pass this long is no longer timing the launch of kernels or threads. */
static const double long_enough = 2e-3;

struct convolution {
    struct device *device;
    struct layer layer;
    struct layer_call call;
    void *buffers[BUFFER_COUNT];
};

static rondo_status allocate_operands(struct convolution *conv)
{
    struct device *device = conv->device;
    const struct layer *layer = &conv->layer;
    const int64_t bytes[BUFFER_COUNT] = {
        [INPUT] = shape_bytes(layer->inputs[0]),
        [OUTPUT] = shape_bytes(layer->output),
        [WEIGHTS] = parameter_elements(&layer->parameters[CONV_WEIGHT]) * (int64_t)sizeof(float),
        [WORKSPACE] = layer->workspace_bytes,
        [CACHE] = layer->cache_bytes,
    };
    for (int i = 0; i < BUFFER_COUNT; i++) {
        if (bytes[i] == 0)
            continue;
        TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes[i], &conv->buffers[i]));
        TRY(device->ops->zero(device, STREAM_COMPUTE, conv->buffers[i], bytes[i]));
    }
    conv->call =
        (struct layer_call){.batch = layer->output.n,
                            .inputs = {conv->buffers[INPUT]},
                            .output = conv->buffers[OUTPUT],
                            .parameters = {conv->buffers[WEIGHTS]},
                            .bf16_copy = {conv->buffers[WEIGHTS]}, /* zeros in both types */
                            .workspace = conv->buffers[WORKSPACE],
                            .cache = conv->buffers[CACHE]};
    return RONDO_OK;
}

static rondo_status prepare(struct convolution *conv, int64_t batch)
{
    const struct conv_config config = {.channels = CHANNELS, .window = SQUARE_WINDOW(KERNEL, 1, 1)};
    struct layer *layer = &conv->layer;
    TRY(layer_init(layer, &conv_layer, &config));
    layer->name = "probe";
    layer->activations = conv->device->activations;
    layer->input_count = 1;
    layer->inputs[0] = (struct shape){layer->activations, batch, 1, SIDE, SIDE, CHANNELS};
    TRY(layer_describe(layer));
    TRY(layer_prepare(layer, conv->device));
    TRY(allocate_operands(conv));
    if (layer->kernels->prepack)
        TRY(layer->kernels->prepack(layer, &conv->call));
    TRY(layer->kernels->forward(layer, &conv->call)); /* to warm up */
    return conv->device->ops->synchronize(conv->device, STREAM_COMPUTE);
}

static void release(struct convolution *conv)
{
    device_drain(conv->device);
    for (int i = 0; i < BUFFER_COUNT; i++)
        conv->device->ops->release(conv->device, MEMORY_DEVICE, conv->buffers[i]);
    layer_destroy(&conv->layer);
}

/* The mean and not the best, so that a rank that has to share its processor shows. */
static rondo_status time_passes(const struct convolution *conv, double seconds, double *mean)
{
    const double start = clock_seconds();
    int64_t passes = 0;
    do {
        TRY(conv->layer.kernels->forward(&conv->layer, &conv->call));
        TRY(conv->device->ops->synchronize(conv->device, STREAM_COMPUTE));
        passes++;
    } while (clock_seconds() - start < seconds);
    *mean = (clock_seconds() - start) / (double)passes;
    return RONDO_OK;
}

static rondo_status time_batch(const rondo_context *context, int64_t batch, double seconds,
                               double *mean)
{
    struct convolution conv = {.device = context->device};
    rondo_status status = context_agree(context, prepare(&conv, batch));
    if (status == RONDO_OK)
        status = context_agree(context, time_passes(&conv, seconds, mean));
    release(&conv);
    return status;
}

rondo_status probe_compute(const rondo_context *context, double seconds, double *gflops)
{
    int64_t batch = 1;
    double pass = 0;
    for (; batch < LARGEST_BATCH; batch *= BATCH_GROWTH) {
        TRY(time_batch(context, batch, 0, &pass));
        double too_quick = pass < long_enough;
        TRY(group_all_reduce(context->group, &too_quick, 1));
        if (2 * too_quick <= rondo_group_size(context->group))
            break;
    }
    TRY(time_batch(context, batch, seconds, &pass));
    *gflops = 2e-9 * (double)batch * SIDE * SIDE * KERNEL * KERNEL * CHANNELS * CHANNELS / pass;
    return RONDO_OK;
}
