/* What the server counts, and its pages for Prometheus and for Triton's tools. */
#ifndef SERVE_METRICS_H
#define SERVE_METRICS_H

#include "serve/schedule/scheduler.h"

#include <stdio.h>

enum { LATENCY_BUCKETS = 16 };

enum stage { STAGE_PREPARE, STAGE_QUEUE, STAGE_COMPUTE, STAGE_REPLY, STAGES };

struct metrics {
    int64_t outcomes[PRIORITIES][REQUEST_OUTCOMES], overflows[PRIORITIES];
    /* Of the requests that got their logits. */
    int64_t images;
    double stage_seconds[STAGES];
    struct histogram {
        int64_t counts[LATENCY_BUCKETS];
        double sum;
    } latency[PRIORITIES];
};

/* `times` holds the start of each stage, and the end of the last. */
void metrics_count_answer(struct metrics *metrics, const struct queued_request *request,
                          const double times[STAGES + 1]);

struct server;
void metrics_write_prometheus(const struct server *server, FILE *out);
void metrics_write_statistics(const struct server *server, FILE *out);

#endif
