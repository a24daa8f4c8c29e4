/* Runs that must not depend on their ranks: --reproducible, --balance and --sync-bn. */
#include "tests/recipes/trial.h"
#include "util/numeric.h"

#include <stdlib.h>

static const double ROUNDING = 2e-5;

enum { PLAIN, WITH_ADAMW, WITH_LARS, WITH_SYNC_BN, RECIPES };

/* Steps of 29, 29 and 3 samples. Between them, the recipes have every option. */
static struct setup reproducible(int recipe, int64_t steps)
{
    static const float milestones[] = {0.5F, 1};
    struct setup setup = setup_for(steps, 29, on_gpu() ? 8 : 3);
    rondo_train_options *train = &setup.train;
    train->reproducible = true;
    train->augment = RONDO_AUGMENT_CROP | RONDO_AUGMENT_FLIP | RONDO_AUGMENT_ERASE;
    if (recipe == PLAIN && on_gpu()) {
        setup.context.precision = RONDO_PRECISION_BF16;
        setup.context.kernel = NULL;
    } else if (recipe == PLAIN) {
        setup.network = RESNET8;
    } else if (recipe == WITH_ADAMW) {
        train->optimizer = RONDO_OPTIMIZER_ADAMW;
        train->augment |= RONDO_AUGMENT_MIXUP | RONDO_AUGMENT_CUTMIX;
        train->label_smoothing = 0.1;
        train->clip_norm = 0.2;
        train->ema = 0.9;
    } else if (recipe == WITH_LARS) {
        train->optimizer = RONDO_OPTIMIZER_LARS;
        train->schedule = RONDO_SCHEDULE_POLY;
        train->decay_norm_bias = false;
        setup.zero_init_residual = true;
    } else {
        train->sync_bn = train->nesterov = true;
        train->augment |= RONDO_AUGMENT_MIXUP;
        train->schedule = RONDO_SCHEDULE_STEP;
        train->milestones = milestones;
        train->milestone_count = COUNT_OF(milestones);
    }
    return setup;
}

static struct setup on_ranks(struct setup setup, int ranks, int threads)
{
    setup.ranks = ranks;
    setup.context.threads = threads;
    return setup;
}

static struct outcome train_with_a_break(struct setup before, int64_t step, struct setup after)
{
    struct trial trial;
    if (trial_open(&before, &trial))
        trial_reach(&trial, step);
    const struct outcome saved = trial_finish(&trial);
    if (trial_open(&after, &trial)) {
        trial_resume(&trial, saved);
        trial_reach(&trial, after.train.steps);
    }
    outcome_free(saved);
    return trial_finish(&trial);
}

START_TEST(any_ranks_threads_and_resume_give_the_same_bits)
{
    const struct setup setup = reproducible(_i, 4);
    const struct outcome alone = train(setup);
    const int ranks_and_threads[][2] = {{1, 2}, {2, 1}, {2, 2}, {3, 1}, {7, 1}, {7, 2}};
    for (int i = 0; !on_gpu() && i < COUNT_OF(ranks_and_threads); i++)
        check_outcome(train(on_ranks(setup, ranks_and_threads[i][0], ranks_and_threads[i][1])),
                      alone, 0);
    check_outcome(
        train_with_a_break(on_ranks(setup, 3, 1), 1, on_ranks(setup, on_gpu() ? 1 : 2, 2)), alone,
        0);
    outcome_free(alone);
}
END_TEST

/* The runs above would prove nothing if floats gave the same bits as well. */
START_TEST(fixed_point_changes_only_the_rounding)
{
    struct setup setup = setup_for(3, 29, 3);
    const struct outcome alone = train(setup), shared = train(on_ranks(setup, 3, 1));
    setup.train.reproducible = true;
    check_outcome(train(on_ranks(setup, 3, 1)), alone, ROUNDING);
    int64_t differences = 0;
    for (int64_t i = 0; i < alone.floats; i++)
        differences += alone.values[i] != shared.values[i];
    ck_assert(differences > 0 || !is_first_rank());
    check_outcome(shared, alone, ROUNDING);
    outcome_free(alone);
}
END_TEST

