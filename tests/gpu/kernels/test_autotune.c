/* The autotuner, offered made-up algorithms. */
#include "core/cuda/device.h"
#include "core/group.h"
#include "layers/conv/cuda/autotune/autotune.h"
#include "tests/gpu/kernels/made_up_algorithms.h"
#include "tests/support/test.h"
#include "util/file.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static struct device *device;
static struct conv_problem problem;
static int chosen_variant;

static const char *choose(enum conv_pass pass, const struct conv_algorithm *third)
{
    const struct conv_algorithm *algorithms[] = {&baseline, third, &slow, NULL};
    struct conv_plan plans[CONV_PASSES] = {0};
    runs = 0;
    ck_ok(conv_plan_layer(algorithms, &problem, 1U << pass, plans));
    const char *name = plans[pass].algorithm->name;
    chosen_variant = plans[pass].variant;
    conv_plan_release(&plans[pass]);
    ck_assert_int_eq(live_states, 0);
    return name;
}

static void set_model(const char *model)
{
    snprintf(cuda_device_of(device)->model, sizeof cuda_device_of(device)->model, "%s", model);
}

static const char *cache;

static void open_device(void)
{
    static const struct kernel_entry no_kernels[] = {{NULL, NULL}};
    ck_ok(cuda_device_create(rondo_group_rank(test_group()), RONDO_PRECISION_BF16, no_kernels,
                             &device));
    const struct shape shape = {DTYPE_BF16, BATCH, 1, SIDE, SIDE, CHANNELS};
    problem = (struct conv_problem){
        device,      shape,        shape, RONDO_WINDOW(1, 1, 0), .dilation = {1, 1},
        .groups = 1, .stats = true};
    set_model("Model A/1");
    cache = test_path("cache-%d", (int)getpid());
    setenv("XDG_CACHE_HOME", cache, 1);
}

static void close_device(void)
{
    device->ops->close(device);
}

START_TEST(the_fastest_is_kept)
{
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    ck_assert_str_eq(choose(CONV_DGRAD, &quick), "quick");
    ck_assert_str_eq(choose(CONV_WGRAD, &quick), "baseline");
    ck_assert_ptr_null(strstr(test_take_log(), "failed"));
}
END_TEST

static const struct {
    enum conv_pass pass;
    made_up_pass *run;
} faults[] = {
    {CONV_FORWARD, spoil_one},    {CONV_FORWARD, give_nan}, {CONV_FORWARD, do_nothing},
    {CONV_FORWARD, spoil_moment}, {CONV_DGRAD, do_nothing}, {CONV_DGRAD, overwrite},
    {CONV_WGRAD, lose_sum},
};

START_TEST(a_wrong_algorithm_is_dropped_and_reported)
{
    struct conv_algorithm wrong = baseline;
    const enum conv_pass pass = faults[_i].pass;
    wrong.name = "wrong";
    wrong.run[pass] = faults[_i].run;
    ck_assert_str_eq(choose(pass, &wrong), pass == CONV_WGRAD ? "baseline" : "slow");
    const char *log = test_take_log();
    ck_contains(log, "the kernel wrong failed");
    ck_contains(log, "it disagrees with baseline");
}
END_TEST

static rondo_status fail_to_prepare(struct conv_plan *plan)
{
    return fail_to_launch(NULL, NULL);
}

START_TEST(an_algorithm_that_returns_an_error_is_dropped_and_reported)
{
    struct conv_algorithm broken = quick;
    if (_i)
        broken.prepare = fail_to_prepare;
    else
        broken.run[CONV_FORWARD] = fail_to_launch;
    ck_assert_str_eq(choose(CONV_FORWARD, &broken), "slow");
    ck_contains(test_take_log(), "too many resources. It will not be used there");
}
END_TEST

static rondo_status run_out_of_memory(const struct conv_problem *given,
                                      const struct conv_operands *in)
{
    return FAIL(RONDO_ERROR_MEMORY, "out of GPU memory");
}

