/* The scheduler's promises, in simulated time. */
#include "core/random.h"
#include "serve/schedule/forecast.h"
#include "tests/serve/simulation.h"
#include "tests/support/test.h"
#include "util/numeric.h"

/* One gains little from batches, and the other much. Each does about 100 images a second. */
#define LIKE_CPU .fixed_seconds = 0.003, .image_seconds = 0.009, .max_batch = 4
#define LIKE_GPU .fixed_seconds = 0.064, .image_seconds = 0.008, .max_batch = 32
static const struct imagined_worker kinds[] = {{LIKE_CPU}, {LIKE_GPU}};

static double one_image(const struct imagined_worker *worker)
{
    return worker->fixed_seconds + worker->image_seconds;
}

static struct scenario worker_pool_of(int count, struct imagined_worker worker)
{
    struct scenario scenario = {.seconds = 100};
    for (int i = 0; i < count; i++)
        scenario.workers[i] = worker;
    return scenario;
}

static double sometimes(struct random *random, double most)
{
    return random_below(random, 3) == 0 ? most * random_uniform(random) : 0;
}

static struct scenario random_scenario(uint64_t seed)
{
    struct random random = random_stream(seed, RANDOM_SYNTHETIC, 100, 0);
    struct scenario scenario = {.seed = seed, .seconds = 5};
    scenario.dispatch = random_below(&random, 4) ? DISPATCH_FINISH_TIME : DISPATCH_ROUND_ROBIN;
    scenario.fixed_wait = sometimes(&random, 0.2);
    for (int64_t i = random_below(&random, 5); i >= 0; i--) {
        struct imagined_worker *worker = &scenario.workers[i];
        worker->fixed_seconds = 0.001 + sometimes(&random, 0.05);
        worker->image_seconds = 0.01 * random_uniform(&random);
        worker->max_batch = 1 + random_below(&random, 16);
        worker->slowdown = sometimes(&random, 30);
        worker->stall_from = 4 * random_uniform(&random);
        worker->stall_until = worker->stall_from + sometimes(&random, 2 * SIMULATED_PATIENCE);
        worker->fails_at = sometimes(&random, 10);
    }
    for (struct traffic *each = scenario.traffic; each < scenario.traffic + PRIORITIES; each++) {
        each->rate = 10 + sometimes(&random, 400);
        each->timeout = sometimes(&random, 1);
        each->most_images = (int64_t)sometimes(&random, 40);
        each->cancelled = sometimes(&random, 0.5);
    }
    return scenario;
}

START_TEST(whatever_happens_each_request_ends_once_with_each_image_computed_once)
{
    int64_t outcomes[REQUEST_OUTCOMES] = {0}, stalls = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        const struct scenario scenario = random_scenario(seed);
        const struct results results = simulate(&scenario);
        for (int outcome = 0; outcome < REQUEST_OUTCOMES; outcome++)
            outcomes[outcome] += results.of[PRIORITY_NORMAL].outcomes[outcome];
        stalls += results.workers[0].stalls;
    }
    for (int outcome = 0; outcome < REQUEST_OUTCOMES; outcome++)
        ck_assert_int_gt(outcomes[outcome], 100);
    ck_assert_int_gt(stalls, 10);
}
END_TEST

START_TEST(a_lone_request_does_not_wait_for_company)
{
    struct scenario scenario = worker_pool_of(1, kinds[_i]);
    scenario.seconds = 1000;
    scenario.traffic[PRIORITY_NORMAL].rate = 0.1;
    ck_assert_double_le(simulate(&scenario).of[PRIORITY_NORMAL].p95, 1.03 * one_image(&kinds[_i]));
    scenario.fixed_wait = 0.5;
    ck_assert_double_ge(simulate(&scenario).of[PRIORITY_NORMAL].p95, 0.5);
}
END_TEST

START_TEST(no_request_expires_while_its_batch_waits_to_fill)
{
    struct scenario scenario = worker_pool_of(1, kinds[0]);
    scenario.fixed_wait = 5;
    scenario.traffic[PRIORITY_NORMAL] = (struct traffic){.rate = 1, .timeout = 0.1};
    const struct priority_results results = simulate(&scenario).of[PRIORITY_NORMAL];
    ck_assert_int_gt(results.outcomes[REQUEST_DONE], 50);
    ck_assert_int_eq(results.outcomes[REQUEST_EXPIRED], 0);
}
END_TEST

