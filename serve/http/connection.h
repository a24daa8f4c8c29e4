/* What the files behind http.h share. */
#ifndef SERVE_HTTP_CONNECTION_H
#define SERVE_HTTP_CONNECTION_H

#include "serve/http/http.h"

#include <microhttpd.h>
#include <sys/queue.h>

enum phase {
    PHASE_IDLE,      /* until a request's headers are whole */
    PHASE_RECEIVING, /* its body */
    PHASE_HANDLING,
    PHASE_SENDING,
    PHASE_REFUSED, /* the error is written, and libmicrohttpd has yet to let go */
};

struct connection {
    struct exchange exchange; /* first, so that each leads to the other */
    LIST_ENTRY(connection) link;
    struct http *http;
    struct MHD_Connection *handle;
    int socket;

    enum phase phase;
    double since, heard_at; /* the phase's start, and the latest part of the body */
    int64_t declared_bytes; /* of the body; -1: it comes in chunks */
    int64_t body_capacity;
    int64_t reserved_bytes;
    bool suspended;
    struct reply reply; /* its text is NULL once libmicrohttpd has it */
};

struct http {
    const struct serve_options *options;
    struct listener *listener;
    struct http_handler handler;
    struct MHD_Daemon *daemon;
    LIST_HEAD(, connection) connections;
    int max_connections;
    struct http_counts counts;
    bool resumed; /* a connection, since libmicrohttpd last ran */
    bool draining;
    double drain_deadline, next_sweep;
};

/* libmicrohttpd's callbacks for a request. */
enum MHD_Result exchange_proceed(void *user, struct MHD_Connection *handle, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *data_bytes, void **state);
void exchange_end(void *user, struct MHD_Connection *handle, void **state,
                  enum MHD_RequestTerminationCode why);

/* Enforces the limits on time, and notices a client that has left. */
void exchange_sweep(struct connection *connection, double now);

#endif
