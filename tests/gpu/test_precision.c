/* TF32, and the context's options that came with it, through the public API. */
#include "tests/support/test.h"

#include <rondo/network.h>
#include <stddef.h>

static rondo_status open_context(rondo_device_kind device, rondo_precision precision,
                                 const char *kernel, rondo_context **context)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = device;
    options.precision = precision;
    options.kernel = kernel;
    return rondo_context_open(&options, NULL, context);
}

/* Through a convolution of one value with a weight of 1. */
static float multiply_by_one(rondo_context *context, float x)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(1, 1, 1, 0);
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(1);
    rondo_graph *graph = NULL;
    rondo_network *network = NULL;
    float y = 0;
    const rondo_tensor input = rondo_floats(&x, 1, 1, 1, 1), output = rondo_floats(&y, 1, 1, 1, 1);
    ck_ok(rondo_graph_create(&graph));
    rondo_conv(graph, "conv", rondo_input(graph, 1, 1, 1), &conv);
    ck_ok(rondo_network_create(context, graph, &options, &network));
    ck_ok(rondo_network_set(network, "conv.weight", &(float){1}, 1));
    ck_ok(rondo_network_infer(network, &input, 1, &output, 1));
    rondo_network_destroy(network);
    rondo_graph_destroy(graph);
    return y;
}

START_TEST(each_precision_keeps_its_own_bits)
{
    static const struct {
        rondo_precision precision;
        float kept;
    } cases[] = {{RONDO_PRECISION_BF16, 1},
                 {RONDO_PRECISION_TF32, 1 + 0x1p-10F},
                 {RONDO_PRECISION_FP32, 1 + 0x1p-10F + 0x1p-20F}};
    const rondo_precision precision = cases[_i / 2].precision;
    const char *kernel = _i % 2 ? "cudnn" : "cublas";
    rondo_context *context = NULL;
    ck_ok(open_context(RONDO_DEVICE_CUDA, precision, kernel, &context));
    ck_assert_int_eq(rondo_context_settings(context)->precision, precision);
    ck_assert_float_eq(multiply_by_one(context, 1 + 0x1p-10F + 0x1p-20F), cases[_i / 2].kept);
    rondo_context_close(context);
}
END_TEST

START_TEST(the_cpu_refuses_tf32)
{
    rondo_context *context = NULL;
    ck_fails(open_context(RONDO_DEVICE_CPU, RONDO_PRECISION_TF32, NULL, &context),
             RONDO_ERROR_UNAVAILABLE, "--precision tf32 needs a GPU");
}
END_TEST

START_TEST(an_older_programs_padding_is_no_option)
{
    /* The struct used to end with `gpu`, and with padding that may hold anything. */
    const size_t end = offsetof(rondo_context_options, gpu) + sizeof(int);
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    rondo_context *context = NULL;
    options.size = (end + sizeof(size_t) - 1) / sizeof(size_t) * sizeof(size_t);
    memset((char *)&options + end, 0, sizeof options - end);
    ck_ok(rondo_context_open(&options, NULL, &context));
    ck_assert(rondo_context_settings(context)->cudnn);
    rondo_context_close(context);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu precision");
    TCase *tests = test_case(suite, "precision");
    tcase_add_loop_test(tests, each_precision_keeps_its_own_bits, 0, 6);
    tcase_add_test(tests, the_cpu_refuses_tf32);
    tcase_add_test(tests, an_older_programs_padding_is_no_option);
    return suite;
}
