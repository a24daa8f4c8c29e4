/* Buckets over MPI on the CPU, with the progress thread or, under RONDO_TEST_MPI_FUNNELED, by
 * polling. */
#include "comm/buckets.h"
#include "comm/mpi_group.h"
#include "core/random.h"
#include "tests/support/test.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdlib.h>

#include <rondo/mpi.h>

enum { TIMEOUT_SECONDS = 120, RANDOM_CASES = 24 };

static struct device *cpu;
static struct buckets buckets;
static void *data;

static int64_t term(int64_t index, int rank)
{
    return (index % 1021 + 1) * (rank + 1) * (rank + 1);
}

static void fill(int64_t count, enum dtype wire)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = term(i, rondo_group_rank(test_group()));
        if (wire == DTYPE_I64)
            ((int64_t *)data)[i] = value * (INT64_C(1) << 40) + 1; /* more than a double holds */
        else
            ((float *)data)[i] = (float)value;
    }
}

static bool is_summed(int64_t index, enum dtype wire)
{
    const int ranks = rondo_group_size(test_group());
    int64_t sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += term(index, rank);
    return wire == DTYPE_I64 ? ((volatile int64_t *)data)[index] == sum * (INT64_C(1) << 40) + ranks
                             : ((volatile float *)data)[index] == (float)sum;
}

static void check_sums(int64_t count, enum dtype wire)
{
    int64_t right = 0;
    while (right < count && is_summed(right, wire))
        right++;
    ck_assert_int_eq(right, count);
}

/* Deals the ranks to hosts in turn, so that their order is not the ring's. */
static void pretend_hosts(void)
{
    const char *each = getenv("RANKS_A_HOST");
    struct mpi_group *group = (struct mpi_group *)test_group();
    for (int rank = 0; each && rank < group->base.size; rank++)
        group->members[rank].host = rank % (group->base.size / (int)strtol(each, NULL, 10));
}

static void open_buckets(int64_t count, int64_t bucket_floats, enum dtype wire)
{
    pretend_hosts();
    ck_ok(cpu_device_open("test", NULL, &cpu));
    ck_ok(allocate_zeroed(&data, count, (size_t)dtype_bytes(wire)));
    const struct collective_options options = {cpu, test_group(), bucket_floats, .wire = wire,
                                               .timeout = TIMEOUT_SECONDS};
    ck_ok(buckets_open(&mpi_collective, options, data, count, &buckets));
}

static void close_buckets(void)
{
    buckets_close(&buckets);
    free(data);
    cpu->ops->close(cpu);
}

/* Each rank offers the buckets at its own pace, and twice, as two steps would. */
static void sum_twice(int64_t count, int64_t bucket_floats, enum dtype wire)
{
    open_buckets(count, bucket_floats, wire);
    const int64_t stride = 1 + count / (1 + 3 * rondo_group_rank(test_group()));
    for (int step = 0; step < 2; step++) {
        fill(count, wire);
        for (int64_t finished = 0; finished < count; finished += stride)
            ck_ok(buckets_mark_ready(&buckets, finished));
        ck_ok(buckets_finish(&buckets));
        check_sums(count, wire);
    }
    close_buckets();
}

START_TEST(arrays_of_any_length_are_summed)
{
    const uint64_t bits = random_mix((uint64_t)_i + 1);
    const int64_t count = 1 + (int64_t)(bits >> 16) % (2 << _i % 17);
    sum_twice(count, 1 + count / (int64_t)(1 + bits % 40), _i % 2 ? DTYPE_I64 : DTYPE_F32);
}
END_TEST

START_TEST(a_bucket_may_have_more_chunks_than_there_are_channels)
{
    const int64_t count = (INT64_C(17) << 15) * rondo_group_size(test_group()) + 3;
    sum_twice(count, count * LAST_BUCKET_DIVISOR, DTYPE_I64);
}
END_TEST

/* Backward stands still here. With the progress thread, nothing at all is called meanwhile. */
START_TEST(sums_advance_during_backward)
{
    const int64_t count = 1 << 18, offered = count / 2;
    open_buckets(count, count / 8, DTYPE_F32);
    fill(count, DTYPE_F32);
    ck_ok(buckets_mark_ready(&buckets, offered));
    const int64_t last = bucket_end(&buckets.cuts, buckets_within(&buckets, offered) - 1) - 1;
    for (const double since = clock_seconds(); !is_summed(last, DTYPE_F32);) {
        ck_assert(clock_seconds() - since < TIMEOUT_SECONDS);
        clock_sleep(1e-3);
        if (getenv("RONDO_TEST_MPI_FUNNELED"))
            ck_ok(buckets_mark_ready(&buckets, offered));
    }
    ck_assert(buckets_progress_overhead(&buckets, false) > 0);
    ck_assert((buckets_progress_overhead(&buckets, true) > 0) ==
              !!getenv("RONDO_TEST_MPI_FUNNELED"));
    ck_assert(!is_summed(count - 1, DTYPE_F32));
    ck_ok(buckets_finish(&buckets));
    check_sums(count, DTYPE_F32);
    close_buckets();
}
END_TEST

/* No other rank ever joins this sum. */
START_TEST(an_abandoned_sum_keeps_its_memory_and_ends_its_group)
{
    static rondo_group *group;
    static float kept[64];
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &group));
    ck_ok(cpu_device_open("test", NULL, &cpu));
    const struct collective_options options = {cpu, group, 512, .wire = DTYPE_F32, .timeout = 1};
    ck_ok(buckets_open(&mpi_collective, options, kept, 64, &buckets));
    ck_ok(buckets_mark_ready(&buckets, rondo_group_rank(group) == 0 ? 64 : 0));
    buckets.broken = true;
    buckets_close(&buckets);
    ck_assert(buckets.leaked == (rondo_group_rank(group) == 0));
    if (buckets.leaked)
        ck_fails(rondo_group_agree(group, RONDO_OK), RONDO_ERROR_COMM, "abandoned");
    cpu->ops->close(cpu);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("ring");
    TCase *tests = test_case(suite, "sums");
    tcase_add_loop_test(tests, arrays_of_any_length_are_summed, 0, RANDOM_CASES);
    tcase_add_test(tests, a_bucket_may_have_more_chunks_than_there_are_channels);
    tcase_add_test(tests, sums_advance_during_backward);
    tcase_add_test(tests, an_abandoned_sum_keeps_its_memory_and_ends_its_group);
    return suite;
}
