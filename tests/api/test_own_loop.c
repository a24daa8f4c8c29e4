/* What a caller's own loop shares with the trainer, on 3 ranks against one. */
#include "engine/network/network.h"
#include "tests/api/fixture.h"
#include "util/clock.h"

#include <stdlib.h>
#include <unistd.h>

#include <rondo/mpi.h>

enum { STEPS = 3, WIDTH = 48, RANKS = 3 };

/* Samples of rows(), and the rank that brings them. Rank 1 has none. */
struct part {
    int rank, first, count;
};
static const struct part parts[] = {{0, 0, 4}, {0, 4, 2}, {2, 6, 3}};

static rondo_context *alone;
static rondo_layer_type spy_type; /* the first layer, if it has a size */

static void open_alone(void)
{
    alone = lone_context();
    spy_type.size = 0;
}

static void close_alone(void)
{
    rondo_context_close(alone);
}

static rondo_graph *classifier(double dropout, bool with_loss)
{
    rondo_graph *g = new_graph();
    rondo_value x = rondo_input(g, ROW_SIDE, ROW_SIDE, 1);
    if (spy_type.size)
        x = rondo_custom(g, "spy", &spy_type, &(enum fault){FAULT_NONE}, &x, 1);
    x = rondo_conv(g, "conv", x, &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(4, 2, 2, 0));
    x = rondo_silu(g, rondo_linear(g, "wide", rondo_batch_norm(g, "bn", x), WIDTH));
    x = rondo_linear(g, "fc", dropout > 0 ? rondo_dropout(g, x, dropout) : x, ROW_SIDE);
    if (with_loss)
        rondo_cross_entropy(g, x, rondo_label_input(g));
    return g;
}

static rondo_network_options small_buckets(void)
{
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(9);
    options.bucket_bytes = 1024;
    options.batch_size = 9;
    return options;
}

static rondo_network *make(rondo_context *where, rondo_network_options options, double dropout)
{
    rondo_graph *graph = classifier(dropout, true);
    rondo_network *network = NULL;
    ck_ok(rondo_network_create(where, graph, &options, &network));
    rondo_graph_destroy(graph);
    return network;
}

static rondo_status forward(rondo_network *network, struct part part)
{
    const rondo_tensor in[] = {
        rondo_floats(rows()->images[part.first], part.count, ROW_SIDE, ROW_SIDE, 1),
        rondo_labels(&rows()->labels[part.first], part.count)};
    return part.count ? rondo_network_forward(network, in, 2, &(rondo_tensor){0}, 1)
                      : rondo_network_forward(network, NULL, 0, NULL, 0);
}

static rondo_update_options update_by(rondo_optimizer rule)
{
    rondo_update_options update =
        RONDO_UPDATE_OPTIONS_INIT(rule == RONDO_OPTIMIZER_ADAMW ? 0.01 : 0.1);
    update.optimizer = rule;
    update.weight_decay = 0.1 / 3;
    update.decay_norm_bias = rule != RONDO_OPTIMIZER_LARS;
    return update;
}

/* A network on one rank takes all the parts, with a plain backward. */
static void train(rondo_network *network, int64_t until, rondo_update_options update)
{
    const bool shared = network->context == context;
    for (int64_t step = rondo_network_updates(network) + 1; step <= until; step++) {
        for (int i = 0; i < COUNT_OF(parts); i++) {
            if (shared && parts[i].rank != own_rank())
                continue;
            ck_ok(rondo_network_seek(network, step, parts[i].first));
            ck_ok(forward(network, parts[i]));
            ck_ok((shared && i > 0 ? rondo_network_last_backward
                                   : rondo_network_backward)(network, NULL, 0, NULL, 0));
        }
        ck_ok(rondo_network_update(network, &update));
    }
}

static void compare_and_destroy(rondo_network *got, rondo_network *want, bool exactly)
{
    check_same_parameters(got, want, exactly);
    rondo_network_destroy(got);
    rondo_network_destroy(want);
}

START_TEST(overlapping_ranks_equal_one)
{
    rondo_network_options options = small_buckets();
    options.reproducible = _i;
    rondo_network *shared = make(context, options, 0.3), *whole = make(alone, options, 0.3);
    ck_assert_int_gt(shared->step.buckets.cuts.count, 3);
    train(shared, STEPS, update_by(RONDO_OPTIMIZER_SGD));
    train(whole, STEPS, update_by(RONDO_OPTIMIZER_SGD));
    compare_and_destroy(shared, whole, options.reproducible);
}
END_TEST

static rondo_network *watched;
static int64_t buckets_started;
static bool spy_fails;
static double spy_sleeps;

