#include "serve/http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { AT_A_TIME = 64 }; /* connections accepted, or events served, before other work has a turn */
enum { LISTENING = -1 }; /* an event's data, which is otherwise an index of `lingering` */
enum { DISCARD_BYTES = 1 << 24 };
static const double lingering_seconds = 5;

static bool watch(const struct listener *listener, int socket, int data)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = data};
    return epoll_ctl(listener->events, EPOLL_CTL_ADD, socket, &event) == 0;
}

/* Returns -1 and leaves errno if it cannot. */
static int listen_at(const struct addrinfo *address)
{
    const int result = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int on = 1;
    if (result < 0)
        return -1;
    if (setsockopt(result, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        bind(result, address->ai_addr, address->ai_addrlen) == 0 && listen(result, SOMAXCONN) == 0)
        return result;
    const int error = errno;
    close(result);
    errno = error;
    return -1;
}

static rondo_status learn_address(struct listener *listener)
{
    struct sockaddr_storage address = {0};
    socklen_t bytes = sizeof address;
    char host[96], port[8];
    if (getsockname(listener->socket, (struct sockaddr *)&address, &bytes) != 0 ||
        getnameinfo((struct sockaddr *)&address, bytes, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return FAIL(RONDO_ERROR_IO, "cannot learn the server's address: %s", strerror(errno));
    snprintf(listener->url, sizeof listener->url,
             address.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    listener->port = (int)strtol(port, NULL, 10);
    listener->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return RONDO_OK;
}

rondo_status listener_open(struct listener *listener, const char *host, int port)
{
    *listener = (struct listener){.socket = -1, .events = epoll_create1(EPOLL_CLOEXEC)};
    for (int i = 0; i < MOST_LINGERING; i++)
        listener->lingering[i].socket = -1;
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *addresses = NULL;
    const int unknown =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (unknown)
        return REFUSE("--host %s: %s; give an address of this machine, such as 127.0.0.1", host,
                      gai_strerror(unknown));
    int error = 0;
    for (const struct addrinfo *address = addresses;
         address && listener->socket < 0 && error != EADDRINUSE; address = address->ai_next) {
        listener->socket = listen_at(address);
        error = errno;
    }
    freeaddrinfo(addresses);
    if (listener->socket < 0)
        return REFUSE("cannot listen on --host %s --port %d: %s; %s", host, port, strerror(error),
                      error == EADDRNOTAVAIL ? "give an address of this machine"
                                             : "choose another port, or 0 for any free one");
    if (!watch(listener, listener->socket, LISTENING))
        return FAIL(RONDO_ERROR_IO, "cannot wait for connections: %s", strerror(errno));
    return learn_address(listener);
}

/* Another descriptor may keep the socket open, and then closing alone would not end the watch. */
static void forget(const struct listener *listener, int *socket)
{
    if (*socket < 0)
        return;
    epoll_ctl(listener->events, EPOLL_CTL_DEL, *socket, NULL);
    close(*socket);
    *socket = -1;
}

void listener_stop(struct listener *listener)
{
    forget(listener, &listener->socket);
}

void listener_sweep(struct listener *listener, double now)
{
    for (int i = 0; i < MOST_LINGERING; i++) {
        if (listener->lingering[i].until < now)
            forget(listener, &listener->lingering[i].socket);
    }
}

void listener_close(struct listener *listener)
{
    listener_stop(listener);
    listener_sweep(listener, INFINITY);
    if (listener->events >= 0)
        close(listener->events);
}

static void discard_input(const struct listener *listener, int *socket)
{
    const ssize_t bytes = recv(*socket, NULL, DISCARD_BYTES, MSG_TRUNC | MSG_DONTWAIT);
    if (bytes == 0 || (bytes < 0 && errno != EAGAIN))
        forget(listener, socket);
}

void listener_run(struct listener *listener,
                  void (*admit)(void *user, int socket, const struct sockaddr *peer,
                                socklen_t peer_bytes),
                  void *user)
{
    struct epoll_event events[AT_A_TIME];
    const int count = epoll_wait(listener->events, events, AT_A_TIME, 0);
    int may_accept = 0;
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == LISTENING)
            may_accept = AT_A_TIME;
        else
            discard_input(listener, &listener->lingering[events[i].data.fd].socket);
    }
    for (; may_accept > 0; may_accept--) {
        struct sockaddr_storage peer;
        socklen_t bytes = sizeof peer;
        const int socket = accept4(listener->socket, (struct sockaddr *)&peer, &bytes,
                                   SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0)
            break;
        admit(user, socket, (struct sockaddr *)&peer, bytes);
    }
}

void socket_refuse(int socket, enum http_status status, const char *message)
{
    struct reply reply;
    reply_error(&reply, status, message);
    char *text = NULL;
    const int bytes = !reply.text ? -1
                                  : asprintf(&text,
                                             "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: "
                                             "%s\r\nContent-Length: %zu\r\n\r\n%s",
                                             status, MHD_get_reason_phrase_for(status), reply.type,
                                             reply.bytes, reply.text);
    if (bytes > 0) {
        send(socket, text, (size_t)bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
        free(text);
    }
    free(reply.text);
    shutdown(socket, SHUT_WR);
}

void listener_refuse(struct listener *listener, int socket, enum http_status status,
                     const char *message)
{
    socket_refuse(socket, status, message);
    const int index = listener->next_lingering;
    listener->next_lingering = (index + 1) % MOST_LINGERING;
    struct lingering *lingering = &listener->lingering[index];
    forget(listener, &lingering->socket);
    lingering->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    lingering->until = clock_seconds() + lingering_seconds;
    if (!watch(listener, lingering->socket, index))
        forget(listener, &lingering->socket);
}
