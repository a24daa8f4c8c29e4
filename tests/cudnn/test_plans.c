/* rondo's descriptors against the real cuDNN, which builds plans for a GPU that is only described.
 */
#include "engine/graph/graph.h"
#include "layers/conv/cuda/cudnn/plan.h"
#include "layers/conv/cuda/space_to_depth.h"
#include "tests/layers/reference.h"
#include "tests/support/test.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, BATCH = 256, MAX_SHAPES = 64 };
enum { DESCRIBES_GPUS = 90800, SUMS_DETERMINISTICALLY = 91100 }; /* versions */

static const struct chip {
    const char *name;
    int version, multiprocessors, shared_bytes, l2_mib;
} chips[] = {{"H100", 900, 132, 232448, 50}, {"A100", 800, 108, 166912, 40}};

static const struct precision {
    const char *name;
    enum dtype type;
    bool tf32;
} precisions[] = {
    {"bf16", DTYPE_BF16, false}, {"tf32", DTYPE_F32, true}, {"fp32", DTYPE_F32, false}};

static void skip(const char *reason)
{
    fprintf(stderr, "skipped: %s\n", reason);
    _exit(EXIT_SKIPPED);
}

/* rondo's module has the toolkit on its run path, which this program lacks. */
static void need_cudnn(int64_t version)
{
    if (access(TOOLKIT_LIBRARIES "/libcudnn_graph.so.9", F_OK) == 0) {
        setenv("RONDO_CUDNN_DIR", TOOLKIT_LIBRARIES, false);
        ck_assert_msg(cudnn_library(), "cuDNN is installed, but: %s", test_take_log());
    }
    if (cudnn_version() < version)
        skip(cudnn_library() ? "this cuDNN is too old to be asked without a GPU"
                             : "no cuDNN 9 is installed");
}

static struct cudnn_target describe_chip(const struct chip *chip, struct cudnn_descriptors *owner)
{
    char json[1024];
    const int length = snprintf(
        json, sizeof json,
        "{\"deviceName\": \"%s\", \"deviceVer\": %d, \"multiProcessorCount\": %d, "
        "\"maxSharedMemoryPerBlockOptin\": %d, \"l2CacheSize\": %d, \"warpSize\": 32, "
        "\"maxSharedMemoryPerBlock\": 49152, \"reservedSharedMemoryPerBlock\": 1024, "
        "\"maxRegistersPerSM\": 65536, \"regsPerBlock\": 65536, \"maxCtasPerSM\": 32, "
        "\"maxThreadsPerBlock\": 1024, \"maxThreadsPerSM\": 2048, "
        "\"maxBlockSize\": [1024, 1024, 64], \"maxGridSize\": [2147483647, 65535, 65535], "
        "\"totalGlobalMem\": 85899345920, \"smClockRateKHz\": 1700000, "
        "\"memClockRateKHz\": 2000000, \"supportCoopLaunch\": 1, \"pciDeviceId\": 0, "
        "\"isTccDriver\": 0, \"cudaDeviceId\": 0, \"driverVer\": 13000}",
        chip->name, chip->version, chip->multiprocessors, chip->shared_bytes, chip->l2_mib << 20);
    const struct cudnn_attribute attributes[] = {
        {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length, json}};
    void *properties = CUDNN_DESCRIBE(owner, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, attributes);
    ck_ok(owner->status);
    return (struct cudnn_target){.properties = properties};
}

struct shapes {
    struct device device;
    struct conv_problem problems[MAX_SHAPES];
    int count;
};

static void add_if_new(struct shapes *shapes, const struct conv_problem *problem)
{
    const struct cudnn_convolution new = cudnn_convolution_of(problem, CONV_FORWARD, BATCH, 0);
    for (int i = 0; i < shapes->count; i++) {
        const struct cudnn_convolution old =
            cudnn_convolution_of(&shapes->problems[i], CONV_FORWARD, BATCH, 0);
        if (memcmp(&old, &new, sizeof new) == 0)
            return;
    }
    ck_assert_int_lt(shapes->count, MAX_SHAPES);
    shapes->problems[shapes->count++] = *problem;
}

