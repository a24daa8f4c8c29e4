/* A network on one rank, against arithmetic written out by hand. */
#include "engine/context/context.h"
#include "tests/api/fixture.h"

#include <math.h>
#include <unistd.h>

/* Outputs: y = fc(x), of 2 numbers from 3, and its squared error against input 1. */
static rondo_network *regression(int64_t batch)
{
    rondo_graph *g = new_graph();
    const rondo_value y = rondo_output(g, rondo_linear(g, "fc", rondo_input(g, 1, 1, 3), 2));
    rondo_output(g, rondo_mse_loss(g, y, rondo_input(g, 1, 1, 2)));
    rondo_network *network = new_network(context, g, batch);
    ck_ok(rondo_network_set(network, "fc.weight", (float[]){1, 2, 3, -1, 0, 1}, 6));
    ck_ok(rondo_network_set(network, "fc.bias", (float[]){0.5F, 0}, 2));
    return network;
}

static const float X[] = {1, 0, -1, 2, 1, 0}, TARGET[] = {0.5F, -1, 4, 1};
static const float Y[] = {-1.5F, -2, 4.5F, -2}, LOSS[] = {2.5F, 4.625F};
static const float DX[] = {-1, -4, -7, 3.5F, 1, -1.5F}, DW[] = {-1, 0.5F, 2, -7, -3, 1};

static void check_parameter(rondo_network *network, const char *name, const float *want, int count)
{
    float got[16];
    ck_ok(rondo_network_get(network, name, got, count));
    check_near(got, want, count, name);
}

START_TEST(a_step_by_hand)
{
    rondo_network *network = regression(5);
    float y[4], loss[2], dx[6], dt[4], dw[6], want[6];
    const rondo_tensor in[] = {rondo_floats(X, 2, 1, 1, 3), rondo_floats(TARGET, 2, 1, 1, 2)};
    const rondo_tensor out[] = {rondo_floats(y, 2, 1, 1, 2), rondo_floats(loss, 2, 1, 1, 1)};
    const rondo_tensor back[] = {rondo_floats(dx, 2, 1, 1, 3), rondo_floats(dt, 2, 1, 1, 2)};
    for (int pass = 1; pass <= 3; pass++) { /* on a GPU: direct, captured, replayed */
        ck_ok(rondo_network_forward(network, in, 2, out, 2));
        ck_ok(rondo_network_backward(network, NULL, 0, back, 2));
        ck_ok(rondo_network_get_gradient(network, "fc.weight", dw, 6));
        check_near(y, Y, 4, "y");
        check_near(loss, LOSS, 2, "loss");
        check_near(dx, DX, 6, "dx");
        check_near(dt, (float[]){2, 1, -0.5F, 3}, 4, "the target's gradient");
        for (int i = 0; i < 6; i++)
            want[i] = (float)pass * DW[i];
        check_near(dw, want, 6, "dw");
    }
    ck_ok(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0.5)));
    check_parameter(network, "fc.weight", (float[]){1.25F, 1.875F, 2.5F, 0.75F, 0.75F, 0.75F}, 6);
    ck_ok(rondo_network_get_gradient(network, "fc.weight", dw, 6));
    check_near(dw, (float[6]){0}, 6, "dw after the update");

    ck_ok(rondo_network_infer(network, (rondo_tensor[]){in[0], {0}}, 2,
                              (rondo_tensor[]){out[0], {0}}, 2));
    check_near(y, (float[]){-0.375F, 1, 5.25F, 3.25F}, 4, "y after the update");

    ck_ok(rondo_network_set(network, "fc.weight", (float[]){1, 0, 0, 0, 1, 0}, 6));
    ck_ok(rondo_network_set(network, "fc.bias", (float[2]){0}, 2));
    ck_ok(rondo_network_forward(network, in, 2, out, 2));
    check_near(y, (float[]){1, 0, 2, 1}, 4, "y from weights that the caller has set since");
    rondo_network_destroy(network);
}
END_TEST

