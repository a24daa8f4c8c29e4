/* A product of two square matrices, in the device's precision. */
#include "core/cuda/device.h"
#include "diagnostics/peak.h"
#include "util/clock.h"

/* Each byte of the factors. Zeros would draw less power, and so flatter a GPU that throttles. */
enum { FILL_BYTE = 0x3b };

static rondo_status multiply(struct device *device, int size, void *factor, void *product)
{
    const cudaDataType type = device->activations == DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
    const float alpha = 1, beta = 0;
    TRY(CUBLAS_CALL(cublasGemmEx(cuda_device_of(device)->cublas, CUBLAS_OP_T, CUBLAS_OP_N, size,
                                 size, size, &alpha, factor, type, size, factor, type, size, &beta,
                                 product, type, size, cuda_compute_type(device),
                                 CUBLAS_GEMM_DEFAULT)));
    return device->ops->synchronize(device, STREAM_COMPUTE);
}

static rondo_status time_product(struct device *device, int size, char *matrices, int64_t bytes,
                                 double *seconds)
{
    TRY(CUDA_CALL(
        cudaMemsetAsync(matrices, FILL_BYTE, (size_t)bytes, cuda_compute_stream(device))));
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    const double began = clock_seconds();
    TRY(multiply(device, size, matrices, matrices + bytes));
    *seconds = clock_seconds() - began;
    return RONDO_OK;
}

static rondo_status run(struct device *device, int size, double *flop, double *seconds)
{
    const int64_t bytes = (int64_t)size * size * dtype_bytes(device->activations);
    char *matrices = NULL;
    TRY(device->ops->allocate(device, MEMORY_DEVICE, 2 * bytes, (void **)&matrices));
    const rondo_status status = time_product(device, size, matrices, bytes, seconds);
    device->ops->release(device, MEMORY_DEVICE, matrices);
    *flop = 2.0 * size * size * size;
    return status;
}

const struct peak_kernel peak_cuda = {run};
