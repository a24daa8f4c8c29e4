/* One back end's optimisers and fixed point, against their formulas in double precision. */
#include "core/random.h"
#include "optim/fixed_point.h"
#include "optim/optimizer.h"
#include "tests/support/devices.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <float.h>

enum { COUNT = 64 * 140, SAMPLES = 7, STEPS = 5, LINE = 64 };

/* A matrix of two chunks, a bias that starts at zero, and a norm's weight, each with a gap after.
 */
static const struct trained_tensor tensors[] = {
    {0, 8635, false}, {8640, 70, true}, {8768, 129, true}};

/* Laid out as one block, so that it goes to the device and back in one copy. */
struct arrays {
    float values[COUNT], gradients[COUNT];
    uint16_t bf16_copy[COUNT];
    int32_t found_inf;
};

struct ideal {
    double values[COUNT], gradients[COUNT], first[COUNT], second[COUNT];
};

static struct device *device;
static struct arrays host, *resident;
static struct ideal ideal;
static struct optimizer optimizer;
static rondo_update_options options;
static struct random numbers;

static void set_up(void)
{
    device = test_device_open();
    device->threads = 3;
    ck_ok(DEVICE_ALLOCATE(device, &resident, 1));
    options = (rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0);
    options.weight_decay = 0.05;
    numbers = (struct random){1};
    memset(&host, 0, sizeof host);
    memset(&ideal, 0, sizeof ideal);
    for (int t = 0; t < COUNT_OF(tensors); t += 2) {
        for (int64_t i = tensors[t].begin; i < tensors[t].begin + tensors[t].count; i++)
            ideal.values[i] = host.values[i] = (float)random_normal(&numbers);
    }
}

static void tear_down(void)
{
    optimizer_close(&optimizer);
    device->ops->release(device, MEMORY_DEVICE, resident);
    device->ops->close(device);
}

static void open_optimizer(void)
{
    const struct optimizer_subject subject = {
        .values = resident->values,
        .gradients = resident->gradients,
        .floats = COUNT,
        .found_inf = &resident->found_inf,
        .tensors = tensors,
        .tensor_count = COUNT_OF(tensors),
        .bf16_copy = device->activations == DTYPE_BF16 ? resident->bf16_copy : NULL,
    };
    ck_ok(optimizer_open(device, &options, &subject, &optimizer));
}

static void draw_gradients(double size)
{
    for (int t = 0; t < COUNT_OF(tensors); t++) {
        for (int64_t i = tensors[t].begin; i < tensors[t].begin + tensors[t].count; i++) {
            host.gradients[i] = (float)(size * random_normal(&numbers));
            ideal.gradients[i] = (double)host.gradients[i] / SAMPLES;
        }
    }
}

static void take_step(int64_t step, double lr)
{
    ck_ok(device_copy_now(device, resident, &host, sizeof host));
    if (optimizer.arrays.bf16_copy && step == 1)
        ck_ok(optimizer.kernels->round(device, resident->values, resident->bf16_copy, COUNT));
    if (!optimizer_takes_norms(&options))
        ck_ok(optimizer.kernels->check_finite(device, resident->gradients, COUNT,
                                              &resident->found_inf));
    options.lr = lr;
    ck_ok(optimizer_step(&optimizer, &options, step, SAMPLES));
    ck_ok(device_copy_now(device, &host, resident, sizeof host));
    for (int i = 0; i < COUNT; i++) {
        if (host.gradients[i] != 0)
            ck_abort_msg("sum %d is left at %g", i, host.gradients[i]);
        if (optimizer.arrays.bf16_copy && host.bf16_copy[i] != bf16_from_float(host.values[i]))
            ck_abort_msg("the bf16 copy of value %d is stale", i);
    }
}

static double norm(const double *x, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i] * x[i];
    return sqrt(sum);
}