static rondo_status spy_backward(const rondo_layer *layer, const rondo_layer_call *call)
{
    buckets_started = watched->step.buckets.started;
    clock_sleep(spy_sleeps);
    return spy_fails ? rondo_fail(RONDO_ERROR_IO, "the spy gave up") : RONDO_OK;
}

static void watch_network(rondo_context *where)
{
    spy_type = ripple_type();
    spy_type.cpu.backward = spy_type.cuda.backward = spy_backward;
    spy_type.capturable = false;
    watched = make(where, small_buckets(), 0);
}

START_TEST(only_the_last_backward_starts_buckets_before_it_ends)
{
    watch_network(context);
    ck_ok(forward(watched, parts[0]));
    ck_ok(rondo_network_backward(watched, NULL, 0, NULL, 0));
    ck_assert_int_eq(buckets_started, 0);
    ck_ok(forward(watched, parts[1]));
    ck_ok(rondo_network_last_backward(watched, NULL, 0, NULL, 0));
    ck_assert_int_ge(buckets_started, 3);
    int64_t samples = 0;
    ck_ok(rondo_network_all_reduce(watched, &samples));
    ck_assert_int_eq(samples, (int64_t)RANKS * 6);
    rondo_network_destroy(watched);
}
END_TEST

START_TEST(a_failure_in_the_last_backward_drops_the_step_everywhere)
{
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_SGD);
    watch_network(context);
    spy_fails = own_rank() == 2;
    if (own_rank() != 1)
        ck_ok(forward(watched, parts[0]));
    ck_fails(own_rank() == 1 ? rondo_network_update(watched, &update)
                             : rondo_network_last_backward(watched, NULL, 0, NULL, 0),
             RONDO_ERROR_IO, "the spy gave up");
    spy_fails = false;
    rondo_network *untouched = make(context, small_buckets(), 0);
    train(watched, 1, update);
    train(untouched, 1, update);
    compare_and_destroy(watched, untouched, true);
}
END_TEST

START_TEST(the_all_reduce_keeps_the_groups_timeout)
{
    static rondo_group *spent; /* a group is of no more use after a timeout */
    static rondo_context *where;
    const rondo_context_options options = test_context_options();
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &spent));
    ck_ok(rondo_context_open(&options, spent, &where));
    watch_network(where);
    ck_ok(forward(watched, parts[0]));
    ck_ok(rondo_group_agree(spent, RONDO_OK));
    ck_ok(rondo_group_set_timeout(spent, 2));
    spy_sleeps = own_rank() == 1 ? 4 : 0;
    ck_fails(rondo_network_last_backward(watched, NULL, 0, NULL, 0), RONDO_ERROR_COMM, "rank");
    if (own_rank() != 1)
        ck_contains(rondo_error_message(), "rank 1");
    spy_sleeps = 0;
    ck_fails(forward(watched, parts[0]), RONDO_ERROR_COMM, "an earlier all-reduce failed");
    rondo_network_destroy(watched);
}
END_TEST

static void train_synced(rondo_network *network, struct part part)
{
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_SGD);
    for (int step = 1; step <= STEPS; step++) {
        ck_ok(forward(network, part));
        ck_ok((own_rank() ? rondo_network_backward : rondo_network_last_backward)(network, NULL, 0,
                                                                                  NULL, 0));
        ck_ok(rondo_network_update(network, &update));
    }
}

START_TEST(sync_bn_on_uneven_ranks_equals_one_whole_batch)
{
    static const struct part shares[RANKS] = {{0, 0, 2}, {1, 0, 0}, {2, 2, 7}};
    rondo_network_options options = small_buckets();
    rondo_network *whole = make(alone, options, 0);
    options.sync_bn = true;
    options.micro_batch = _i ? 3 : 0;
    rondo_network *shared = make(context, options, 0);
    train_synced(shared, shares[own_rank()]);
    train_synced(whole, (struct part){0, 0, 9});
    compare_and_destroy(shared, whole, false);
}
END_TEST

START_TEST(sync_bn_is_reproducible_in_the_same_micro_batches)
{
    static const struct part shares[RANKS] = {{0, 0, 2}, {1, 2, 4}, {2, 6, 3}};
    rondo_network_options options = small_buckets();
    options.sync_bn = options.reproducible = true;
    options.micro_batch = 2;
    rondo_network *shared = make(context, options, 0), *whole = make(alone, options, 0);
    train_synced(shared, shares[own_rank()]);
    train_synced(whole, (struct part){0, 0, 9});
    compare_and_destroy(shared, whole, true);
}
END_TEST

