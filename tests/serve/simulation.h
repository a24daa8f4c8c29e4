/* The scheduler among imaginary clients and workers, on a clock that jumps from event to event.
 * Every run checks the rules that must always hold. */
#ifndef TESTS_SERVE_SIMULATION_H
#define TESTS_SERVE_SIMULATION_H

#include "serve/schedule/scheduler.h"

enum { MOST_WORKERS = 8, MOST_BATCH = 64 };

struct imagined_worker {
    double fixed_seconds,
        image_seconds;              /* a batch takes the first, and the second for each image */
    int64_t max_batch;              /* 0 ends the list */
    double slowdown, slow_until;    /* unknown to the scheduler; 0: none, and for ever */
    double stall_from, stall_until; /* it answers nothing in between */
    double fails_at;                /* 0: never */
};

/* Poisson arrivals of one priority. */
struct traffic {
    double rate, timeout; /* a timeout of 0 is none */
    int64_t most_images;  /* in a request; 0 is 1 */
    double cancelled;     /* the share of requests that are withdrawn at the next arrival */
};

struct scenario {
    uint64_t seed;
    double seconds; /* of arrivals */
    enum dispatch dispatch;
    double fixed_wait; /* 0: the scheduler's own rule */
    struct imagined_worker workers[MOST_WORKERS];
    struct traffic traffic[PRIORITIES];
};

/* Both are as in the server. */
enum { SIMULATED_QUEUE = 256, SIMULATED_PATIENCE = 30 };

struct results {
    struct priority_results {
        int64_t outcomes[REQUEST_OUTCOMES], refused;
        double p95, slowest, mean; /* latencies of those that were done */
        double done_in_time;       /* requests a second, while arrivals lasted */
    } of[PRIORITIES];
    struct worker_results {
        int64_t images, batches, stalls;
        double mean_load, slowdown;
    } workers[MOST_WORKERS];
    int64_t moves;
};

struct results simulate(const struct scenario *scenario);

#endif
