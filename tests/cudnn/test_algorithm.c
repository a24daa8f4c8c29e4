/* The cudnn algorithm on cuDNN's double: what tests/layers does not reach. Each test is a process
 * of its own, since cuDNN is looked for once. */
#include "layers/conv/conv.h"
#include "tests/layers/kernel_run.h"
#include "tests/support/test.h"
#include "util/file.h"
#include "util/numeric.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct device *device;

static void open_device(void)
{
    setenv("XDG_CACHE_HOME", test_path("cache-%d", (int)getpid()), 1);
    unsetenv("RONDO_CUDNN_DIR");
    setenv("RONDO_SIM_CAPABILITY", "80", 1); /* or each test would qualify the Hopper kernels */
    ck_ok(cuda_device_open(0, RONDO_PRECISION_BF16, &device));
    snprintf(device->forced_kernel, sizeof device->forced_kernel, "cudnn");
}

static void close_device(void)
{
    device->ops->close(device);
}

// clang-format off
#define CONV(kernel, ...) &conv_layer, \
    &(struct conv_config){.channels = 16, .window = SQUARE_WINDOW(kernel, 1, (kernel) / 2), __VA_ARGS__}

/* Their outputs are larger than the simulator's L2, so they are worth fusing. */
static const struct layer_case fusable_cases[] = {
    {"statistics", CONV(3, .bias = false), .input = {3, 9, 7, 8}, .offset = 3},
    {"bias", CONV(1, .bias = true), .input = {3, 9, 7, 8}, .inference = true},
    {"add", CONV(1, .post_ops = {true, false}), .input = {3, 9, 7, 8}, .second_input = true, .inference = true},
    {"norm, add and ReLU", CONV(3, .norm = true, .post_ops = {true, true}), .input = {3, 9, 7, 8},
     .second_input = true, .inference = true},
};
// clang-format on
static const struct layer_case *const trained = &fusable_cases[0], *const folded =
                                                                       &fusable_cases[3];

static void check_close(const struct operand *got, const struct operand *want)
{
    double largest = 0;
    for (int64_t i = 0; i < want->count; i++)
        largest = fmax(largest, fabs(want->values[i]));
    for (int64_t i = 0; i < want->count; i++)
        ck_assert_double_le(fabs(got->values[i] - want->values[i]), 0x1p-7 * largest);
}

static void check_stats(struct operand stats, const struct layer *layer,
                        const struct operand *output)
{
    const struct operand wanted = operand_stats(output, layer->output.c);
    if (layer->gives_stats)
        check_close(&stats, &wanted);
    free(stats.values);
    free(wanted.values);
}

/* Holds the layer to its reference, and says whether forward ran on cuDNN. */
static bool run_case(const struct layer_case *row, bool short_batch)
{
    const struct usage usage = {.short_batch = short_batch, .stats = !row->inference};
    struct layer layer;
    case_layer(row, DTYPE_BF16, usage, &layer);
    ck_ok(layer_prepare(&layer, device));
    struct operands want = operands_make(row, &layer, usage);
    struct operands got = operands_make(row, &layer, usage);
    reference_run(&layer, usage, layer_has_backward(&layer), &want);
    check_stats(kernel_run(&layer, usage, &got), &layer, &want.output);
    check_close(&got.output, &want.output);
    const bool on_cudnn = strstr(layer.algorithm, "forward cudnn") != NULL;
    operands_free(&want);
    operands_free(&got);
    layer_destroy(&layer);
    return on_cudnn;
}

/* A forced algorithm runs its first variant that has a plan. */
static void leave_only_fusions(void)
{
    setenv("RONDO_SIM_CUDNN_PLAIN", "0", 1);
}

START_TEST(a_fusion_matches_the_reference)
{
    leave_only_fusions();
    ck_assert(run_case(&fusable_cases[_i], false));
}
END_TEST

