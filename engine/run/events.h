/* TensorBoard's event files, which repeat the records of metrics.jsonl. Each job that logs a record
 * adds a file to the run folder. */
#ifndef ENGINE_RUN_EVENTS_H
#define ENGINE_RUN_EVENTS_H

#include "util/status.h"

#include <jansson.h>
#include <stdio.h>

/* Starts zeroed. */
struct events {
    char *path;
    int64_t first_step; /* of this job */
    FILE *file;         /* NULL until the first record */
};

/* Removes what earlier jobs logged after `step`. Close it also after a failure. */
rondo_status events_open(struct events *events, const char *folder, int64_t step);

/* Logs each real number of a record as a scalar. Does nothing unless the events are open. */
rondo_status events_add(struct events *events, json_t *record);

void events_close(struct events *events);

#endif
