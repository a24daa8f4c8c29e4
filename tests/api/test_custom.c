/* Custom layers, and the gradient checker's verdicts on right and wrong ones. */
#include "tests/api/fixture.h"

#include <math.h>
#include <stdlib.h>

static rondo_status check_and_destroy(rondo_graph *graph, uint64_t seed, int64_t probes)
{
    rondo_check_options options = RONDO_CHECK_OPTIONS_INIT;
    options.seed = seed;
    options.probes = probes;
    const rondo_status status = rondo_check_gradients(context, graph, &options);
    rondo_graph_destroy(graph);
    return status;
}

/* With kinks, fusion, values that are read twice, and a bias whose gradient is zero. */
START_TEST(a_graph_of_every_layer_passes)
{
    rondo_graph *g = new_graph();
    rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(3, 3, 1, 1);
    conv.bias = true;
    const rondo_value image = rondo_input(g, 4, 3, 3), extra = rondo_input(g, 1, 1, 2);
    rondo_value x = rondo_batch_norm(g, "bn", rondo_conv(g, "conv", image, &conv));
    x = rondo_relu(g, rondo_add(g, x, image));
    x = rondo_concatenate(g, rondo_silu(g, x), add_ripple(g, "ripple", x, FAULT_NONE));
    x = rondo_max_pool(g, rondo_dropout(g, x, 0.25), (rondo_window)RONDO_WINDOW(2, 1, 0));
    const rondo_value mean = rondo_global_avg_pool(g, rondo_concatenate(g, x, x));
    x = rondo_linear(g, "fc", rondo_concatenate(g, rondo_flatten(g, x), mean), 2);
    rondo_add(g, rondo_mse_loss(g, rondo_sigmoid(g, x), extra),
              rondo_cross_entropy(g, x, rondo_label_input(g)));
    if (in_bf16())
        ck_fails(check_and_destroy(g, 0, 0), RONDO_ERROR_INPUT, "RONDO_PRECISION_FP32");
    else
        ck_ok(check_and_destroy(g, (uint64_t)_i, on_gpu() ? 0 : 16));
}
END_TEST

static const struct {
    enum fault fault;
    const char *message;
} faults[] = {
    {FAULT_FACTOR_IN_INPUT_GRADIENT, "the gradient of input 0 is wrong"},
    {FAULT_IN_LAST_ELEMENT, "input 0 is wrong at element 179"},
    {FAULT_SCALE_OF_PARAMETER_GRADIENT, "ripple.frequency is wrong"},
    {FAULT_IGNORES_ACCUMULATE, "overwrites a gradient"},
    {FAULT_OVERWRITES_PARAMETER_GRADIENT, "overwrites a gradient"},
    {FAULT_NAN, "not finite"},
};

START_TEST(each_fault_is_found)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        rondo_graph *g = new_graph();
        add_ripple(g, "ripple", rondo_input(g, 3, 4, 5), faults[_i].fault);
        ck_fails(check_and_destroy(g, seed, 16), RONDO_ERROR_INPUT, faults[_i].message);
    }
}
END_TEST

/* Through batch norm, moving any one value moves thousands of others past ReLU's kink. */
static rondo_graph *new_graph_with_many_kinks(enum fault fault)
{
    rondo_graph *g = new_graph();
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(8, 3, 1, 1);
    rondo_value x = add_ripple(g, "ripple", rondo_input(g, 16, 16, 4), fault);
    x = rondo_relu(g, rondo_batch_norm(g, "bn1", rondo_conv(g, "conv1", x, &conv)));
    rondo_relu(g, rondo_batch_norm(g, "bn2", rondo_conv(g, "conv2", x, &conv)));
    return g;
}

START_TEST(kinks_neither_raise_an_alarm_nor_hide_a_fault)
{
    const uint64_t seed = (uint64_t)_i;
    ck_ok(check_and_destroy(new_graph_with_many_kinks(FAULT_NONE), seed, 16));
    ck_fails(check_and_destroy(new_graph_with_many_kinks(faults[_i].fault), seed, 16),
             RONDO_ERROR_INPUT, "the gradient of");
}
END_TEST

/* With no element probed, since kinks can excuse so small a fault in one. */
START_TEST(a_small_fault_shows_along_the_gradient)
{
    rondo_graph *g = new_graph_with_many_kinks(FAULT_SCALE_OF_INPUT_GRADIENT);
    ck_fails(check_and_destroy(g, (uint64_t)_i, 0), RONDO_ERROR_INPUT, "input 0 is wrong");
}
END_TEST

/* With these seeds, a bias's gradient of zero comes out as much as 1e-4. */
START_TEST(rounding_before_a_batch_norm_raises_no_alarm)
{
    rondo_graph *g = new_graph();
    rondo_value x = add_ripple(g, "ripple", rondo_input(g, 1, 1, 6), FAULT_NONE);
    x = rondo_relu(g, rondo_batch_norm(g, "n1", rondo_linear(g, "l1", x, 8)));
    x = rondo_relu(g, rondo_batch_norm(g, "n2", rondo_linear(g, "l2", x, 8)));
    rondo_linear(g, "l3", x, 2);
    ck_ok(check_and_destroy(g, _i ? 351 : 448, 16));
}
END_TEST

