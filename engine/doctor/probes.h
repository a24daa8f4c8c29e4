/* The doctor's measurements. Each is collective, and lasts about `seconds`. */
#ifndef ENGINE_DOCTOR_PROBES_H
#define ENGINE_DOCTOR_PROBES_H

#include "comm/collective.h"
#include "engine/context.h"

/* This rank's speed in a 3x3 convolution, which all ranks run at once and at one size. */
rondo_status probe_compute(const rondo_context *context, double seconds, double *gflops);

struct allreduce_probe {
    const struct collective_ops *transport;
    int64_t floats;
    double seconds, timeout;
};

struct allreduce_result {
    int64_t wrong;  /* elements of this rank's sum */
    int64_t rounds; /* all-reduces made */
    double seconds; /* of one, on the slowest rank */
};

/* Sums an array through the trainer's buckets. Needs two ranks or more. */
rondo_status probe_allreduce(const rondo_context *context, const struct allreduce_probe *probe,
                             struct allreduce_result *result);

#endif