static void ideal_update(struct trained_tensor tensor, int64_t step, double lr)
{
    const bool spared = tensor.norm_or_bias && !options.decay_norm_bias;
    const double decay = spared ? 0 : options.weight_decay, momentum = options.momentum;
    double *w = ideal.values + tensor.begin, *g = ideal.gradients + tensor.begin;
    double *m = ideal.first + tensor.begin, *v = ideal.second + tensor.begin;
    const double w_norm = norm(w, tensor.count), g_norm = norm(g, tensor.count);
    const double trust =
        spared || w_norm == 0 ? 1 : options.trust_coefficient * w_norm / (g_norm + decay * w_norm);
    for (int64_t i = 0; i < tensor.count; i++) {
        const double decayed = g[i] + decay * w[i];
        if (options.optimizer == RONDO_OPTIMIZER_SGD) {
            m[i] = momentum * m[i] + decayed;
            w[i] -= lr * (options.nesterov ? decayed + momentum * m[i] : m[i]);
        } else if (options.optimizer == RONDO_OPTIMIZER_LARS) {
            m[i] = momentum * m[i] + lr * trust * decayed;
            w[i] -= m[i];
        } else {
            m[i] = 0.9 * m[i] + 0.1 * g[i];
            v[i] = 0.999 * v[i] + 0.001 * g[i] * g[i];
            w[i] -= lr * decay * w[i] + lr * m[i] / (1 - pow(0.9, (double)step)) /
                                            (sqrt(v[i] / (1 - pow(0.999, (double)step))) + 1e-8);
        }
    }
}

static void ideal_step(int64_t step, double lr)
{
    const double clip = options.clip_norm > 0
                            ? fmin(1, options.clip_norm / (norm(ideal.gradients, COUNT) + 1e-6))
                            : 1;
    for (int i = 0; i < COUNT; i++)
        ideal.gradients[i] *= clip;
    for (int t = 0; t < COUNT_OF(tensors); t++)
        ideal_update(tensors[t], step, lr);
}

static void check_values(double bound)
{
    for (int i = 0; i < COUNT; i++) {
        if (!(fabs(host.values[i] - ideal.values[i]) <= bound))
            ck_abort_msg("value %d is %.9g, not %.9g", i, host.values[i], ideal.values[i]);
    }
}

/* Each rule by itself, and with every other option. The gradients' norm grows from 13 to 67. */
START_TEST(each_rule_follows_its_formula)
{
    options.optimizer = (rondo_optimizer)(_i % 3);
    options.trust_coefficient = 0.05;
    if (_i >= 3) {
        options.nesterov = true;
        options.decay_norm_bias = false;
        options.clip_norm = 30;
    }
    open_optimizer();
    for (int64_t step = 1; step <= STEPS; step++) {
        draw_gradients((double)step);
        take_step(step, 0.3 / (double)step);
        ideal_step(step, 0.3 / (double)step);
        check_values(3e-6);
    }
}
END_TEST

START_TEST(a_sum_that_is_not_finite_blocks_this_update_and_the_next)
{
    const int places[] = {0, COUNT / 2 + 3, COUNT - 1};
    const float values[] = {NAN, INFINITY, -INFINITY};
    options.optimizer = (rondo_optimizer)(_i % 3);
    options.clip_norm = _i >= 3;
    open_optimizer();
    for (int64_t step = 1; step <= 2; step++) {
        draw_gradients(1);
        host.gradients[places[_i % 3]] = step == 1 ? values[_i % 3] : 0;
        take_step(step, 0.1);
        ck_assert_int_eq(host.found_inf, 1);
        check_values(0);
    }
}
END_TEST

START_TEST(the_norms_of_the_largest_finite_sums_block_nothing)
{
    options.clip_norm = 1;
    open_optimizer();
    for (int64_t i = 0; i < tensors[0].count; i++)
        host.gradients[i] = FLT_MAX;
    take_step(1, 0.1);
    ck_assert_int_eq(host.found_inf, 0);
}
END_TEST

START_TEST(an_average_moves_toward_its_source_unless_blocked)
{
    open_optimizer();
    draw_gradients(1);
    host.found_inf = _i;
    ck_ok(device_copy_now(device, resident, &host, sizeof host));
    ck_ok(optimizer.kernels->average(device,
                                     (struct average){resident->values, resident->gradients, COUNT,
                                                      1.0F / SAMPLES, 0.1F, &resident->found_inf}));
    ck_ok(device_copy_now(device, &host, resident, sizeof host));
    for (int i = 0; !host.found_inf && i < COUNT; i++)
        ideal.values[i] = 0.9 * ideal.values[i] + 0.1 * ideal.gradients[i];
    check_values(1e-6);
}
END_TEST

