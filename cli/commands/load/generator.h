/* Open-loop load: requests fall due as a Poisson process, whatever becomes of the earlier ones.
 * Each one's latency counts from when it was due, so a server that holds the generator up cannot
 * hide the delay. */
#ifndef CLI_COMMANDS_LOAD_GENERATOR_H
#define CLI_COMMANDS_LOAD_GENERATOR_H

#include "cli/commands/load/histogram.h"
#include "cli/commands/load/target.h"
#include "util/text.h"

/* Every request ends in exactly one of the five outcomes. */
struct load_result {
    double rate;
    int64_t requests;
    struct histogram answered, unavailable; /* the latencies of status 200 and of 503 */
    int64_t other_status;
    int64_t broken;     /* the connection failed, or the reply was not HTTP */
    int64_t unanswered; /* --timeout after the last was due */
    struct short_text first_fault;

    double seconds;        /* --seconds, or until the last reply if that came later */
    struct histogram lags; /* from when a request was due until its sending began */
    bool ran_out;          /* of connections, so that requests waited in the generator */
};

/* Offers `rate` requests a second for --seconds, and waits for the replies. */
rondo_status generate_load(const struct settings *settings, const struct target *target,
                           double rate, struct load_result *result);

#endif
