/* The simulator can fail: each mistake is reported, and the same code without it is not. */
#include "tests/gpu/faulty_kernels.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = FAULT_FLOATS * sizeof(float) };

static struct device *gpu;
static const struct device_ops *ops;
static float *data, *other, *staging;
static struct event *event;

static void open_gpu(void)
{
    ck_ok(cuda_device_create(0, RONDO_PRECISION_AUTO, NULL, &gpu));
    ops = gpu->ops;
    ck_ok(ops->allocate(gpu, MEMORY_DEVICE, BYTES, (void **)&data));
    ck_ok(ops->allocate(gpu, MEMORY_DEVICE, BYTES, (void **)&other));
    ck_ok(ops->allocate(gpu, MEMORY_STAGING, BYTES, (void **)&staging));
    ck_ok(ops->event_create(gpu, &event));
}

static void close_gpu(void)
{
    ops->event_destroy(gpu, event);
    ops->release(gpu, MEMORY_STAGING, staging);
    ops->release(gpu, MEMORY_DEVICE, other);
    ops->release(gpu, MEMORY_DEVICE, data);
    ops->close(gpu);
}

typedef rondo_status scenario(int variant, bool broken);

static void check_reported(scenario *run, int variant, const char *complaint)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
        if (run(variant, true) == RONDO_OK)
            cudaDeviceSynchronize();
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    static char report[1 << 16];
    FILE *output = fdopen(ends[0], "r");
    report[fread(report, 1, sizeof report - 1, output)] = '\0';
    fclose(output);
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status != 0, "nothing stopped a program that should get \"%s\"", complaint);
    ck_contains(report, complaint);

    ck_ok(run(variant, false));
    ck_ok(CUDA_CALL(cudaDeviceSynchronize()));
}

static rondo_status run_kernel(int fault, bool broken)
{
    return launch_faulty(gpu, fault, broken, data);
}

START_TEST(a_kernels_mistake_is_reported)
{
    static const char *const complaints[KERNEL_FAULT_COUNT] = {
        [READ_BEFORE_BARRIER] = "missing __syncthreads",
        [WRITE_BEFORE_BARRIER] = "missing __syncthreads",
        [READ_BEFORE_WARP_BARRIER] = "missing __syncthreads",
        [DIVERGENT_BARRIER] = "different barriers",
        [DIVERGENT_SHUFFLE] = "deadlock",
        [GLOBAL_OVERRUN] = "out of bounds: a write",
        [STATIC_SHARED_OVERRUN] = "index 64 out of bounds",
        [DYNAMIC_SHARED_OVERRUN] = "not in the block's shared memory",
        [MISALIGNED_VECTOR] = "misaligned address",
        [MISALIGNED_LDMATRIX] = "misaligned address: ldmatrix",
        [MISALIGNED_COPY] = "misaligned address: cp.async",
        [COPY_NOT_AWAITED] = "missing cp.async wait",
        [COPY_NOT_COMMITTED] = "missing cp.async wait",
        [COPY_AWAITED_BY_OTHERS] = "missing ",
    };
    check_reported(run_kernel, _i, complaints[_i]);
}
END_TEST

/* An upload and a kernel that both use `data`, in either order. */
static rondo_status share_between_streams(int upload_first, bool broken)
{
    if (!upload_first)
        TRY(run_kernel(0, false));
    else
        TRY(ops->copy(gpu, STREAM_UPLOAD, data, staging, BYTES));
    TRY(ops->event_record(gpu, event, upload_first ? STREAM_UPLOAD : STREAM_COMPUTE));
    if (!broken)
        TRY(ops->stream_wait(gpu, upload_first ? STREAM_COMPUTE : STREAM_UPLOAD, event));
    return upload_first ? run_kernel(0, false)
                        : ops->copy(gpu, STREAM_UPLOAD, data, staging, BYTES);
}

static rondo_status overwrite_while_read(int variant, bool broken)
{
    TRY(ops->copy(gpu, STREAM_COMPUTE, other, data, BYTES));
    if (!broken)
        TRY(ops->synchronize(gpu, STREAM_COMPUTE));
    return ops->zero(gpu, STREAM_COMM, data, BYTES);
}

static rondo_status refill_staging(int variant, bool broken)
{
    TRY(ops->copy(gpu, STREAM_UPLOAD, data, staging, BYTES));
    TRY(ops->event_record(gpu, event, STREAM_UPLOAD));
    for (bool done = broken; !done;)
        TRY(ops->event_query(gpu, event, &done));
    staging[3] = 1;
    return RONDO_OK;
}

START_TEST(a_missing_event_is_reported)
{
    check_reported(share_between_streams, true, "missing event");
    check_reported(share_between_streams, false, "missing event");
    check_reported(overwrite_while_read, 0, "missing event");
    check_reported(refill_staging, 0, "the host changed pinned memory");
}
END_TEST

