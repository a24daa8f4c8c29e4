/* On 3 ranks, the public calls give what they give on one, and fail together. */
#include "engine/model/model.h"
#include "tests/api/fixture.h"
#include "util/memory.h"

#include <stdlib.h>

static rondo_graph *classifier(bool with_loss)
{
    rondo_graph *g = new_graph();
    rondo_value x = rondo_input(g, ROW_SIDE, ROW_SIDE, 1);
    x = rondo_conv(g, "conv", x, &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(4, 2, 2, 0));
    x = add_ripple(g, "ripple", rondo_batch_norm(g, "bn", x), FAULT_NONE);
    x = rondo_linear(g, "fc", rondo_dropout(g, x, 0.3), ROW_SIDE);
    if (with_loss)
        rondo_cross_entropy(g, x, rondo_label_input(g));
    return g;
}

static void add_samples(rondo_network *network, int step, int first, int count)
{
    const rondo_tensor in[] = {rondo_floats(rows()->images[first], count, ROW_SIDE, ROW_SIDE, 1),
                               rondo_labels(&rows()->labels[first], count)};
    ck_ok(rondo_network_seek(network, step, first));
    ck_ok(rondo_network_forward(network, in, 2, &(rondo_tensor){0}, 1));
    ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
}

/* Rank 0 brings batches of 5 and 2, rank 1 none, and rank 2 one of 3. */
START_TEST(uneven_ranks_equal_one)
{
    rondo_context *alone = lone_context();
    rondo_network *shared = new_network(context, classifier(true), 5),
                  *whole = new_network(alone, classifier(true), 5);
    const struct {
        int rank, first, count;
    } batches[] = {{0, 0, 5}, {0, 5, 2}, {2, 7, 3}};
    const rondo_update_options update = RONDO_UPDATE_OPTIONS_INIT(0.1);
    for (int step = 1; step <= 3; step++) {
        for (int i = 0; i < COUNT_OF(batches); i++) {
            add_samples(whole, step, batches[i].first, batches[i].count);
            if (batches[i].rank == own_rank())
                add_samples(shared, step, batches[i].first, batches[i].count);
        }
        for (int repeat = 1; repeat < step; repeat++) { /* which must not sum twice */
            int64_t samples = 0;
            float got[ROW_SIDE], want[ROW_SIDE];
            ck_ok(rondo_network_all_reduce(shared, &samples));
            ck_assert_int_eq(samples, 10);
            ck_ok(rondo_network_get_gradient(shared, "fc.bias", got, ROW_SIDE));
            ck_ok(rondo_network_get_gradient(whole, "fc.bias", want, ROW_SIDE));
            check_near(got, want, ROW_SIDE, "the gradient");
        }
        ck_ok(rondo_network_update(shared, &update));
        ck_ok(rondo_network_update(whole, &update));
    }
    check_same_parameters(shared, whole, false);

    rondo_network *loaded = new_network(context, classifier(true), 1);
    ck_ok(rondo_network_save(shared, test_path("shared.safetensors")));
    ck_ok(rondo_network_load(loaded, test_path("shared.safetensors")));
    check_same_parameters(loaded, shared, true);
    rondo_network_destroy(loaded);
    rondo_network_destroy(shared);
    rondo_network_destroy(whole);
    rondo_context_close(alone);
}
END_TEST

/* Returns the trained values, to be released with free. */
static float *train(rondo_context *where, rondo_group *group, int64_t *count)
{
    const rondo_array_options arrays = rows_as_arrays();
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    ck_ok(rondo_dataset_from_arrays(&arrays, group, &options.data));
    rondo_graph *graph = classifier(false);
    options.graph = graph;
    rondo_model *model = NULL;
    ck_ok(rondo_model_create(where, &options, &model));
    rondo_graph_destroy(graph);

    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.steps = 8;
    recipe.batch_size = 12;
    recipe.micro_batch = 6;
    recipe.reproducible = true;
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_trainer_create(model, options.data, &recipe, &trainer));
    for (int step = 0; step < recipe.steps; step++)
        ck_ok(rondo_trainer_step(trainer));
    ck_ok(rondo_trainer_wait(trainer));
    rondo_trainer_destroy(trainer);

    rondo_scores scores;
    float *values = NULL;
    ck_ok(rondo_evaluate(model, options.data, 0, &scores));
    ck_assert_double_gt(scores.top1, 0.9);
    ck_ok(parameters_download(&model->parameters, &values));
    *count = parameters_floats(&model->parameters);
    rondo_model_destroy(model);
    rondo_dataset_close(options.data);
    return values;
}

