/* HTTP, over libmicrohttpd, within the limits on connections, bodies, memory and time. It all runs
 * on the main thread, which never waits for a client. */
#ifndef SERVE_HTTP_HTTP_H
#define SERVE_HTTP_HTTP_H

#include "serve/http/listener.h"
#include "serve/serve.h"

struct http;

/* A request whose body has arrived. It lasts until it is given a reply. */
struct exchange {
    const char *method, *path;
    char *body; /* followed by a NUL */
    int64_t body_bytes;
    void *subject; /* the handler's own */
};

struct http_handler {
    void (*handle)(void *user, struct exchange *exchange); /* replies, at once or later */
    void (*client_left)(struct exchange *exchange);        /* which still needs a reply */
    void *user;
};

enum { HTTP_STATUSES = 600 };

struct http_counts {
    int64_t connections, exchanges, memory_bytes; /* at present */
    int64_t replies[HTTP_STATUSES];               /* so far, by status */
};

/* The listener and the options must outlive it. Stop it also after a failure. */
rondo_status http_start(struct listener *listener, const struct serve_options *options,
                        struct http_handler handler, struct http **result);

/* Only when no exchange is left. Takes NULL. */
void http_stop(struct http *http);

/* Call http_run when this or the listener's descriptor is readable, or by that time. */
int http_descriptor(const struct http *http);
double http_next_run(const struct http *http, double now);
void http_run(struct http *http);

/* Takes no more connections or requests, and gives slow clients a few more seconds. */
void http_drain(struct http *http);

const struct http_counts *http_counts(const struct http *http);

/* NULL if there is none. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_argument(const struct exchange *exchange, const char *name);

/* Counts so many more bytes against --max-memory, until the reply. Returns HTTP_OK, or the status
 * of a refusal and leaves a message. */
enum http_status exchange_reserve(struct exchange *exchange, int64_t bytes);

void exchange_drop_body(struct exchange *exchange);

/* Takes the reply's text. */
void exchange_reply(struct exchange *exchange, struct reply *reply);
void exchange_fail(struct exchange *exchange, enum http_status status, const char *format, ...)
    RONDO_PRINTF(3);

#endif