static rondo_status read_on_the_host(int variant, bool broken)
{
    TRY(device_copy_now(gpu, staging, data, BYTES));
    staging[1] = *(volatile float *)(broken ? data : staging);
    return RONDO_OK;
}

static rondo_status pass_host_memory(int variant, bool broken)
{
    static _Alignas(16) float host[FAULT_FLOATS];
    return launch_faulty(gpu, 0, false, broken ? host : data);
}

static rondo_status use_after_release(int variant, bool broken)
{
    if (broken)
        ops->release(gpu, MEMORY_DEVICE, data);
    return run_kernel(0, false);
}

START_TEST(memory_of_the_wrong_kind_is_reported)
{
    check_reported(read_on_the_host, 0, "the host touched device memory");
    check_reported(pass_host_memory, 0, "not device memory");
    check_reported(use_after_release, 0, "not within a live allocation");
}
END_TEST

/* other[16][4] = data[16][16] x data[16][4] */
static rondo_status multiply(int leading, bool broken)
{
    const float one = 1, zero = 0;
    return CUBLAS_CALL(cublasGemmEx(cuda_device_of(gpu)->cublas, CUBLAS_OP_N, CUBLAS_OP_N, 16, 4,
                                    16, &one, data, CUDA_R_32F, broken ? leading : 16, data,
                                    CUDA_R_32F, 16, &zero, other, CUDA_R_32F, 16,
                                    CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

START_TEST(a_wrong_leading_dimension_is_reported)
{
    ck_fails(multiply(15, true), RONDO_ERROR_DEVICE, "cuBLAS failed in cublasGemmEx:");
    check_reported(multiply, 17, "out of bounds: a read");
}
END_TEST

START_TEST(memory_that_nothing_wrote_is_nan)
{
    ck_ok(ops->zero(gpu, STREAM_COMPUTE, data, BYTES));
    ck_ok(run_kernel(0, false)); /* leaves zeros in shared memory */
    ck_ok(launch_fresh_shared_read(gpu, data));
    float values[2] = {0};
    ck_ok(device_copy_now(gpu, &values[0], data, sizeof(float)));
    ck_ok(device_copy_now(gpu, &values[1], other, sizeof(float)));
    ck_assert(isnan(values[0]) && isnan(values[1]));
}
END_TEST

START_TEST(a_download_arrives_only_when_awaited)
{
    staging[0] = 1;
    ck_ok(ops->zero(gpu, STREAM_COMPUTE, data, BYTES));
    ck_ok(ops->copy(gpu, STREAM_COMPUTE, staging, data, BYTES));
    ck_ok(ops->synchronize(gpu, STREAM_UPLOAD));
    ck_assert_float_eq(staging[0], 1);
    ck_ok(ops->synchronize(gpu, STREAM_COMPUTE));
    ck_assert_float_eq(staging[0], 0);
}
END_TEST

START_TEST(waiting_spoils_a_capture)
{
    struct cuda_graph *cuda_graph = NULL;
    ck_ok(ops->capture_begin(gpu));
    ck_fails(ops->synchronize(gpu, STREAM_COMPUTE), RONDO_ERROR_DEVICE, "is capturing");
    ck_fails(ops->capture_end(gpu, &cuda_graph), RONDO_ERROR_DEVICE, "error during capture");
}
END_TEST

START_TEST(work_goes_to_its_own_gpu_whichever_is_current)
{
    int current = -1;
    float *more = NULL;
    ck_assert_int_eq(cudaSetDevice(1), cudaSuccess);
    ck_ok(_i ? ops->zero(gpu, STREAM_COMPUTE, data, BYTES)
             : ops->allocate(gpu, MEMORY_DEVICE, BYTES, (void **)&more));
    ck_assert_int_eq(cudaGetDevice(&current), cudaSuccess);
    ck_assert_int_eq(current, 0);
    ops->release(gpu, MEMORY_DEVICE, more);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("simulator");
    TCase *tests = test_case(suite, "faults");
    tcase_add_checked_fixture(tests, open_gpu, close_gpu);
    tcase_add_loop_test(tests, a_kernels_mistake_is_reported, 0, KERNEL_FAULT_COUNT);
    tcase_add_test(tests, a_missing_event_is_reported);
    tcase_add_test(tests, memory_of_the_wrong_kind_is_reported);
    tcase_add_test(tests, a_wrong_leading_dimension_is_reported);
    tcase_add_test(tests, memory_that_nothing_wrote_is_nan);
    tcase_add_test(tests, a_download_arrives_only_when_awaited);
    tcase_add_test(tests, waiting_spoils_a_capture);
    tcase_add_loop_test(tests, work_goes_to_its_own_gpu_whichever_is_current, 0, 2);
    return suite;
}