static double highest_rate_within(struct scenario scenario, double p95)
{
    double low = 0, high = 128;
    for (int step = 0; step < 7; step++) {
        const double rate = scenario.traffic[PRIORITY_NORMAL].rate = (low + high) / 2;
        const struct priority_results results = simulate(&scenario).of[PRIORITY_NORMAL];
        *(results.p95 <= p95 && results.refused == 0 ? &low : &high) = rate;
    }
    return low;
}

START_TEST(it_bears_more_than_no_batching_or_a_fixed_large_batch)
{
    const double p95 = 8 * one_image(&kinds[_i]);
    struct scenario own = worker_pool_of(1, kinds[_i]), off = own, fixed = own;
    off.workers[0].max_batch = 1;
    fixed.workers[0].max_batch = MOST_BATCH;
    fixed.fixed_wait = p95 / 2;
    ck_assert_double_gt(highest_rate_within(own, p95), highest_rate_within(off, p95));
    ck_assert_double_gt(highest_rate_within(own, p95), highest_rate_within(fixed, p95));
}
END_TEST

static double load_gap(const struct results *results)
{
    return fabs(results->workers[0].mean_load - results->workers[1].mean_load);
}

/* The two can do 150 images a second, of which round-robin can use 100. */
START_TEST(a_worker_at_half_speed_carries_the_same_load)
{
    static const double rates[] = {75, 120};
    struct scenario scenario = worker_pool_of(2, kinds[0]);
    scenario.workers[1].slowdown = 2;
    scenario.traffic[PRIORITY_NORMAL].rate = rates[_i];
    const struct results shared = simulate(&scenario);
    scenario.dispatch = DISPATCH_ROUND_ROBIN;
    const struct results in_turn = simulate(&scenario);
    ck_assert_double_le(load_gap(&shared), 0.09 * load_gap(&in_turn));
    ck_assert_double_le(shared.of[PRIORITY_NORMAL].p95, 0.7 * in_turn.of[PRIORITY_NORMAL].p95);
    ck_assert_double_eq_tol(shared.workers[1].slowdown, 2, 0.1);
    ck_assert_int_gt(shared.moves, 0);
    ck_assert_int_eq(in_turn.moves, 0);
}
END_TEST

START_TEST(a_worker_that_has_recovered_is_used_again)
{
    struct scenario scenario = worker_pool_of(2, kinds[0]);
    scenario.workers[0].slowdown = 9;
    scenario.workers[0].slow_until = 20;
    scenario.workers[1].image_seconds *= 2;
    scenario.traffic[PRIORITY_NORMAL].rate = 5;
    const struct results results = simulate(&scenario);
    ck_assert_int_gt(results.workers[0].images, results.workers[1].images);
}
END_TEST

START_TEST(high_priority_is_at_most_twice_as_slow_under_overload)
{
    static const int worker_pools[] = {1, 2, 8};
    const struct imagined_worker *kind = &kinds[_i % 2];
    const int count = worker_pools[_i / 2];
    struct scenario scenario = worker_pool_of(count, *kind);
    scenario.seconds = 300.0 / count;
    scenario.traffic[PRIORITY_HIGH].rate = 0.05 * count / one_image(kind);
    const double alone = simulate(&scenario).of[PRIORITY_HIGH].p95;
    scenario.traffic[PRIORITY_LOW].rate = 200 * count;

    const struct results loaded = simulate(&scenario);
    ck_assert_int_gt(loaded.of[PRIORITY_LOW].refused, 0);
    ck_assert_int_eq(loaded.of[PRIORITY_HIGH].refused, 0);
    ck_assert_double_le(loaded.of[PRIORITY_HIGH].p95, 2 * alone);
}
END_TEST

