/* Lets one rank sleep until another has sent it a message. MPI cannot: its waits spin. A doorbell
 * is a datagram socket with a random abstract name, so it can be rung only from its own host. */
#ifndef SERVE_WORKERS_DOORBELL_H
#define SERVE_WORKERS_DOORBELL_H

#include <stdbool.h>
#include <stdint.h>

struct doorbell {
    int socket; /* readable once rung; -1 if there can be no doorbell here */
    uint64_t name;
};

struct doorbell doorbell_open(void);
void doorbell_close(struct doorbell doorbell);

/* Whether the doorbell of that name is within reach. */
bool doorbell_ring(struct doorbell mine, uint64_t name);

/* Whether it has rung since the last call. */
bool doorbell_heard(struct doorbell doorbell);

#endif
