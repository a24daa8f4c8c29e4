#include "comm/hops.h"

#include "core/scoped.h"
#include "util/halving.h"
#include "util/numeric.h"

enum { MOST_LEVELS = 34 };

static int common_divisor(int a, int b)
{
    while (b > 0) {
        const int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

rondo_status topology_make(const int *hosts, int ranks, int rank, struct topology *topology)
{
    *topology = (struct topology){.ranks = ranks};
    SCOPED int *places = NULL; /* by host: its count of ranks, and then where its next one goes */
    TRY(ALLOCATE(&places, ranks));
    TRY(ALLOCATE(&topology->order, ranks));
    for (int i = 0; i < ranks; i++)
        places[hosts[i]]++;
    for (int host = 0, before = 0; host < ranks; host++) {
        const int count = places[host];
        topology->local = common_divisor(topology->local, count);
        places[host] = before;
        before += count;
    }
    for (int i = 0; i < ranks; i++) {
        topology->position = i == rank ? places[hosts[i]] : topology->position;
        topology->order[places[hosts[i]]++] = i;
    }
    topology->local = topology->local == ranks ? 1 : topology->local;
    return RONDO_OK;
}

static int host_count(const struct topology *topology)
{
    return topology->ranks / topology->local;
}

int64_t route_message_bytes(const struct topology *topology, int64_t bytes)
{
    if (topology->local > 1)
        return ceil_div(bytes, topology->local);
    const int64_t halved = min64(bytes, (int64_t)topology->ranks * HALVING_BYTES);
    return max64(ceil_div(bytes, topology->ranks), is_halved(topology->ranks, halved) ? halved : 0);
}

/* A ring of `size` ranks whose positions are `stride` apart. A size of 0 is a *fold*: a host that
 * is left over from halving hands its whole part to the one that is `stride` before it. */
struct level {
    int size, stride;
};

static int list_levels(struct route route, struct level levels[MOST_LEVELS])
{
    const struct topology *topology = route.topology;
    const int local = topology->local, hosts = host_count(topology);
    int count = 0;
    if (local > 1)
        levels[count++] = (struct level){local, 1};
    if (!route.halves) {
        levels[count++] = (struct level){hosts, local};
        return count;
    }
    const int halved = local << halvings(hosts);
    if (topology->position >= halved || topology->position + halved < topology->ranks)
        levels[count++] = (struct level){0, halved};
    for (int stride = local; topology->position < halved && stride < halved; stride *= 2)
        levels[count++] = (struct level){2, stride};
    return count;
}

static int hops_of(struct level level)
{
    return level.size ? level.size - 1 : 1;
}

struct route route_for(const struct topology *topology, int64_t count, int64_t value_bytes)
{
    struct route route = {.topology = topology, .count = count};
    route.halves = !topology->never_halves && is_halved(host_count(topology), count * value_bytes);
    struct level levels[MOST_LEVELS];
    for (int i = list_levels(route, levels); i-- > 0;)
        route.hops += 2 * hops_of(levels[i]);
    return route;
}

/* A level's piece of a part, and its member, each counted from this rank's own. */
static struct transfer piece_of(const struct topology *topology, struct level level,
                                struct transfer part, int piece, int member)
{
    const int size = level.size, own = topology->position / level.stride % size;
    piece = (own + piece + size) % size;
    member = (own + member + size) % size;
    const int64_t begin = part.count * piece / size, end = part.count * (piece + 1) / size;
    return (struct transfer){topology->order[topology->position + (member - own) * level.stride],
                             part.first + begin, end - begin};
}

static struct hop fold_hop(const struct topology *topology, struct level level,
                           struct transfer part, bool adds)
{
    const bool left_over = topology->position >= level.stride;
    const struct transfer none = {.peer = -1};
    part.peer = topology->order[topology->position + (left_over ? -level.stride : level.stride)];
    return left_over == adds ? (struct hop){part, none, adds} : (struct hop){none, part, adds};
}

/* A rank sends on the piece that it received at the hop before. It begins with its own, and the
 * next one's is what it ends up holding the sum of. */
struct hop route_hop(struct route route, int index)
{
    const struct topology *topology = route.topology;
    const bool adds = index < route.hops / 2;
    struct level levels[MOST_LEVELS] = {{0}};
    list_levels(route, levels);
    const struct level *level = levels;
    struct transfer part = {.count = route.count};
    int step = adds ? index : route.hops - 1 - index;
    for (; step >= hops_of(*level); step -= hops_of(*level++)) {
        if (level->size)
            part = piece_of(topology, *level, part, 1, 0);
    }
    if (level->size == 0)
        return fold_hop(topology, *level, part, adds);
    const int sent = adds ? -step : step + 3 - level->size;
    return (struct hop){piece_of(topology, *level, part, sent, 1),
                        piece_of(topology, *level, part, sent - 1, -1), adds};
}
