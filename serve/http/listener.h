/* The listening socket, and the last moments of connections that are turned away. */
#ifndef SERVE_HTTP_LISTENER_H
#define SERVE_HTTP_LISTENER_H

#include "serve/base.h"
#include "serve/http/reply.h"

#include <netinet/in.h>

enum { MOST_LINGERING = 128 };

struct listener {
    int socket; /* -1 once it has stopped */
    int events; /* an epoll descriptor: readable when there is something to accept or discard */
    int port;
    bool is_loopback;
    char url[128];
    /* Closing a socket with unread input resets it, and a client that is still sending would lose
     * the refusal. So for a while its input is thrown away. */
    struct lingering {
        int socket; /* -1: none */
        double until;
    } lingering[MOST_LINGERING];
    int next_lingering;
};

/* Close it also after a failure. */
rondo_status listener_open(struct listener *listener, const char *host, int port);
void listener_stop(struct listener *listener);
void listener_close(struct listener *listener);

/* Calls `admit` with each new connection's socket, and serves those that linger. */
void listener_run(struct listener *listener,
                  void (*admit)(void *user, int socket, const struct sockaddr *peer,
                                socklen_t peer_bytes),
                  void *user);

/* Ends the lingering that has gone on long enough. */
void listener_sweep(struct listener *listener, double now);

/* Writes an error straight to a connection, and shuts its sending side. */
void socket_refuse(int socket, enum http_status status, const char *message);

/* The same, for a client that may still be sending. The caller closes its own descriptor. */
void listener_refuse(struct listener *listener, int socket, enum http_status status,
                     const char *message);

#endif
