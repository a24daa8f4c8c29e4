/* Opening GPUs of many kinds, and hosts without one. Check gives each test its own process. */
#include "core/device.h"
#include "tests/support/test.h"

#include <stdlib.h>

static struct device *open_gpu(int local_rank, rondo_precision precision)
{
    struct device *gpu = NULL;
    ck_ok(cuda_device_open(local_rank, precision, &gpu));
    return gpu;
}

static void check_refused(rondo_precision precision, rondo_status status, const char *complaint)
{
    struct device *gpu = NULL;
    ck_fails(cuda_device_open(0, precision, &gpu), status, complaint);
    ck_assert_ptr_null(gpu);
}

START_TEST(local_ranks_take_the_gpus_in_turn)
{
    setenv("RONDO_SIM_GPUS", "2", 1);
    struct device *gpus[3];
    for (int rank = 0; rank < 3; rank++)
        gpus[rank] = open_gpu(rank, RONDO_PRECISION_AUTO);
    ck_contains(gpus[1]->name, "cuda:1 ");
    ck_assert_mem_ne(gpus[0]->uuid, gpus[1]->uuid, sizeof gpus[0]->uuid);
    ck_assert_mem_eq(gpus[0]->uuid, gpus[2]->uuid, sizeof gpus[0]->uuid);
    for (int rank = 0; rank < 3; rank++)
        gpus[rank]->ops->close(gpus[rank]);
}
END_TEST

START_TEST(a_host_without_a_usable_gpu_says_why)
{
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("RONDO_SIM_GPUS", "0", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_UNAVAILABLE, "sees no GPU");
    setenv("CUDA_VISIBLE_DEVICES", "9", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_UNAVAILABLE, "CUDA_VISIBLE_DEVICES is \"9\"");
    setenv("RONDO_SIM_DRIVER", "11080", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_UNAVAILABLE, "driver supports CUDA 11.8");
    setenv("RONDO_SIM_DRIVER", "0", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_UNAVAILABLE, "no NVIDIA driver");
}
END_TEST

static void check_activations(rondo_precision precision, enum dtype expected)
{
    struct device *gpu = open_gpu(0, precision);
    ck_assert_int_eq(gpu->activations, expected);
    gpu->ops->close(gpu);
}

START_TEST(bf16_and_tf32_need_a_chip_and_code_that_have_them)
{
    check_activations(RONDO_PRECISION_AUTO, DTYPE_BF16);
    check_activations(RONDO_PRECISION_FP32, DTYPE_F32);
    check_activations(RONDO_PRECISION_TF32, DTYPE_F32);
    setenv("RONDO_SIM_BUILT_FOR", "70", 1);
    check_activations(RONDO_PRECISION_AUTO, DTYPE_F32);
    setenv("RONDO_SIM_CAPABILITY", "70", 1);
    check_activations(RONDO_PRECISION_AUTO, DTYPE_F32);
    check_refused(RONDO_PRECISION_BF16, RONDO_ERROR_INPUT, "use --precision fp32");
    check_refused(RONDO_PRECISION_TF32, RONDO_ERROR_INPUT, "tf32 needs sm_80");
    setenv("RONDO_SIM_BUILT_FOR", "80", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_UNAVAILABLE, "-DRONDO_CUDA_ARCHITECTURES=70");
}
END_TEST

START_TEST(a_mig_slice_is_recognised)
{
    setenv("RONDO_SIM_MIG", _i ? "1" : "0", 1);
    struct device *gpu = open_gpu(0, RONDO_PRECISION_AUTO);
    ck_assert_int_eq(gpu->partitioned, _i);
    gpu->ops->close(gpu);
}
END_TEST

START_TEST(running_out_of_memory_gives_both_sizes)
{
    setenv("RONDO_SIM_MEMORY_MIB", "1", 1);
    check_refused(RONDO_PRECISION_AUTO, RONDO_ERROR_MEMORY, "out of GPU memory on cuda:0");
    setenv("RONDO_SIM_MEMORY_MIB", "40", 1);
    struct device *gpu = open_gpu(0, RONDO_PRECISION_AUTO);
    void *memory = NULL;
    int64_t available = 0;
    ck_ok(gpu->ops->available_bytes(gpu, &available));
    ck_assert_int_eq(available, (8 << 20) - (40 << 20) / 16); /* the rest is for NCCL and graphs */
    ck_fails(gpu->ops->allocate(gpu, MEMORY_DEVICE, 9 << 20, &memory), RONDO_ERROR_MEMORY,
             "9.0 MiB is needed and 8.0 MiB is free");
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, 8 << 20, &memory));
    gpu->ops->release(gpu, MEMORY_DEVICE, memory);
    gpu->ops->close(gpu);
}
END_TEST

START_TEST(captured_work_runs_only_when_replayed)
{
    struct device *gpu = open_gpu(0, RONDO_PRECISION_AUTO);
    int32_t *queue = NULL, values[3] = {1, 2, 3};
    struct cuda_graph *shift = NULL;
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, sizeof values, (void **)&queue));
    ck_ok(device_copy_now(gpu, queue, values, sizeof values));
    ck_ok(gpu->ops->capture_begin(gpu));
    ck_ok(gpu->ops->copy(gpu, STREAM_COMPUTE, &queue[0], &queue[1], sizeof *queue));
    ck_ok(gpu->ops->copy(gpu, STREAM_COMPUTE, &queue[1], &queue[2], sizeof *queue));
    ck_ok(gpu->ops->capture_end(gpu, &shift));
    for (int replays = 0; replays < 3; replays++) {
        ck_ok(device_copy_now(gpu, values, queue, sizeof values));
        ck_assert_int_eq(values[0], 1 + replays);
        ck_ok(gpu->ops->replay(gpu, shift));
    }
    gpu->ops->cuda_graph_destroy(gpu, shift);
    gpu->ops->release(gpu, MEMORY_DEVICE, queue);
    gpu->ops->close(gpu);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu");
    TCase *tests = test_case(suite, "device");
    tcase_add_test(tests, local_ranks_take_the_gpus_in_turn);
    tcase_add_test(tests, a_host_without_a_usable_gpu_says_why);
    tcase_add_test(tests, bf16_and_tf32_need_a_chip_and_code_that_have_them);
    tcase_add_loop_test(tests, a_mig_slice_is_recognised, 0, 2);
    tcase_add_test(tests, running_out_of_memory_gives_both_sizes);
    tcase_add_test(tests, captured_work_runs_only_when_replayed);
    return suite;
}
