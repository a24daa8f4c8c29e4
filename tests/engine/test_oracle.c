/* Training and evaluation against the oracle, on however many ranks were started. */
#include "core/random.h"
#include "tests/engine/fixture.h"
#include "tests/engine/oracle.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdio.h>
#include <unistd.h>

enum { HEIGHT = 9, WIDTH = 6, CHANNELS = 3, CLASSES = 7, MAX_SAMPLES = 301, RANDOM_GRAPHS = 24 };
enum { SAMPLE_BYTES = HEIGHT * WIDTH * CHANNELS };

static const double BOUND = 2e-5;

static uint8_t images[MAX_SAMPLES * SAMPLE_BYTES];
static int32_t labels[MAX_SAMPLES];
static struct test_shard shard;

/* The first half of the images is dark and the second bright, so ranks see different statistics. */
static void open_data(int64_t samples)
{
    struct random random = {7};
    for (int64_t i = 0; i < samples * SAMPLE_BYTES; i++)
        images[i] =
            (uint8_t)(random_below(&random, 128) + (i / SAMPLE_BYTES < samples / 2 ? 0 : 128));
    for (int64_t i = 0; i < samples; i++)
        labels[i] = (int32_t)(i % CLASSES);
    shard = (struct test_shard){.samples = samples,
                                .height = HEIGHT,
                                .width = WIDTH,
                                .channels = CHANNELS,
                                .images = images,
                                .labels = labels};
    static int serial;
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = test_path("data-%d.h5", serial++);
    ck_ok(rondo_group_agree(test_group(), rondo_group_rank(test_group()) == 0
                                              ? test_shard_write(options.path, &shard)
                                              : RONDO_OK));
    ck_ok(rondo_dataset_open(&options, test_group(), &data));
}

/* A built-in network by name, or with NULL the one in `graph`. */
static void open_model(const char *name, int64_t samples)
{
    open_data(samples);
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.name = name;
    options.graph = name ? NULL : graph;
    options.data = data;
    ck_ok(rondo_model_create(context, &options, &model));
}

static rondo_train_options recipe(int64_t steps, int64_t batch, int64_t micro_batch)
{
    rondo_train_options options = RONDO_TRAIN_OPTIONS_INIT;
    options.steps = steps;
    options.batch_size = batch;
    options.micro_batch = micro_batch;
    options.last_batch = RONDO_LAST_BATCH_KEEP;
    options.schedule = RONDO_SCHEDULE_CONSTANT;
    options.lr = 0.02;
    options.weight_decay = 0.01;
    options.shuffle = false;
    options.bucket_bytes = 2048;
    return options;
}

static void check_scores(struct oracle *oracle, int64_t batch)
{
    const rondo_scores want = oracle_score(oracle);
    rondo_scores got;
    ck_ok(rondo_evaluate(model, data, batch, &got));
    ck_assert_int_eq(got.samples, shard.samples);
    ck_assert_double_eq_tol(got.loss, want.loss, BOUND * want.loss);
    ck_assert_double_eq_tol(got.top1, want.top1, 1e-12);
    ck_assert_double_eq_tol(got.top5, want.top5, 1e-12);
}

/* Trains with `options`, and the oracle with `ideal`. Every rank checks its own weights. */
static void train_both(const rondo_train_options *options, const rondo_train_options *ideal)
{
    struct oracle oracle = oracle_open(model, &shard);
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_trainer_create(model, data, options, &trainer));
    for (int64_t step = 0, first = 0; step < options->steps; step++) {
        const int64_t count = min64(options->batch_size, shard.samples - first);
        const double loss = oracle_step(&oracle, ideal, first, count);
        ck_ok(rondo_trainer_step(trainer));
        ck_assert_double_eq_tol(rondo_trainer_progress(trainer)->loss, loss, BOUND * loss);
        first = (first + count) % shard.samples;
    }
    ck_fails(rondo_trainer_step(trainer), RONDO_ERROR_INPUT, "has taken all");
    rondo_trainer_destroy(trainer);
    oracle_check_values(&oracle, BOUND);
    check_scores(&oracle, 4);
    oracle_close(&oracle);
}

