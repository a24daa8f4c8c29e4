/* A checked and timed all-reduce, through the trainer's buckets. */
#ifndef DIAGNOSTICS_ALLREDUCE_PROBE_H
#define DIAGNOSTICS_ALLREDUCE_PROBE_H

#include "engine/context/context.h"

struct allreduce_probe {
    const struct collective_ops *transport;
    int64_t floats;
    double seconds, timeout;
    bool whole; /* as one bucket; else cut as training would */
};

struct allreduce_result {
    int64_t wrong;  /* elements of this rank's sum */
    int64_t rounds; /* all-reduces made */
    double seconds; /* of one, on the slowest rank */
    double bus_gb_per_second;
};

/* Collective, on two ranks or more, and lasts about `seconds`. */
rondo_status probe_allreduce(const rondo_context *context, const struct allreduce_probe *probe,
                             struct allreduce_result *result);

#endif