START_TEST(the_moving_average_follows_its_formula)
{
    rondo_network_options options = small_buckets();
    options.ema = 0.75;
    rondo_network *network = make(context, options, 0);
    float now[ROW_SIDE], got[ROW_SIDE], want[ROW_SIDE] = {0};
    ck_fails(rondo_network_swap_average(network), RONDO_ERROR_INPUT, "no moving average");
    for (int step = 1; step <= STEPS; step++) {
        train(network, step, update_by(RONDO_OPTIMIZER_SGD));
        ck_ok(rondo_network_get(network, "fc.bias", now, ROW_SIDE));
        for (int i = 0; i < ROW_SIDE; i++)
            want[i] = step == 1 ? now[i] : 0.75F * want[i] + 0.25F * now[i];
    }
    ck_ok(rondo_network_swap_average(network));
    ck_ok(rondo_network_get(network, "fc.bias", got, ROW_SIDE));
    for (int i = 0; i < ROW_SIDE; i++)
        ck_assert_float_eq_tol(got[i], want[i], 1e-6);
    ck_fails(forward(network, parts[0]), RONDO_ERROR_INPUT, "holds its moving average");
    ck_ok(rondo_network_swap_average(network));
    ck_ok(rondo_network_get(network, "fc.bias", got, ROW_SIDE));
    ck_assert_mem_eq(got, now, sizeof now);
    rondo_network_destroy(network);
}
END_TEST

START_TEST(a_checkpoint_resumes_on_other_ranks_to_the_same_bits)
{
    const rondo_update_options update = update_by((rondo_optimizer)_i);
    const char *path = test_path("state-%d.h5", _i);
    rondo_network_options options = small_buckets();
    options.reproducible = true;
    options.ema = 0.5;
    rondo_network *unbroken = make(context, options, 0.3), *resumed = make(alone, options, 0.3);
    train(unbroken, 2, update);
    ck_ok(rondo_network_save_checkpoint(unbroken, path));
    train(unbroken, 4, update);
    ck_ok(rondo_network_load_checkpoint(resumed, path));
    ck_assert_int_eq(rondo_network_updates(resumed), 2);
    train(resumed, 4, update);
    check_same_parameters(resumed, unbroken, true);
    ck_ok(rondo_network_swap_average(resumed));
    ck_ok(rondo_network_swap_average(unbroken));
    compare_and_destroy(resumed, unbroken, true);
}
END_TEST

START_TEST(dropout_goes_on_after_a_checkpoint_without_a_seek)
{
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_SGD);
    rondo_network *networks[] = {make(context, small_buckets(), 0.5),
                                 make(context, small_buckets(), 0.5)};
    for (int turn = 0; turn < 3; turn++) {
        rondo_network *network = networks[turn / 2];
        if (turn > 0)
            ck_ok((turn == 1 ? rondo_network_save_checkpoint
                             : rondo_network_load_checkpoint)(network, test_path("dropout.h5")));
        ck_ok(forward(network, parts[own_rank()]));
        ck_ok(rondo_network_last_backward(network, NULL, 0, NULL, 0));
        ck_ok(rondo_network_update(network, &update));
    }
    compare_and_destroy(networks[1], networks[0], true);
}
END_TEST

START_TEST(a_refused_checkpoint_changes_nothing)
{
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_ADAMW);
    const char *path = test_path("refused.h5");
    rondo_network_options options = small_buckets();
    rondo_network *other = make(context, options, 0);
    train(other, 2, update_by(RONDO_OPTIMIZER_SGD));
    ck_ok(rondo_network_save_checkpoint(other, path));
    rondo_network_destroy(other);

    watch_network(context);
    ck_fails(rondo_network_load_checkpoint(watched, path), RONDO_ERROR_INPUT, "another network");
    rondo_network_destroy(watched);
    spy_type.size = 0;

    options.ema = 0.5;
    rondo_network *tried = make(context, options, 0), *untouched = make(context, options, 0);
    train(tried, 1, update);
    ck_fails(rondo_network_load_checkpoint(tried, path), RONDO_ERROR_INPUT, "has no /ema/");
    ck_fails(rondo_network_load_checkpoint(tried, test_path("absent")), RONDO_ERROR_INPUT,
             "absent");
    ck_assert(own_rank() > 0 || truncate(path, 2000) == 0);
    ck_fails(rondo_network_load_checkpoint(tried, path), RONDO_ERROR_INPUT, "is cut off");
    train(tried, 2, update);
    train(untouched, 2, update);
    compare_and_destroy(tried, untouched, true);
}
END_TEST

