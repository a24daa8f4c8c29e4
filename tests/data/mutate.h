/* Random damage, for fuzzing. */
#ifndef TESTS_DATA_MUTATE_H
#define TESTS_DATA_MUTATE_H

#include "core/random.h"
#include "tests/data/fixtures.h"

static inline int64_t fuzz_rounds(void)
{
    const char *rounds = getenv("RONDO_FUZZ_ROUNDS");
    return rounds ? strtoll(rounds, NULL, 10) : 300;
}

/* A copy, perhaps shorter or longer, with up to three bytes changed, in memory of just its size. */
static inline struct bytes mutate(struct bytes seed, struct random *random)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    struct bytes copy = {NULL, seed.count};
    if (random_below(random, 4) == 0)
        copy.count = random_below(random, seed.count + 8);
    ck_ok(ALLOCATE(&copy.data, copy.count));
    memcpy(copy.data, seed.data, (size_t)min64(seed.count, copy.count));
    for (int64_t left = random_below(random, 4); left > 0 && copy.count > 0; left--) {
        const int64_t reach = random_below(random, 2) ? copy.count : min64(copy.count, 200);
        const int64_t at = random_below(random, reach);
        copy.data[at] = random_below(random, 2) ? edges[random_below(random, sizeof edges)]
                                                : (uint8_t)random_next(random);
    }
    return copy;
}

#endif
