/* Producers that write straight into a concatenation give the bits of those that are copied. */
#include "engine/network/network.h"
#include "tests/api/fixture.h"

enum { BATCH = 3, SIDE = 24, CHANNELS = 8, OUTPUTS = 5 };

static rondo_value conv_norm(rondo_graph *graph, const char *name, rondo_value x, int channels)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(channels, 1, 1, 0);
    return rondo_batch_norm(graph, name + 1, rondo_conv(graph, name, x, &conv));
}

/* A part that is also an output has two consumers, and so is copied. */
static rondo_network *joining_network(bool copied, int *in_place)
{
    rondo_graph *graph = new_graph();
    const rondo_value x = rondo_input(graph, SIDE, SIDE, CHANNELS);
    const rondo_value small = rondo_avg_pool(graph, conv_norm(graph, "_a", x, 2 * CHANNELS),
                                             (rondo_window)RONDO_WINDOW(3, 3, 0));
    const rondo_value parts[] = {
        rondo_relu(graph, conv_norm(graph, "_b", x, CHANNELS)),
        rondo_resize(graph, small, RONDO_RESIZE_LINEAR, 1, SIDE, SIDE),
        rondo_silu(graph, conv_norm(graph, "_c", x, 2 * CHANNELS)),
    };
    const rondo_value first = rondo_concatenate(graph, parts[0], parts[1]);
    const rondo_value all = rondo_concatenate(graph, first, rondo_concatenate(graph, x, parts[2]));
    rondo_output(graph, rondo_linear(graph, "fc", rondo_tanh(graph, all), OUTPUTS));
    for (int i = 0; copied && i < COUNT_OF(parts); i++)
        rondo_output(graph, parts[i]);
    rondo_network *network = new_network(context, graph, BATCH);
    const struct program *program = network->step.programs;
    *in_place = 0;
    for (int i = 0; i < program->operation_count; i++)
        *in_place += program->operations[i].joined > 0;
    return network;
}

static void train(rondo_network *network, int outputs)
{
    static float x[BATCH * SIDE * SIDE * CHANNELS];
    float dy[BATCH * OUTPUTS];
    fill_normal(x, COUNT_OF(x), 1);
    fill_normal(dy, COUNT_OF(dy), 2);
    const rondo_tensor input = rondo_floats(x, BATCH, SIDE, SIDE, CHANNELS), none[4] = {{0}};
    const rondo_tensor gradients[4] = {rondo_floats(dy, BATCH, 1, 1, OUTPUTS)};
    for (int step = 0; step < 2; step++) {
        ck_ok(rondo_network_forward(network, &input, 1, none, outputs));
        ck_ok(rondo_network_backward(network, gradients, outputs, NULL, 0));
        ck_ok(
            rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0.01)));
    }
}

START_TEST(writing_in_place_changes_no_bit)
{
    int in_place = 0;
    rondo_network *direct = joining_network(false, &in_place);
    ck_assert_int_eq(in_place, 3);
    rondo_network *copied = joining_network(true, &in_place);
    ck_assert_int_eq(in_place, 0);
    train(direct, 1);
    train(copied, 4);
    check_same_parameters(direct, copied, true);
    rondo_network_destroy(direct);
    rondo_network_destroy(copied);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("concatenation");
    tcase_add_test(api_case(suite, "in place"), writing_in_place_changes_no_bit);
    return suite;
}
