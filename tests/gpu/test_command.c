/* The command on simulated GPUs, as a user would start it. Here ./rondo is rondo-sim. */
#include "engine/weights/safetensors.h"
#include "tests/cli/shell.h"
#include "tests/gpu/patterns.h"

#include <math.h>
#include <stdlib.h>

#define TWO_STEPS                                                                              \
    MPIRUN "-n 2 " RONDO "train --data patterns.h5 --model resnet8 --batch-size 16 --steps 2 " \
           "--threads 1 "
#define BRIEFLY \
    RONDO "train --data train --model resnet8 --batch-size 4 --steps 2 --threads 1 --out run "
#define IN_FP32 "--precision fp32 --kernel im2col "

static double *read_tensor(const struct safetensors *file, int64_t index)
{
    double *values = NULL;
    ck_ok(safetensors_read(file, &file->tensors[index], &values));
    return values;
}

/* Holds each tensor's distance from the CPU's to a fraction of the way that the CPU's has moved. */
static void check_weights(double most)
{
    struct safetensors gpu, cpu, start;
    ck_ok(safetensors_open("gpu/model.safetensors", &gpu));
    ck_ok(safetensors_open("cpu/model.safetensors", &cpu));
    ck_ok(safetensors_open("start/model.safetensors", &start));
    ck_assert_int_eq(gpu.count, cpu.count);
    for (int64_t i = 0; i < cpu.count; i++) {
        const char *name = cpu.tensors[i].name;
        const bool statistic = strstr(name, "running") || strstr(name, "tracked");
        double *got = read_tensor(&gpu, i), *wanted = read_tensor(&cpu, i);
        double *first = read_tensor(&start, i), error = 0, moved = 0;
        for (int64_t j = 0; j < cpu.tensors[i].elements; j++) {
            error += pow(got[j] - wanted[j], 2);
            moved += pow(wanted[j] - (statistic ? 0 : first[j]), 2);
        }
        ck_assert_msg(sqrt(error / moved) <= most, "%s is off by %g", name, sqrt(error / moved));
        free(got);
        free(wanted);
        free(first);
    }
    safetensors_close(&gpu);
    safetensors_close(&cpu);
    safetensors_close(&start);
}

/* One ReLU that rounding flips moves a gradient by half a percent, even in fp32. bf16's update is
 * held to PyTorch's own error by test_training.c. */
START_TEST(two_ranks_follow_the_cpu)
{
    static const struct {
        const char *precision;
        double loss;
    } tolerances[] = {{"fp32", 1e-5}, {"bf16", 2e-3}};
    ck_ok(patterns_write("./patterns.h5", 16, 20, 24, 1));
    succeeds(shell(TWO_STEPS "--device cpu --isa portable --out cpu"));
    const struct outcome *outcome = succeeds(
        shell(TWO_STEPS "--device cuda --precision %s --out gpu", tolerances[_i].precision));
    ck_contains(outcome->err, "cuda:0 Simulated");
    ck_contains(outcome->err, "cuda:1 Simulated");

    const json_t *got = read_records("gpu", "step"), *wanted = read_records("cpu", "step");
    for (size_t step = 0; step < 2; step++) {
        const double loss = number_at(json_array_get(wanted, step), "loss");
        ck_assert_double_eq_tol(number_at(json_array_get(got, step), "loss"), loss,
                                loss * tolerances[_i].loss);
    }
    if (strcmp(tolerances[_i].precision, "fp32") == 0) {
        succeeds(shell(TWO_STEPS "--device cpu --isa portable --lr 1e-20 --out start"));
        check_weights(2e-2);
    }
}
END_TEST

START_TEST(a_shared_gpu_is_seen_before_nccl_starts)
{
    const struct outcome *outcome =
        succeeds(shell("RONDO_SIM_GPUS=1 NCCL_DEBUG=INFO " MPIRUN "-n 2 " BRIEFLY IN_FP32));
    ck_assert_int_eq(occurrences(outcome->err, "ranks share a GPU"), 1);
    ck_assert_int_eq(occurrences(outcome->out, "NCCL INFO"), 0);
}
END_TEST

START_TEST(bench_step_shows_the_bytes_moved_on_a_gpu_alone)
{
    static const char bench[] = RONDO "bench step --model resnet8 --shape 8x8x3 --classes 4 "
                                      "--batch-size 4 --steps 1 --warmup-steps 1 --threads 1";
    const char *key = "bytes_moved_per_image";
    const json_t *fused = last_line_json(succeeds(shell("%s --json --precision fp32", bench)));
    const json_t *unfused =
        last_line_json(succeeds(shell("%s --json --precision fp32 --kernel unfused", bench)));
    ck_assert_double_lt(number_at(fused, key), number_at(unfused, key));
    const char *table = succeeds(shell("%s --profile " IN_FP32, bench))->out;
    ck_contains(table, "MB an image");
    ck_contains(table, "GB/s");
    ck_assert_ptr_null(
        json_object_get(last_line_json(succeeds(shell("%s --json --device cpu", bench))), key));
}
END_TEST