/* The caller's gradient of y is added to the one that the loss sends there. */
START_TEST(an_output_that_is_also_read)
{
    rondo_network *network = regression(2);
    float db[2];
    const rondo_tensor in[] = {rondo_floats(X, 2, 1, 1, 3), rondo_floats(TARGET, 2, 1, 1, 2)};
    const rondo_tensor given[] = {rondo_floats((float[]){1, 2, 3, 4}, 2, 1, 1, 2),
                                  rondo_floats((float[]){1, 2}, 2, 1, 1, 1)};
    ck_ok(rondo_network_forward(network, in, 2, (rondo_tensor[2]){0}, 2));
    ck_ok(rondo_network_backward(network, given, 2, NULL, 0));
    ck_ok(rondo_network_get_gradient(network, "fc.bias", db, 2));
    check_near(db, (float[]){4 - 2 + 1, 6 - 1 - 6}, 2, "db");

    ck_ok(rondo_network_set_gradient(network, "fc.bias", (float[]){2, -4}, 2));
    ck_ok(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(1)));
    check_parameter(network, "fc.bias", (float[]){-0.5F, 2}, 2);
    rondo_network_destroy(network);
}
END_TEST

START_TEST(a_bad_batch_is_dropped_and_training_goes_on)
{
    rondo_network *network = regression(2);
    rondo_update_options adam = RONDO_UPDATE_OPTIONS_INIT(0.25);
    adam.optimizer = RONDO_OPTIMIZER_ADAMW;
    const float *targets[] = {(float[]){0, NAN, 0, 0}, TARGET};
    for (int i = 0; i < 2; i++) {
        const rondo_tensor in[] = {rondo_floats(X, 2, 1, 1, 3),
                                   rondo_floats(targets[i], 2, 1, 1, 2)};
        ck_ok(rondo_network_forward(network, in, 2, (rondo_tensor[2]){0}, 2));
        ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
        ck_assert_int_eq(rondo_network_update(network, &adam), i ? RONDO_OK : RONDO_ERROR_DIVERGED);
    }
    /* Adam's first step is lr against each gradient's sign. */
    check_parameter(network, "fc.weight", (float[]){1.25F, 1.75F, 2.75F, -0.75F, 0.25F, 0.75F}, 6);
    rondo_network_destroy(network);
}
END_TEST

START_TEST(layouts_are_pytorchs)
{
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_input(g, 2, 2, 2);
    rondo_output(
        g, rondo_conv(g, "conv", x, &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(1, 2, 1, 0)));
    rondo_output(g, rondo_flatten(g, x));
    rondo_network *network = new_network(context, g, 1);
    const rondo_parameter_info *info = rondo_network_parameter(network, 0);
    ck_assert(info->rank == 4 && info->dims[1] == 2 && info->count == 8 && info->trained);
    ck_assert(!rondo_network_parameter(network, 1) &&
              rondo_network_output(network, 1)->channels == 8);

    const float by_channel[] = {1, 3, 5, 7, 2, 4, 6, 8};
    float y = 0, flat[8], dw[8];
    ck_ok(
        rondo_network_set(network, "conv.weight", (float[8]){[1] = 1}, 8)); /* channel 0, pixel 1 */
    const rondo_tensor in = rondo_floats((float[]){1, 2, 3, 4, 5, 6, 7, 8}, 1, 2, 2, 2);
    ck_ok(rondo_network_forward(
        network, &in, 1,
        (rondo_tensor[]){rondo_floats(&y, 1, 1, 1, 1), rondo_floats(flat, 1, 1, 1, 8)}, 2));
    ck_ok(rondo_network_backward(
        network, (rondo_tensor[]){rondo_floats((float[]){1}, 1, 1, 1, 1), {0}}, 2, NULL, 0));
    ck_ok(rondo_network_get_gradient(network, "conv.weight", dw, 8));
    ck_assert_float_eq(y, 3);
    check_near(flat, by_channel, 8, "flatten");
    check_near(dw, by_channel, 8, "dw");
    rondo_network_destroy(network);
}
END_TEST

static rondo_network *normalizer(const char *name)
{
    rondo_graph *g = new_graph();
    rondo_batch_norm(g, name, rondo_input(g, 1, 1, 1));
    return new_network(context, g, 4);
}

