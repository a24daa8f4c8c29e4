/* The GPU's layers beyond their arithmetic: that the case tables reach the hard parts of each
 * algorithm, that the real algorithms pass their own check, and that sizes have limits. */
#include "layers/batch_norm/batch_norm.h"
#include "layers/conv/conv.h"
#include "layers/pool/pool.h"
#include "tests/layers/reference.h"
#include "tests/support/devices.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEP = 64, STAGES = 3 }; /* of the tensor-core kernels' pipeline */

static struct device *device;

static void open_device(void)
{
    setenv("XDG_CACHE_HOME", test_path("cache"), 1);
    device = test_device_open();
}

static void close_device(void)
{
    device->ops->close(device);
}

static void force(const char *name)
{
    snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s", name);
}

static const struct case_table *conv_table(void)
{
    ck_assert_str_eq(case_tables[0].name, "conv");
    return &case_tables[0];
}

static const char *const passes[] = {"forward", "dgrad", "wgrad"};

struct product {
    int64_t m, n, k;
};

/* For a layer with a stride of 1. */
static struct product product_of(const struct layer *layer, int pass)
{
    const struct shape x = layer->inputs[0], y = layer->output;
    const int64_t taps = window_taps(&((const struct conv_config *)layer->config)->window);
    const struct product products[] = {{y.n * y.h * y.w, y.c, taps * x.c},
                                       {x.n * x.h * x.w, x.c, taps * y.c},
                                       {taps * x.c, y.c, y.n * y.h * y.w}};
    return products[pass];
}

static bool is_ragged_beyond(int64_t extent, int64_t tile, int64_t tiles)
{
    return extent > tiles * tile && extent % tile != 0;
}

START_TEST(some_case_overruns_each_tile_in_every_direction)
{
    const struct layer_kernels *kernels = device_find_kernels(device, "conv");
    int tiles = 0;
    for (const char *const *name = kernels->algorithms; *name; name++) {
        if (strncmp(*name, "mma_", 4) != 0)
            continue;
        char *rest = NULL, wanted[64];
        const int64_t m = strtol(*name + 4, &rest, 10), n = strtol(rest + 1, NULL, 10);
        snprintf(wanted, sizeof wanted, "%s %s", passes[_i], *name);
        force(*name);
        bool overrun = false, strided = false;
        for (int i = 0; i < conv_table()->count; i++) {
            struct layer layer;
            case_layer(&conv_table()->cases[i], DTYPE_BF16, (struct usage){0}, &layer);
            ck_ok(layer_prepare(&layer, device));
            const struct window *window = &((const struct conv_config *)layer.config)->window;
            const struct product product = product_of(&layer, _i);
            const bool ran = strstr(layer.algorithm, wanted) != NULL;
            if (window->stride[AXIS_HEIGHT] > 1 || window->stride[AXIS_WIDTH] > 1)
                strided |= ran;
            else
                overrun |= ran && is_ragged_beyond(product.m, m, 1) &&
                           is_ragged_beyond(product.n, n, 1) &&
                           is_ragged_beyond(product.k, STEP, STAGES);
            layer_destroy(&layer);
        }
        ck_assert_msg(overrun, "no case overruns the tile and the pipeline of %s", wanted);
        ck_assert_msg(strided, "no strided case runs %s", wanted);
        tiles++;
    }
    ck_assert_int_gt(tiles, 0);
}
END_TEST

// clang-format off
#define CONV(k, kernel, stride, padding, ...) &conv_layer, \
    &(struct conv_config){.channels = (k), .window = SQUARE_WINDOW(kernel, stride, padding), __VA_ARGS__}

/* The first two have sums past 256, which bf16 has to round. */
static const struct layer_case tried_cases[] = {
    {"deep", CONV(24, 1, 1, 0, .bias = false), .input = {2, 5, 5, 4104}},
    {"deep, folded", CONV(24, 1, 1, 0, .norm = true, .post_ops = {true, true}), .input = {2, 9, 5, 4104},
     .second_input = true, .inference = true},
    {"strided", CONV(72, 3, 2, 1, .bias = false), .input = {2, 7, 6, 72}},
    {"stem", CONV(16, 7, 2, 3, .bias = true), .input = {2, 13, 11, 3}},
    {"dilated", CONV(16, 3, 1, 2, .window.dilation = {1, 2, 2}), .input = {2, 7, 6, 16}},
    {"depthwise", CONV(16, 3, 2, 1, .groups = 16), .input = {2, 7, 6, 16}},
};

