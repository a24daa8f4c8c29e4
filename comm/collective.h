/* All-reducing buckets of gradients while backward runs. */
#ifndef COMM_COLLECTIVE_H
#define COMM_COLLECTIVE_H

#include "core/device.h"
#include "core/group.h"

struct collective_options {
    struct device *device;
    rondo_group *group;    /* of two ranks or more */
    int64_t bucket_floats; /* the most values that one start brings */
    int64_t bucket_count;  /* the most starts between two finishes */
    enum dtype wire;       /* of buckets: DTYPE_F32, DTYPE_BF16 or DTYPE_I64 */
    double timeout;        /* seconds that any wait for other ranks may last; 0: the group's */
};

static inline double collective_timeout(const struct collective_options *options)
{
    return group_wait_limit(options->group, options->timeout);
}

/* The size in memory of a value that travels as `wire`. */
static inline int64_t reduced_bytes(enum dtype wire)
{
    return dtype_bytes(wire == DTYPE_BF16 ? DTYPE_F32 : wire);
}

struct bucket {
    void *data; /* int64_t for DTYPE_I64, else floats */
    int64_t count;
    enum dtype wire;       /* the options', or DTYPE_F32 */
    struct event *reduced; /* to record once the result is in place; may be NULL */
};

/* A transport's own struct begins with this one. */
struct collective {
    const struct collective_ops *ops;
};

/* Every rank starts the same buckets in the same order. Failures are RONDO_ERROR_COMM or _DEVICE,
 * and leave only close to be called. */
struct collective_ops {
    const char *name;
    int64_t default_bucket_bytes;
    rondo_status (*open)(const struct collective_options *, struct collective **); /* collective */
    /* Queues an all-reduce in place, behind the work now on the compute stream. It waits for other
     * ranks only to connect to them. */
    rondo_status (*start)(struct collective *, struct bucket);
    /* Sets queued all-reduces moving, and reports their errors. Never waits. Call it as often as is
     * cheap. */
    rondo_status (*poll)(struct collective *);
    /* Orders later work on the compute stream after every started all-reduce. Only a transport that
     * works on the host waits here. */
    rondo_status (*finish)(struct collective *);
    /* Optional. The time that transfers have taken from the computing cores, outside finish. */
    double (*progress_overhead_seconds)(const struct collective *, bool has_spare_core);
    /* `abandon`: all-reduces may be stuck, so do not wait for them or for other ranks. Returns
     * whether the summed memory may still be read, and so must never be released. */
    bool (*close)(struct collective *, bool abandon);
    /* Optional. Drops what the device keeps for its group, which has shrunk. No collective of that
     * device may be open. */
    void (*forget_group)(struct device *);
};

/* Over MPI, through staging memory for a GPU. A GPU back end lists its own under "collective". */
extern const struct collective_ops mpi_collective;

#endif