/* GPUs that are shared cannot use NCCL. */
START_TEST(sums_through_host_memory_give_the_same_bits)
{
    struct setup setup = reproducible(WITH_SYNC_BN, 2);
    const struct outcome alone = train(setup);
    setup.ranks = 2;
    setenv("RONDO_SIM_GPUS", "1", 1);
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        ck_assert_str_eq(rondo_trainer_describe(trial.trainer)->transport, "MPI");
        trial_reach(&trial, 2);
    }
    check_outcome(trial_finish(&trial), alone, 0);
    unsetenv("RONDO_SIM_GPUS");
    outcome_free(alone);
}
END_TEST

static rondo_status take_one_step(rondo_trainer *trainer)
{
    TRY(rondo_trainer_step(trainer));
    return rondo_trainer_wait(trainer);
}

START_TEST(a_rank_that_cannot_read_still_joins_every_sum)
{
    const struct setup setup = on_ranks(reproducible(WITH_SYNC_BN, 2), 3, 1);
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        if (rondo_group_rank(trial.group) == 1)
            error_keep(&trial.trainer->local_error, FAIL(RONDO_ERROR_IO, "a shard is cut off"));
        ck_fails(take_one_step(trial.trainer), RONDO_ERROR_IO, "a shard is cut off (on rank 1)");
    }
    trial_close(&trial);
}
END_TEST

START_TEST(a_sum_past_the_fixed_point_stops_every_rank)
{
    struct setup setup = on_ranks(setup_for(3, 12, 3), 1 + 2 * _i, 1);
    setup.train.reproducible = true;
    setup.train.lr = 1e7; /* the next step's variances are finite, but past 2^32 */
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        trial_reach(&trial, 1);
        ck_fails(take_one_step(trial.trainer), RONDO_ERROR_DIVERGED,
                 "fixed point of --reproducible, at step 2");
    }
    trial_close(&trial);
}
END_TEST

/* Replaces the clock: the last rank takes three times as long over a sample as the others. */
static void pretend_times(rondo_trainer *trainer)
{
    const int rank = rondo_group_rank(trainer->model->context->group);
    const int64_t step = trainer->started + 1 - STEPS_IN_FLIGHT;
    if (step >= 1)
        trainer_pending(trainer, step)->times = (struct step_times){
            .spent[SPENT_ON_COMPUTE] =
                (rank == trainer->batch_schedule.ranks - 1 ? 0.03F : 0.01F) *
                (float)batch_schedule_local_batch(&trainer->batch_schedule, step, rank).count};
}

START_TEST(balancing_moves_micro_batches_and_keeps_the_bits)
{
    struct setup setup = setup_for(MAX_STEPS_TRIED, 28, 4);
    setup.network = on_gpu() ? LINEAR : RESIDUAL;
    setup.train.reproducible = true;
    setup.train.augment = RONDO_AUGMENT_CROP | RONDO_AUGMENT_MIXUP;
    const struct outcome alone = train(setup);
    setup.ranks = 3;
    setup.train.balance = true;
    test_take_log();
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        while (trial.trainer->started < MAX_STEPS_TRIED) {
            trial_step(&trial);
            pretend_times(trial.trainer);
        }
        trial_reach(&trial, MAX_STEPS_TRIED);
        ck_assert_int_eq(batch_schedule_local_count(&trial.trainer->batch_schedule, 2), 1);
    }
    if (is_first_rank()) {
        const char *log = test_take_log();
        ck_contains(log, "compute for 0.12, 0.08, 0.24 s a step, a gap of 66.7%");
        ck_contains(log, "they take 3, 3, 1 micro-batches");
        ck_contains(log, "the gap went from 66.7% to 0.0%");
    }
    check_outcome(trial_finish(&trial), alone, 0);
    outcome_free(alone);
}
END_TEST

