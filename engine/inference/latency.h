/* From the times of batches to a latency curve and its knee. */
#ifndef ENGINE_INFERENCE_LATENCY_H
#define ENGINE_INFERENCE_LATENCY_H

#include <rondo/predict.h>

/* The runs of one batch size. */
struct timings {
    int64_t batch, runs;
    double *seconds; /* [runs] */
    double busy;     /* the device's seconds of work in all of them */
};

/* Sorts each size's times. The sizes rise from 1, and each has a run. `expected` goes up to
 * `largest`: in straight lines between the medians, and past them at the last one's rate. */
rondo_status latency_curve_create(struct timings *sizes, int count, int64_t largest,
                                  rondo_latency_curve **curve);

#endif
