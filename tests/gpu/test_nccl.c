/* The NCCL transport. The "sums" case also runs on real GPUs; "failures" needs the simulator. */
#include "comm/collective.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdlib.h>

#include <rondo/mpi.h>

enum { BUCKET_FLOATS = 2500, FLOATS = 2 * BUCKET_FLOATS + 37 };

static struct device *gpu;
static const struct collective_ops *nccl;
static struct collective *collective;
static float *sums, *staging;
static int rank, ranks;

static void open_gpu(void)
{
    rank = rondo_group_rank(test_group());
    ranks = rondo_group_size(test_group());
    ck_ok(cuda_device_open(group_local_rank(test_group()), RONDO_PRECISION_AUTO, &gpu));
    nccl = device_find_kernels(gpu, "collective");
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, FLOATS * sizeof *sums, (void **)&sums));
    ck_ok(gpu->ops->allocate(gpu, MEMORY_STAGING, FLOATS * sizeof *sums, (void **)&staging));
}

/* Hangs if a stuck sum is still in its stream. */
static void close_gpu(void)
{
    gpu->ops->release(gpu, MEMORY_DEVICE, sums);
    gpu->ops->release(gpu, MEMORY_STAGING, staging);
    gpu->ops->close(gpu);
}

static enum dtype opened_wire;

static rondo_status open_nccl(enum dtype wire, double timeout)
{
    const struct collective_options options = {gpu, test_group(), BUCKET_FLOATS, 3, wire, timeout};
    opened_wire = wire;
    return nccl->open(&options, &collective);
}

/* A step's worth: fills the sums on the compute stream, reduces them, and reads them back. */
static rondo_status reduce(int64_t count)
{
    TRY(gpu->ops->copy(gpu, STREAM_COMPUTE, sums, staging, FLOATS * sizeof *sums));
    for (int64_t first = 0; first < count; first += BUCKET_FLOATS)
        TRY(nccl->start(
            collective,
            (struct bucket){sums + first, min64(BUCKET_FLOATS, count - first), opened_wire, NULL}));
    TRY(nccl->finish(collective));
    TRY(gpu->ops->copy(gpu, STREAM_COMPUTE, staging, sums, FLOATS * sizeof *sums));

    struct event *read = NULL;
    TRY(gpu->ops->event_create(gpu, &read));
    rondo_status status = gpu->ops->event_record(gpu, read, STREAM_COMPUTE);
    for (bool done = false; status == RONDO_OK && !done;) {
        status = nccl->poll(collective);
        if (status == RONDO_OK)
            status = gpu->ops->event_query(gpu, read, &done);
    }
    gpu->ops->event_destroy(gpu, read);
    return status;
}

START_TEST(every_rank_gets_the_sum)
{
    /* Whole numbers this small add exactly in either type, but bf16 drops the fraction. */
    const enum dtype wire = _i ? DTYPE_BF16 : DTYPE_F32;
    const float fraction = 0x1p-12F;
    ck_ok(open_nccl(wire, 120));
    for (int step = 1; step <= 3; step++) {
        for (int i = 0; i < FLOATS; i++)
            staging[i] = (float)(step + rank + i % 11) + fraction;
        ck_ok(reduce(FLOATS));
        int wrong = 0;
        for (int i = 0; i < FLOATS; i++) {
            const int whole = ranks * (step + i % 11) + ranks * (ranks - 1) / 2;
            wrong += staging[i] != (float)whole + (wire == DTYPE_F32 ? (float)ranks * fraction : 0);
        }
        ck_assert_int_eq(wrong, 0);
    }
    nccl->close(collective, false);
}
END_TEST

START_TEST(a_stalled_rank_reaches_the_deadline)
{
    static rondo_group *spent; /* a group is of no more use after a timeout */
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &spent));
    const struct collective_options options = {gpu, spent, BUCKET_FLOATS, 3, DTYPE_F32, 2};
    opened_wire = options.wire;
    ck_ok(nccl->open(&options, &collective));
    if (rank == 1)
        setenv("RONDO_SIM_NCCL_STALLS_AT", "2", 1);
    ck_fails(reduce(FLOATS), RONDO_ERROR_COMM, "within --timeout 2 s");
    unsetenv("RONDO_SIM_NCCL_STALLS_AT");
    nccl->close(collective, true);
    ck_ok(gpu->ops->synchronize(gpu, STREAM_COMM));
    ck_fails(open_nccl(DTYPE_F32, 120), RONDO_ERROR_COMM, "was abandoned");
}
END_TEST

START_TEST(an_asynchronous_error_is_reported)
{
    ck_ok(open_nccl(DTYPE_F32, 120));
    setenv("RONDO_SIM_NCCL_FAILS_AT", "2", 1);
    ck_fails(reduce(FLOATS), RONDO_ERROR_COMM,
             "the all-reduce of gradients: remote process exited");
    unsetenv("RONDO_SIM_NCCL_FAILS_AT");
    nccl->close(collective, true);
}
END_TEST

START_TEST(the_double_rejects_calls_that_differ)
{
    ck_ok(open_nccl(DTYPE_F32, 120));
    ck_fails(reduce(10 + rank), RONDO_ERROR_COMM, "calls differ");
    nccl->close(collective, true);
}
END_TEST

START_TEST(the_double_rejects_a_shared_gpu)
{
    if (rank == 1)
        setenv("RONDO_SIM_FIRST_GPU", "-1", 1);
    ck_fails(open_nccl(DTYPE_F32, 120), RONDO_ERROR_COMM, "Duplicate GPU");
    unsetenv("RONDO_SIM_FIRST_GPU");
}
END_TEST

START_TEST(one_ranks_lack_of_memory_stops_all)
{
    if (rank == 1)
        setenv("RONDO_SIM_MEMORY_MIB", "32", 1); /* which cuBLAS's workspace has taken */
    ck_fails(open_nccl(DTYPE_BF16, 120), RONDO_ERROR_MEMORY, "(on rank 1)");
    unsetenv("RONDO_SIM_MEMORY_MIB");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("nccl");
    TCase *tests = test_case(suite, "sums");
    tcase_add_checked_fixture(tests, open_gpu, close_gpu);
    tcase_add_loop_test(tests, every_rank_gets_the_sum, 0, 2);

    tests = test_case(suite, "failures");
    tcase_add_checked_fixture(tests, open_gpu, close_gpu);
    tcase_add_test(tests, a_stalled_rank_reaches_the_deadline);
    tcase_add_test(tests, an_asynchronous_error_is_reported);
    tcase_add_test(tests, the_double_rejects_calls_that_differ);
    tcase_add_test(tests, the_double_rejects_a_shared_gpu);
    tcase_add_test(tests, one_ranks_lack_of_memory_stops_all);
    return suite;
}
