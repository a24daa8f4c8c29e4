/* The split of a step, profiles and traces. Real times are held only to bounds that no load on the
 * machine can break. */
#include "engine/trainer/profile.h"
#include "tests/recipes/trial.h"
#include "util/clock.h"

#include <math.h>
#include <stdlib.h>

enum { STEPS = 5 };
static const double delay = 0.02;

static int all_ranks(void)
{
    return rondo_group_size(test_group());
}

static struct setup small_setup(void)
{
    struct setup setup = setup_for(STEPS, INT64_C(4) * all_ranks(), 2);
    setup.ranks = all_ranks();
    setup.network = on_gpu() ? LINEAR : RESIDUAL;
    setup.train.bucket_bytes = 1024;
    return setup;
}

START_TEST(the_last_rank_to_come_shows_the_cost_of_communication)
{
    const struct step_times times[] = {{{1, 16, 9, 2}, .progress_overhead = 1},
                                       {{3, 20, 3, 4}, .progress_overhead = 2}};
    rondo_time_split split = {0};
    struct shared_times shared = {0};
    for (int rank = 0; rank < 2; rank++)
        times_add(&shared, times[rank], rank, 2, 7);
    split_add_step(&split, &shared, 2);
    split_add_step(&split, &shared, 2);
    ck_assert_int_eq(split.steps, 2);
    ck_assert_double_eq(split.compute, 2 * 16.5);
    ck_assert_double_eq(split.communication, 2 * 4.5);
    ck_assert_double_eq(split.borrowed, 2 * 1.5);
    ck_assert_double_eq(split.waiting, 2 * 3);
    ck_assert_double_eq(split.input, 2 * 2);
    ck_assert_double_eq(split.optimizer, 2 * 3);
}
END_TEST

/* Rank 700 is a second late, and has its own row in only one of these steps. */
START_TEST(a_straggler_among_a_thousand_is_seen_in_every_step)
{
    enum { RANKS = 1000, LATE = 700 };
    double learnt[RANKS] = {0};
    for (int64_t step = 1; step <= 16; step++) {
        struct shared_times shared = {0};
        rondo_time_split split = {0};
        for (int rank = 0; rank < RANKS; rank++) {
            const float late = rank == LATE;
            times_add(&shared, (struct step_times){{0, 1 + late, 1.25F - late}, 0}, rank, RANKS,
                      step);
        }
        split_add_step(&split, &shared, RANKS);
        ck_assert_double_eq(split.communication, 0.25);
        ck_assert_double_eq_tol(split.waiting, 0.999, 1e-9);
        for (int row = 0; row < times_row_count(RANKS); row++)
            learnt[times_rank_in_row(RANKS, step, row)] = times_until_all_reduce(&shared.rows[row]);
    }
    for (int rank = 0; rank < RANKS; rank++)
        ck_assert_double_eq(learnt[rank], 1 + (rank == LATE));
}
END_TEST

static rondo_status finish_slowly(struct collective *collective)
{
    clock_sleep(delay);
    return mpi_collective.finish(collective);
}

START_TEST(a_slow_link_shows_as_exposed_communication)
{
    struct setup setup = small_setup();
    setup.train.reproducible = _i == 1;
    struct trial trial;
    trial_open(&setup, &trial);
    struct collective_ops slow = mpi_collective;
    slow.finish = finish_slowly;
    trial.trainer->step.buckets.collective->ops = &slow;
    trial_reach(&trial, STEPS);
    const rondo_time_split *split = &rondo_trainer_progress(trial.trainer)->split;
    ck_assert_int_eq(split->steps, STEPS);
    ck_assert_double_ge(split->communication, 0.999 * STEPS * delay);
    ck_assert(split->compute > 0 && split->optimizer > 0);
    double *all = NULL;
    ck_ok(group_all_gather(trial.group, &split->communication, sizeof *all, (void **)&all));
    ck_assert_double_eq_tol(all[0], all[all_ranks() - 1], 1e-9);
    free(all);
    trial_close(&trial);
}
END_TEST

static void start_profile(struct trial *trial, int64_t skip, int64_t steps, const char *path)
{
    const rondo_profile_options options = {sizeof options, skip, steps, path};
    ck_ok(rondo_trainer_profile(trial->trainer, &options));
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_int_t integer_at(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_integer(json_object_get(object, key)), "an event lacks %s", key);
    return json_integer_value(json_object_get(object, key));
}

/* Spans of one category, or of one name, on a rank. No two on a track may overlap. */
static int count_spans(const json_t *events, int rank, const char *wanted)
{
    json_int_t thread = 0, reached = 0;
    int count = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const bool matches = strcmp(text_at(event, "cat"), wanted) == 0 ||
                             strcmp(text_at(event, "name"), wanted) == 0;
        if (!matches || integer_at(event, "pid") != rank + 1)
            continue;
        ck_assert(count++ == 0 || integer_at(event, "tid") == thread);
        ck_assert(integer_at(event, "ts") >= reached && integer_at(event, "dur") > 0);
        thread = integer_at(event, "tid");
        reached = integer_at(event, "ts") + integer_at(event, "dur");
    }
    return count;
}

static void check_trace(const char *path, const rondo_trainer *trainer, int first, int steps)
{
    json_t *root = json_load_file(path, 0, NULL);
    const json_t *events = json_object_get(root, "traceEvents");
    const struct program *program = &trainer->step.programs[0];
    const int micro_batches = 2 * steps, sync_bn = trainer->options.sync_bn;
    char name[32];
    snprintf(name, sizeof name, "step %d", first);
    for (int rank = 0; rank < all_ranks(); rank++) {
        ck_assert_int_eq(count_spans(events, rank, "step"), steps);
        ck_assert_int_eq(count_spans(events, rank, name), 1);
        ck_assert_int_eq(count_spans(events, rank, "bucket 1"), steps);
        ck_assert_int_gt(count_spans(events, rank, "read"), 0);
        const int forwards = micro_batches * (program->backward_begin - program->forward_begin);
        ck_assert_int_ge(count_spans(events, rank, "forward"), forwards);
        ck_assert(sync_bn || count_spans(events, rank, "forward") == forwards);
    }
    json_decref(root);
}