static struct conv_problem problem_of_layer(const struct layer *layer, struct device *device)
{
    struct conv_problem problem = conv_plain_problem(layer);
    problem.device = device;
    return problem;
}

/* Its convolutions and its linear layer, at ImageNet's size. */
static void add_network(struct shapes *shapes, const char *name, enum dtype type)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    rondo_resnet(graph, name, rondo_input(graph, 224, 224, 3), 1000);
    ck_ok(rondo_graph_status(graph));
    for (int i = 0; i < graph->node_count; i++) {
        const struct layer *layer = &graph->nodes[i].layer;
        if (!layer->type || strcmp(layer->type->kernels, "conv") != 0)
            continue;
        struct conv_problem problem = problem_of_layer(layer, &shapes->device);
        problem.x.type = problem.y.type = type;
        const struct conv_problem rearranged = conv_space_to_depth(&problem);
        add_if_new(shapes, &problem);
        add_if_new(shapes, &rearranged);
    }
    rondo_graph_destroy(graph);
}

static void check_plan(struct cudnn_target target, const struct conv_problem *problem,
                       enum conv_pass pass, int64_t batch, unsigned steps)
{
    const struct cudnn_convolution convolution = cudnn_convolution_of(problem, pass, batch, steps);
    struct cudnn_plan plan;
    const rondo_status status = cudnn_plan_build(
        target, &convolution, 0, cudnn_most_workspace_bytes(problem->x, problem->y), &plan);
    ck_assert_msg(status == RONDO_OK, "%s of %dx%dx%dx%d to %d channels, %dx%d/%d, steps %#x: %s",
                  conv_pass_name(pass), (int)batch, (int)problem->x.h, (int)problem->x.w,
                  (int)problem->x.c, (int)problem->y.c, problem->window.kernel[0],
                  problem->window.kernel[1], problem->window.stride[0], steps,
                  rondo_error_message());
    cudnn_plan_release(&plan);
}

static void check_passes(struct cudnn_target target, struct conv_problem problem, int64_t batch)
{
    problem.x.n = problem.y.n = batch;
    for (enum conv_pass pass = CONV_FORWARD; pass < CONV_PASSES; pass++)
        check_plan(target, &problem, pass, batch, 0);
    check_plan(target, &problem, CONV_DGRAD, batch, STEP_ACCUMULATE);
}

START_TEST(every_pass_of_the_resnets_has_a_plan)
{
    need_cudnn(DESCRIBES_GPUS);
    const struct precision *precision = &precisions[_i / COUNT_OF(chips)];
    struct cudnn_descriptors owner = {0};
    const struct cudnn_target target = describe_chip(&chips[_i % COUNT_OF(chips)], &owner);
    struct shapes shapes = {.device.tf32 = precision->tf32};
    add_network(&shapes, "resnet18", precision->type);
    add_network(&shapes, "resnet50", precision->type);
    ck_assert_int_eq(shapes.count,
                     precision->type == DTYPE_BF16 ? 32 : 31); /* the rearranged stem */
    for (int i = 0; i < shapes.count; i++) {
        check_passes(target, shapes.problems[i], BATCH);
        if (precision->type == DTYPE_BF16)
            check_passes(target, shapes.problems[i], 3);
    }
    cudnn_destroy(&owner);
}
END_TEST

static struct device no_device;

static struct conv_problem problem_of(int64_t channels, int kernel, int padding, int dilation,
                                      int groups)
{
    const struct shape shape = {DTYPE_BF16, BATCH, 1, 28, 28, channels};
    return (struct conv_problem){&no_device,
                                 shape,
                                 shape,
                                 RONDO_WINDOW(kernel, 1, padding),
                                 .dilation = {dilation, dilation},
                                 .groups = groups};
}

START_TEST(groups_and_dilation_have_plans)
{
    need_cudnn(DESCRIBES_GPUS);
    struct cudnn_descriptors owner = {0};
    const struct cudnn_target target = describe_chip(&chips[_i], &owner);
    check_passes(target, problem_of(128, 3, 1, 1, 32), BATCH);
    check_passes(target, problem_of(128, 3, 1, 1, 128), BATCH);
    check_passes(target, problem_of(128, 3, 2, 2, 1), BATCH);
    cudnn_destroy(&owner);
}
END_TEST

