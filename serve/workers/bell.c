#include "serve/workers/bell.h"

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

struct bell bell_open(void)
{
    struct bell bell = {.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (bell.socket >= 0 && getrandom(&bell.name, sizeof bell.name, 0) == sizeof bell.name) {
        const struct sockaddr_un address = address_of(bell.name);
        if (bind(bell.socket, (const struct sockaddr *)&address, sizeof address) == 0)
            return bell;
    }
    bell_close(bell);
    return (struct bell){.socket = -1};
}

void bell_close(struct bell bell)
{
    if (bell.socket >= 0)
        close(bell.socket);
}

bool bell_ring(struct bell mine, uint64_t name)
{
    const struct sockaddr_un address = address_of(name);
    /* A bell that can take no more has been rung already. */
    return sendto(mine.socket, "", 1, MSG_NOSIGNAL, (const struct sockaddr *)&address,
                  sizeof address) == 1 ||
           errno == EAGAIN;
}

bool bell_heard(struct bell bell)
{
    bool heard = false;
    for (char ring; recv(bell.socket, &ring, 1, 0) >= 0;)
        heard = true;
    return heard;
}
