/* A scripted inference server on loopback, with a thread for each connection. A test starts at most
 * one, which lasts as long as the test's process. */
#ifndef TESTS_DEPLOY_MOCK_SERVER_H
#define TESTS_DEPLOY_MOCK_SERVER_H

#include <stdatomic.h>
#include <stddef.h>

struct mock_server {
    const char *metadata; /* the body for every GET */
    /* Writes the reply to POST number `index`, from 0, or none. */
    void (*reply)(int socket, int index);

    int port;
    atomic_int posts, connections;
    char first_post[4096]; /* its start */
    size_t first_body_bytes;
};

void mock_start(struct mock_server *server);

/* `headers` are whole lines, or "". */
void mock_reply(int socket, int status, const char *headers, const char *body);

#endif
