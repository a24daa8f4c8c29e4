/* The body of a reply, written as a stream. Any thread may write one. */
#ifndef SERVE_HTTP_REPLY_H
#define SERVE_HTTP_REPLY_H

#include <stdio.h>

#include <rondo/base.h>

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_SLOW = 408,
    HTTP_TOO_LARGE = 413,
    HTTP_WRONG_ENCODING = 415,
    HTTP_UNAVAILABLE = 503,
};

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

struct reply {
    enum http_status status;
    const char *type;   /* a constant; JSON unless changed */
    const char *allow;  /* a constant, for the header of that name; may be NULL */
    int64_t json_bytes; /* where binary tensors follow the JSON; else 0 */
    FILE *out;
    char *text; /* from malloc, once it is closed; NULL if memory ran out */
    size_t bytes;
};

/* If this returns true, write to `out` and close the reply. It must not move meanwhile. */
bool reply_open(struct reply *reply, enum http_status status);
void reply_close(struct reply *reply);

/* A whole reply, in the protocol's form for errors. */
void reply_error(struct reply *reply, enum http_status status, const char *message);

/* In quotes. Where the text is not UTF-8, each byte beyond ASCII becomes '?'. */
void write_json_string(FILE *out, const char *text);

#endif