START_TEST(a_smaller_batch_without_a_plan_still_runs)
{
    leave_only_fusions();
    ck_assert(run_case(&fusable_cases[_i], true));
}
END_TEST

START_TEST(a_fused_relu_keeps_a_nan)
{
    leave_only_fusions();
    struct layer layer;
    case_layer(folded, DTYPE_BF16, (struct usage){0}, &layer);
    ck_ok(layer_prepare(&layer, device));
    ck_contains(layer.algorithm, "cudnn");
    struct operands got = operands_make(folded, &layer, (struct usage){0});
    got.inputs[0].values[0] = NAN;
    kernel_run(&layer, (struct usage){0}, &got);
    ck_assert(isnan(got.output.values[0]));
    operands_free(&got);
    layer_destroy(&layer);
}
END_TEST

/* tests/layers holds the results to the references. */
START_TEST(a_norm_is_applied_unless_there_is_padding)
{
    const struct layer_case row = {"reader", CONV(_i ? 3 : 1, .bias = false),
                                   .input = {3, 9, 7, 16}};
    struct layer layer;
    case_layer(&row, DTYPE_BF16, (struct usage){0}, &layer);
    layer.offered[0] =
        (struct norm_offer){.fusions = {.prologue = true, .epilogue = true}, .relu = true};
    ck_ok(layer_prepare(&layer, device));
    ck_assert_str_eq(layer.algorithm, "forward cudnn, dgrad cudnn, wgrad cudnn");
    ck_assert_int_eq(layer.taken[0].prologue, !_i);
    ck_assert(!layer.taken[0].epilogue);
    layer_destroy(&layer);
}
END_TEST

START_TEST(nothing_is_compiled_once_the_time_is_spent)
{
    leave_only_fusions();
    setenv("RONDO_CUDNN_COMPILE_SECONDS", "1e-9", 1);
    ck_assert(run_case(folded, false));
    ck_assert(!run_case(trained, false));
    ck_assert_msg(run_case(folded, false), "what was compiled is not kept");
}
END_TEST

static int64_t bytes_touched(void)
{
    void *module = dlopen(SIMULATED_MODULE, RTLD_NOW | RTLD_NOLOAD);
    ck_assert_ptr_nonnull(module);
    int64_t (*count)(void) = NULL;
    *(void **)&count = dlsym(module, "sim_bytes_touched");
    ck_assert(count != NULL);
    const int64_t bytes = count();
    dlclose(module);
    return bytes;
}

/* The count leaves out cuDNN's own workspace, which is 500 bytes at most in the double. */
START_TEST(the_bytes_moved_are_those_touched)
{
    if (_i == 2)
        leave_only_fusions();
    ck_assert(run_case(_i == 0 ? trained : folded, false));
    ck_assert_double_eq_tol((double)device->bytes_moved, (double)bytes_touched(), 600);
}
END_TEST

START_TEST(every_variant_passes_the_autotuners_check)
{
    /* Its weights' gradients pass 256, so bf16 has to round them. */
    const struct layer_case long_sums = {"long sums", CONV(1, .bias = false),
                                         .input = {2, 45, 45, 8}};
    device->forced_kernel[0] = '\0';
    run_case(&long_sums, false);
    for (int i = 0; i < COUNT_OF(fusable_cases); i++)
        run_case(&fusable_cases[i], false);
    const char *log = test_take_log();
    ck_assert_ptr_null(strstr(log, "failed"));
    ck_contains(log, "compiled");
    ck_contains(log, "cudnn takes");
}
END_TEST

START_TEST(other_kernels_run_without_cudnn)
{
    static const char *const causes[][2] = {{"RONDO_SIM_CUDNN", "cuDNN 9 was not found"},
                                            {"RONDO_SIM_CUDNN_STARTS", "cudnnCreate"},
                                            {"RONDO_CUDNN_DIR", "RONDO_CUDNN_DIR is 0"}};
    setenv(causes[_i][0], "0", 1);
    ck_assert(!run_case(trained, false));
    ck_contains(test_take_log(), causes[_i][1]);
    device->forced_kernel[0] = '\0';
    ck_assert(!run_case(trained, false));
    ck_assert_ptr_null(strstr(test_take_log(), "cudnn takes"));
}
END_TEST

