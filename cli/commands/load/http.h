/* As much of an HTTP/1.1 client as a load generator needs: it sends prepared bytes over a kept
 * connection, never blocks, and costs little more than its system calls. A reply must have a
 * Content-Length. */
#ifndef CLI_COMMANDS_LOAD_HTTP_H
#define CLI_COMMANDS_LOAD_HTTP_H

#include "util/status.h"

#include <sys/socket.h>

enum { HTTP_OK = 200, HTTP_UNAVAILABLE = 503 };

struct http_server {
    char authority[272]; /* HOST:PORT */
    char prefix[256];    /* of every path; "" or "/like/this" */
    struct sockaddr_storage address;
    socklen_t address_bytes;
};

/* Takes [http://]HOST[:PORT][/PREFIX], and keeps the first of the host's addresses that accepts a
 * connection within `timeout` seconds. */
rondo_status http_find_server(const char *url, double timeout, struct http_server *server);

/* A whole request, with its headers. Release `bytes` with free. */
struct http_request {
    char *bytes;
    size_t count;
};

/* Starts zeroed. */
struct http_connection {
    bool open;
    int socket;
    size_t sent;
    char *reply; /* what has arrived, and a NUL */
    size_t received, capacity;
    /* Known once the reply's headers are whole. */
    int status;
    size_t body_begin, body_bytes;
    bool closes;
};

rondo_status http_connect(const struct http_server *server, struct http_connection *connection);

/* Sends what the socket takes. A failure shows in http_receive, since a server may answer and hang
 * up before it has read all of a request. */
void http_send(struct http_connection *connection, const struct http_request *request);

/* Reads all that has arrived. */
rondo_status http_receive(struct http_connection *connection, bool *whole);

/* After a whole reply: readies the connection for the next request, or else closes it. */
void http_reuse(struct http_connection *connection, const struct http_request *request);

/* Leaves it zeroed. */
void http_close(struct http_connection *connection);

/* One request on a new connection, waiting at most `timeout` seconds. Close it also after a
 * failure. */
rondo_status http_exchange(const struct http_server *server, const struct http_request *request,
                           double timeout, struct http_connection *connection);

#endif
