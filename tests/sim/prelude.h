/* Included ahead of every .cu file: the parts of CUDA C++ that only nvcc has. */
#ifndef TESTS_SIM_PRELUDE_H
#define TESTS_SIM_PRELUDE_H

/* Blocks run one at a time and nothing else in the module is thread-local, so the module's
 * thread-local storage *is* shared memory, and an address shows whether it is shared. */
#define __shared__ thread_local
#define __constant__
#define __grid_constant__

#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>
#include <type_traits>

#include "tests/sim/kernel.h"

#undef __launch_bounds__
#define __launch_bounds__(...)

/* The simulator changes them only between threads, so to each thread they are constant. */
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = WARP_LANES;

#define cudaLaunchKernelEx(...) sim_launch_kernel(name, __VA_ARGS__) /* `name` is cuda_launch's */

template <typename... Parameters, typename... Arguments>
static cudaError_t sim_launch_kernel(const char *name, const cudaLaunchConfig_t *config,
                                     void (*kernel)(Parameters...), Arguments... arguments)
{
    const auto bind = [=](const Parameters &...values) { return [=] { kernel(values...); }; };
    const auto closure = bind(arguments...);
    const auto enter = [](const void *copy) { (*static_cast<decltype(&closure)>(copy))(); };
    return sim_launch(name, config, (const void *)kernel, enter, &closure, sizeof closure);
}

#define __syncthreads() ((void)sim_barrier(__LINE__, false))
#define __syncthreads_count(vote) sim_barrier(__LINE__, vote)
#define __syncthreads_or(vote) (sim_barrier(__LINE__, vote) != 0)
#define __syncthreads_and(vote) (sim_barrier(__LINE__, !(vote)) == 0)
#define __ballot_sync(mask, vote) sim_ballot(mask, vote)
#define __any_sync(mask, vote) (sim_ballot(mask, vote) != 0)
#define __all_sync(mask, vote) (sim_ballot(mask, !(vote)) == 0)
#define __threadfence() __asm__ volatile("" : : : "memory")
#define __trap() sim_trap()

inline void __syncwarp(unsigned mask = ~0U)
{
    sim_sync_warp(mask);
}

template <typename To, typename From> inline To sim_bits(From from)
{
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <typename T> inline T sim_shuffle_from(unsigned mask, T value, int lane)
{
    return sim_bits<T>(sim_shuffle(mask, sim_bits<uint64_t>(value), lane));
}

template <typename T> inline T __shfl_sync(unsigned mask, T value, int source, int width = 32)
{
    return sim_shuffle_from(mask, value, (sim_lane() & -width) + (source & (width - 1)));
}

template <typename T> inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32)
{
    const int lane = sim_lane(), source = lane ^ flip;
    return sim_shuffle_from(mask, value, source > (lane | (width - 1)) ? lane : source);
}

template <typename T> inline T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32)
{
    const int lane = sim_lane();
    return sim_shuffle_from(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <typename T> inline T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32)
{
    const int lane = sim_lane();
    return sim_shuffle_from(mask, value, lane % width >= delta ? lane - delta : lane);
}

/* Threads switch only at meeting points, so plain code is atomic. */
#define SIM_ATOMIC(name, result)                                                             \
    template <typename T>                                                                    \
    __attribute__((no_sanitize("thread"), noinline)) T name(T *address,                      \
                                                            std::common_type_t<T> value)     \
    {                                                                                        \
        static_assert(std::is_integral_v<T>, "floating-point atomics are not reproducible"); \
        sim_atomic(address, sizeof(T));                                                      \
        const T old = *address;                                                              \
        *address = (result);                                                                 \
        return old;                                                                          \
    }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicOr, old | value)
SIM_ATOMIC(atomicMax, old > value ? old : value)
SIM_ATOMIC(atomicMin, old < value ? old : value)
SIM_ATOMIC(atomicExch, value)
SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

#define __ldg(address) (*(address))
#define __ldcg(address) (*(address))
#define __ldcs(address) (*(address))
#define __stcs(address, value) ((void)(*(address) = (value)))

#define __float_as_uint(value) sim_bits<unsigned, float>(value)
#define __float_as_int(value) sim_bits<int, float>(value)
#define __uint_as_float(bits) sim_bits<float, unsigned>(bits)
#define __int_as_float(bits) sim_bits<float, int>(bits)
#define __umulhi(a, b) ((unsigned)((uint64_t)(unsigned)(a) * (unsigned)(b) >> 32))
#define __popc(bits) __builtin_popcount(bits)
#define __expf(value) expf(value)
#define __logf(value) logf(value)
#define __fadd_rn(a, b) ((float)(a) + (float)(b))
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __fdividef(a, b) ((float)(a) / (float)(b))
#define rsqrtf(value) (1.0F / sqrtf(value))

/* As on a GPU, a floating-point NaN loses to a number. */
template <typename A, typename B> inline std::common_type_t<A, B> min(A a, B b)
{
    const std::common_type_t<A, B> x = a, y = b;
    return x < y || y != y ? x : y;
}

template <typename A, typename B> inline std::common_type_t<A, B> max(A a, B b)
{
    const std::common_type_t<A, B> x = a, y = b;
    return x > y || y != y ? x : y;
}

#endif
