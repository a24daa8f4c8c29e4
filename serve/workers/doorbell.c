#include "serve/workers/doorbell.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_un address_of(uint64_t name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "rondo-bell-%016" PRIx64, name);
    return address;
}

struct doorbell doorbell_open(void)
{
    struct doorbell doorbell = {.socket =
                                    socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (doorbell.socket >= 0 &&
        getrandom(&doorbell.name, sizeof doorbell.name, 0) == sizeof doorbell.name) {
        const struct sockaddr_un address = address_of(doorbell.name);
        if (bind(doorbell.socket, (const struct sockaddr *)&address, sizeof address) == 0)
            return doorbell;
    }
    doorbell_close(doorbell);
    return (struct doorbell){.socket = -1};
}

void doorbell_close(struct doorbell doorbell)
{
    if (doorbell.socket >= 0)
        close(doorbell.socket);
}

bool doorbell_ring(struct doorbell mine, uint64_t name)
{
    const struct sockaddr_un address = address_of(name);
    /* A doorbell that can take no more has been rung already. */
    return sendto(mine.socket, "", 1, MSG_NOSIGNAL, (const struct sockaddr *)&address,
                  sizeof address) == 1 ||
           errno == EAGAIN;
}

bool doorbell_heard(struct doorbell doorbell)
{
    bool heard = false;
    for (char ring; recv(doorbell.socket, &ring, 1, 0) >= 0;)
        heard = true;
    return heard;
}
