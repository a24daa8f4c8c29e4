/* Finding out where the time goes; see docs/how-to/scaling.md. */
#ifndef RONDO_MEASURE_H
#define RONDO_MEASURE_H

#include <rondo/train.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_profile_options {
    size_t size;
    int64_t skip;      /* steps to let pass first, while caches and kernels warm up */
    int64_t steps;     /* to time, at most 1,000 */
    const char *trace; /* a file for rank 0 to write their timeline to, for Perfetto; may be NULL */
} rondo_profile_options;

#define RONDO_PROFILE_OPTIONS_INIT                 \
    {                                              \
        sizeof(rondo_profile_options), 2, 10, NULL \
    }

/* Collective. Times each layer and bucket of the coming steps, in place of any earlier profile.
 * Those steps compute the same, but a GPU runs them without CUDA graphs. The trace is written once
 * they have finished, and with what there is of them at each rondo_trainer_wait. */
RONDO_API rondo_status rondo_trainer_profile(rondo_trainer *trainer,
                                             const rondo_profile_options *options);

/* A layer, with those that it absorbed, in a mean step of this rank. A FLOP is a multiplication or
 * an addition of the plain matrix product, so Winograd can pass the peak. Owned by its trainer.
 * Later versions may add fields at the end. */
typedef struct rondo_layer_time {
    const char *name, *type;
    const char *kernel;     /* NULL where there is no choice */
    double prepare_seconds; /* for bringing new weights into the kernels' layout */
    double forward_seconds, backward_seconds;
    double forward_flop, backward_flop;
    double forward_bytes, backward_bytes; /* that its GPU kernels move; 0 on a CPU */
} rondo_layer_time;

/* A bucket of gradients, as it is cut on any number of ranks. Owned by its trainer. Later versions
 * may add fields at the end. */
typedef struct rondo_bucket_time {
    int64_t bytes; /* on the wire */
    /* The share of a micro-batch's forward and backward time that is left to hide it behind. */
    double lead;
} rondo_bucket_time;

/* In the order in which they run; NULL past the last, and until a profiled step has finished. */
RONDO_API const rondo_layer_time *rondo_trainer_layer_time(const rondo_trainer *trainer, int index);
RONDO_API const rondo_bucket_time *rondo_trainer_bucket_time(const rondo_trainer *trainer,
                                                             int64_t index);

/* Collective. The most GFLOP/s that this rank's device reaches, in a fraction of a second of
 * multiply-adds on the CPU, or of a large cuBLAS product on a GPU. */
RONDO_API rondo_status rondo_measure_peak(rondo_context *context, double *gflops);

typedef enum rondo_transport {
    RONDO_TRANSPORT_AUTO = 0, /* the one that training uses */
    RONDO_TRANSPORT_MPI = 1,
    RONDO_TRANSPORT_NCCL = 2,
} rondo_transport;

typedef struct rondo_allreduce_options {
    size_t size;
    rondo_transport transport;
    int64_t bytes;  /* of floats, summed as one bucket */
    double seconds; /* about how long to go on for */
    double timeout; /* seconds that it may wait for other ranks */
} rondo_allreduce_options;

#define RONDO_ALLREDUCE_OPTIONS_INIT                                              \
    {                                                                             \
        sizeof(rondo_allreduce_options), RONDO_TRANSPORT_AUTO, 4 << 20, 0.25, 600 \
    }

typedef struct rondo_allreduce_time {
    const char *transport;    /* "MPI" or "NCCL"; on one rank "none", and the rest is 0 */
    double seconds;           /* of one all-reduce, on the slowest rank */
    double bus_gb_per_second; /* bytes / seconds x 2 (ranks - 1) / ranks, as in nccl-tests */
} rondo_allreduce_time;

/* Collective. Checks every element of one sum on every rank, and fails if any
 * is wrong. Then it times more of them. */
RONDO_API rondo_status rondo_measure_allreduce(rondo_context *context,
                                               const rondo_allreduce_options *options,
                                               rondo_allreduce_time *time);

#ifdef __cplusplus
}
#endif
#endif
