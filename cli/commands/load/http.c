#include "cli/commands/load/http.h"

#include "cli/output/console.h"
#include "util/clock.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 2048, MOST_HEADER_BYTES = 1 << 16, MOST_BODY_BYTES = 1 << 28 };

#define BROKEN(...) FAIL(RONDO_ERROR_IO, __VA_ARGS__)

rondo_status http_connect(const struct http_server *server, struct http_connection *connection)
{
    const int descriptor =
        socket(server->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return BROKEN("%s", strerror(errno));
    *connection = (struct http_connection){.open = true, .socket = descriptor};
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(descriptor, (const struct sockaddr *)&server->address, server->address_bytes) < 0 &&
        errno != EINPROGRESS)
        return BROKEN("%s", strerror(errno));
    return RONDO_OK;
}

void http_send(struct http_connection *connection, const struct http_request *request)
{
    while (connection->sent < request->count) {
        const ssize_t sent = send(connection->socket, request->bytes + connection->sent,
                                  request->count - connection->sent, MSG_NOSIGNAL);
        if (sent < 0)
            return;
        connection->sent += (size_t)sent;
    }
}

/* `name` has the line break before it and the colon after it. */
static const char *header_value(const char *headers, const char *name)
{
    const char *line = strcasestr(headers, name);
    return line ? line + strlen(name) + strspn(line + strlen(name), " \t") : NULL;
}

static rondo_status read_headers(struct http_connection *connection)
{
    char *headers = connection->reply, *end = strstr(headers, "\r\n\r\n");
    static const char version[] = "HTTP/1.";
    const size_t known = strlen(version), status_at = known + 2;
    if (strncmp(headers, version, connection->received < known ? connection->received : known) != 0)
        return BROKEN("the reply is not HTTP/1.1");
    if (!end)
        return connection->received < MOST_HEADER_BYTES ? RONDO_OK
                                                        : BROKEN("the reply's headers never end");
    *end = '\0';
    const char *length = header_value(headers, "\r\nContent-Length:");
    const char *persistence = header_value(headers, "\r\nConnection:");
    const long status = strlen(headers) > status_at ? strtol(headers + status_at, NULL, 10) : 0;
    if (status < 100 || status > 999)
        return BROKEN("the reply has no status");
    if (!length)
        return BROKEN("a reply of status %ld has no Content-Length; if it came through a proxy, "
                      "give the server's own address",
                      status);
    connection->body_bytes = strtoull(length, NULL, 10);
    if (connection->body_bytes > MOST_BODY_BYTES)
        return BROKEN("the reply is larger than %d MiB", MOST_BODY_BYTES >> 20);
    connection->status = (int)status;
    connection->body_begin = (size_t)(end - headers) + strlen("\r\n\r\n");
    connection->closes =
        persistence ? strncasecmp(persistence, "close", 5) == 0 : headers[known] == '0';
    return RONDO_OK;
}

static rondo_status make_room(struct http_connection *connection)
{
    if (connection->received + 1 < connection->capacity)
        return RONDO_OK;
    const size_t capacity = connection->capacity ? 2 * connection->capacity : FIRST_CAPACITY;
    char *reply = realloc(connection->reply, capacity);
    if (!reply)
        return OUT_OF_MEMORY();
    connection->reply = reply;
    connection->capacity = capacity;
    return RONDO_OK;
}

rondo_status http_receive(struct http_connection *connection, bool *whole)
{
    for (*whole = false; !*whole;) {
        TRY(make_room(connection));
        const ssize_t count = recv(connection->socket, connection->reply + connection->received,
                                   connection->capacity - connection->received - 1, 0);
        if (count < 0 && errno == EAGAIN)
            return RONDO_OK;
        if (count <= 0)
            return BROKEN("%s", count < 0 ? strerror(errno) : "the connection was closed");
        connection->received += (size_t)count;
        connection->reply[connection->received] = '\0';
        if (!connection->status)
            TRY(read_headers(connection));
        *whole = connection->status &&
                 connection->received >= connection->body_begin + connection->body_bytes;
    }
    return RONDO_OK;
}

