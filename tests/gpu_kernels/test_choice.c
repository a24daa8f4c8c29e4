/* The checked kernel choice, offered candidates whose faults and speeds are known. The right result
 * of every pass is all zeros, or what was there for a pass that adds. */
#include "core/cuda_device.h"
#include "core/file.h"
#include "core/numeric.h"
#include "layers/conv/cuda_choice.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIXELS = 4 * 9 * 9, CHANNELS = 24, VALUES = PIXELS * CHANNELS, SIDE = 32 };
enum { A_NUMBER = 0x3f, A_NAN = 0xff }; /* when every byte of a bf16 or an fp32 is this */

static const char JOB[] =
    "forward-bf16-4x9x9x24-to24-kernel1x1-stride1x1-pad0x0-dilation1x1-groups1-moments";

static struct device *device;
static struct conv_problem problem;
static int runs;

static rondo_status set_bytes(void *memory, int64_t first, int64_t count, int value)
{
    return CUDA_CALL(
        cudaMemsetAsync((char *)memory + first, value, (size_t)count, cuda_compute_stream(device)));
}

static rondo_status do_nothing(const struct conv_problem *unused, const struct conv_operands *in)
{
    runs++;
    return RONDO_OK;
}

static rondo_status overwrite(const struct conv_problem *unused, const struct conv_operands *in)
{
    runs++;
    if (in->moments)
        TRY(set_bytes(in->moments, 0, sizeof(float[2][CHANNELS]), 0));
    return set_bytes(in->result, 0, sizeof(uint16_t[VALUES]), 0);
}

static rondo_status be_right(const struct conv_problem *unused, const struct conv_operands *in)
{
    return in->addend ? do_nothing(unused, in) : overwrite(unused, in);
}

