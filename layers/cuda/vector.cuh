/* Vectors: the neighbouring channels that one thread moves in one access. A kernel is written once,
 * as a template on its vector, and computes in fp32 whatever the vector holds. */
#ifndef LAYERS_CUDA_VECTOR_CUH
#define LAYERS_CUDA_VECTOR_CUH

#include "core/cuda/launch.cuh"

extern "C" {
#include "layers/cuda/traffic.h"
#include "util/numeric.h"
}

#define DEVICE __device__ __forceinline__

constexpr int WARP_THREADS = 32, BLOCK_THREADS = 256;

template <int N> struct floats {
    float at[N];

    DEVICE float &operator[](int i)
    {
        return at[i];
    }
    DEVICE float operator[](int i) const
    {
        return at[i];
    }
};

struct bf16x8 {
    static constexpr int N = 8;
    uint4 pairs;
};

struct bf16x4 {
    static constexpr int N = 4;
    uint2 pairs;
};

struct bf16x1 {
    static constexpr int N = 1;
    uint16_t bits;
};

struct f32x4 {
    static constexpr int N = 4;
    float4 values;
};

struct f32x1 {
    static constexpr int N = 1;
    float value;
};

static DEVICE floats<8> widen(bf16x8 vec)
{
    const uint4 pairs = vec.pairs;
    return {{__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000U),
             __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xffff0000U),
             __uint_as_float(pairs.z << 16), __uint_as_float(pairs.z & 0xffff0000U),
             __uint_as_float(pairs.w << 16), __uint_as_float(pairs.w & 0xffff0000U)}};
}

static DEVICE floats<4> widen(bf16x4 vec)
{
    const uint2 pairs = vec.pairs;
    return {{__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000U),
             __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xffff0000U)}};
}

static DEVICE floats<1> widen(bf16x1 vec)
{
    return {{__uint_as_float((uint32_t)vec.bits << 16)}};
}

static DEVICE floats<4> widen(f32x4 vec)
{
    return {{vec.values.x, vec.values.y, vec.values.z, vec.values.w}};
}

static DEVICE floats<1> widen(f32x1 vec)
{
    return {{vec.value}};
}

static DEVICE uint32_t bf16_pair(float low, float high)
{
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | (uint32_t)pair.y << 16;
}

template <typename Vec> static DEVICE Vec narrow(const floats<Vec::N> &v)
{
    if constexpr (Vec::N == 8)
        return {{bf16_pair(v[0], v[1]), bf16_pair(v[2], v[3]), bf16_pair(v[4], v[5]),
                 bf16_pair(v[6], v[7])}};
    else if constexpr (sizeof(Vec) == 8)
        return {{bf16_pair(v[0], v[1]), bf16_pair(v[2], v[3])}};
    else if constexpr (Vec::N == 4)
        return {{v[0], v[1], v[2], v[3]}};
    else if constexpr (sizeof(Vec) == 2)
        return {(uint16_t)bf16_pair(v[0], 0)};
    else
        return {v[0]};
}

template <int N> static DEVICE floats<N> operator+(floats<N> a, const floats<N> &b)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        a[i] += b[i];
    return a;
}

template <int N> static DEVICE floats<N> operator-(floats<N> a, const floats<N> &b)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        a[i] -= b[i];
    return a;
}

/* Returns what it stored. */
template <typename Vec>
static DEVICE Vec store_gradient(Vec *to, const floats<Vec::N> &gradient, bool accumulate)
{
    const Vec stored = narrow<Vec>(accumulate ? gradient + widen(*to) : gradient);
    *to = stored;
    return stored;
}

/* The part of a per-channel fp32 vector that goes with vector `column` of each pixel. */
template <int N> static DEVICE floats<N> load_channels(const float *vector, int64_t column)
{
    floats<N> values;
    if constexpr (N == 1) {
        values[0] = vector[column];
    } else {
#pragma unroll
        for (int i = 0; i < N; i += 4) {
            const float4 four = *(const float4 *)(vector + column * N + i);
            values[i] = four.x;
            values[i + 1] = four.y;
            values[i + 2] = four.z;
            values[i + 3] = four.w;
        }
    }
    return values;
}

/* Unlike fmaxf, this keeps a NaN. */
template <int N> static DEVICE floats<N> relu(floats<N> x)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        x[i] = x[i] < 0 ? 0 : x[i];
    return x;
}

/* `y` may be taken before or after the ReLU. */
template <int N> static DEVICE floats<N> relu_gradient(floats<N> dy, const floats<N> &y)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        dy[i] = y[i] <= 0 ? 0 : dy[i];
    return dy;
}

/* Launches kernel(items, ...) on the compute stream, with at least one thread an item. It
 * moves `bytes`, as traffic.h counts them. */
#define LAUNCH_ITEMS(kernel, device, bytes, items, ...)                        \
    LAUNCH(kernel, (unsigned)ceil_div(items, BLOCK_THREADS), BLOCK_THREADS, 0, \
           cuda_stream_moving(device, bytes), items, __VA_ARGS__)

static DEVICE int64_t thread_item()
{
    return (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

/* The instance of a function template for the widest vector that divides a shape's channels. */
#define FOR_VEC(shape, function)                                                             \
    ((shape).type == DTYPE_BF16 ? ((shape).c % 8 == 0 ? function<bf16x8> : function<bf16x1>) \
                                : ((shape).c % 4 == 0 ? function<f32x4> : function<f32x1>))

/* The same for vectors of a single element. */
#define FOR_ELEMENT(type, function) ((type) == DTYPE_BF16 ? function<bf16x1> : function<f32x1>)

/* A layer_pass that runs the instance of `pass` for the layer's output. */
#define PASS_FOR_VEC(pass)                                         \
    [](const struct layer *layer, const struct layer_call *call) { \
        return FOR_VEC(layer->output, pass)(layer, call);          \
    }

/* The same for a loss, which takes single elements of its first input. */
#define PASS_FOR_ELEMENT(pass)                                        \
    [](const struct layer *layer, const struct layer_call *call) {    \
        return FOR_ELEMENT(layer->inputs[0].type, pass)(layer, call); \
    }

/* C++17 has no designated initialisers. */
static constexpr layer_kernels make_kernels(rondo_status (*prepare)(struct layer *),
                                            layer_pass *forward, layer_pass *backward)
{
    layer_kernels kernels = {};
    kernels.prepare = prepare;
    kernels.forward = forward;
    kernels.backward = backward;
    return kernels;
}

#endif