START_TEST(running_statistics_and_files)
{
    rondo_network *network = normalizer("bn"), *loaded = normalizer("bn"), *other = normalizer("b");
    float y[4];
    const rondo_tensor in = rondo_floats((float[]){2, 4, 6, 8}, 4, 1, 1, 1),
                       out = rondo_floats(y, 4, 1, 1, 1);
    ck_ok(rondo_network_forward(network, &in, 1, &out, 1));
    ck_ok(rondo_network_infer(network, &in, 1, &out, 1)); /* which leaves the step alone */
    ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
    ck_ok(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0)));
    const float variance = 0.9F + 0.1F * 20 / 3, std = sqrtf(variance + 1e-5F);
    check_parameter(network, "bn.running_mean", (float[]){0.5F}, 1);
    check_parameter(network, "bn.running_var", &variance, 1);

    const char *path = test_path("bn.safetensors");
    ck_ok(rondo_network_save(network, path));
    ck_ok(
        rondo_network_infer(loaded, &in, 1, &out, 1)); /* fills caches that the load makes stale */
    ck_ok(rondo_network_load(loaded, path));
    ck_ok(rondo_network_infer(loaded, &in, 1, &out, 1));
    check_near(y, (float[]){1.5F / std, 3.5F / std, 5.5F / std, 7.5F / std}, 4, "y");
    ck_fails(rondo_network_load(other, path), RONDO_ERROR_INPUT, "b.weight");
    ck_assert_int_eq(truncate(path, 100), 0);
    ck_fails(rondo_network_load(loaded, path), RONDO_ERROR_INPUT, path);
    check_same_parameters(loaded, network, true);
    rondo_network_destroy(network);
    rondo_network_destroy(loaded);
    rondo_network_destroy(other);
}
END_TEST

START_TEST(cross_entropy_on_the_callers_labels)
{
    rondo_graph *g = new_graph();
    const rondo_value labels = rondo_label_input(g);
    rondo_cross_entropy(g, rondo_input(g, 1, 1, 2), labels);
    rondo_network *network = new_network(context, g, 4);
    float loss[4], dx[8];
    const rondo_tensor in[] = {rondo_labels((int32_t[]){1, 2, -1, INT32_MAX}, 4),
                               rondo_floats((float[8]){0}, 4, 1, 1, 2)};
    const rondo_tensor out = rondo_floats(loss, 4, 1, 1, 1);
    ck_ok(rondo_network_forward(network, in, 2, &out, 1));
    ck_ok(rondo_network_backward(network, NULL, 0,
                                 (rondo_tensor[]){{0}, rondo_floats(dx, 4, 1, 1, 2)}, 2));
    check_near(loss, (float[]){logf(2)}, 1, "loss");
    check_near(dx, (float[]){0.5F, -0.5F}, 2, "dx");
    for (int64_t n = 1; n < 4; n++)
        ck_assert(isnan(loss[n]) && isnan(dx[2 * n]));
    rondo_network_destroy(network);
}
END_TEST

enum { MASK = 1024 };

static int differences(const float *a, const float *b)
{
    int count = 0;
    for (int i = 0; i < MASK; i++)
        count += a[i] != b[i];
    return count;
}

START_TEST(dropout_follows_the_step_and_the_sample)
{
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_input(g, 1, 1, MASK);
    rondo_output(g, rondo_dropout(g, x, 0.75));
    rondo_output(g, rondo_dropout(g, x, 0.75));
    rondo_network *network = new_network(context, g, 2);
    static float ones[2 * MASK], zeros[MASK], masks[4][2][2 * MASK], again[MASK], dx[2 * MASK];
    for (int i = 0; i < 2 * MASK; i++)
        ones[i] = 1;
    rondo_tensor in = rondo_floats(ones, 2, 1, 1, MASK);
    const rondo_tensor back = rondo_floats(dx, 2, 1, 1, MASK);
    /* Two masks differ in 384 places on average, and one keeps 256; 60 is 4 deviations. */
    for (int step = 0; step < 4; step++) {
        const float *mask = masks[step][0];
        ck_ok(rondo_network_forward(network, &in, 1,
                                    (rondo_tensor[]){rondo_floats(mask, 2, 1, 1, MASK),
                                                     rondo_floats(masks[step][1], 2, 1, 1, MASK)},
                                    2));
        ck_ok(rondo_network_backward(network, (rondo_tensor[]){in, {0}}, 2, &back, 1));
        ck_assert_int_eq(differences(mask, dx), 0);
        ck_assert_double_eq_tol(differences(mask, zeros), 256, 60);
        ck_assert_double_eq_tol(differences(mask, mask + MASK), 384, 60);
        ck_assert_double_eq_tol(differences(mask, masks[step][1]), 384, 60);
        if (step > 0)
            ck_assert_double_eq_tol(differences(mask, masks[step - 1][0]), 384, 60);
        for (int i = 0; i < MASK; i++)
            ck_assert(mask[i] == 0 || mask[i] == 4);
    }
    in.batch = 1;
    const rondo_tensor out[] = {rondo_floats(again, 1, 1, 1, MASK), {0}};
    ck_ok(rondo_network_seek(network, 3, 1));
    ck_ok(rondo_network_forward(network, &in, 1, out, 2));
    ck_assert_int_eq(differences(again, masks[2][0] + MASK), 0);
    ck_ok(rondo_network_infer(network, &in, 1, out, 2));
    ck_assert_int_eq(differences(again, ones), 0);
    rondo_network_destroy(network);
}
END_TEST