START_TEST(a_lack_of_memory_is_not_held_against_an_algorithm)
{
    struct conv_algorithm hungry = quick;
    hungry.run[CONV_FORWARD] = run_out_of_memory;
    ck_assert_str_eq(choose(CONV_FORWARD, &hungry), "baseline");
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
}
END_TEST

START_TEST(an_error_of_the_baseline_algorithm_is_the_layers)
{
    struct conv_algorithm broken = baseline;
    broken.run[CONV_FORWARD] = fail_to_launch;
    const struct conv_algorithm *algorithms[] = {&broken, &quick, NULL};
    struct conv_plan plans[CONV_PASSES] = {0};
    ck_fails(conv_plan_layer(algorithms, &problem, 1U << CONV_FORWARD, plans), RONDO_ERROR_DEVICE,
             "the kernel baseline failed for forward");
    ck_assert_int_eq(live_states, 0);
}
END_TEST

START_TEST(variants_compete_and_one_that_has_gone_is_replaced)
{
    ck_assert_str_eq(choose(CONV_FORWARD, &varied), "varied");
    ck_assert_int_eq(chosen_variant, 2);
    quick_variant_exists = false;
    ck_assert_str_eq(choose(CONV_FORWARD, &varied), "slow");
    ck_assert_ptr_null(strstr(test_take_log(), "failed"));
}
END_TEST

/* Unfused, forward takes 1 and the norm's pass, which takes under 3, and wgrad takes 4. */
static const struct {
    int forward, wgrad;
    bool fuses;
} costs[] = {{1, 4, true}, {5, 0, true}, {0, 5, true}, {0, 8, false}, {8, 0, false}};

START_TEST(forward_and_wgrad_take_the_norms_job_if_it_pays_for_both)
{
    const struct conv_algorithm *algorithms[] = {&baseline, &slow, &fusing, NULL};
    struct conv_plan plans[CONV_PASSES] = {0};
    problem.norm = (struct norm_offer){{.prologue = true}, .relu = true};
    fusing_costs[CONV_FORWARD] = costs[_i].forward;
    fusing_costs[CONV_WGRAD] = costs[_i].wgrad;
    ck_ok(conv_plan_layer(algorithms, &problem, 1U << CONV_FORWARD | 1U << CONV_WGRAD, plans));
    for (int pass = CONV_FORWARD; pass < CONV_PASSES; pass += CONV_WGRAD) {
        ck_assert_int_eq(plans[pass].algorithm == &fusing, costs[_i].fuses);
        ck_assert_int_eq(plans[pass].problem.norm.fusions.prologue, costs[_i].fuses);
        conv_plan_release(&plans[pass]);
    }
}
END_TEST

START_TEST(by_shape_alone_nothing_is_timed)
{
    device->by_shape_alone = true;
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "slow");
    ck_assert_int_eq(runs, 2);
}
END_TEST

START_TEST(a_disqualified_algorithm_never_runs)
{
    device->disqualified = 1U << 1;
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "slow");
    snprintf(device->forced_kernel, sizeof device->forced_kernel, "quick");
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "baseline");
}
END_TEST

START_TEST(forcing_runs_nothing_and_overrides_the_cache)
{
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    snprintf(device->forced_kernel, sizeof device->forced_kernel, "slow");
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "slow");
    ck_assert_str_eq(choose(CONV_DGRAD, &quick), "slow");
    ck_assert_int_eq(runs, 0);
    ck_assert_str_eq(choose(CONV_WGRAD, &quick), "baseline");
    device->forced_kernel[0] = '\0';
    ck_assert_str_eq(choose(CONV_DGRAD, &quick), "quick");
}
END_TEST

START_TEST(a_choice_outlives_many_processes_that_make_it_at_once)
{
    enum { RANKS = 6 };
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0)
            _exit(strcmp(choose(CONV_FORWARD, &quick), "quick") != 0);
    }
    for (int rank = 0, status = 0; rank < RANKS; rank++) {
        ck_assert_int_gt(wait(&status), 0);
        ck_assert_int_eq(status, 0);
    }
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    ck_assert_int_eq(runs, 0);
}
END_TEST

