#include "tests/serve/client.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

int client_connect(int port)
{
    const int result = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    const struct timeval patience = {.tv_sec = 120};
    setsockopt(result, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(result, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (connect(result, (const struct sockaddr *)&address, sizeof address) == 0)
        return result;
    close(result);
    return -1;
}

bool client_send(int socket, const void *bytes, size_t count)
{
    return send(socket, bytes, count, MSG_NOSIGNAL) == (ssize_t)count;
}

void client_begin(int socket, const char *method, const char *path, const char *headers,
                  int64_t length)
{
    char head[1024], length_header[64] = "";
    if (length >= 0)
        snprintf(length_header, sizeof length_header, "Content-Length: %" PRId64 "\r\n", length);
    snprintf(head, sizeof head, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s%s\r\n", method, path,
             headers, length_header);
    ck_assert(client_send(socket, head, strlen(head)));
}

void client_post(int socket, const char *path, const char *headers, const void *body, size_t bytes)
{
    client_begin(socket, "POST", path, headers, (int64_t)bytes);
    ck_assert(client_send(socket, body, bytes));
}

static size_t header_number(const char *head, const char *name, size_t otherwise)
{
    const char *found = strcasestr(head, name);
    return found ? strtoul(found + strlen(name), NULL, 10) : otherwise;
}

const struct response *client_receive(int socket)
{
    static struct response response;
    json_decref(response.json);
    memset(response.head, 0, sizeof response.head);
    response.json = NULL;
    response.status = 0;
    for (size_t length = 0; !strstr(response.head, "\r\n\r\n"); length++) {
        const ssize_t got =
            length + 1 < sizeof response.head ? recv(socket, response.head + length, 1, 0) : 0;
        if (got < 0)
            ck_assert_msg(errno != EAGAIN, "the server left a request hanging");
        if (got <= 0)
            return &response;
    }
    response.status = (int)header_number(response.head, "HTTP/1.1 ", 0);
    response.bytes = header_number(response.head, "\nContent-Length:", 0);
    response.json_bytes =
        header_number(response.head, "\nInference-Header-Content-Length:", response.bytes);
    ck_assert(response.bytes < sizeof response.body && response.json_bytes <= response.bytes);
    if (response.bytes > 0)
        ck_assert_int_eq(recv(socket, response.body, response.bytes, MSG_WAITALL), response.bytes);
    response.body[response.bytes] = '\0';
    response.json = json_loadb(response.body, response.json_bytes, 0, NULL);
    return &response;
}

bool client_hears(int socket, int milliseconds)
{
    return poll(&(struct pollfd){socket, POLLIN, 0}, 1, milliseconds) > 0;
}

void client_drop(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(socket);
}

void check_error(const struct response *response, int status, const char *part)
{
    ck_assert_msg(response->status == status, "expected %d and \"%s\", but got: %s%.500s", status,
                  part, response->head, response->body);
    ck_contains(string_at(response->json, "error"), part);
}