START_TEST(what_would_not_be_reproducible_is_refused)
{
    rondo_network_options options = small_buckets();
    options.reproducible = true;
    rondo_network *network = make(context, options, 0.3);
    float bias[ROW_SIDE];
    ck_fails(forward(network, parts[0]), RONDO_ERROR_INPUT, "rondo_network_seek");
    ck_ok(rondo_network_seek(network, 1, 0));
    ck_ok(forward(network, parts[0]));
    ck_fails(rondo_network_save_checkpoint(network, test_path("early.h5")), RONDO_ERROR_INPUT,
             "a step is under way");
    ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
    ck_fails(rondo_network_get_gradient(network, "fc.bias", bias, ROW_SIDE), RONDO_ERROR_INPUT,
             "rondo_network_all_reduce");
    ck_ok(rondo_network_clear(network));
    rondo_network *untouched = make(context, options, 0.3);
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_SGD);
    ck_ok(rondo_network_seek(untouched, 1, 0));
    ck_ok(forward(untouched, parts[0]));
    ck_ok(rondo_network_backward(untouched, NULL, 0, NULL, 0));
    ck_fails(rondo_network_update(untouched, &update), RONDO_ERROR_INPUT, "batch_size is 9");
    train(network, 1, update);
    train(untouched, 1, update);
    compare_and_destroy(network, untouched, true);

    rondo_graph *graph = classifier(0, true);
    options.batch_size = 0;
    ck_fails(rondo_network_create(context, graph, &options, &network), RONDO_ERROR_INPUT,
             "batch_size");
    rondo_graph_destroy(graph);
}
END_TEST

static void train_from_loader(rondo_network *network, rondo_loader *loader, int64_t until)
{
    const rondo_train_options *recipe = rondo_loader_options(loader);
    const rondo_batch *batch = NULL;
    while (rondo_network_updates(network) < until) {
        ck_ok(rondo_loader_next(loader, &batch));
        if (batch->samples > 0 || recipe->sync_bn) {
            const rondo_tensor in[] = {batch->images, batch->targets};
            ck_ok(rondo_network_seek(network, batch->step, batch->first_sample));
            ck_ok(rondo_network_forward(network, batch->samples ? in : NULL, batch->samples ? 2 : 0,
                                        &(rondo_tensor){0}, 1));
            ck_ok((batch->last ? rondo_network_last_backward
                               : rondo_network_backward)(network, NULL, 0, NULL, 0));
        }
        rondo_update_options update = RONDO_UPDATE_OPTIONS_INIT(batch->lr);
        update.weight_decay = recipe->weight_decay;
        if (batch->last)
            ck_ok(rondo_network_update(network, &update));
    }
}

static void save_trainers_weights(rondo_dataset *data, const rondo_train_options *recipe,
                                  const char *path)
{
    rondo_graph *graph = classifier(0.3, false);
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.graph = graph;
    options.data = data;
    rondo_model *model = NULL;
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_model_create(context, &options, &model));
    ck_ok(rondo_trainer_create(model, data, recipe, &trainer));
    for (int step = 0; step < recipe->steps; step++)
        ck_ok(rondo_trainer_step(trainer));
    ck_ok(rondo_trainer_wait(trainer));
    ck_ok(rondo_model_save(model, path));
    rondo_trainer_destroy(trainer);
    rondo_model_destroy(model);
    rondo_graph_destroy(graph);
}

/* Steps of 20 in 5 micro-batches; the epoch's last has 4 samples, so two ranks have none. */
START_TEST(a_loop_over_the_loader_equals_the_trainer)
{
    const rondo_array_options arrays = rows_as_arrays();
    rondo_dataset *data = NULL;
    ck_ok(rondo_dataset_from_arrays(&arrays, test_group(), &data));
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.steps = 3;
    recipe.batch_size = 20;
    recipe.micro_batch = 4;
    recipe.last_batch = RONDO_LAST_BATCH_KEEP;
    recipe.augment = RONDO_AUGMENT_FLIP | RONDO_AUGMENT_ERASE;
    recipe.sync_bn = _i;
    save_trainers_weights(data, &recipe, test_path("trainer.safetensors"));

    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(8);
    options.sync_bn = recipe.sync_bn;
    rondo_network *network = make(context, options, 0.3), *trained = make(context, options, 0.3);
    rondo_loader *loader = NULL;
    const rondo_batch *batch = NULL;
    ck_ok(rondo_loader_open(context, data, &recipe, NULL, NULL, &loader));
    train_from_loader(network, loader, 1);
    ck_ok(rondo_loader_next(loader, &batch));
    ck_ok(rondo_loader_seek(loader, 1));
    train_from_loader(network, loader, recipe.steps);
    ck_ok(rondo_loader_next(loader, &batch));
    ck_assert_ptr_null(batch);
    rondo_loader_close(loader);
    ck_ok(rondo_network_load(trained, test_path("trainer.safetensors")));
    compare_and_destroy(network, trained, false);

    recipe.augment = RONDO_AUGMENT_MIXUP;
    ck_fails(rondo_loader_open(context, data, &recipe, NULL, NULL, &loader), RONDO_ERROR_INPUT,
             "mixup");
    rondo_dataset_close(data);
}
END_TEST