START_TEST(every_rank_learns_each_ranks_time_and_a_stop)
{
    struct setup setup = on_ranks(setup_for(5, 12, 4), 3, 1);
    setup.train.reproducible = _i;
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        trial_reach(&trial, 3);
        ck_assert(!trial.trainer->stop_agreed);
        for (int rank = 0; rank < 3; rank++)
            ck_assert_double_gt(rondo_trainer_progress(trial.trainer)->compute_seconds[rank], 0);
        trial.trainer->stop_asked = rondo_group_rank(trial.group) == 1;
        trial_reach(&trial, 4);
        ck_assert(trial.trainer->stop_agreed);
    }
    trial_close(&trial);
}
END_TEST

START_TEST(synchronised_ranks_equal_one_with_the_whole_batch)
{
    /* As 5, 1 and 0 samples; as 4 + 4, 4 and 3; and with three micro-batches on one rank. */
    const int64_t cuts[][3] = {{6, 5, 3}, {15, 4, 3}, {5, 2, 1}};
    struct setup setup = setup_for(3, cuts[_i][0], cuts[_i][0]);
    setup.network = on_gpu() || _i == 0 ? RESIDUAL : RESNET8;
    setup.train.lr = 0.01;
    const struct outcome whole = train(setup);
    setup.train.micro_batch = cuts[_i][1];
    setup.train.sync_bn = true;
    check_outcome(train(on_ranks(setup, (int)cuts[_i][2], 1)), whole, ROUNDING);
    outcome_free(whole);
}
END_TEST

static void check_refusal(struct setup setup, rondo_status wanted, const char *message)
{
    struct trial trial;
    rondo_status status;
    if (trial_try(&setup, &trial, &status))
        ck_fails(status, wanted, message);
    trial_close(&trial);
}

START_TEST(options_that_cannot_hold_are_refused)
{
    struct setup setup = on_ranks(reproducible(WITH_SYNC_BN, 1), 3, 1);
    setup.train.wire = RONDO_PRECISION_BF16;
    check_refusal(setup, RONDO_ERROR_INPUT, "--wire bf16 rounds");
    setup.train.wire = RONDO_PRECISION_AUTO;
    setup.train.balance = true;
    check_refusal(setup, RONDO_ERROR_INPUT, "--balance cannot time");
    setup.train.balance = false;
    setup.train.ema = is_first_rank() ? 0 : 0.5;
    check_refusal(setup, RONDO_ERROR_INPUT, "rank 0 has --ema 0, but rank 1 has --ema 0.5");
}
END_TEST

START_TEST(processors_of_two_kinds_get_a_warning)
{
    struct trial trial;
    const struct setup setup = on_ranks(reproducible(WITH_LARS, 1), 3, 1);
    test_take_log();
    if (trial_open(&setup, &trial)) {
        ck_assert_ptr_null(strstr(test_take_log(), "cannot hold"));
        memcpy(trial.context->placements[2].device, "cpu (other)", sizeof "cpu (other)");
        trainer_advise(trial.trainer);
        ck_contains(test_take_log(), "rank 2 has cpu (other), which may round differently");
    }
    trial_close(&trial);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recipes");
    TCase *tests = test_case(suite, "ranks");
    tcase_add_loop_test(tests, any_ranks_threads_and_resume_give_the_same_bits, 0, RECIPES);
    tcase_add_test(tests, fixed_point_changes_only_the_rounding);
    if (on_gpu())
        tcase_add_test(tests, sums_through_host_memory_give_the_same_bits);
    tcase_add_test(tests, a_rank_that_cannot_read_still_joins_every_sum);
    tcase_add_loop_test(tests, a_sum_past_the_fixed_point_stops_every_rank, 0, 2);
    tcase_add_test(tests, balancing_moves_micro_batches_and_keeps_the_bits);
    tcase_add_loop_test(tests, every_rank_learns_each_ranks_time_and_a_stop, 0, 2);
    tcase_add_loop_test(tests, synchronised_ranks_equal_one_with_the_whole_batch, 0, 3);
    tcase_add_test(tests, options_that_cannot_hold_are_refused);
    tcase_add_test(tests, processors_of_two_kinds_get_a_warning);
    add_formula_tests(suite);
    add_freezing_tests(suite);
    return suite;
}
