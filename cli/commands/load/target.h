/* A served model, and the one inference request that is sent to it over and over. */
#ifndef CLI_COMMANDS_LOAD_TARGET_H
#define CLI_COMMANDS_LOAD_TARGET_H

#include "cli/commands/load/http.h"
#include "cli/options/settings.h"

struct target {
    struct http_server server;
    struct http_request request; /* random images, as a binary tensor */
    int64_t images;              /* in it */
    double seconds_alone;        /* of one request with no others, on a new connection */
};

/* Reads the model's metadata, makes the request and tries it. Close it also after a failure. */
rondo_status target_open(const struct settings *settings, struct target *target);
void target_close(struct target *target);

#endif
