/* A blocking HTTP client for a server on loopback, which can also misbehave. */
#ifndef TESTS_SERVE_CLIENT_H
#define TESTS_SERVE_CLIENT_H

#include "tests/cli/shell.h"

/* Returns -1 if nothing listens there. */
int client_connect(int port);

/* Returns false if the server no longer takes it. */
bool client_send(int socket, const void *bytes, size_t count);

/* A request's line and headers. `headers` is empty, or ends in "\r\n". */
void client_begin(int socket, const char *method, const char *path, const char *headers,
                  int64_t length);
void client_post(int socket, const char *path, const char *headers, const void *body, size_t bytes);

/* Valid until the next. */
struct response {
    int status; /* 0: the connection ended first */
    char head[2048], body[1 << 18];
    size_t bytes, json_bytes;
    json_t *json; /* NULL if it is none */
};

const struct response *client_receive(int socket);

/* Whether anything arrives, the end included, within so many milliseconds. */
bool client_hears(int socket, int milliseconds);

/* Resets the connection, as the death of a client's machine would. */
void client_drop(int socket);

/* The response has this status and the protocol's form for errors, and its message has `part`. */
void check_error(const struct response *response, int status, const char *part);

#endif
