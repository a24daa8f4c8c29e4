/* Times each pass of each distinct convolution of a ResNet, on one device.
 *
 *     conv_bench MODEL HxWxC BATCH [DEVICE [KERNEL]]
 *
 * DEVICE is an instruction set, "cpu", "cpu-bf16", "cuda-bf16" or "cuda-fp32". The output is one
 * line a shape, for scripts that time a peer on the same shapes. Times are the best of several
 * runs, on one thread. cuDNN is the peer on a GPU, so it runs only as KERNEL. */
#include "benchmarks/conv/timing.h"
#include "engine/context/isa.h"

#include <stdio.h>
#include <string.h>

static rondo_status time_convolution(struct conv_timing *timing, void *total)
{
    for (int round = 0; round < ROUNDS; round++)
        TRY(conv_timing_round(timing));
    if (timing->first)
        puts(CONV_SHAPE_HEADING
             "  fprop_ms GFLOP/s  dgrad_ms GFLOP/s  wgrad_ms GFLOP/s  algorithm");
    conv_timing_print_shape(timing);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        const double seconds = conv_timing_seconds(timing, pass);
        printf(" %9.3f %7.0f", 1e3 * seconds,
               seconds > 0 ? conv_timing_gigaflop(timing) / seconds : 0);
        *(double *)total += timing->count * seconds;
    }
    printf("  %s\n", timing->layer.algorithm);
    return RONDO_OK;
}

static rondo_status open_device(const char *name, struct device **device)
{
    if (strncmp(name, "cuda", 4) == 0)
        return cuda_device_open(
            0, strstr(name, "fp32") ? RONDO_PRECISION_FP32 : RONDO_PRECISION_BF16, device);
    const bool bf16 = strcmp(name, "cpu-bf16") == 0;
    const char *isa = bf16 || strcmp(name, "cpu") == 0 ? cpu_backend_best(bf16) : name;
    return isa ? cpu_backend_open(isa, bf16, device) : REFUSE("this processor has no bf16");
}

static rondo_status run(int argc, char **argv, struct device **device)
{
    if (argc < 4)
        return FAIL(RONDO_ERROR_INPUT, "usage: conv_bench MODEL HxWxC BATCH [DEVICE [KERNEL]]");
    TRY(open_device(argc > 4 ? argv[4] : "cpu", device));
    (*device)->threads = 1;
    snprintf((*device)->forced_kernel, sizeof(*device)->forced_kernel, "%s",
             argc > 5 ? argv[5] : "");
    (*device)->without_cudnn = strcmp((*device)->forced_kernel, "cudnn") != 0;
    double total = 0;
    TRY(conv_timing_each(argv + 1, *device, time_convolution, &total));
    printf("# all convolutions: %.3f ms on %s\n", 1e3 * total, (*device)->name);
    return RONDO_OK;
}

int main(int argc, char **argv)
{
    return conv_timing_main(run, argc, argv);
}