/* Any other failure would be a warning to the user. */
START_TEST(an_odd_shape_has_a_plan_or_is_unsupported)
{
    need_cudnn(DESCRIBES_GPUS);
    struct cudnn_descriptors owner = {0};
    const struct cudnn_target target = describe_chip(chips, &owner);
    const struct case_table *table = &case_tables[0];
    ck_assert_str_eq(table->name, "conv");
    for (const struct layer_case *row = table->cases; row < table->cases + table->count; row++) {
        struct layer layer;
        case_layer(row, DTYPE_BF16, (struct usage){0}, &layer);
        const struct conv_problem problem = problem_of_layer(&layer, &no_device);
        const struct cudnn_convolution convolution =
            cudnn_convolution_of(&problem, _i, problem.x.n, 0);
        struct cudnn_plan plan;
        const rondo_status status = cudnn_plan_build(target, &convolution, 0, INT64_MAX, &plan);
        ck_assert_msg(status == RONDO_OK || status == RONDO_ERROR_UNAVAILABLE, "%s: %s", row->name,
                      rondo_error_message());
        cudnn_plan_release(&plan);
        layer_destroy(&layer);
    }
    cudnn_destroy(&owner);
}
END_TEST

START_TEST(an_output_of_the_wrong_size_is_refused)
{
    need_cudnn(DESCRIBES_GPUS);
    struct cudnn_descriptors owner = {0};
    const struct conv_problem problem = problem_of(128, 3, 1, 2, 1);
    const struct cudnn_convolution convolution =
        cudnn_convolution_of(&problem, CONV_FORWARD, BATCH, 0);
    struct cudnn_plan plan;
    ck_fails(cudnn_plan_build(describe_chip(chips, &owner), &convolution, 0, INT64_MAX, &plan),
             RONDO_ERROR_DEVICE, "BAD_PARAM");
    cudnn_destroy(&owner);
}
END_TEST

/* Engines that compile answer only where a driver loads. The toolkit's stub will do to list them,
 * though not to load what they would compile. */
START_TEST(each_fusion_has_an_engine)
{
    static const unsigned fusions[] = {STEP_AFFINE, STEP_AFFINE | STEP_RESIDUAL | STEP_RELU,
                                       STEP_NORM | STEP_NORM_RELU, STEP_STATISTICS};
    if (!dlopen(TOOLKIT_LIBRARIES "/stubs/libcuda.so", RTLD_NOW))
        skip("the toolkit has no stub of the driver");
    need_cudnn(SUMS_DETERMINISTICALLY);
    struct cudnn_descriptors owner = {0};
    const struct cudnn_target target = describe_chip(&chips[_i], &owner);
    const struct conv_problem problem = problem_of(128, 1, 0, 1, 1);
    for (int i = 0; i < COUNT_OF(fusions); i++) {
        const struct cudnn_convolution convolution =
            cudnn_convolution_of(&problem, CONV_FORWARD, BATCH, fusions[i]);
        int engines = 0;
        ck_ok(cudnn_count_engines(target, &convolution, &engines));
        ck_assert_msg(engines > 0, "%s has no engine for steps %#x", chips[_i].name, fusions[i]);
    }
    cudnn_destroy(&owner);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cudnn plans");
    TCase *tests = test_case(suite, "plain");
    tcase_add_loop_test(tests, every_pass_of_the_resnets_has_a_plan, 0,
                        COUNT_OF(chips) * COUNT_OF(precisions));
    tcase_add_loop_test(tests, groups_and_dilation_have_plans, 0, COUNT_OF(chips));
    tcase_add_loop_test(tests, an_odd_shape_has_a_plan_or_is_unsupported, 0, CONV_PASSES);
    tcase_add_test(tests, an_output_of_the_wrong_size_is_refused);
    tests = test_case(suite, "fused");
    tcase_add_loop_test(tests, each_fusion_has_an_engine, 0, COUNT_OF(chips));
    return suite;
}
