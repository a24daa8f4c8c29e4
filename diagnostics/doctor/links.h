/* A host's network ports, and the bytes that each has sent.
 *
 * Neither MPI nor NCCL has a call that tells its route, and both fall back to TCP without a word.
 * So the route is observed: it is the kind of port whose counters rose by what was sent. */
#ifndef DIAGNOSTICS_DOCTOR_LINKS_H
#define DIAGNOSTICS_DOCTOR_LINKS_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_LINKS = 128, LINK_NAME_BYTES = 64 };

enum link_kind { LINK_NONE, LINK_SOCKETS, LINK_RDMA };

struct link {
    enum link_kind kind;
    char name[LINK_NAME_BYTES];
    int64_t sent;
};

struct links {
    struct link items[MAX_LINKS];
    int count;
};

/* Lists the IP interfaces and the active RDMA ports. `root` holds proc/ and sys/. */
void links_read(const char *root, struct links *links);

/* The first of that kind, or a link of kind LINK_NONE. */
struct link links_find(const struct links *links, enum link_kind kind);

/* The busiest link of the kind that carried `bytes` between the two readings, or LINK_NONE. */
struct link links_carrier(const struct links *before, const struct links *after, int64_t bytes);

#endif