START_TEST(a_profile_changes_no_bit_and_traces_every_rank)
{
    struct setup setup = small_setup();
    setup.train.sync_bn = _i == 1;
    const struct outcome plain = train(setup);
    const char *path = test_path("trace-%d.json", _i);
    struct trial trial;
    trial_open(&setup, &trial);
    start_profile(&trial, 0, 4, path);
    trial_reach(&trial, 3);
    check_trace(path, trial.trainer, 1, 3);
    trial_reach(&trial, STEPS);
    check_trace(path, trial.trainer, 4, 4);
    check_outcome(trial_finish(&trial), plain, 0);
    outcome_free(plain);
}
END_TEST

START_TEST(the_tables_count_every_product_and_every_byte)
{
    struct setup setup = small_setup();
    setup.network = LINEAR;
    struct trial trial;
    trial_open(&setup, &trial);
    start_profile(&trial, 100, 2, NULL); /* a run this short gives up most of the skip */
    trial_reach(&trial, STEPS - 2);
    ck_assert_ptr_null(rondo_trainer_layer_time(trial.trainer, 0));
    ck_assert_ptr_null(rondo_trainer_bucket_time(trial.trainer, 0));
    trial_reach(&trial, STEPS);
    double flop = 0;
    const rondo_layer_time *layer = NULL;
    for (int i = 0; (layer = rondo_trainer_layer_time(trial.trainer, i)); i++) {
        ck_assert(layer->forward_seconds >= 0 && layer->backward_seconds >= 0);
        flop += layer->forward_flop + layer->backward_flop;
    }
    /* Four samples a rank, forward and the weights' gradient; images need no gradient. */
    ck_assert_double_eq(flop, 4.0 * 2 * 2 * PIXELS * CLASSES);
    int64_t bytes = 0;
    double lead = 1;
    const rondo_bucket_time *bucket = NULL;
    for (int64_t i = 0; (bucket = rondo_trainer_bucket_time(trial.trainer, i)); i++) {
        ck_assert(bucket->lead <= lead && bucket->bytes <= setup.train.bucket_bytes);
        lead = bucket->lead;
        bytes += bucket->bytes;
    }
    ck_assert_double_eq(lead, 0);
    ck_assert_int_eq(bytes, 4 * trial.model->parameters.region[PARAMETER_CONSTANT]);
    trial_close(&trial);
}
END_TEST

START_TEST(a_bad_profile_is_refused_on_every_rank)
{
    const struct setup setup = small_setup();
    struct trial trial;
    trial_open(&setup, &trial);
    rondo_profile_options options = {sizeof options, 0, 1, "/dev/null/trace.json"};
    ck_fails(rondo_trainer_profile(trial.trainer, &options), RONDO_ERROR_INPUT, "null/trace.json");
    options = (rondo_profile_options){sizeof options, 0, 1001, NULL};
    ck_fails(rondo_trainer_profile(trial.trainer, &options), RONDO_ERROR_INPUT, "1 to 1000 steps");
    options.steps = is_first_rank() ? 1 : 2;
    ck_fails(rondo_trainer_profile(trial.trainer, &options), RONDO_ERROR_INPUT, "2 steps");
    trial_reach(&trial, 1);
    ck_assert_ptr_null(rondo_trainer_layer_time(trial.trainer, 0));
    trial_close(&trial);
}
END_TEST

START_TEST(the_device_and_each_transport_are_measured)
{
    const struct setup setup = small_setup();
    struct trial trial;
    trial_open(&setup, &trial);
    double gflops = NAN;
    ck_ok(rondo_measure_peak(trial.context, &gflops));
    ck_assert(gflops > 0 && gflops < 1e7);
    rondo_allreduce_options options = {sizeof options, RONDO_TRANSPORT_MPI, 40004, 0, 60};
    rondo_allreduce_time time;
    ck_ok(rondo_measure_allreduce(trial.context, &options, &time));
    ck_assert_str_eq(time.transport, "MPI");
    ck_assert_double_eq_tol(1e9 * time.bus_gb_per_second * time.seconds,
                            40004.0 * 2 * (all_ranks() - 1) / all_ranks(), 1e-3);
    options.transport = RONDO_TRANSPORT_NCCL;
    if (on_gpu()) {
        ck_ok(rondo_measure_allreduce(trial.context, &options, &time));
        ck_assert_str_eq(time.transport, "NCCL");
    } else {
        ck_fails(rondo_measure_allreduce(trial.context, &options, &time), RONDO_ERROR_INPUT, "GPU");
    }
    trial_close(&trial);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("profile");
    TCase *tests = test_case(suite, "trainer");
    tcase_add_test(tests, the_last_rank_to_come_shows_the_cost_of_communication);
    tcase_add_test(tests, a_straggler_among_a_thousand_is_seen_in_every_step);
    if (!on_gpu())
        tcase_add_loop_test(tests, a_slow_link_shows_as_exposed_communication, 0, 2);
    tcase_add_loop_test(tests, a_profile_changes_no_bit_and_traces_every_rank, 0, 2);
    tcase_add_test(tests, the_tables_count_every_product_and_every_byte);
    tcase_add_test(tests, a_bad_profile_is_refused_on_every_rank);
    tcase_add_test(tests, the_device_and_each_transport_are_measured);
    return suite;
}
