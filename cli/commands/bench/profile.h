/* Showing where a trainer's time goes. */
#ifndef CLI_COMMANDS_BENCH_PROFILE_H
#define CLI_COMMANDS_BENCH_PROFILE_H

#include "cli/commands/ring.h"
#include "cli/job/session.h"
#include "util/text.h"

/* The mean step between two readings of a trainer's split. */
rondo_time_split split_mean(const rondo_time_split *before, const rondo_time_split *after);

double split_seconds(const rondo_time_split *split);
json_t *split_to_json(const rondo_time_split *mean);

/* Such as "compute 93.1%, communication 2.0%, ...". */
struct short_text format_split(const rondo_time_split *split);

/* What --profile measures beside the trainer's own profile. */
struct machine_limits {
    double peak_gflops;
    /* Of the all-reduce; 0 on one rank. The bus bandwidth bears the latency, unlike the link's. */
    double bus_gb_per_second;
    struct link link;
};

/* Collective, after the profiled steps. */
rondo_status measure_limits(const struct session *session, struct machine_limits *limits);

void print_layer_table(const rondo_trainer *trainer, const struct machine_limits *limits);

/* Adds "peak_gflops", "layers", "buckets" and, on several ranks, "link". */
rondo_status add_profile_to_json(const rondo_trainer *trainer, const struct machine_limits *limits,
                                 json_t *result);

#endif