START_TEST(a_device_that_may_not_choose_cudnn_never_loads_it)
{
    device->forced_kernel[0] = '\0';
    *(_i ? &device->by_shape_alone : &device->without_cudnn) = true;
    ck_assert(!run_case(trained, false));
    ck_assert_ptr_null(strstr(test_take_log(), "cuDNN"));
}
END_TEST

static const struct {
    const char *variable, *value, *folder;
} places[] = {
    {"RONDO_CUDNN_DIR", "/lib64", "/lib64"},
    {"VIRTUAL_ENV", "", "/lib/python3.12/site-packages/nvidia/cudnn/lib"},
    {"CONDA_PREFIX", "", "/lib/python3.9/site-packages/nvidia/cudnn/lib"},
    {"CONDA_PREFIX", "", "/lib"},
    {"HOME", "", "/.local/lib/python3.11/site-packages/nvidia/cudnn/lib"},
    {"PATH", "/bin:/absent", "/lib/python3/dist-packages/nvidia/cudnn/lib"},
};

/* An empty file is a cuDNN to the simulator. */
static void install(const char *root, const char *folder)
{
    char path[4096];
    setenv("RONDO_SIM_CUDNN", "0", 1);
    snprintf(path, sizeof path, "%s%s", root, folder);
    ck_ok(make_folders(path));
    snprintf(path, sizeof path, "%s%s/libcudnn_graph.so.9", root, folder);
    FILE *file = fopen(path, "we");
    ck_assert(file && fclose(file) == 0);
}

START_TEST(cudnn_is_found_where_the_environment_points)
{
    const char *root = test_path("root-%d", _i);
    install(root, places[_i].folder);
    ck_ok(make_folders(test_path("root-%d/bin", _i)));
    setenv(places[_i].variable, test_path("root-%d%s", _i, places[_i].value), 1);
    ck_assert(run_case(folded, false));
    ck_contains(test_take_log(), root);
}
END_TEST

START_TEST(cudnn_is_found_beside_another_of_pips_libraries)
{
    install(test_path("site-packages"), "/nvidia/cudnn/lib");
    const char *neighbour = test_path("site-packages/nvidia/libnccl.so.2");
    ck_assert_int_eq(symlink(NEIGHBOUR, neighbour), 0);
    ck_assert_ptr_nonnull(dlopen(neighbour, RTLD_NOW));
    ck_assert(run_case(folded, false));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cudnn algorithm");
    TCase *tests = test_case(suite, "candidate");
    tcase_add_checked_fixture(tests, open_device, close_device);
    tcase_add_loop_test(tests, a_fusion_matches_the_reference, 0, COUNT_OF(fusable_cases));
    tcase_add_loop_test(tests, a_smaller_batch_without_a_plan_still_runs, 0,
                        COUNT_OF(fusable_cases));
    tcase_add_test(tests, a_fused_relu_keeps_a_nan);
    tcase_add_loop_test(tests, a_norm_is_applied_unless_there_is_padding, 0, 2);
    tcase_add_test(tests, nothing_is_compiled_once_the_time_is_spent);
    tcase_add_loop_test(tests, the_bytes_moved_are_those_touched, 0, 3);
    tcase_add_test(tests, every_variant_passes_the_autotuners_check);
    tcase_add_loop_test(tests, other_kernels_run_without_cudnn, 0, 3);
    tcase_add_loop_test(tests, a_device_that_may_not_choose_cudnn_never_loads_it, 0, 2);
    tcase_add_loop_test(tests, cudnn_is_found_where_the_environment_points, 0, COUNT_OF(places));
    tcase_add_test(tests, cudnn_is_found_beside_another_of_pips_libraries);
    return suite;
}