static rondo_value random_layer(struct random *random, const rondo_value *values, int count)
{
    char name[32];
    snprintf(name, sizeof name, "layer%d", count);
    const rondo_value x = values[count - 1 - random_below(random, min64(count, 2))];
    rondo_conv_nd_options conv = RONDO_CONV_ND_OPTIONS_INIT(5, 3, 1, 1);
    rondo_pool_options pool = RONDO_POOL_OPTIONS_INIT(3, 1, 1);
    const rondo_batch_norm_options norm = {sizeof norm, .epsilon = 0.01 * count, 0.1 * count};
    pool.count_include_pad = count % 2;
    conv.bias = random_below(random, 2);
    switch (random_below(random, 9)) {
    case 0:
        return rondo_conv_nd(graph, name, x, &conv);
    case 1:
        return rondo_conv_transpose(graph, name, x, &conv);
    case 2:
        return rondo_batch_norm_with(graph, name, x, &norm);
    case 3:
        return rondo_batch_norm(graph, name, x);
    case 4:
        return rondo_relu(graph, x);
    case 5:
        return rondo_avg_pool_nd(graph, x, &pool);
    default:
        return rondo_add(graph, x, values[random_below(random, count)]);
    }
}

static bool is_read(rondo_value value)
{
    for (int i = 0; i < graph->node_count; i++) {
        for (int input = 0; input < graph->nodes[i].layer.input_count; input++) {
            if (graph->nodes[i].inputs[input] == value)
                return true;
        }
    }
    return false;
}

/* Branches, shared values and sums of a value with itself try fusion, in-place gradients and the
 * memory plan in ways that a ResNet never does. */
START_TEST(any_graph_trains_as_the_oracle_does)
{
    struct random random = random_stream(3, RANDOM_SYNTHETIC, (uint64_t)_i, 0);
    const rondo_conv_nd_options stem = RONDO_CONV_ND_OPTIONS_INIT(5, 3, 2, 1);
    rondo_value values[10];
    values[0] = rondo_input(graph, HEIGHT, WIDTH, CHANNELS);
    if (_i % 3 == 0) /* a volume from here on */
        values[0] = rondo_resize(graph, values[0], RONDO_RESIZE_LINEAR, 3, HEIGHT - 4, WIDTH);
    values[0] = rondo_conv_nd(graph, "stem", values[0], &stem);
    for (int i = 1; i < COUNT_OF(values); i++)
        values[i] = random_layer(&random, values, i);
    rondo_value x = values[COUNT_OF(values) - 1];
    for (int i = 0; i < COUNT_OF(values) - 1; i++)
        x = is_read(values[i]) ? x : rondo_add(graph, x, values[i]);
    x = rondo_max_pool_nd(graph, rondo_batch_norm(graph, "last", x),
                          &(rondo_pool_options)RONDO_POOL_OPTIONS_INIT(2, 2, 0));
    rondo_linear(graph, "fc", x, CLASSES);
    open_model(NULL, 11);
    const rondo_train_options options = recipe(3, 8, 3); /* 3 + 3 + 2, then the epoch's tail of 3 */
    train_both(&options, &options);
}
END_TEST

START_TEST(a_resnet_trains_as_the_oracle_does)
{
    open_model("resnet8", 10);
    const rondo_train_options options = recipe(2, 10, 5); /* a third rank has nothing to do */
    train_both(&options, &options);
}
END_TEST

/* Skip connections, at a size that no stride divides. */
START_TEST(a_unet_trains_as_the_oracle_does)
{
    const rondo_value x =
        rondo_unet(graph, "resnet8", rondo_input(graph, HEIGHT, WIDTH, CHANNELS), 2);
    rondo_linear(graph, "fc", x, CLASSES);
    open_model(NULL, 7);
    const rondo_train_options options = recipe(1, 4, 2);
    train_both(&options, &options);
}
END_TEST

