/* The recipe's parts that need no device: balancing, schedules, mixing, and options as text. */
#include "core/random.h"
#include "data/loader/mixup.h"
#include "engine/trainer/balance.h"
#include "engine/trainer/options.h"
#include "engine/trainer/run_config.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "optim/schedule.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { MOST_RANKS = 4 };

static rondo_train_options options;

static void set_up(void)
{
    options = (rondo_train_options)RONDO_TRAIN_OPTIONS_INIT;
}

START_TEST(shares_follow_the_speeds)
{
    struct {
        int ranks;
        double costs[MOST_RANKS];
        int64_t before[MOST_RANKS], after[MOST_RANKS]; /* after: zeros if nothing should move */
    } cases[] = {
        {2, {1, 2}, {12, 12}, {16, 8}},
        {2, {1, 1}, {16, 8}, {12, 12}},
        {2, {1, 1.1}, {12, 12}, {0}},                  /* 13 and 11 would gain 1.5% */
        {2, {1, 1000}, {12, 12}, {23, 1}},             /* its speed must stay known */
        {4, {1, 3, 1, 3}, {4, 4, 4, 4}, {6, 2, 6, 2}}, /* no single move shortens the step */
        {3, {1, 1, 1}, {3, 2, 2}, {0}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int64_t shares[MOST_RANKS];
        memcpy(shares, cases[i].before, sizeof shares);
        const bool moves =
            balance_shares(&(struct workload){cases[i].ranks, cases[i].costs, shares, 0});
        ck_assert_int_eq(moves, cases[i].after[0] != 0);
        ck_assert(!moves || memcmp(shares, cases[i].after, sizeof shares) == 0);
    }
}
END_TEST

START_TEST(a_short_last_micro_batch_counts_for_what_it_holds)
{
    struct workload work = {2, (double[]){1, 2}, (int64_t[]){2, 2}, 0};
    ck_assert_double_eq(balance_gap(&work), 0.5);
    work.missing = 0.75;
    ck_assert_double_eq_tol(balance_gap(&work), 0.2, 1e-15);
    ck_assert(!balance_shares(&work));
}
END_TEST

START_TEST(a_move_reaches_the_best_shares_and_stays_there)
{
    struct random random = {5};
    for (int round = 0; round < 200; round++) {
        double costs[] = {1, 1 + 3 * random_uniform(&random), 1 + random_uniform(&random)};
        int64_t shares[] = {8, 8, 8};
        const struct workload work = {3, costs, shares, 0};
        balance_shares(&work);
        ck_assert_int_eq(shares[0] + shares[1] + shares[2], 24);
        const double longest = fmax(fmax((double)shares[0], costs[1] * (double)shares[1]),
                                    costs[2] * (double)shares[2]);
        for (int a = 1; a < 23; a++) {
            for (int b = 1; a + b < 24; b++)
                ck_assert(longest <= fmax(fmax(a, costs[1] * b), costs[2] * (24 - a - b)));
        }
        ck_assert(!balance_shares(&work));
    }
}
END_TEST

/* Two ranks with 24 micro-batches. Times have 3% of noise, and one in ten steps stalls. Rank 1 runs
 * at half speed from step 100 to step 200. */
START_TEST(noise_moves_nothing_and_a_change_moves_once)
{
    options.balance = true;
    options.steps = 400;
    options.batch_size = 48;
    options.micro_batch = 2;
    struct batch_schedule batch_schedule;
    struct balance balance;
    ck_ok(batch_schedule_make(&options, &(rondo_dataset_info){.samples = 480}, 2, &batch_schedule));
    ck_ok(balance_open(&batch_schedule, &balance));
    struct random random = {9};
    int moves = 0;
    for (int64_t step = 1; step <= options.steps; step++) {
        for (int rank = 0; rank < 2; rank++) {
            const double slowness = (rank == 1 && step > 100 && step <= 200 ? 2 : 1) *
                                    (step % 10 == 3 + rank ? 5 : 1) *
                                    (0.97 + 0.06 * random_uniform(&random));
            balance_note(&balance, &batch_schedule, step, rank,
                         slowness *
                             (double)batch_schedule_local_batch(&batch_schedule, step, rank).count);
        }
        const int64_t from = batch_schedule.rebalanced_at;
        balance_decide(&balance, &batch_schedule, step, false);
        moves += batch_schedule.rebalanced_at != from;
        ck_assert(batch_schedule.rebalanced_at == from || batch_schedule.rebalanced_at > step + 1);
        if (step % 100 == 0)
            ck_assert_int_eq(batch_schedule_local_batch(&batch_schedule, step, 1).count,
                             step == 200 ? 16 : 24);
    }
    ck_assert_int_eq(moves, 2);
    balance_close(&balance);
    batch_schedule_destroy(&batch_schedule);
}
END_TEST

START_TEST(the_default_micro_batch_is_free_of_the_ranks_where_it_must_be)
{
    const int64_t batches[] = {200, 20, 200, 200}, wanted[] = {32, 20, 32, 67};
    options.batch_size = batches[_i];
    options.reproducible = _i < 2;
    options.balance = _i == 2;
    struct batch_schedule batch_schedule;
    ck_ok(batch_schedule_make(&options, &(rondo_dataset_info){.samples = 480}, 3, &batch_schedule));
    ck_assert_int_eq(options.micro_batch, wanted[_i]);
    batch_schedule_destroy(&batch_schedule);
}
END_TEST

static void check_rate(int64_t step, double wanted)
{
    ck_assert_double_eq_tol(schedule_lr(&options, 10, step), wanted, 1e-15);
}

START_TEST(schedules_follow_their_formulas)
{
    options.steps = 90;
    options.warmup_steps = 10;
    options.schedule = RONDO_SCHEDULE_STEP;
    check_rate(5, 0.05);
    check_rate(30, 0.1);
    check_rate(31, 0.01);
    check_rate(61, 0.001);
    check_rate(90, 0.001);
    static const float milestones[] = {2, 2.3F};
    options.milestones = milestones;
    options.milestone_count = 2;
    options.lr_gamma = 0.5;
    check_rate(20, 0.1);
    check_rate(21, 0.05);
    check_rate(23, 0.05);
    check_rate(24, 0.025);
    options.schedule = RONDO_SCHEDULE_POLY;
    check_rate(11, 0.1);
    check_rate(51, 0.025);
    check_rate(90, 0.1 / 6400);
    options.poly_power = 1;
    check_rate(31, 0.075);
}
END_TEST

static const rondo_dataset_info photos = {.height = 40, .width = 60, .channels = 1};

/* Beta(a, a) has a mean of 1/2 and a variance of 1 / (8 a + 4). */
START_TEST(mixup_draws_from_the_beta_distribution)
{
    enum { DRAWS = 40000 };
    options.augment = RONDO_AUGMENT_MIXUP;
    options.mixup_alpha = (const double[]){1e-6, 0.2, 1, 8}[_i];
    double mean = 0, variance = 0;
    for (int i = 0; i < DRAWS; i++) {
        const double weight = mix_draw(&options, &photos, i % 7, i / 7).weight;
        mean += weight / DRAWS;
        variance += (weight - 0.5) * (weight - 0.5) / DRAWS;
    }
    ck_assert_double_eq_tol(mean, 0.5, 0.01);
    ck_assert_double_eq_tol(variance * (8 * options.mixup_alpha + 4), 1, 0.025);
}
END_TEST

/* Float images of one colour each: whatever the mix, an image's mean shows its labels' weights. */
START_TEST(a_labels_weight_is_its_share_of_the_image)
{
    enum { IMAGES = 3, AREA = 40 * 60, ROUNDS = 200 };
    rondo_dataset_info data = photos;
    data.pixel_type = RONDO_PIXEL_FLOAT;
    options.augment = AUGMENT_MIXING;
    options.micro_batch = IMAGES;
    int cuts = 0;
    for (int round = 0; round < ROUNDS; round++) {
        static float images[IMAGES][AREA];
        struct mixed_label labels[IMAGES];
        memcpy(labels, (const int32_t[]){0, 1, 2}, IMAGES * sizeof(int32_t));
        for (int n = 0; n < IMAGES; n++) {
            for (int i = 0; i < AREA; i++)
                images[n][i] = (float)n;
        }
        mix_request(
            &options, &data, sizeof *labels, 1,
            &(struct loader_request){round, 0, IMAGES, images, (int32_t *)labels, NULL, NULL});
        cuts += mix_draw(&options, &data, round, 0).cut;
        for (int n = 0; n < IMAGES; n++) {
            double mean = 0;
            for (int i = 0; i < AREA; i++)
                mean += (double)images[n][i] / AREA;
            ck_assert(labels[n].first == n && labels[n].second == IMAGES - 1 - n);
            const double weight = labels[n].weight;
            ck_assert_double_eq_tol(mean, weight * n + (1 - weight) * labels[n].second, 1e-6);
        }
    }
    ck_assert(cuts > ROUNDS / 3 && cuts < 2 * ROUNDS / 3);
}
END_TEST

/* Each voxel's value is its sample's number, in the volume and in the field alike. */
START_TEST(cutmix_moves_a_field_with_its_volume)
{
    enum { VOXELS = 4 * 5 * 6 };
    const rondo_dataset_info data = {.depth = 4,
                                     .height = 5,
                                     .width = 6,
                                     .channels = 1,
                                     .spatial_dims = 3,
                                     .pixel_type = RONDO_PIXEL_FLOAT,
                                     .task = RONDO_TASK_FIELD};
    options.augment = RONDO_AUGMENT_CUTMIX;
    options.micro_batch = 2;
    double all_moved = 0;
    for (int round = 0; round < 20; round++) {
        float volumes[2][VOXELS] = {{0}}, fields[2][VOXELS][2] = {{{0}}}, moved = 0;
        for (int i = 0; i < VOXELS; i++)
            volumes[1][i] = fields[1][i][0] = fields[1][i][1] = 1;
        mix_request(&options, &data, sizeof *fields, 1,
                    &(struct loader_request){round, 0, 2, volumes, NULL, fields, NULL});
        for (int i = 0; i < VOXELS; i++) {
            ck_assert(fields[0][i][1] == volumes[0][i] && fields[1][i][0] == volumes[1][i]);
            moved += volumes[0][i];
        }
        ck_assert_double_eq_tol(moved / VOXELS, 1 - mix_draw(&options, &data, round, 0).weight,
                                1e-6);
        all_moved += moved;
    }
    ck_assert_double_gt(all_moved, VOXELS);
}
END_TEST

START_TEST(mixup_blends_the_rows_that_are_known)
{
    const rondo_dataset_info data = {.height = 1,
                                     .width = 1,
                                     .channels = 1,
                                     .pixel_type = RONDO_PIXEL_FLOAT,
                                     .task = RONDO_TASK_REGRESS};
    options.augment = RONDO_AUGMENT_MIXUP;
    options.mixup_alpha = 4;
    options.micro_batch = 2;
    float images[] = {0, 1}, rows[2][2] = {{10, NAN}, {12, 7}};
    mix_request(&options, &data, sizeof *rows, 1,
                &(struct loader_request){0, 0, 2, images, (int32_t *)rows, NULL, NULL});
    ck_assert(images[0] > 0.01 && isnan(rows[0][1]) && rows[1][1] == 7);
    for (int i = 0; i < 2; i++)
        ck_assert_double_eq_tol(rows[i][0], 10 + 2 * images[i], 1e-5);
}
END_TEST

START_TEST(a_stored_definition_names_what_has_changed)
{
    options.steps = 40;
    options.lr = 0.05;
    options.nesterov = true;
    options.balance = true;
    options.augment = RONDO_AUGMENT_FLIP | RONDO_AUGMENT_CUTMIX;
    static const float milestones[] = {2.3F, 30};
    options.milestones = milestones;
    options.milestone_count = 2;
    char *stored = NULL;
    ck_ok(run_config_write(&options, &stored));
    ck_assert_str_eq(stored, "--steps 40 (--epochs 10)\n--lr 0.05\n--augment flip,cutmix\n"
                             "--nesterov\n--milestones 2.3,30\n");
    options.balance = false;
    options.bucket_bytes = 4096;
    ck_ok(run_config_compare(&options, stored));
    options.ema = 0.999;
    ck_fails(run_config_compare(&options, stored), RONDO_ERROR_INPUT,
             "with --ema 0, but this run has --ema 0.999");
    options.nesterov = false;
    ck_fails(run_config_compare(&options, stored), RONDO_ERROR_INPUT,
             "with --nesterov, but this run has no --nesterov");
    options.lr = nextafter(0.05, 1);
    ck_fails(run_config_compare(&options, stored), RONDO_ERROR_INPUT, "--lr 0.05000000000000001");
    ck_fails(run_config_compare(&options, "--later 3\n"), RONDO_ERROR_INPUT, "does not have");
    free(stored);
}
END_TEST

START_TEST(bad_options_are_refused_and_idle_ones_named)
{
    static const float milestones[] = {30, 30};
    options.milestones = milestones;
    options.milestone_count = 2;
    ck_fails(train_options_check(&options), RONDO_ERROR_INPUT, "rising order");
    options.milestone_count = MAX_MILESTONES + 1;
    ck_fails(train_options_check(&options), RONDO_ERROR_INPUT, "number of --milestones");
    options.milestone_count = 1;
    options.clip_norm = NAN;
    ck_fails(train_options_check(&options), RONDO_ERROR_INPUT, "--clip-norm");
    train_options_warn_if_unused(&options);
    ck_assert_str_eq(test_take_log(),
                     "--milestones has no effect without --schedule step\n"
                     "--milestones has epoch 30, but the run ends with epoch 10\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recipe parts");
    TCase *tests = test_case(suite, "parts");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, shares_follow_the_speeds);
    tcase_add_test(tests, a_short_last_micro_batch_counts_for_what_it_holds);
    tcase_add_test(tests, a_move_reaches_the_best_shares_and_stays_there);
    tcase_add_test(tests, noise_moves_nothing_and_a_change_moves_once);
    tcase_add_loop_test(tests, the_default_micro_batch_is_free_of_the_ranks_where_it_must_be, 0, 4);
    tcase_add_test(tests, schedules_follow_their_formulas);
    tcase_add_loop_test(tests, mixup_draws_from_the_beta_distribution, 0, 4);
    tcase_add_test(tests, a_labels_weight_is_its_share_of_the_image);
    tcase_add_test(tests, cutmix_moves_a_field_with_its_volume);
    tcase_add_test(tests, mixup_blends_the_rows_that_are_known);
    tcase_add_test(tests, a_stored_definition_names_what_has_changed);
    tcase_add_test(tests, bad_options_are_refused_and_idle_ones_named);
    return suite;
}
