/* The inference server: all that the command sees of this folder. docs/reference/server.md is its
 * manual. */
#ifndef SERVE_SERVE_H
#define SERVE_SERVE_H

#include <rondo/predict.h>

enum dispatch { DISPATCH_FINISH_TIME, DISPATCH_ROUND_ROBIN };

/* Each is the flag of the same name. Times are in seconds, and sizes in bytes. */
struct serve_options {
    const char *name, *host;
    int port;
    int64_t max_batch; /* 0: this worker's knee */
    double max_wait;   /* negative: from this worker's knee, and only where waiting pays */
    enum dispatch dispatch;
    int64_t max_queue; /* requests of one priority; 0: enough to keep the workers busy */
    double queue_timeout, idle_timeout;
    int max_connections;
    int64_t max_body, max_memory;
};

#define SERVE_OPTIONS_INIT                                                                       \
    {                                                                                            \
        .name = "model", .host = "127.0.0.1", .port = 8000, .max_wait = -1, .queue_timeout = 30, \
        .idle_timeout = 30, .max_connections = 2048, .max_body = 64 << 20, .max_memory = 1 << 30 \
    }

/* What a worker measured of itself, and chose. */
struct worker_profile {
    int64_t max_batch;
    double max_wait;
    bool always_waits;
    double *seconds; /* [max_batch + 1]: for a batch of each size, never falling */
};

struct serve_summary {
    const char *url;
    int port, workers;
    const struct worker_profile *profiles; /* by rank */
};

/* Called on rank 0 only. */
struct serve_hooks {
    rondo_status (*ready)(const struct serve_summary *summary, const void *user);
    const char *(*stop_reason)(void); /* NULL until the server should stop */
    const void *user;
};

/* Fails if this build has no server. */
rondo_status serve_check_available(void);

/* Collective over the group, which holds every rank of the job. Returns once the server has been
 * asked to stop and has answered what it had accepted. */
rondo_status serve_run(rondo_model *model, rondo_group *group, const struct serve_options *options,
                       const struct serve_hooks *hooks);

#endif
