#include "diagnostics/doctor/links.h"

#include "core/os/quota.h"
#include "util/file.h"
#include "util/numeric.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SENT_BYTES_COLUMN = 8, /* of /proc/net/dev, after the eight that count what was received */
    PORT_ACTIVE = 4,       /* enum ibv_port_state */
    PORT_COUNTER_UNIT = 4, /* port_xmit_data counts words of four bytes */
};

static void add_link(struct links *links, enum link_kind kind, const char *name, size_t length,
                     int64_t sent)
{
    if (links->count == MAX_LINKS)
        return;
    struct link *link = &links->items[links->count++];
    *link = (struct link){.kind = kind, .sent = sent};
    snprintf(link->name, sizeof link->name, "%.*s", (int)length, name);
}

/* Unlike /sys/class/net, this file follows the process into a network namespace. */
static void read_interfaces(const char *root, struct links *links)
{
    char line[512];
    FILE *file = fopen(path_in(root, "proc/net/dev").text, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        const char *name = line + strspn(line, " "), *colon = strchr(name, ':');
        if (!colon)
            continue;
        char *next = (char *)colon + 1;
        int64_t sent = 0;
        for (int column = 0; column <= SENT_BYTES_COLUMN; column++)
            sent = strtoll(next, &next, 10);
        if (sent > 0) /* a container host may have hundreds that are idle */
            add_link(links, LINK_SOCKETS, name, (size_t)(colon - name), sent);
    }
    fclose(file);
}

static void read_rdma_ports(const char *root, struct links *links)
{
    const struct path pattern = path_in(root, "sys/class/infiniband/*/ports/*");
    const size_t name_at = strlen(pattern.text) - strlen("*/ports/*");
    glob_t ports = {0};
    glob(pattern.text, 0, NULL, &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        const char *port = ports.gl_pathv[i], *name = port + name_at;
        if (kernel_number(port, "state", "") == PORT_ACTIVE)
            add_link(links, LINK_RDMA, name, strcspn(name, "/"),
                     PORT_COUNTER_UNIT *
                         max64(0, kernel_number(port, "counters/port_xmit_data", "")));
    }
    globfree(&ports);
}

void links_read(const char *root, struct links *links)
{
    links->count = 0;
    read_rdma_ports(root, links);
    read_interfaces(root, links);
}

struct link links_find(const struct links *links, enum link_kind kind)
{
    for (int i = 0; i < links->count; i++) {
        if (links->items[i].kind == kind)
            return links->items[i];
    }
    return (struct link){LINK_NONE};
}

/* The ports of one RDMA adapter share its name. */
static int64_t sent_by(const struct links *links, enum link_kind kind, const char *name)
{
    int64_t sent = 0;
    for (const struct link *link = links->items; link < links->items + links->count; link++)
        sent += link->kind == kind && (!name || strcmp(link->name, name) == 0) ? link->sent : 0;
    return sent;
}

static struct link busiest(const struct links *before, const struct links *after,
                           enum link_kind kind)
{
    struct link most = {LINK_NONE};
    for (int i = 0; i < after->count; i++) {
        struct link link = after->items[i];
        link.sent = sent_by(after, kind, link.name) - sent_by(before, kind, link.name);
        if (link.kind == kind && link.sent > most.sent)
            most = link;
    }
    return most;
}

struct link links_carrier(const struct links *before, const struct links *after, int64_t bytes)
{
    /* Sockets come first, since IP over InfiniBand moves the RDMA port's counter too. */
    for (enum link_kind kind = LINK_SOCKETS; kind <= LINK_RDMA; kind++) {
        if (sent_by(after, kind, NULL) - sent_by(before, kind, NULL) >= bytes)
            return busiest(before, after, kind);
    }
    return (struct link){LINK_NONE};
}