static const struct layer_case oversized_cases[] = {
    {"conv", CONV(8, 3, 1, 1, .bias = false), .input = {21400, 224, 224, 8}},
    {"batch norm", &batch_norm_layer, &(struct batch_norm_config){.averages = false},
     .input = {21400, 224, 224, 8}},
    {"pool", &max_pool_layer, &(struct pool_config){.window = SQUARE_WINDOW(3, 2, 1), .count_include_pad = true}, .input = {21400, 224, 224, 8}},
};

static const struct layer_case huge_case = {"huge", CONV(64, 3, 1, 1, .bias = false), .input = {20000, 56, 56, 64}};
// clang-format on

START_TEST(the_real_algorithms_pass_their_check)
{
    struct layer layer;
    force("");
    case_layer(&tried_cases[_i], DTYPE_BF16, (struct usage){.stats = true}, &layer);
    ck_ok(layer_prepare(&layer, device));
    const char *log = test_take_log();
    ck_contains(log, strcmp(layer.name, "depthwise") == 0 ? "depthwise takes" : "mma_128x32 takes");
    ck_assert_msg(!strstr(log, "failed"), "%s", log);
    layer_destroy(&layer);
}
END_TEST

static const struct norm_offer offers[] = {
    {{.prologue = true, .epilogue = true}, .relu = true},
    {{.epilogue = true}, .residual = true, .relu = true},
};

START_TEST(fused_algorithms_pass_their_check_and_compete_with_unfused_ones)
{
    const struct layer_case row = {"", CONV(8, 3, 2, 1, .bias = false), .input = {2, 9, 8, 24}};
    struct layer layer;
    force("");
    case_layer(&row, DTYPE_BF16, (struct usage){.stats = true}, &layer);
    layer.offered[0] = offers[_i];
    ck_ok(layer_prepare(&layer, device));
    const char *log = test_take_log();
    ck_contains(log, _i ? "-normmask: mma_128x32 takes" : "-normrelu: mma_128x32 takes");
    ck_contains(log, ": mma_128x32, fused, takes");
    ck_assert_msg(!strstr(log, "failed"), "%s", log);
    ck_assert(!layer.taken[0].epilogue || strstr(layer.algorithm, "dgrad mma_128x32,"));
    layer_destroy(&layer);
}
END_TEST

START_TEST(fusions_are_taken_only_for_an_algorithm_that_fuses)
{
    const struct layer_case row = {"", CONV(8, 1, 1, 0, .bias = false), .input = {2, 9, 8, 24}};
    struct layer layer;
    force(_i ? "mma_128x32" : "cublas");
    case_layer(&row, DTYPE_BF16, (struct usage){0}, &layer);
    layer.offered[0] = offers[0];
    ck_ok(layer_prepare(&layer, device));
    ck_assert_int_eq(layer.taken[0].prologue, _i);
    ck_assert_int_eq(layer.taken[0].epilogue, _i);
    layer_destroy(&layer);
}
END_TEST

START_TEST(too_many_pixels_are_refused)
{
    struct layer layer;
    case_layer(&oversized_cases[_i], DTYPE_BF16, (struct usage){0}, &layer);
    ck_fails(layer_prepare(&layer, device), RONDO_ERROR_INPUT, "use a smaller micro-batch");
    layer_destroy(&layer);
}
END_TEST

START_TEST(the_plain_workspace_does_not_grow_with_the_batch)
{
    struct layer layer;
    force("im2col");
    case_layer(&huge_case, DTYPE_BF16, (struct usage){.stats = true}, &layer);
    ck_ok(layer_prepare(&layer, device));
    ck_assert_int_lt(layer.workspace_bytes, 256 << 20);
    layer_destroy(&layer);
}
END_TEST

START_TEST(an_unknown_kernel_is_refused)
{
    struct layer layer;
    force("mma_128");
    case_layer(&tried_cases[0], DTYPE_BF16, (struct usage){0}, &layer);
    ck_fails(layer_prepare(&layer, device), RONDO_ERROR_INPUT, "one of these: im2col cublas");
    layer_destroy(&layer);
}
END_TEST

enum { LARGE_SIDE = 4097, LARGE_CHANNELS = 72, CORNERS = 8 };