START_TEST(without_batch_norm_any_cut_gives_one_gradient)
{
    const int64_t cuts[] = {7, 4, 3}; /* as 7, 4 + 3 and 3 + 3 + 1 */
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(4, 3, 1, 0);
    const rondo_value x = rondo_input(graph, HEIGHT, WIDTH, CHANNELS);
    rondo_linear(graph, "fc", rondo_relu(graph, rondo_conv(graph, "conv", x, &conv)), CLASSES);
    open_model(NULL, 7);
    const rondo_train_options cut = recipe(2, 7, cuts[_i]), whole = recipe(2, 7, 7);
    train_both(&cut, &whole);
}
END_TEST

static void build_small_network(void)
{
    rondo_value x = rondo_input(graph, HEIGHT, WIDTH, CHANNELS);
    x = rondo_batch_norm(graph, "norm", rondo_linear(graph, "hidden", x, 12));
    rondo_linear(graph, "fc", rondo_relu(graph, x), CLASSES);
}

START_TEST(evaluation_counts_every_sample_once)
{
    build_small_network();
    open_model(NULL, _i == 0 ? 101 : MAX_SAMPLES);
    struct oracle oracle = oracle_open(model, &shard);
    const int64_t batches[] = {0, 1, 3, 17};
    for (int i = 0; i < COUNT_OF(batches); i++)
        check_scores(&oracle, batches[i]);
    oracle_close(&oracle);
}
END_TEST

START_TEST(one_value_a_channel_is_refused_or_stays_finite)
{
    build_small_network();
    open_model(NULL, 9);
    rondo_trainer *trainer = NULL;
    rondo_train_options options = recipe(1, 9, 1);
    ck_fails(rondo_trainer_create(model, data, &options, &trainer), RONDO_ERROR_INPUT,
             "one value a channel");
    options.micro_batch = 8;
    train_both(&options, &options);
    if (rondo_group_rank(test_group()) == 0)
        ck_contains(test_take_log(), "one value a channel");
}
END_TEST

START_TEST(a_step_that_is_not_finite_changes_nothing)
{
    open_model("resnet8", 8);
    rondo_train_options options = recipe(5, 8, 4);
    options.lr = 1e30;
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_trainer_create(model, data, &options, &trainer));
    ck_ok(rondo_trainer_step(trainer));
    struct oracle after_one_step = oracle_open(model, &shard);
    for (int call = 0; call < 2; call++)
        ck_fails(rondo_trainer_step(trainer), RONDO_ERROR_DIVERGED, "at step 2");
    rondo_trainer_destroy(trainer);
    oracle_check_values(&after_one_step, 0);
    oracle_close(&after_one_step);
}
END_TEST

START_TEST(weights_that_overflow_in_the_last_update_are_not_saved)
{
    open_model("resnet8", 8);
    rondo_train_options options = recipe(1, 8, 4);
    options.lr = options.weight_decay = 1e30;
    rondo_trainer *trainer = NULL;
    rondo_run_options run = RONDO_RUN_OPTIONS_INIT;
    run.folder = test_path("overflow");
    ck_ok(rondo_trainer_create(model, data, &options, &trainer));
    ck_fails(rondo_trainer_run(trainer, &run), RONDO_ERROR_DIVERGED, "step 1");
    rondo_trainer_destroy(trainer);
    ck_assert_int_ne(access(test_path("overflow/model.safetensors"), F_OK), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("training");
    TCase *tests = test_case(suite, "oracle");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, any_graph_trains_as_the_oracle_does, 0, RANDOM_GRAPHS);
    tcase_add_test(tests, a_resnet_trains_as_the_oracle_does);
    tcase_add_test(tests, a_unet_trains_as_the_oracle_does);
    tcase_add_loop_test(tests, without_batch_norm_any_cut_gives_one_gradient, 0, 3);
    tcase_add_loop_test(tests, evaluation_counts_every_sample_once, 0, 2);
    tcase_add_test(tests, one_value_a_channel_is_refused_or_stays_finite);
    tcase_add_test(tests, a_step_that_is_not_finite_changes_nothing);
    tcase_add_test(tests, weights_that_overflow_in_the_last_update_are_not_saved);
    return suite;
}