/* In bf16, rondo converts around the fp32 kernels. */
START_TEST(a_custom_layer_between_built_in_ones)
{
    rondo_graph *g = new_graph();
    rondo_relu(g, add_ripple(g, "ripple", rondo_relu(g, rondo_input(g, 1, 1, 2)), FAULT_NONE));
    rondo_network *network = new_network(context, g, 1);
    ck_ok(rondo_network_set(network, "ripple.frequency", (float[]){2, 0.5F}, 2));
    for (int pass = 1; pass <= 3; pass++) {
        const float x = (float)pass;
        float y[2], dx[2];
        const rondo_tensor in = rondo_floats((float[]){x, x}, 1, 1, 1, 2),
                           out = rondo_floats(y, 1, 1, 1, 2), back = rondo_floats(dx, 1, 1, 1, 2);
        ck_ok(rondo_network_forward(network, &in, 1, &out, 1));
        ck_ok(rondo_network_backward(network, &in, 1, &back, 1));
        check_near(y, (float[]){x + sinf(2 * x), x + sinf(x / 2)}, 2, "y");
        check_near(dx, (float[]){x + 2 * x * cosf(2 * x), x + x / 2 * cosf(x / 2)}, 2, "dx");
    }
    rondo_network_destroy(network);
}
END_TEST

/* The product of three numbers a sample, kept in `saved` by way of the workspace. */
static int plans;

static rondo_status product_describe(rondo_layer *layer)
{
    layer->backward_reads_output = false;
    return layer->input_count == 3 ? RONDO_OK : rondo_fail(RONDO_ERROR_INPUT, "it takes 3 inputs");
}

static rondo_status product_prepare(rondo_layer *layer)
{
    layer->workspace_bytes = layer->saved_bytes = layer->output.batch * (int64_t)sizeof(float);
    layer->plan = &plans;
    plans++;
    return RONDO_OK;
}

static rondo_status product_forward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const float *a = call->inputs[0], *b = call->inputs[1], *c = call->inputs[2];
    float *partial = call->workspace, *saved = call->saved, *y = call->output;
    for (int64_t n = 0; n < call->batch; n++) {
        partial[n] = a[n] * b[n];
        y[n] = saved[n] = partial[n] * c[n];
    }
    return RONDO_OK;
}

static rondo_status product_backward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const float *saved = call->saved, *dy = call->output_gradient;
    ck_assert(!call->output && !call->stream && call->threads == 1);
    for (int i = 0; i < layer->input_count; i++) {
        float *dx = call->input_gradients[i];
        for (int64_t n = 0; n < call->batch; n++)
            dx[n] = (call->accumulate[i] ? dx[n] : 0) +
                    dy[n] * saved[n] / ((const float *)call->inputs[i])[n];
    }
    return RONDO_OK;
}

static void product_release(rondo_layer *layer)
{
    --*(int *)layer->plan;
}

START_TEST(several_inputs_and_every_stage)
{
    rondo_layer_type type = RONDO_LAYER_TYPE_INIT;
    type.describe = product_describe;
    type.cpu =
        (rondo_layer_kernels){product_prepare, product_forward, product_backward, product_release};
    rondo_graph *g = new_graph();
    rondo_value inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = rondo_input(g, 1, 1, 1);
    rondo_silu(g, rondo_custom(g, "product", &type, NULL, inputs, 3));
    if (on_gpu()) {
        rondo_network *network = NULL;
        ck_fails(rondo_network_create(
                     context, g, &(rondo_network_options)RONDO_NETWORK_OPTIONS_INIT(1), &network),
                 RONDO_ERROR_UNAVAILABLE,
                 "custom layer product: it has no forward kernel for cuda");
        rondo_graph_destroy(g);
    } else {
        ck_ok(check_and_destroy(g, 0, 16));
    }
    ck_assert_int_eq(plans, 0);
}
END_TEST

START_TEST(a_failed_kernel_leaves_no_half_step)
{
    rondo_graph *g = new_graph();
    add_ripple(g, "ripple", rondo_input(g, 1, 1, 1), FAULT_FAILS);
    rondo_network *network = new_network(context, g, 1);
    float gradient = 1;
    const rondo_tensor in = rondo_floats(&gradient, 1, 1, 1, 1);
    ck_ok(rondo_network_forward(network, &in, 1, &(rondo_tensor){0}, 1));
    ck_fails(rondo_network_backward(network, NULL, 0, NULL, 0), RONDO_ERROR_IO,
             "custom layer ripple: the kernel gave up");
    ck_ok(rondo_network_get_gradient(network, "ripple.frequency", &gradient, 1));
    ck_assert_float_eq(gradient, 0);
    rondo_network_destroy(network);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("custom");
    TCase *tests = api_case(suite, "custom");
    tcase_add_loop_test(tests, a_graph_of_every_layer_passes, 0, on_gpu() ? 1 : 20);
    tcase_add_test(tests, a_custom_layer_between_built_in_ones);
    tcase_add_test(tests, several_inputs_and_every_stage);
    if (!on_gpu()) { /* only the CPU's kernel has faults */
        tcase_add_loop_test(tests, each_fault_is_found, 0, COUNT_OF(faults));
        tcase_add_loop_test(tests, kinks_neither_raise_an_alarm_nor_hide_a_fault, 0,
                            COUNT_OF(faults));
        tcase_add_loop_test(tests, a_small_fault_shows_along_the_gradient, 0, 8);
        tcase_add_loop_test(tests, rounding_before_a_batch_norm_raises_no_alarm, 0, 2);
        tcase_add_test(tests, a_failed_kernel_leaves_no_half_step);
    }
    return suite;
}