static void check_searches_once(const struct conv_algorithm *third)
{
    choose(CONV_FORWARD, third);
    ck_assert_int_gt(runs, 0);
    choose(CONV_FORWARD, third);
    ck_assert_int_eq(runs, 0);
}

START_TEST(all_that_a_choice_depends_on_is_in_its_key)
{
    check_searches_once(&quick);
    check_searches_once(&varied);
    varied_library_version++;
    check_searches_once(&varied);
    setenv("RONDO_SIM_DRIVER", "13990", 1);
    check_searches_once(&varied);
    set_model("Model B");
    check_searches_once(&varied);
    problem.collective_blocks = 1;
    check_searches_once(&varied);
    problem.x.n = problem.y.n = BATCH + 1;
    check_searches_once(&varied);
}
END_TEST

static rondo_status write_text(FILE *file, const void *text)
{
    fputs(text, file);
    return RONDO_OK;
}

static const struct {
    const char *text, *chosen;
} stored[] = {
    {"slow 0 1e-5\nnone 0 0\n", "slow"},
    {"slow 0 1e-5\r\nnone 0 0\r\n", "slow"},
    {"", "quick"},
    {"slow 0 1e-5\n", "quick"},
    {"slo 0 1e-5\nnone 0 0\n", "quick"},
    {"slow 1 1e-5\nnone 0 0\n", "quick"},
    {"slow 0 nan\nnone 0 0\n", "quick"},
    {"slow 0 1e-5\nslow 0 0\n", "quick"},
    {"\xff\xfe%n a line that is far longer than the name of any algorithm", "quick"},
};

START_TEST(a_stored_choice_is_used_unless_it_is_damaged)
{
    if (fork() == 0) /* so that this process does not remember it */
        _exit(choose(CONV_FORWARD, &quick) == NULL);
    ck_assert_int_gt(wait(NULL), 0);
    glob_t files;
    const char *pattern =
        test_path("cache-%d/rondo/kernels-%s/Model-A-1-*/autotune-*/forward-bf16-4x9x9x24-to24-*",
                  (int)getpid(), rondo_version());
    ck_assert_int_eq(glob(pattern, 0, NULL, &files), 0);
    ck_ok(file_replace(files.gl_pathv[0], write_text, stored[_i].text));
    globfree(&files);
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), stored[_i].chosen);
}
END_TEST

START_TEST(an_unwritable_cache_leaves_the_choice_in_memory)
{
    ck_ok(file_replace(cache, write_text, "a file where the folder should be"));
    if (_i == 1) {
        unsetenv("XDG_CACHE_HOME");
        unsetenv("HOME");
    }
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    ck_contains(test_take_log(), "the next run will choose this kernel again");
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    ck_assert_int_eq(runs, 0);
}
END_TEST

START_TEST(without_room_for_a_benchmark_the_baseline_algorithm_is_used)
{
    problem.x.n = problem.y.n = 10000000;
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "baseline");
    ck_contains(test_take_log(), "no room");
    choose(CONV_FORWARD, &quick);
    ck_contains(test_take_log(), "no room"); /* so that was not cached */
}
END_TEST

enum { TASKS = 6 };

/* Each rank has a cache of its own, as hosts without a shared home do. Gives how many tasks this
 * rank searched. */
static int autotune_together(int first_batch)
{
    const struct conv_algorithm *algorithms[] = {&baseline, &quick, &slow, NULL};
    struct conv_task tasks[2 * TASKS];
    for (int i = 0; i < 2 * TASKS; i++) {
        problem.x.n = problem.y.n = first_batch + i % TASKS;
        tasks[i] = (struct conv_task){algorithms, problem, CONV_FORWARD};
    }
    test_take_log();
    ck_ok(conv_autotune_together(tasks, 2 * TASKS, test_group()));
    const char *log = test_take_log();
    ck_assert_int_eq(strstr(log, "autotuning ") != NULL, rondo_group_rank(test_group()) == 0);
    int searched = 0;
    for (; (log = strstr(log, ": baseline takes")); log++)
        searched++;
    for (int i = 0; i < TASKS; i++) {
        problem.x.n = problem.y.n = first_batch + i;
        choose(CONV_FORWARD, &quick);
        ck_assert_int_eq(runs, 0);
    }
    return searched;
}

