#include "tests/deploy/mock_server.h"

#include "tests/support/test.h"

#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct mock_server *mock;
static int listener;

void mock_reply(int socket, int status, const char *headers, const char *body)
{
    dprintf(socket, "HTTP/1.1 %d Words\r\n%scontent-length:  %zu\r\n\r\n%s", status, headers,
            strlen(body), body);
}

static bool answer(FILE *in)
{
    char text[sizeof mock->first_post] = "";
    size_t used = 0, body_bytes = 0;
    for (const char *line = ""; strcmp(line, "\r\n") != 0; used += strlen(line)) {
        line = fgets(text + used, (int)(sizeof text - used), in);
        if (!line)
            return false;
        if (strncmp(line, "Content-Length:", 15) == 0)
            body_bytes = strtoul(line + 15, NULL, 10);
    }
    for (size_t i = 0; i < body_bytes; i++) {
        const int byte = getc_unlocked(in);
        if (used + 1 < sizeof text)
            text[used++] = (char)byte;
    }
    if (text[0] == 'G') {
        mock_reply(fileno(in), 200, "", mock->metadata);
        return true;
    }
    const int index = mock->posts++;
    if (index == 0) {
        memcpy(mock->first_post, text, sizeof text);
        mock->first_body_bytes = body_bytes;
    }
    mock->reply(fileno(in), index);
    return true;
}

static void *converse(void *in)
{
    while (answer(in))
        continue;
    fclose(in);
    return NULL;
}

static void *accept_all(void *unused)
{
    for (int socket = 0; (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        mock->connections++;
        pthread_t thread;
        if (pthread_create(&thread, NULL, converse, fdopen(socket, "r")) == 0)
            pthread_detach(thread);
    }
    return NULL;
}

void mock_start(struct mock_server *server)
{
    mock = server;
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t bytes = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, bytes), 0);
    ck_assert_int_eq(listen(listener, SOMAXCONN), 0);
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &bytes), 0);
    server->port = ntohs(address.sin_port);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, accept_all, NULL), 0);
    pthread_detach(thread);
}
