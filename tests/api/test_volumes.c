/* Values with a depth, through the public calls. */
#include "tests/api/fixture.h"

enum { BATCH = 3, DEPTH = 4, HEIGHT = 2, WIDTH = 3, CHANNELS = 8, OUTPUTS = 5 };
enum { NUMBERS = BATCH * DEPTH * HEIGHT * WIDTH * CHANNELS };
static const rondo_shape VOLUME = RONDO_SHAPE_INIT(DEPTH, HEIGHT, WIDTH, CHANNELS);

struct results {
    float loss[BATCH], dx[NUMBERS], dw[OUTPUTS * 2 * NUMBERS / BATCH];
};

/* One step through every layer that takes a volume. */
static void run_step(const rondo_shape *shape, struct results *results)
{
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_shaped_input(g, shape);
    const rondo_value a = rondo_relu(g, rondo_add(g, rondo_batch_norm(g, "a", x), x));
    const rondo_value both = rondo_concatenate(g, rondo_dropout(g, a, 0.25), rondo_silu(g, x));
    const rondo_value mean = rondo_global_avg_pool(g, rondo_batch_norm(g, "b", a));
    const rondo_value rest = rondo_concatenate(g, rondo_flatten(g, rondo_sigmoid(g, x)), mean);
    rondo_mse_loss(g, rondo_linear(g, "fc", both, OUTPUTS),
                   rondo_linear(g, "other", rest, OUTPUTS));
    rondo_network *network = new_network(context, g, BATCH);
    float values[NUMBERS];
    fill_normal(values, NUMBERS, 1);
    const rondo_tensor in = rondo_shaped_floats(values, BATCH, shape),
                       out = rondo_floats(results->loss, BATCH, 1, 1, 1),
                       back = rondo_shaped_floats(results->dx, BATCH, shape);
    ck_ok(rondo_network_forward(network, &in, 1, &out, 1));
    ck_ok(rondo_network_backward(network, NULL, 0, &back, 1));
    ck_ok(rondo_network_get_gradient(network, "fc.weight", results->dw, COUNT_OF(results->dw)));
    rondo_network_destroy(network);
}

START_TEST(a_volume_trains_as_the_image_of_its_planes)
{
    static struct results got, want;
    run_step(&VOLUME, &got);
    run_step(&(rondo_shape)RONDO_SHAPE_INIT(1, (int64_t)DEPTH * HEIGHT, WIDTH, CHANNELS), &want);
    ck_assert_float_gt(want.loss[0], 0);
    check_near(got.loss, want.loss, BATCH, "loss");
    check_near(got.dx, want.dx, NUMBERS, "dx");
    check_near(got.dw, want.dw, COUNT_OF(got.dw), "dw");
}
END_TEST

START_TEST(a_network_tells_its_shapes)
{
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_shaped_input(g, &VOLUME);
    rondo_output(g, rondo_batch_norm(g, "norm", x));
    rondo_output(g, rondo_global_avg_pool(g, x));
    rondo_network *network = new_network(context, g, BATCH);
    const rondo_shape mean = RONDO_SHAPE_INIT(1, 1, 1, CHANNELS);
    ck_assert_mem_eq(rondo_network_input_shape(network, 0), &VOLUME, sizeof VOLUME);
    ck_assert_mem_eq(rondo_network_output_shape(network, 0), &VOLUME, sizeof VOLUME);
    ck_assert_mem_eq(rondo_network_output_shape(network, 1), &mean, sizeof mean);
    ck_assert_ptr_null(rondo_network_input_shape(network, 1));
    ck_assert_int_eq(rondo_network_input(network, 0)->height, (int64_t)DEPTH * HEIGHT);
    rondo_network_destroy(network);
}
END_TEST

static void check_refused(rondo_graph *graph, const char *message)
{
    ck_fails(rondo_graph_status(graph), RONDO_ERROR_INPUT, message);
    rondo_graph_destroy(graph);
}

START_TEST(what_knows_no_depth_refuses_it)
{
    const char *message = "takes a depth of 1 only, but its input is a volume of 4x2x3x8";
    rondo_graph *g = new_graph();
    rondo_conv(g, "conv", rondo_shaped_input(g, &VOLUME),
               &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(4, 1, 1, 0));
    check_refused(g, message);
    g = new_graph();
    rondo_max_pool(g, rondo_shaped_input(g, &VOLUME), (rondo_window)RONDO_WINDOW(2, 2, 0));
    check_refused(g, message);
    g = new_graph();
    rondo_avg_pool(g, rondo_shaped_input(g, &VOLUME), (rondo_window)RONDO_WINDOW(2, 2, 0));
    check_refused(g, message);
    g = new_graph();
    add_ripple(g, "ripple", rondo_shaped_input(g, &VOLUME), FAULT_NONE);
    check_refused(g, message);
}
END_TEST

START_TEST(bad_shapes_and_names_are_refused)
{
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_shaped_input(g, &VOLUME);
    rondo_add(g, x, rondo_input(g, HEIGHT, WIDTH, CHANNELS));
    check_refused(g, "4x2x3x8 and 2x3x8");
    g = new_graph();
    rondo_shaped_input(g, &(rondo_shape)RONDO_SHAPE_INIT(0, 2, 3, 8));
    check_refused(g, "an input cannot be 0x2x3x8");
    g = new_graph();
    rondo_shaped_input(g, &(rondo_shape){.depth = 2});
    check_refused(g, "rondo_shape has size 0");
    g = new_graph();
    const rondo_value y = rondo_input(g, 1, 1, 1);
    rondo_elementwise_loss(g, "msq", y, y);
    check_refused(g, "no element-wise loss is named msq");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("volumes");
    TCase *tests = api_case(suite, "volumes");
    tcase_add_test(tests, a_volume_trains_as_the_image_of_its_planes);
    tcase_add_test(tests, a_network_tells_its_shapes);
    tcase_add_test(tests, what_knows_no_depth_refuses_it);
    tcase_add_test(tests, bad_shapes_and_names_are_refused);
    return suite;
}
