/* The CUDA kernels of custom_layer.c. Both arrays of activations are [pixels][channels]. */
#include <cuda_runtime.h>

#include <rondo/layer.h>

constexpr int THREADS = 128;

static __global__ void forward(int64_t count, int64_t channels, const float *x, const float *a,
                               float *y)
{
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < count)
        y[i] = x[i] + sinf(a[i % channels] * x[i]);
}

/* One block a channel. It sums in a fixed order, without atomics, so runs can be reproduced. */
static __global__ void backward(int64_t count, int64_t channels, const float *x, const float *a,
                                const float *dy, float *dx, bool accumulate, float *da)
{
    __shared__ float sums[THREADS];
    const int64_t c = blockIdx.x;
    float sum = 0;
    for (int64_t i = threadIdx.x * channels + c; i < count; i += THREADS * channels) {
        const float wave = dy[i] * cosf(a[c] * x[i]);
        sum += wave * x[i];
        if (dx)
            dx[i] = (accumulate ? dx[i] : 0) + dy[i] + wave * a[c];
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    for (int i = 0; threadIdx.x == 0 && i < THREADS; i++)
        da[c] += sums[i];
}

/* As kernel<<<blocks, THREADS, 0, call->stream>>>(arguments...), with its error as rondo's. */
template <typename Kernel, typename... Arguments>
static rondo_status launch(const char *name, Kernel kernel, int64_t blocks,
                           const rondo_layer_call *call, Arguments... arguments)
{
    const cudaLaunchConfig_t config = {(unsigned)blocks,           THREADS, 0,
                                       (cudaStream_t)call->stream, nullptr, 0};
    const cudaError_t error = cudaLaunchKernelEx(&config, kernel, arguments...);
    return error ? rondo_fail(RONDO_ERROR_DEVICE, "%s: %s", name, cudaGetErrorString(error))
                 : RONDO_OK;
}

extern "C" rondo_status ripple_forward_cuda(const rondo_layer *layer, const rondo_layer_call *call)
{
    const int64_t count = call->batch * rondo_sample_size(&layer->output);
    return launch("forward", forward, (count + THREADS - 1) / THREADS, call, count,
                  layer->output.channels, (const float *)call->inputs[0], call->parameters[0],
                  (float *)call->output);
}

extern "C" rondo_status ripple_backward_cuda(const rondo_layer *layer, const rondo_layer_call *call)
{
    const int64_t count = call->batch * rondo_sample_size(&layer->output);
    return launch("backward", backward, layer->output.channels, call, count, layer->output.channels,
                  (const float *)call->inputs[0], call->parameters[0],
                  (const float *)call->output_gradient, (float *)call->input_gradients[0],
                  call->accumulate[0], call->parameter_gradients[0]);
}