START_TEST(the_trainer_reproduces_dropout_and_a_custom_layer)
{
    rondo_context *alone = lone_context();
    int64_t count = 0;
    float *shared = train(context, test_group(), &count), *whole = train(alone, NULL, &count);
    ck_assert_mem_eq(shared, whole, (size_t)count * sizeof *whole);
    free(shared);
    free(whole);
    rondo_context_close(alone);
}
END_TEST

START_TEST(ranks_drop_different_numbers_unless_told)
{
    rondo_graph *g = new_graph();
    rondo_dropout(g, rondo_input(g, 1, 1, 64), 0.5);
    rondo_network *network = new_network(context, g, 1);
    float values[64];
    for (int i = 0; i < 64; i++)
        values[i] = 0.5F;
    const rondo_tensor tensor = rondo_floats(values, 1, 1, 1, 64);
    ck_ok(rondo_network_forward(network, &tensor, 1, &tensor, 1));
    ck_ok(rondo_all_reduce(context, values, 64));
    int disputed = 0;
    for (int i = 0; i < 64; i++)
        disputed += values[i] == 1 || values[i] == 2;
    ck_assert_int_gt(disputed, 32);
    rondo_network_destroy(network);
}
END_TEST

START_TEST(the_callers_arrays_are_summed)
{
    const int64_t piece = context_transport(context)->default_bucket_bytes / (int64_t)sizeof(float);
    const int64_t count = on_gpu() ? 1001 : 2 * piece + 3; /* the simulator is slow */
    float *values = NULL;
    ck_ok(ALLOCATE(&values, count + 1));
    for (int64_t i = 0; i <= count; i++)
        values[i] = (float)(i % 1000 + own_rank());
    ck_ok(rondo_all_reduce(context, values, count));
    ck_ok(rondo_all_reduce(context, NULL, 0));
    int64_t right = 0;
    for (int64_t i = 0; i < count; i++)
        right += values[i] == (float)(3 * (i % 1000) + 3);
    ck_assert_int_eq(right, count);
    ck_assert_float_eq(values[count], (float)(count % 1000 + own_rank()));
    free(values);
}
END_TEST

START_TEST(one_ranks_mistake_fails_all)
{
    const bool odd = own_rank() == 1;
    float values[2] = {0};
    ck_fails(rondo_all_reduce(context, odd ? NULL : values, 2), RONDO_ERROR_INPUT,
             "values is NULL");
    ck_fails(rondo_all_reduce(context, values, 1 + odd), RONDO_ERROR_INPUT, "2 floats");

    rondo_graph *g = new_graph();
    rondo_linear(g, "fc", rondo_input(g, 1, 1, 2), 1 + odd);
    rondo_network *network = NULL;
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(1);
    ck_fails(rondo_network_create(context, odd ? NULL : g, &options, &network), RONDO_ERROR_INPUT,
             "graph is NULL");
    ck_fails(rondo_network_create(context, g, &options, &network), RONDO_ERROR_INPUT, "parameters");
    rondo_graph_destroy(g);

    network = new_network(context, classifier(true), 2);
    add_samples(network, 1, 0, 2);
    ck_fails(rondo_network_update(
                 network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(odd ? 0.25 : 0.5)),
             RONDO_ERROR_INPUT, "lr 0.25");
    ck_ok(rondo_network_all_reduce(network, NULL));
    if (odd)
        ck_ok(rondo_network_clear(network));
    ck_fails(rondo_network_all_reduce(network, NULL), RONDO_ERROR_INPUT, "only some ranks");
    ck_fails(rondo_network_load(network, test_path("absent")), RONDO_ERROR_INPUT, "absent");
    rondo_network_destroy(network);

    rondo_array_options arrays = rows_as_arrays();
    rondo_dataset *data = NULL;
    arrays.samples--;
    arrays.images = rows()->images[odd];
    ck_fails(rondo_dataset_from_arrays(&arrays, test_group(), &data), RONDO_ERROR_INPUT,
             "the same arrays");
}
END_TEST

Suite *test_suite(void)
{
    /* Each rank sees one GPU, so that its two contexts share it. */
    setenv("RONDO_SIM_GPUS", "1", 1);
    setenv("RONDO_SIM_FIRST_GPU", (char[]){(char)('0' + own_rank()), 0}, 1);
    Suite *suite = suite_create("ranks");
    TCase *tests = api_case(suite, "ranks");
    tcase_add_test(tests, uneven_ranks_equal_one);
    tcase_add_test(tests, the_trainer_reproduces_dropout_and_a_custom_layer);
    tcase_add_test(tests, ranks_drop_different_numbers_unless_told);
    tcase_add_test(tests, the_callers_arrays_are_summed);
    tcase_add_test(tests, one_ranks_mistake_fails_all);
    return suite;
}
