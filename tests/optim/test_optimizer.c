/* One back end's optimiser kernels, against their formulas in double precision. */
#include "core/numeric.h"
#include "core/random.h"
#include "optim/kernels.h"
#include "tests/support/devices.h"
#include "tests/support/test.h"

enum { COUNT = 64 * 37 };

/* Laid out as one block, so that it goes to the device and back in one copy. */
struct arrays {
    float values[COUNT], sums[COUNT], velocity[COUNT];
    int32_t blocked;
};

static const struct sgd_settings settings = {.lr = 0.3F, .momentum = 0.9F, .weight_decay = 0.01F};
static const float scale = 1.0F / 7;

static struct device *device;
static const struct optimizer_kernels *kernels;
static struct arrays before, after, *resident;

static void set_up(void)
{
    device = test_device_open();
    device->threads = 3;
    kernels = device_find_kernels(device, "optimizer");
    ck_ok(device->ops->allocate(device, MEMORY_DEVICE, sizeof *resident, (void **)&resident));
    struct random random = {1};
    before.blocked = 0;
    for (int i = 0; i < COUNT; i++) {
        before.values[i] = (float)random_normal(&random);
        before.sums[i] = (float)random_normal(&random);
        before.velocity[i] = (float)random_normal(&random);
    }
}

static void tear_down(void)
{
    device->ops->release(device, MEMORY_DEVICE, resident);
    device->ops->close(device);
}

static void update(bool statistics)
{
    const struct optimizer_slice slice = {resident->values, resident->sums, COUNT, scale,
                                          &resident->blocked};
    ck_ok(device_copy_now(device, resident, &before, sizeof before));
    ck_ok(kernels->check_finite(device, resident->sums, COUNT, &resident->blocked));
    ck_ok(statistics ? kernels->move_statistics(device, &slice, 0.1F)
                     : kernels->sgd(device, &slice, resident->velocity, settings));
    ck_ok(device_copy_now(device, &after, resident, sizeof after));
    for (int i = 0; i < COUNT; i++)
        ck_assert_float_eq(after.sums[i], 0);
}

START_TEST(sgd_follows_its_formula)
{
    update(false);
    ck_assert_int_eq(after.blocked, 0);
    for (int i = 0; i < COUNT; i++) {
        const double value = before.values[i];
        const double gradient = before.sums[i] / 7.0 + settings.weight_decay * value;
        const double velocity = (double)settings.momentum * before.velocity[i] + gradient;
        ck_assert_double_eq_tol(after.velocity[i], velocity, 1e-6);
        ck_assert_double_eq_tol(after.values[i], value - settings.lr * velocity, 1e-6);
    }
}
END_TEST

START_TEST(statistics_move_toward_the_mean)
{
    update(true);
    for (int i = 0; i < COUNT; i++)
        ck_assert_double_eq_tol(after.values[i], 0.9 * before.values[i] + 0.1 * before.sums[i] / 7,
                                1e-6);
}
END_TEST

static void check_nothing_moves(void)
{
    for (int statistics = 0; statistics < 2; statistics++) {
        update(statistics);
        ck_assert_int_eq(after.blocked, 1);
        for (int i = 0; i < COUNT; i++)
            ck_assert(after.values[i] == before.values[i] &&
                      after.velocity[i] == before.velocity[i]);
    }
}

START_TEST(one_sum_that_is_not_finite_blocks_the_update)
{
    const int places[] = {0, COUNT / 2 + 3, COUNT - 1};
    const float values[] = {NAN, INFINITY, -INFINITY};
    before.sums[places[_i]] = values[_i];
    check_nothing_moves();
}
END_TEST

START_TEST(a_block_outlasts_its_cause)
{
    before.blocked = 1;
    check_nothing_moves();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("optimizer");
    TCase *tests = test_case(suite, "kernels");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, sgd_follows_its_formula);
    tcase_add_test(tests, statistics_move_toward_the_mean);
    tcase_add_loop_test(tests, one_sum_that_is_not_finite_blocks_the_update, 0, 3);
    tcase_add_test(tests, a_block_outlasts_its_cause);
    return suite;
}
