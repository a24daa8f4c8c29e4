/* What a measurement ran on, for its JSON result. */
#ifndef CLI_COMMANDS_BENCH_MACHINE_H
#define CLI_COMMANDS_BENCH_MACHINE_H

#include "cli/job/session.h"

/* Adds "hosts", "oversubscribed", "hardware" and "software" for the session's context. Whatever
 * cannot be told is left out. */
void add_machine_to_json(const struct session *session, json_t *result);

/* The most memory that this process has had resident. getrusage would count its parent's too. */
int64_t peak_resident_bytes(void);

#endif
