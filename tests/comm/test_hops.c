/* Every rank's hops, played out in one process, for more ranks and hosts than MPI could start here.
 */
#include "comm/hops.h"
#include "core/random.h"
#include "tests/support/test.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { MOST_RANKS = 1024, RANDOM_CASES = 60 };

struct player {
    struct topology topology;
    struct route route;
    uint64_t *values;
    int hop;
    bool sent, received; /* in that hop */
};

static struct player players[MOST_RANKS];
static int hosts[MOST_RANKS], ranks;
static int64_t values_between_hosts, longest_message;

static uint64_t term(int rank, int64_t index)
{
    return random_mix((uint64_t)rank << 32 | (uint64_t)index);
}

static bool is_done(const struct player *player)
{
    return player->hop == player->route.hops;
}

/* A message passes only while both ends are in its hop, as a large one does in MPI. */
static bool try_to_receive(int rank)
{
    struct player *self = &players[rank];
    const struct hop hop = route_hop(self->route, self->hop);
    struct player *peer = hop.in.peer < 0 ? NULL : &players[hop.in.peer];
    if (!peer || self->received || is_done(peer) || peer->sent)
        return false;
    const struct transfer out = route_hop(peer->route, peer->hop).out;
    if (out.peer != rank)
        return false;
    if (out.first != hop.in.first || out.count != hop.in.count)
        ck_abort_msg("rank %d is sent another piece than it expects", rank);
    for (int64_t i = out.first; i < out.first + out.count; i++)
        self->values[i] = (hop.adds ? self->values[i] : 0) + peer->values[i];
    values_between_hosts += hosts[rank] != hosts[hop.in.peer] ? out.count : 0;
    longest_message = max64(longest_message, out.count);
    return self->received = peer->sent = true;
}

static bool try_to_end_hop(struct player *self)
{
    const struct hop hop = route_hop(self->route, self->hop);
    if ((hop.in.peer >= 0 && !self->received) || (hop.out.peer >= 0 && !self->sent))
        return false;
    self->hop++;
    self->sent = self->received = false;
    return true;
}

static void check_sums(int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t sum = 0;
        for (int rank = 0; rank < ranks; rank++)
            sum += term(rank, i);
        for (int rank = 0; rank < ranks; rank++) {
            if (players[rank].values[i] != sum)
                ck_abort_msg("rank %d has a wrong sum at %d", rank, (int)i);
        }
    }
}

/* Values count as `value_bytes`, so that few can stand for a large array. Returns the most hops. */
static int play(int64_t count, int64_t value_bytes)
{
    values_between_hosts = longest_message = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct player *self = &players[rank];
        *self = (struct player){0};
        ck_ok(topology_make(hosts, ranks, rank, &self->topology));
        ck_ok(ALLOCATE(&self->values, count));
        self->route = route_for(&self->topology, count, value_bytes);
        for (int64_t i = 0; i < count; i++)
            self->values[i] = term(rank, i);
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < ranks; rank++)
            moved |= !is_done(&players[rank]) &&
                     (try_to_receive(rank) || try_to_end_hop(&players[rank]));
    }
    check_sums(count);
    ck_assert_int_le((longest_message - 1) * value_bytes,
                     route_message_bytes(&players->topology, count * value_bytes));
    int most = 0;
    for (int rank = 0; rank < ranks; rank++) {
        ck_assert(is_done(&players[rank]));
        most = (int)max64(most, players[rank].hop);
        free(players[rank].values);
        free(players[rank].topology.order);
    }
    return most;
}

static void place_in_blocks(int host_count, int each)
{
    ranks = host_count * each;
    for (int rank = 0; rank < ranks; rank++)
        hosts[rank] = rank / each * each;
}

/* Ranks are dealt to the hosts in turn, and every third case has some more on the first. */
START_TEST(any_placement_sums_any_array)
{
    const uint64_t bits = random_mix((uint64_t)_i + 1);
    const int host_count = 1 + (int)(bits % 13), even = host_count * (1 + (int)((bits >> 8) % 4));
    ranks = (int)max64(2, even + (_i % 3 == 0) * (int)((bits >> 40) % 5));
    for (int rank = 0; rank < ranks; rank++)
        hosts[rank] = rank < even ? rank % host_count : 0;
    play(1 + (int64_t)(bits >> 48) % (2 << _i % 9), _i % 2 ? 4 : 1 << 20);
}
END_TEST

START_TEST(a_small_array_takes_logarithmically_many_hops)
{
    place_in_blocks(MOST_RANKS, 1);
    ck_assert_int_eq(play(100, 4), 2L * 10);
    place_in_blocks(127, 8);
    ck_assert_int_eq(play(100, 4), 2L * (7 + 1 + 6));
}
END_TEST

START_TEST(a_value_crosses_the_network_once_a_host)
{
    place_in_blocks(3, 8);
    ck_assert_int_eq(play(240, 1 << 20), 2L * (7 + 2));
    ck_assert_int_eq(values_between_hosts, 2L * (3 - 1) * 240);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("hops");
    TCase *tests = test_case(suite, "routes");
    tcase_add_loop_test(tests, any_placement_sums_any_array, 0, RANDOM_CASES);
    tcase_add_test(tests, a_small_array_takes_logarithmically_many_hops);
    tcase_add_test(tests, a_value_crosses_the_network_once_a_host);
    return suite;
}
