#include "tests/api/fixture.h"

#include "core/random.h"
#include "util/memory.h"

#include <stdlib.h>

rondo_context *context;

static bool device_is(const char *prefix)
{
    const char *name = getenv("RONDO_TEST_DEVICE");
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

bool on_gpu(void)
{
    return device_is("cuda");
}

bool in_bf16(void)
{
    return device_is("cuda-bf16");
}

rondo_context_options test_context_options(void)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = on_gpu() ? RONDO_DEVICE_CUDA : RONDO_DEVICE_CPU;
    options.precision = in_bf16() ? RONDO_PRECISION_BF16 : RONDO_PRECISION_FP32;
    options.threads = 1;
    return options;
}

static void open_context(void)
{
    const rondo_context_options options = test_context_options();
    ck_ok(rondo_context_open(&options, test_group(), &context));
}

static void close_context(void)
{
    rondo_context_close(context);
}

TCase *api_case(Suite *suite, const char *name)
{
    TCase *tests = test_case(suite, name);
    tcase_add_checked_fixture(tests, open_context, close_context);
    return tests;
}

int own_rank(void)
{
    return rondo_group_rank(test_group());
}

rondo_context *lone_context(void)
{
    const rondo_context_options options = test_context_options();
    rondo_context *alone = NULL;
    ck_ok(rondo_context_open(&options, NULL, &alone));
    return alone;
}

rondo_graph *new_graph(void)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    return graph;
}

rondo_network *new_network(rondo_context *where, rondo_graph *graph, int64_t batch)
{
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(batch);
    options.input_gradients = true;
    rondo_network *network = NULL;
    ck_ok(rondo_network_create(where, graph, &options, &network));
    rondo_graph_destroy(graph);
    return network;
}

void fill_normal(float *values, int64_t count, uint64_t key)
{
    struct random random = random_stream(key, RANDOM_SYNTHETIC, 0, 0);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_normal(&random);
}

void check_near(const float *got, const float *want, int64_t count, const char *what)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(want[i]));
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(got[i] - want[i]) <= (in_bf16() ? 0.03 : 2e-5) * largest))
            ck_abort_msg("%s[%lld] is %.9g, not %.9g", what, (long long)i, got[i], want[i]);
    }
}

void check_same_parameters(rondo_network *got, rondo_network *want, bool exactly)
{
    ck_assert(rondo_network_parameter(want, 0));
    const rondo_parameter_info *info = NULL;
    for (int i = 0; (info = rondo_network_parameter(want, i)); i++) {
        float *values = NULL;
        ck_ok(ALLOCATE(&values, 2 * info->count));
        ck_ok(rondo_network_get(got, info->name, values, info->count));
        ck_ok(rondo_network_get(want, info->name, values + info->count, info->count));
        check_near(values, values + info->count, info->count, info->name);
        for (int64_t at = 0; exactly && at < info->count; at++)
            ck_assert_float_eq(values[at], values[info->count + at]);
        free(values);
    }
}

static rondo_status describe(rondo_layer *layer)
{
    return rondo_layer_declare(layer, "frequency", 1, &layer->output.channels, RONDO_INIT_CONSTANT,
                               1);
}

static rondo_status forward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const float *x = call->inputs[0], *a = call->parameters[0];
    for (int64_t i = 0; i < call->batch * rondo_sample_size(&layer->output); i++)
        ((float *)call->output)[i] = x[i] + sinf(a[i % layer->output.channels] * x[i]);
    return RONDO_OK;
}

static rondo_status backward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const enum fault fault = *(const enum fault *)layer->config;
    const int64_t channels = layer->output.channels,
                  count = call->batch * rondo_sample_size(&layer->output);
    const float *x = call->inputs[0], *a = call->parameters[0], *dy = call->output_gradient;
    float *dx = call->input_gradients[0], *da = call->parameter_gradients[0];
    if (fault == FAULT_OVERWRITES_PARAMETER_GRADIENT)
        memset(da, 0, (size_t)channels * sizeof *da);
    for (int64_t i = 0; i < count; i++) {
        const float wave = dy[i] * cosf(a[i % channels] * x[i]);
        da[i % channels] += wave * x[i] * (fault == FAULT_SCALE_OF_PARAMETER_GRADIENT ? 1.03F : 1);
        if (dx)
            dx[i] = (call->accumulate[0] && fault != FAULT_IGNORES_ACCUMULATE ? dx[i] : 0) + dy[i] +
                    wave * (fault == FAULT_FACTOR_IN_INPUT_GRADIENT ? 1 : a[i % channels]);
    }
    for (int64_t i = 0; dx && fault == FAULT_SCALE_OF_INPUT_GRADIENT && i < count; i++)
        dx[i] *= 1.03F;
    if (dx && (fault == FAULT_IN_LAST_ELEMENT || fault == FAULT_NAN))
        dx[count - 1] += fault == FAULT_NAN ? NAN : 0.5F;
    return fault == FAULT_FAILS ? rondo_fail(RONDO_ERROR_IO, "the kernel gave up") : RONDO_OK;
}

rondo_status ripple_forward_cuda(const rondo_layer *layer, const rondo_layer_call *call);
rondo_status ripple_backward_cuda(const rondo_layer *layer, const rondo_layer_call *call);

rondo_layer_type ripple_type(void)
{
    rondo_layer_type type = RONDO_LAYER_TYPE_INIT;
    type.describe = describe;
    type.config_bytes = sizeof(enum fault);
    type.cpu = (rondo_layer_kernels){.forward = forward, .backward = backward};
#ifdef WITH_CUDA
    type.cuda =
        (rondo_layer_kernels){.forward = ripple_forward_cuda, .backward = ripple_backward_cuda};
#endif
    return type;
}

rondo_value add_ripple(rondo_graph *graph, const char *name, rondo_value x, enum fault fault)
{
    const rondo_layer_type type = ripple_type();
    return rondo_custom(graph, name, &type, &fault, &x, 1);
}

const struct rows *rows(void)
{
    static struct rows data;
    for (int n = 0; n < ROW_SAMPLES; n++) {
        data.labels[n] = n % ROW_SIDE;
        fill_normal(data.images[n], COUNT_OF(data.images[n]), (uint64_t)n);
        for (int i = 0; i < ROW_SIDE; i++)
            data.images[n][data.labels[n] * ROW_SIDE + i] += 4;
    }
    return &data;
}

rondo_array_options rows_as_arrays(void)
{
    rondo_array_options options = RONDO_ARRAY_OPTIONS_INIT;
    options.images = rows()->images;
    options.labels = rows()->labels;
    options.samples = ROW_SAMPLES;
    options.height = options.width = options.classes = ROW_SIDE;
    options.channels = 1;
    options.pixel_type = RONDO_PIXEL_FLOAT;
    return options;
}