/* A second context's stream stands for the caller's. The simulator stops at a missing event. */
START_TEST(device_memory_on_the_callers_stream)
{
    const rondo_context_options options = test_context_options();
    rondo_context *host_program = NULL;
    ck_ok(rondo_context_open(&options, NULL, &host_program));
    struct device *own = host_program->device;
    float *memory = NULL, results[10];
    ck_ok(own->ops->allocate(own, MEMORY_DEVICE, 32 * sizeof *memory, (void **)&memory));
    float *x = memory + 1, *target = x + 6, *y = target + 4, *dx = y + 4; /* not aligned */
    ck_ok(rondo_context_set_stream(context, own->compute_stream));
    rondo_network *network = regression(2);
    const rondo_tensor in[] = {rondo_floats(x, 2, 1, 1, 3), rondo_floats(target, 2, 1, 1, 2)};
    for (int pass = 0; pass < 3; pass++) {
        ck_ok(own->ops->copy(own, STREAM_COMPUTE, x, X, sizeof X));
        ck_ok(own->ops->copy(own, STREAM_COMPUTE, target, TARGET, sizeof TARGET));
        ck_ok(rondo_network_forward(network, in, 2,
                                    (rondo_tensor[]){rondo_floats(y, 2, 1, 1, 2), {0}}, 2));
        ck_ok(own->ops->zero(own, STREAM_COMPUTE, x, sizeof X)); /* backward must not need it */
        ck_ok(rondo_network_backward(network, NULL, 0,
                                     (rondo_tensor[]){rondo_floats(dx, 2, 1, 1, 3), {0}}, 2));
    }
    ck_ok(device_copy_now(own, results, y, sizeof results));
    check_near(results, Y, 4, "y");
    check_near(results + 4, DX, 6, "dx");
    ck_ok(rondo_network_get_gradient(network, "fc.weight", x, 6));
    ck_ok(device_copy_now(own, results, x, sizeof DW));
    for (int i = 0; i < 6; i++)
        results[i] /= 3;
    check_near(results, DW, 6, "dw");
    rondo_network_destroy(network);
    own->ops->release(own, MEMORY_DEVICE, memory);
    rondo_context_close(host_program);
}
END_TEST

START_TEST(the_caller_chooses_the_gpu)
{
    rondo_context_options options = test_context_options();
    rondo_context *chosen = NULL;
    options.gpu = 8;
    ck_fails(rondo_context_open(&options, NULL, &chosen), RONDO_ERROR_INPUT, "no GPU 8");
    options.gpu = 5;
    ck_ok(rondo_context_open(&options, NULL, &chosen));
    ck_contains(rondo_context_placement(chosen, 0)->device, "cuda:5");
    rondo_context_close(chosen);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("network");
    TCase *tests = api_case(suite, "network");
    tcase_add_test(tests, a_step_by_hand);
    tcase_add_test(tests, an_output_that_is_also_read);
    tcase_add_test(tests, a_bad_batch_is_dropped_and_training_goes_on);
    tcase_add_test(tests, layouts_are_pytorchs);
    tcase_add_test(tests, running_statistics_and_files);
    tcase_add_test(tests, cross_entropy_on_the_callers_labels);
    tcase_add_test(tests, dropout_follows_the_step_and_the_sample);
    tcase_add_test(tests, device_memory_on_the_callers_stream);
    if (on_gpu())
        tcase_add_test(tests, the_caller_chooses_the_gpu);
    return suite;
}
