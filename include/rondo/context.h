/* A context is where a rank computes: its device, its threads and the group that it belongs to. */
#ifndef RONDO_CONTEXT_H
#define RONDO_CONTEXT_H

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_context rondo_context;

typedef enum rondo_device_kind {
    RONDO_DEVICE_AUTO = 0, /* a GPU if there is one, else the CPU; the log says why */
    RONDO_DEVICE_CPU = 1,
    RONDO_DEVICE_CUDA = 2,
} rondo_device_kind;

/* Of activations. Master weights, gradients and statistics are always fp32. */
typedef enum rondo_precision {
    RONDO_PRECISION_AUTO = 0, /* bf16 on a GPU that has it, else fp32 */
    RONDO_PRECISION_FP32 = 1,
    RONDO_PRECISION_BF16 = 2, /* on a CPU with AMX or AVX-512 BF16: of the factors of products */
    RONDO_PRECISION_TF32 = 3, /* fp32, whose products a GPU may take on its tensor cores */
} rondo_precision;

/* Such as "bf16", or NULL if there is no such precision. */
RONDO_API const char *rondo_precision_name(rondo_precision precision);

typedef struct rondo_context_options {
    size_t size;
    rondo_device_kind device;
    rondo_precision precision;
    int threads;      /* 0: this rank's share of the cores that it may run on */
    bool cuda_graphs; /* replay compute from CUDA graphs */
    const char
        *isa; /* CPU kernels: "amx", "avx512", "avx2", "neon" or "portable"; NULL: the best */
    /* Use this convolution kernel wherever it applies. NULL: the fastest. "unfused": the fastest,
     * with no layer doing part of a batch norm's work. */
    const char *kernel;
    int gpu; /* its number among those that CUDA shows; -1: the ranks on a host take them in turn */
    int reserved; /* ignored: it is padding in programs that were built before the next field */
    bool cudnn;   /* try cuDNN's convolutions too, if it is installed */
} rondo_context_options;

/* clang-format off */
#define RONDO_CONTEXT_OPTIONS_INIT {        \
    sizeof(rondo_context_options),          \
    RONDO_DEVICE_AUTO,    /* device */      \
    RONDO_PRECISION_AUTO, /* precision */   \
    0,                    /* threads */     \
    true,                 /* cuda_graphs */ \
    NULL,                 /* isa */         \
    NULL,                 /* kernel */      \
    -1,                   /* gpu */         \
    0,                    /* reserved */    \
    true                  /* cudnn */       \
}
/* clang-format on */

/* Where one rank runs. Later versions may add fields at the end. */
typedef struct rondo_placement {
    char host[64];
    char device[96]; /* such as "cpu (avx2)" or "cuda:1 NVIDIA H100" */
    int threads;
    int cores;           /* that the rank may run on, whether or not it shares them */
    bool oversubscribed; /* it shares its GPU, or has too few cores to itself for its threads */
} rondo_placement;

/* Sets NCCL_ALGO=ring in the environment, unless that or an nccl.conf names an algorithm. No other
 * call changes the environment. Make it before any thread starts, and so before MPI_Init. */
RONDO_API void rondo_prefer_nccl_ring(void);

/* Collective. All ranks must end up on one kind of device. A GPU becomes the thread's current one,
 * here and in each later call that uses it.
 * The group must outlive the context. */
RONDO_API rondo_status rondo_context_open(const rondo_context_options *options, rondo_group *group,
                                          rondo_context **context);

/* The options in force on this rank, with no AUTO and no 0 left. */
RONDO_API const rondo_context_options *rondo_context_settings(const rondo_context *context);

/* Any rank's placement, or NULL if there is no such rank. */
RONDO_API const rondo_placement *rondo_context_placement(const rondo_context *context, int rank);

/* Orders the context's networks, and rondo_all_reduce, with a cudaStream_t of the caller's: their
 * work starts after what is queued there, and what is queued later sees their results. Forward,
 * infer and backward then return without waiting. With NULL, the default, their work starts after
 * that of CUDA's default stream, and each call waits for its results. */
RONDO_API rondo_status rondo_context_set_stream(rondo_context *context, void *stream);

/* Collective. Replaces each value, in host or device memory, with its sum over the ranks. */
RONDO_API rondo_status rondo_all_reduce(rondo_context *context, float *values, int64_t count);

/* Collective. */
RONDO_API void rondo_context_close(rondo_context *context);

#ifdef __cplusplus
}
#endif
#endif