START_TEST(no_priority_starves)
{
    struct scenario scenario = worker_pool_of(2, kinds[0]);
    for (int priority = 0; priority < PRIORITIES; priority++)
        scenario.traffic[priority].rate = 400;
    const struct results flood = simulate(&scenario);
    ck_assert_double_ge(flood.of[PRIORITY_HIGH].done_in_time, 160);
    ck_assert_double_ge(flood.of[PRIORITY_NORMAL].done_in_time, 14);
    ck_assert_double_ge(flood.of[PRIORITY_LOW].done_in_time, 7);

    /* Moving between the workers must not rob a lone request of its turn. */
    scenario.traffic[PRIORITY_LOW].rate = 1;
    ck_assert_double_le(simulate(&scenario).of[PRIORITY_LOW].slowest, 1);
}
END_TEST

START_TEST(the_others_take_over_from_a_worker_that_stalls)
{
    struct scenario scenario = worker_pool_of(2, kinds[0]);
    scenario.dispatch = _i;
    scenario.workers[0].stall_from = 10;
    scenario.workers[0].stall_until = 60;
    scenario.traffic[PRIORITY_NORMAL].rate = 50;
    const struct results results = simulate(&scenario);
    ck_assert_double_le(results.of[PRIORITY_NORMAL].slowest, 1.2);
    ck_assert_int_eq(results.of[PRIORITY_NORMAL].outcomes[REQUEST_NO_WORKER], 0);
    ck_assert_int_eq(results.workers[0].stalls, 1);
    ck_assert_int_gt(results.workers[0].images, 1000); /* so it came back */
}
END_TEST

START_TEST(requests_outlast_a_short_stall_of_every_worker_but_not_a_long_one)
{
    struct scenario scenario = worker_pool_of(1, kinds[0]);
    scenario.workers[0].stall_until = SIMULATED_PATIENCE - 1;
    scenario.traffic[PRIORITY_NORMAL].rate = 2;
    ck_assert_int_eq(simulate(&scenario).of[PRIORITY_NORMAL].outcomes[REQUEST_NO_WORKER], 0);
    scenario.workers[0].stall_until = 1e6;
    ck_assert_int_eq(simulate(&scenario).of[PRIORITY_NORMAL].outcomes[REQUEST_DONE], 0);
}
END_TEST

START_TEST(load_is_weighed_by_priority)
{
    static const double weights[PRIORITIES] = {2, 1, 0.5};
    const struct worker_profile profile = {.max_batch = 2, .seconds = (double[]){0, 3, 4}};
    struct scheduler scheduler;
    ck_ok(scheduler_open(&scheduler, &profile, 1, DISPATCH_FINISH_TIME, 30, 0));
    struct task tasks[3];
    struct queued_request entry = {
        .priority = _i, .deadline = INFINITY, .images = 3, .tasks = tasks};
    scheduler_submit(&scheduler, &entry, 0);
    ck_assert_double_eq(forecast_load(&scheduler, scheduler.workers), weights[_i] * (4 + 3));
    ck_assert_int_eq(scheduler_start(&scheduler, 0), 2);
    scheduler_review(&scheduler, 1);
    ck_assert_double_eq(forecast_load(&scheduler, scheduler.workers), weights[_i] * (3 + 3));
    ck_assert_double_eq(scheduler.workers->load_integral, weights[_i] * 6.5);
    scheduler_close(&scheduler);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler");
    TCase *tests = test_case(suite, "simulated");
    tcase_add_test(tests, whatever_happens_each_request_ends_once_with_each_image_computed_once);
    tcase_add_loop_test(tests, a_lone_request_does_not_wait_for_company, 0, COUNT_OF(kinds));
    tcase_add_test(tests, no_request_expires_while_its_batch_waits_to_fill);
    tcase_add_loop_test(tests, it_bears_more_than_no_batching_or_a_fixed_large_batch, 0, 2);
    tcase_add_loop_test(tests, a_worker_at_half_speed_carries_the_same_load, 0, 2);
    tcase_add_test(tests, a_worker_that_has_recovered_is_used_again);
    tcase_add_loop_test(tests, high_priority_is_at_most_twice_as_slow_under_overload, 0, 6);
    tcase_add_test(tests, no_priority_starves);
    tcase_add_loop_test(tests, the_others_take_over_from_a_worker_that_stalls, 0, 2);
    tcase_add_test(tests, requests_outlast_a_short_stall_of_every_worker_but_not_a_long_one);
    tcase_add_loop_test(tests, load_is_weighed_by_priority, 0, PRIORITIES);
    return suite;
}