/* The simulator's clock counts work, so this takes the same time on every host. */
static rondo_status dawdle(const struct conv_problem *unused, const struct conv_operands *in)
{
    const float alpha = 1, beta = 0;
    float *square = in->workspace;
    return CUBLAS_CALL(cublasGemmEx(cuda_device_of(device)->cublas, CUBLAS_OP_N, CUBLAS_OP_N, SIDE,
                                    SIDE, SIDE, &alpha, square, CUDA_R_32F, SIDE, square,
                                    CUDA_R_32F, SIDE, &beta, square + (ptrdiff_t)SIDE * SIDE,
                                    CUDA_R_32F, SIDE, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

static rondo_status be_right_slowly(const struct conv_problem *job, const struct conv_operands *in)
{
    TRY(dawdle(job, in));
    return be_right(job, in);
}

static rondo_status be_right_last(const struct conv_problem *job, const struct conv_operands *in)
{
    TRY(dawdle(job, in));
    return be_right_slowly(job, in);
}

static rondo_status spoil_one(const struct conv_problem *job, const struct conv_operands *in)
{
    TRY(be_right(job, in));
    return set_bytes(in->result, sizeof(uint16_t[VALUES - 1]), sizeof(uint16_t), A_NUMBER);
}

static rondo_status give_nan(const struct conv_problem *job, const struct conv_operands *in)
{
    TRY(be_right(job, in));
    return set_bytes(in->result, 0, sizeof(uint16_t), A_NAN);
}

static rondo_status spoil_moment(const struct conv_problem *job, const struct conv_operands *in)
{
    TRY(be_right(job, in));
    return set_bytes(in->moments, sizeof(float[CHANNELS]), sizeof(float), A_NUMBER);
}

static rondo_status lose_sum(const struct conv_problem *job, const struct conv_operands *in)
{
    return set_bytes(in->result, 0, sizeof(float), 0);
}

static rondo_status fail_to_launch(const struct conv_problem *job, const struct conv_operands *in)
{
    return FAIL(RONDO_ERROR_DEVICE, "too many resources");
}

static bool but_wgrad(const struct conv_problem *job, enum conv_pass pass)
{
    return pass != CONV_WGRAD;
}

static bool always(const struct conv_problem *job, enum conv_pass pass)
{
    return true;
}

static int64_t two_squares(const struct conv_problem *job, enum conv_pass pass)
{
    return sizeof(float[2][SIDE][SIDE]);
}

static const struct conv_candidate
    plain = {"plain", always, two_squares, {be_right_last, be_right_last, dawdle}, false},
    slow = {"slow", but_wgrad, two_squares, {be_right_slowly, be_right_slowly}, false},
    quick = {"quick", but_wgrad, two_squares, {be_right, be_right}, false};

static const char *choose(enum conv_pass pass, const struct conv_candidate *third)
{
    const struct conv_candidate *candidates[] = {&plain, third, &slow, NULL}, *chosen = NULL;
    runs = 0;
    ck_ok(conv_choose(&problem, pass, candidates, &chosen));
    return chosen->name;
}

static void set_model(const char *model)
{
    snprintf(cuda_device_of(device)->model, sizeof cuda_device_of(device)->model, "%s", model);
}

static const char *cache;

static void open_device(void)
{
    static const struct kernel_entry no_kernels[] = {{NULL, NULL}};
    ck_ok(cuda_device_create(0, RONDO_PRECISION_BF16, no_kernels, &device));
    const struct shape shape = {DTYPE_BF16, 4, 9, 9, CHANNELS};
    problem = (struct conv_problem){
        device,      shape,          shape, RONDO_WINDOW(1, 1, 0), .dilation = {1, 1},
        .groups = 1, .moments = true};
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
    ck_assert_str_eq(choose(CONV_WGRAD, &quick), "plain");
    ck_assert_ptr_null(strstr(test_take_log(), "disagrees"));
}
END_TEST

static const struct {
    enum conv_pass pass;
    rondo_status (*run)(const struct conv_problem *, const struct conv_operands *);
} faults[] = {
    {CONV_FORWARD, spoil_one},    {CONV_FORWARD, give_nan}, {CONV_FORWARD, do_nothing},
    {CONV_FORWARD, spoil_moment}, {CONV_DGRAD, do_nothing}, {CONV_DGRAD, overwrite},
    {CONV_WGRAD, lose_sum},
};

START_TEST(a_wrong_candidate_is_dropped_and_reported)
{
    struct conv_candidate wrong = {"wrong", always, two_squares, {NULL}, false};
    const enum conv_pass pass = faults[_i].pass;
    wrong.run[pass] = faults[_i].run;
    ck_assert_str_eq(choose(pass, &wrong), pass == CONV_WGRAD ? "plain" : "slow");
    ck_contains(test_take_log(), "the kernel wrong disagrees with plain");
}
END_TEST

START_TEST(a_failing_candidate_is_named)
{
    const struct conv_candidate broken = {"broken", always, two_squares, {fail_to_launch}, false};
    const struct conv_candidate *candidates[] = {&plain, &broken, NULL}, *chosen = NULL;
    ck_fails(conv_choose(&problem, CONV_FORWARD, candidates, &chosen), RONDO_ERROR_DEVICE,
             "the kernel broken for forward");
}
END_TEST

START_TEST(forcing_runs_nothing_and_overrides_the_cache)
{
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "quick");
    snprintf(device->forced_kernel, sizeof device->forced_kernel, "slow");
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "slow");
    ck_assert_str_eq(choose(CONV_DGRAD, &quick), "slow");
    ck_assert_int_eq(runs, 0);
    ck_assert_str_eq(choose(CONV_WGRAD, &quick), "plain");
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

    set_model("Model B");
    choose(CONV_FORWARD, &quick);
    ck_assert_int_gt(runs, 0);
    problem.x.n = problem.y.n = 5;
    choose(CONV_FORWARD, &quick);
    ck_assert_int_gt(runs, 0);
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
    {"slow\n", "slow"},
    {"slow\r\n", "slow"},
    {"", "quick"},
    {"slo", "quick"},
    {"\xff\xfe%n a line that is far longer than the name of any candidate", "quick"},
};

START_TEST(a_stored_choice_is_used_unless_it_is_damaged)
{
    char folder[4096], path[2 * sizeof folder];
    snprintf(folder, sizeof folder, "%s/rondo/kernels-%s/Model-A-1", cache, rondo_version());
    snprintf(path, sizeof path, "%s/%s", folder, JOB);
    ck_ok(make_folders(folder));
    ck_ok(file_replace(path, write_text, stored[_i].text));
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

START_TEST(without_room_for_a_trial_the_plain_candidate_is_used)
{
    problem.x.n = problem.y.n = 10000000;
    ck_assert_str_eq(choose(CONV_FORWARD, &quick), "plain");
    ck_contains(test_take_log(), "no room");
    ck_assert_int_ne(access(cache, F_OK), 0);
}
END_TEST

/* Each test is a process of its own, so each starts with nothing remembered. */
Suite *test_suite(void)
{
    Suite *suite = suite_create("choice");
    TCase *tests = test_case(suite, "choice");
    tcase_add_checked_fixture(tests, open_device, close_device);
    tcase_add_test(tests, the_fastest_is_kept);
    tcase_add_loop_test(tests, a_wrong_candidate_is_dropped_and_reported, 0, COUNT_OF(faults));
    tcase_add_test(tests, a_failing_candidate_is_named);
    tcase_add_test(tests, forcing_runs_nothing_and_overrides_the_cache);
    tcase_add_test(tests, a_choice_outlives_many_processes_that_make_it_at_once);
    tcase_add_loop_test(tests, a_stored_choice_is_used_unless_it_is_damaged, 0, COUNT_OF(stored));
    tcase_add_loop_test(tests, an_unwritable_cache_leaves_the_choice_in_memory, 0, 2);
    tcase_add_test(tests, without_room_for_a_trial_the_plain_candidate_is_used);
    return suite;
}