static const int64_t ends[FIXED_RANGES] = {COUNT, COUNT, COUNT};

static void add_fixed(const struct fixed_point *fixed, const int64_t samples)
{
    ck_ok(device_copy_now(device, resident, &host, sizeof host));
    ck_ok(fixed_point_add(fixed, 0, fixed->count, samples));
}

static void finish_fixed(const struct fixed_point *fixed)
{
    ck_ok(fixed_point_finish(fixed));
    ck_ok(device_copy_now(device, &host, resident, sizeof host));
}

START_TEST(fixed_point_keeps_a_small_sum_beside_large_ones)
{
    const float orders[][3] = {{3e6F, 0x1p-30F, -3e6F}, {0x1p-30F, -3e6F, 3e6F}};
    struct fixed_point fixed;
    ck_ok(fixed_point_open(device, resident->gradients, ends, 3, &fixed));
    for (int order = 0; order < 2; order++) {
        for (int i = 0; i < 3; i++) {
            host.gradients[0] = host.gradients[COUNT - 1] = orders[order][i];
            add_fixed(&fixed, 1);
        }
        finish_fixed(&fixed);
        ck_assert(host.gradients[0] == 0x1p-30F && host.gradients[COUNT - 1] == 0x1p-30F);
    }
    fixed_point_close(&fixed);
}
END_TEST

/* The first line holds gradients, and the second statistics. */
START_TEST(fixed_point_holds_its_stated_range_and_no_more)
{
    const struct {
        int place;
        float mean;
        bool fits;
    } cases[] = {{5, 0x1p22F, true},        {5, -0x1p22F, true}, {5, 0x1.001p22F, false},
                 {LINE + 5, 0x1p32F, true}, {5, NAN, false},     {LINE + 5, -0x1.001p32F, false},
                 {5, INFINITY, false},      {5, 1, true}};
    struct fixed_point fixed;
    ck_ok(fixed_point_open(device, resident->gradients, (const int64_t[]){LINE, LINE + LINE, COUNT},
                           32, &fixed));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        memset(host.gradients, 0, sizeof host.gradients);
        host.gradients[cases[i].place] = 16 * cases[i].mean;
        add_fixed(&fixed, 16);
        add_fixed(&fixed, 16);
        finish_fixed(&fixed);
        ck_assert(cases[i].fits ? host.gradients[cases[i].place] == 32 * cases[i].mean
                                : isnan(host.gradients[0]));
    }
    fixed_point_close(&fixed);
}
END_TEST

/* AdamW makes a step of about lr from a gradient of any size down to its epsilon. */
START_TEST(adamw_does_not_feel_the_fixed_point)
{
    options.optimizer = RONDO_OPTIMIZER_ADAMW;
    open_optimizer();
    struct fixed_point fixed;
    ck_ok(fixed_point_open(device, resident->gradients, ends, SAMPLES, &fixed));
    const double lr = 0.1;
    for (int64_t step = 1; step <= STEPS; step++) {
        draw_gradients(pow(10, -6 - 2 * _i));
        add_fixed(&fixed, SAMPLES);
        finish_fixed(&fixed);
        take_step(step, lr);
        ideal_step(step, lr);
    }
    check_values(STEPS * lr * 1e-4);
    fixed_point_close(&fixed);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("optimizer");
    TCase *tests = test_case(suite, "kernels");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, each_rule_follows_its_formula, 0, 6);
    tcase_add_loop_test(tests, a_sum_that_is_not_finite_blocks_this_update_and_the_next, 0, 6);
    tcase_add_test(tests, the_norms_of_the_largest_finite_sums_block_nothing);
    tcase_add_loop_test(tests, an_average_moves_toward_its_source_unless_blocked, 0, 2);
    tcase_add_test(tests, fixed_point_keeps_a_small_sum_beside_large_ones);
    tcase_add_test(tests, fixed_point_holds_its_stated_range_and_no_more);
    tcase_add_loop_test(tests, adamw_does_not_feel_the_fixed_point, 0, 3);
    return suite;
}