START_TEST(an_idle_rank_does_not_update_its_moving_average)
{
    const rondo_update_options update = update_by(RONDO_OPTIMIZER_SGD);
    rondo_network_options options = small_buckets();
    options.ema = 0.5;
    rondo_network *network = make(context, options, 0);
    train(network, 1, update);
    if (own_rank() == 1) {
        ck_ok(rondo_network_swap_average(network));
    } else {
        ck_ok(forward(network, parts[own_rank()]));
        ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
    }
    ck_fails(rondo_network_update(network, &update), RONDO_ERROR_INPUT, "its moving average");
    ck_ok(own_rank() == 1 ? rondo_network_swap_average(network) : RONDO_OK);
    ck_ok(rondo_network_update(network, &update));
    rondo_network_destroy(network);
}
END_TEST

START_TEST(the_loader_refuses_ranks_that_differ_and_invents_no_labels)
{
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.steps = 1;
    recipe.batch_size = 6;
    rondo_array_options arrays = rows_as_arrays();
    rondo_dataset *same = NULL, *own = NULL;
    ck_ok(rondo_dataset_from_arrays(&arrays, test_group(), &same));
    arrays.samples -= own_rank();
    ck_ok(rondo_dataset_from_arrays(&arrays, NULL, &own));
    rondo_loader *loader = NULL;
    ck_fails(rondo_loader_open(context, own, &recipe, NULL, NULL, &loader), RONDO_ERROR_INPUT,
             " samples, but rank 1");
    const float mean = 0.1F * (float)own_rank(), std = 1;
    ck_fails(rondo_loader_open(context, same, &recipe, &mean, &std, &loader), RONDO_ERROR_INPUT,
             "a mean and std");

    ((rondo_dataset_info *)rondo_dataset_describe(same))->unlabelled = true;
    const rondo_batch *batch = NULL;
    ck_ok(rondo_loader_open(context, same, &recipe, NULL, NULL, &loader));
    ck_ok(rondo_loader_next(loader, &batch));
    ck_assert_ptr_null(batch->targets.data);
    rondo_loader_close(loader);
    rondo_dataset_close(same);
    rondo_dataset_close(own);
}
END_TEST

Suite *test_suite(void)
{
    /* Each rank sees one GPU, so that its two contexts share it. */
    setenv("RONDO_SIM_GPUS", "1", 1);
    setenv("RONDO_SIM_FIRST_GPU", (char[]){(char)('0' + own_rank()), 0}, 1);
    Suite *suite = suite_create("own loop");
    TCase *tests = api_case(suite, "own loop");
    tcase_add_checked_fixture(tests, open_alone, close_alone);
    tcase_add_loop_test(tests, overlapping_ranks_equal_one, 0, 2);
    tcase_add_test(tests, only_the_last_backward_starts_buckets_before_it_ends);
    tcase_add_test(tests, a_failure_in_the_last_backward_drops_the_step_everywhere);
    tcase_add_loop_test(tests, sync_bn_on_uneven_ranks_equals_one_whole_batch, 0, 2);
    tcase_add_test(tests, sync_bn_is_reproducible_in_the_same_micro_batches);
    tcase_add_test(tests, the_moving_average_follows_its_formula);
    tcase_add_loop_test(tests, a_checkpoint_resumes_on_other_ranks_to_the_same_bits, 0, 3);
    tcase_add_test(tests, dropout_goes_on_after_a_checkpoint_without_a_seek);
    tcase_add_test(tests, a_refused_checkpoint_changes_nothing);
    tcase_add_test(tests, what_would_not_be_reproducible_is_refused);
    tcase_add_loop_test(tests, a_loop_over_the_loader_equals_the_trainer, 0, 2);
    tcase_add_test(tests, an_idle_rank_does_not_update_its_moving_average);
    tcase_add_test(tests, the_loader_refuses_ranks_that_differ_and_invents_no_labels);
    if (!on_gpu()) /* whose communicator, shared with the other context, would be lost */
        tcase_add_test(tests, the_all_reduce_keeps_the_groups_timeout);
    return suite;
}
