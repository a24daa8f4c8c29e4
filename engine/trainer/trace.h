/* A timeline of all ranks, in the JSON form of Chrome's traces that Perfetto reads. A rank is a
 * process there, and each track one of its threads. */
#ifndef ENGINE_TRAINER_TRACE_H
#define ENGINE_TRAINER_TRACE_H

#include "engine/context/context.h"

#include <jansson.h>
#include <stdio.h>

enum track { TRACK_STEPS, TRACK_LAYERS, TRACK_BUCKETS, TRACK_LOADER, TRACK_COUNT };

struct trace {
    const rondo_context *context;
    char *path;
    FILE *events; /* this rank's, in memory */
    char *text;
    size_t length;
    int64_t reached[TRACK_COUNT]; /* microseconds */
};

struct trace_span {
    enum track track;
    const char *name, *category;
    double begin, end; /* seconds since a moment that all ranks share */
    json_t *details;   /* an object, which is taken; may be NULL */
};

/* Local. The trace must not move. Close it also after a failure. */
rondo_status trace_open(const rondo_context *context, const char *path, struct trace *trace);

/* A track's spans come in order, and none is shown as starting before the previous one ends. */
rondo_status trace_add(struct trace *trace, struct trace_span span);

/* Collective. Replaces the file with all spans so far. */
rondo_status trace_write(struct trace *trace);

void trace_close(struct trace *trace);

#endif