START_TEST(ranks_share_the_work_and_the_result)
{
    ck_assert_int_eq(autotune_together(BATCH), TASKS / rondo_group_size(test_group()));
}
END_TEST

START_TEST(one_rank_searches_for_those_that_share_its_gpu)
{
    const int rank = rondo_group_rank(test_group());
    memset(device->uuid, rank == 1, sizeof device->uuid);
    ck_assert_int_eq(autotune_together(BATCH + TASKS), rank == 2 ? 0 : TASKS / 2);
}
END_TEST

START_TEST(a_rank_with_another_kind_of_gpu_searches_alone)
{
    const int rank = rondo_group_rank(test_group());
    set_model(rank == 1 ? "Model C" : "Model D");
    ck_assert_int_eq(autotune_together(BATCH), rank == 1 ? TASKS : TASKS / 2);
}
END_TEST

START_TEST(rank_0_hears_of_an_algorithm_that_another_rank_drops)
{
    struct conv_algorithm wrong = quick;
    wrong.name = "wrong";
    if (rondo_group_rank(test_group()) == 1)
        wrong.run[CONV_FORWARD] = give_nan;
    const struct conv_algorithm *algorithms[] = {&baseline, &wrong, NULL};
    struct conv_task tasks[] = {{algorithms, problem, CONV_DGRAD},
                                {algorithms, problem, CONV_FORWARD}};
    test_take_log();
    ck_ok(conv_autotune_together(tasks, COUNT_OF(tasks), test_group()));
    ck_assert_int_eq(strstr(test_take_log(), "the kernel wrong failed") != NULL,
                     rondo_group_rank(test_group()) < 2);
}
END_TEST

/* Each test that runs alone is a process of its own, so each starts with nothing remembered. */
Suite *test_suite(void)
{
    Suite *suite = suite_create("autotune");
    TCase *tests = test_case(suite, "alone");
    tcase_add_checked_fixture(tests, open_device, close_device);
    tcase_add_test(tests, the_fastest_is_kept);
    tcase_add_loop_test(tests, a_wrong_algorithm_is_dropped_and_reported, 0, COUNT_OF(faults));
    tcase_add_loop_test(tests, an_algorithm_that_returns_an_error_is_dropped_and_reported, 0, 2);
    tcase_add_test(tests, a_lack_of_memory_is_not_held_against_an_algorithm);
    tcase_add_test(tests, an_error_of_the_baseline_algorithm_is_the_layers);
    tcase_add_test(tests, variants_compete_and_one_that_has_gone_is_replaced);
    tcase_add_loop_test(tests, forward_and_wgrad_take_the_norms_job_if_it_pays_for_both, 0,
                        COUNT_OF(costs));
    tcase_add_test(tests, by_shape_alone_nothing_is_timed);
    tcase_add_test(tests, a_disqualified_algorithm_never_runs);
    tcase_add_test(tests, all_that_a_choice_depends_on_is_in_its_key);
    tcase_add_test(tests, forcing_runs_nothing_and_overrides_the_cache);
    tcase_add_test(tests, a_choice_outlives_many_processes_that_make_it_at_once);
    tcase_add_loop_test(tests, a_stored_choice_is_used_unless_it_is_damaged, 0, COUNT_OF(stored));
    tcase_add_loop_test(tests, an_unwritable_cache_leaves_the_choice_in_memory, 0, 2);
    tcase_add_test(tests, without_room_for_a_benchmark_the_baseline_algorithm_is_used);

    tests = test_case(suite, "ranks");
    tcase_add_checked_fixture(tests, open_device, close_device);
    tcase_add_test(tests, ranks_share_the_work_and_the_result);
    tcase_add_test(tests, one_rank_searches_for_those_that_share_its_gpu);
    tcase_add_test(tests, a_rank_with_another_kind_of_gpu_searches_alone);
    tcase_add_test(tests, rank_0_hears_of_an_algorithm_that_another_rank_drops);
    return suite;
}