void http_reuse(struct http_connection *connection, const struct http_request *request)
{
    if (connection->closes || connection->sent < request->count)
        http_close(connection);
    connection->sent = connection->received = 0;
    connection->status = 0;
}

void http_close(struct http_connection *connection)
{
    if (connection->open)
        close(connection->socket);
    free(connection->reply);
    *connection = (struct http_connection){0};
}

static rondo_status wait_for(const struct http_connection *connection, short events, double end)
{
    const double left = end - clock_seconds();
    struct pollfd watched = {.fd = connection->socket, .events = events};
    if (left <= 0 || poll(&watched, 1, (int)ceil(1000 * left)) == 0)
        return BROKEN("no reply within --timeout");
    return RONDO_OK;
}

rondo_status http_exchange(const struct http_server *server, const struct http_request *request,
                           double timeout, struct http_connection *connection)
{
    const double end = clock_seconds() + timeout;
    TRY(http_connect(server, connection));
    for (bool whole = false; !whole;) {
        TRY(wait_for(connection, connection->sent < request->count ? POLLIN | POLLOUT : POLLIN,
                     end));
        http_send(connection, request);
        TRY(http_receive(connection, &whole));
    }
    return RONDO_OK;
}

static rondo_status try_connect(const struct http_server *server, double timeout,
                                struct http_connection *connection)
{
    TRY(http_connect(server, connection));
    TRY(wait_for(connection, POLLOUT, clock_seconds() + timeout));
    int error = 0;
    getsockopt(connection->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error ? BROKEN("%s", strerror(error)) : RONDO_OK;
}

static rondo_status choose_address(const char *host, const char *port, double timeout,
                                   struct http_server *server)
{
    struct addrinfo *addresses = NULL;
    const int error =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (error)
        return REFUSE("--url: cannot find the host '%s': %s", host, gai_strerror(error));
    rondo_status status = RONDO_ERROR_IO;
    for (const struct addrinfo *each = addresses; each && status != RONDO_OK;
         each = each->ai_next) {
        memcpy(&server->address, each->ai_addr, each->ai_addrlen);
        server->address_bytes = each->ai_addrlen;
        struct http_connection connection = {0};
        status = try_connect(server, timeout, &connection);
        http_close(&connection);
    }
    freeaddrinfo(addresses);
    if (status == RONDO_OK)
        return RONDO_OK;
    return REFUSE("--url: cannot connect to %s: %s; start 'rondo serve', and give the address that "
                  "it prints",
                  server->authority, rondo_error_message());
}

static bool is_port(const char *text)
{
    const long port = strtol(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && port >= 1 && port <= UINT16_MAX;
}

/* Whether it can stand in a request as it is. */
static bool is_plain(const char *text)
{
    while (*text > ' ' && *text <= '~' && !strchr("?#@", *text))
        text++;
    return *text == '\0';
}

rondo_status http_find_server(const char *url, double timeout, struct http_server *server)
{
    static const char scheme[] = "http://";
    const char *rest = strncasecmp(url, scheme, strlen(scheme)) == 0 ? url + strlen(scheme) : url;
    if (strstr(rest, "://"))
        return REFUSE("--url '%.200s': only http:// is spoken; give the server's own address", url);
    const size_t length = strcspn(rest, "/");
    size_t prefix = strlen(rest + length);
    while (prefix > 0 && rest[length + prefix - 1] == '/')
        prefix--;
    snprintf(server->authority, sizeof server->authority, "%.*s", (int)length, rest);
    snprintf(server->prefix, sizeof server->prefix, "%.*s", (int)prefix, rest + length);

    char text[sizeof server->authority];
    memcpy(text, server->authority, sizeof text);
    const bool bracketed = text[0] == '[' && strchr(text, ']'); /* an IPv6 address */
    char *host = text + bracketed, *end = host + strcspn(host, bracketed ? "]" : ":");
    const char *after = end + bracketed, *port = *after == ':' ? after + 1 : *after ? "" : "80";
    *end = '\0';
    if (!*host || !is_port(port) || !is_plain(rest) || length >= sizeof server->authority ||
        prefix >= sizeof server->prefix)
        return REFUSE("--url '%.200s': expected an address such as http://127.0.0.1:8000", url);
    return choose_address(host, port, timeout, server);
}