START_TEST(a_missing_driver_is_explained)
{
    check_failure(shell("RONDO_SIM_DRIVER=0 " BRIEFLY "--device cuda"), 2, "no NVIDIA driver");
    ck_contains(succeeds(shell("RONDO_SIM_DRIVER=0 " BRIEFLY))->err,
                "using the CPU: this host has no NVIDIA driver");
}
END_TEST

START_TEST(mixed_devices_are_refused)
{
    check_failure(shell(ON_TWO_RANKS(BRIEFLY, "env RONDO_SIM_GPUS=0 " BRIEFLY)), 2,
                  "rank 0 has a GPU in bf16, but rank 1 has only the CPU");
    check_failure(shell(ON_TWO_RANKS(BRIEFLY, "env RONDO_SIM_CAPABILITY=70 " BRIEFLY)), 2,
                  "rank 1 has a GPU in fp32");
}
END_TEST

START_TEST(tf32_is_recorded_and_is_no_type_for_the_wire)
{
    succeeds(shell(BRIEFLY "--precision tf32 --kernel im2col --steps 1"));
    ck_assert_str_eq(string_at(read_json("run/config.json"), "precision"), "tf32");
    check_failure(shell(BRIEFLY "--wire tf32"), 2, "--wire");
}
END_TEST

START_TEST(training_finishes_without_cudnn)
{
#define ON_CUDNN BRIEFLY "--kernel cudnn --batch-size 2 --steps 1 "
    if (_i == 0) {
        ck_contains(succeeds(shell("RONDO_SIM_CUDNN=0 " ON_CUDNN))->err, "cuDNN 9 was not found");
    } else { /* any use of this one would be warned of */
        const char *err = succeeds(shell("RONDO_SIM_CUDNN_STARTS=0 " ON_CUDNN "--no-cudnn"))->err;
        ck_assert_ptr_null(strstr(err, "cuDNN"));
    }
}
END_TEST

START_TEST(a_gpu_without_bf16_trains_in_fp32)
{
    succeeds(shell("RONDO_SIM_CAPABILITY=70 " BRIEFLY "--device cuda"));
    ck_assert_str_eq(string_at(read_json("run/config.json"), "precision"), "fp32");
}
END_TEST

START_TEST(a_micro_batch_that_does_not_fit_names_one_that_does)
{
    ck_ok(patterns_write("./large.h5", 64, 20, 24, 1));
#define LARGE \
    "RONDO_SIM_MEMORY_MIB=48 " BRIEFLY IN_FP32 "--data large.h5 --batch-size 64 --steps 1 "
    const struct outcome *outcome = shell(LARGE);
    check_failure(outcome, 2, "--micro-batch");
    const char *advice = strrchr(outcome->err, '-');
    const long fitting = strtol(advice + strcspn(advice, " "), NULL, 10);
    succeeds(shell(LARGE "--micro-batch %ld", fitting));
}
END_TEST

START_TEST(a_lost_rank_ends_the_job)
{
    static const struct {
        const char *fault;
        int timeout;
        const char *message;
    } losses[] = {{"STALLS", 2, "--timeout"}, {"FAILS", 600, "remote process exited"}};
#define WAITING BRIEFLY IN_FP32 "--timeout %d "
    check_failure(shell(ON_TWO_RANKS(WAITING, "env RONDO_SIM_NCCL_%s_AT=2 " WAITING),
                        losses[_i].timeout, losses[_i].fault, losses[_i].timeout),
                  1, losses[_i].message);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu command");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, two_ranks_follow_the_cpu, 0, 2);
    tcase_add_test(tests, a_shared_gpu_is_seen_before_nccl_starts);
    tcase_add_test(tests, bench_step_shows_the_bytes_moved_on_a_gpu_alone);
    tcase_add_test(tests, a_missing_driver_is_explained);
    tcase_add_test(tests, mixed_devices_are_refused);
    tcase_add_test(tests, tf32_is_recorded_and_is_no_type_for_the_wire);
    tcase_add_loop_test(tests, training_finishes_without_cudnn, 0, 2);
    tcase_add_test(tests, a_gpu_without_bf16_trains_in_fp32);
    tcase_add_test(tests, a_micro_batch_that_does_not_fit_names_one_that_does);
    tcase_add_loop_test(tests, a_lost_rank_ends_the_job, 0, 2);
    return suite;
}
