/* Checking that a job's hosts are fit to train on. docs/reference/doctor.md lists the findings. */
#ifndef RONDO_DOCTOR_H
#define RONDO_DOCTOR_H

#include <rondo/context.h>
#include <rondo/data.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every rank holds the same results. They are owned by the checkup, valid until its next test, and
 * later versions may add fields at their end. */
typedef struct rondo_checkup rondo_checkup;

typedef struct rondo_checkup_options {
    size_t size;
    const rondo_context_options *context; /* as training would open it; NULL: the defaults */
    const rondo_dataset_options *data;    /* for each rank to read by itself; may be NULL */
    int64_t bytes;                        /* of the all-reduce */
    double seconds;                       /* about how long each measurement lasts */
    double timeout;                       /* seconds that the all-reduce may wait for a rank */
} rondo_checkup_options;

#define RONDO_CHECKUP_OPTIONS_INIT                                   \
    {                                                                \
        sizeof(rondo_checkup_options), NULL, NULL, 64 << 20, 0.5, 30 \
    }

/* A version that does not apply, or cannot be told, is "". */
typedef struct rondo_rank_health {
    const rondo_placement *placement;
    const char *binding;  /* the cores that it may run on, such as "0-3,8" */
    int64_t memory_bytes; /* its share of its device's free memory */
    const char *mpi, *hdf5;
    const char *driver, *cuda, *cublas, *nccl;
    double gflops;            /* in a convolution that all ranks run at once */
    bool data_readable;       /* false also if no data was given */
    double images_per_second; /* from the data, while all ranks read at once */
    const char *cudnn;        /* a version too */
} rondo_rank_health;

typedef struct rondo_network_health {
    const char *transport; /* the trainer's: "MPI" or "NCCL" */
    const char *route;     /* such as "shared memory", "TCP over eth0" or "RDMA over mlx5_0" */
    bool verified;         /* every element of the sum was right on every rank */
    int64_t bytes;
    double seconds; /* of one all-reduce, on the slowest rank */
    /* bytes / seconds x 2 (ranks - 1) / ranks, in 10^9 bytes a second, as in nccl-tests */
    double bus_gb_per_second;
    double latency_seconds; /* of an all-reduce of 256 bytes */
} rondo_network_health;

typedef enum rondo_severity {
    RONDO_SEVERITY_NOTE = 0,
    RONDO_SEVERITY_WARNING = 1, /* training would be slower than it could be, or may fail */
    RONDO_SEVERITY_ERROR = 2,   /* training would fail */
} rondo_severity;

typedef struct rondo_finding {
    rondo_severity severity;
    const char *code;  /* for scripts, such as "slow-rank" */
    const char *ranks; /* that it concerns, such as "0-3,8" */
    const char *message, *remedy;
} rondo_finding;

/* Collective. Examines and times each rank. What is wrong with a device or the data becomes a
 * finding, and does not fail the call. The group must outlive the checkup. */
RONDO_API rondo_status rondo_checkup_open(const rondo_checkup_options *options, rondo_group *group,
                                          rondo_checkup **checkup);

/* Collective. Sums an array as the trainer sums gradients, and checks and times that. It stands
 * apart because a miswired network may hang it. With one rank it does nothing. */
RONDO_API rondo_status rondo_checkup_test_network(rondo_checkup *checkup);

/* Each is NULL if there is no such rank, no tested network, or no such finding. */
RONDO_API const rondo_rank_health *rondo_checkup_rank(const rondo_checkup *checkup, int rank);
RONDO_API const rondo_network_health *rondo_checkup_network(const rondo_checkup *checkup);
RONDO_API const rondo_finding *rondo_checkup_finding(const rondo_checkup *checkup, int index);

/* The rank that computes most slowly, and so sets the pace of every step. */
RONDO_API int rondo_checkup_slowest_rank(const rondo_checkup *checkup);

/* Fails as training would, if any finding is an error. */
RONDO_API rondo_status rondo_checkup_verdict(const rondo_checkup *checkup);

RONDO_API void rondo_checkup_close(rondo_checkup *checkup);

/* Sets `text` to this rank's version of "mpi", "hdf5", "driver", "cuda", "cublas", "cudnn" or
 * "nccl". It is
 * "" for one that the context does not use. */
RONDO_API rondo_status rondo_component_version(const rondo_context *context, const char *component,
                                               char *text, size_t size);

#ifdef __cplusplus
}
#endif
#endif