// clang-format off
/* Each reads only the four corners of two images, so the simulator has little to do. */
#define LARGE_INPUT .input = {2, LARGE_SIDE, LARGE_SIDE, LARGE_CHANNELS}, .inference = true
static const struct layer_case large_cases[] = {
    {"im2col", CONV(LARGE_CHANNELS, 1, LARGE_SIDE - 1, 0, .bias = false), LARGE_INPUT},
    {"mma_64x64", CONV(LARGE_CHANNELS, 1, LARGE_SIDE - 1, 0, .bias = false), LARGE_INPUT},
    {"", &max_pool_layer, &(struct pool_config){.window = SQUARE_WINDOW(1, LARGE_SIDE - 1, 0), .count_include_pad = true}, LARGE_INPUT},
    {"", &avg_pool_layer, &(struct pool_config){.window = SQUARE_WINDOW(1, LARGE_SIDE - 1, 0), .count_include_pad = true}, LARGE_INPUT},
};
// clang-format on

static void *on_device(const void *host, int64_t bytes)
{
    void *memory = NULL;
    ck_ok(device->ops->allocate(device, MEMORY_DEVICE, max64(bytes, 1), &memory));
    if (host)
        ck_ok(device_copy_now(device, memory, host, bytes));
    return memory;
}

/* Every case copies the corners: the convolutions' weights are the identity. */
START_TEST(offsets_pass_two_to_the_31)
{
    static uint16_t corners[CORNERS][LARGE_CHANNELS], got[CORNERS][LARGE_CHANNELS];
    static uint16_t identity[LARGE_CHANNELS][LARGE_CHANNELS];
    struct layer layer;
    force(large_cases[_i].name);
    case_layer(&large_cases[_i], DTYPE_BF16, (struct usage){0}, &layer);
    ck_ok(layer_prepare(&layer, device));
    ck_assert_int_gt(layer.inputs[0].n * shape_sample_elements(layer.inputs[0]), INT32_MAX);

    uint16_t *x = on_device(NULL, shape_bytes(layer.inputs[0]));
    for (int64_t i = 0; i < CORNERS; i++) {
        for (int c = 0; c < LARGE_CHANNELS; c++) {
            corners[i][c] = bf16_from_float((float)(1 + 16 * i + c));
            identity[c][c] = bf16_from_float(1);
        }
        const int64_t row = i / 4 * LARGE_SIDE + i / 2 % 2 * (LARGE_SIDE - 1);
        const int64_t pixel = row * LARGE_SIDE + i % 2 * (LARGE_SIDE - 1);
        ck_ok(device_copy_now(device, x + pixel * LARGE_CHANNELS, corners[i], sizeof corners[i]));
    }
    const struct layer_call call = {.batch = 2,
                                    .inputs = {x},
                                    .output = on_device(NULL, sizeof got),
                                    .bf16_copy = {on_device(identity, sizeof identity)},
                                    .workspace = on_device(NULL, layer.workspace_bytes)};
    ck_ok(layer.kernels->forward(&layer, &call));
    ck_ok(device_copy_now(device, got, call.output, sizeof got));
    ck_assert_mem_eq(got, corners, sizeof got);
    void *buffers[] = {x, call.output, (void *)call.bf16_copy[0], call.workspace};
    for (int i = 0; i < COUNT_OF(buffers); i++)
        device->ops->release(device, MEMORY_DEVICE, buffers[i]);
    layer_destroy(&layer);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU layers");
    TCase *tests = test_case(suite, "layers");
    tcase_add_unchecked_fixture(tests, open_device, close_device);
    tcase_add_loop_test(tests, some_case_overruns_each_tile_in_every_direction, 0,
                        COUNT_OF(passes));
    tcase_add_loop_test(tests, the_real_algorithms_pass_their_check, 0, COUNT_OF(tried_cases));
    tcase_add_loop_test(tests, fused_algorithms_pass_their_check_and_compete_with_unfused_ones, 0,
                        COUNT_OF(offers));
    tcase_add_loop_test(tests, fusions_are_taken_only_for_an_algorithm_that_fuses, 0, 2);
    tcase_add_loop_test(tests, too_many_pixels_are_refused, 0, COUNT_OF(oversized_cases));
    tcase_add_test(tests, the_plain_workspace_does_not_grow_with_the_batch);
    tcase_add_test(tests, an_unknown_kernel_is_refused);
    if (getenv("RONDO_TEST_LARGE")) /* takes 5 GB */
        tcase_add_loop_test(tests, offsets_pass_two_to_the_31, 0, COUNT_OF(large_cases));
    return suite;
}
