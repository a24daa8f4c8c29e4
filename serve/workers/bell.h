/* Lets one rank sleep until another has sent it a message. MPI cannot: its waits spin. A bell is a
 * datagram socket with a random abstract name, so it can be rung only from its own host. */
#ifndef SERVE_WORKERS_BELL_H
#define SERVE_WORKERS_BELL_H

#include <stdbool.h>
#include <stdint.h>

struct bell {
    int socket; /* readable once rung; -1 if there can be no bell here */
    uint64_t name;
};

struct bell bell_open(void);
void bell_close(struct bell bell);

/* Whether the bell of that name is within reach. */
bool bell_ring(struct bell mine, uint64_t name);

/* Whether it has rung since the last call. */
bool bell_heard(struct bell bell);

#endif
