/* A random permutation that needs no table: any rank finds any place of it in constant time. */
#ifndef DATA_DATASET_SAMPLER_H
#define DATA_DATASET_SAMPLER_H

#include "core/random.h"

enum { SAMPLER_ROUNDS = 8 };

/* A Feistel network over the smallest power of four that holds `count`, and at least 256, since
 * narrower halves mix badly. */
struct sampler {
    int64_t count;
    int half_bits;
    uint64_t keys[SAMPLER_ROUNDS];
};

static inline struct sampler sampler_make(int64_t count, struct random random)
{
    struct sampler sampler = {.count = count, .half_bits = 4};
    while (sampler.half_bits < 31 && count > (int64_t)1 << 2 * sampler.half_bits)
        sampler.half_bits++;
    for (int round = 0; round < SAMPLER_ROUNDS; round++)
        sampler.keys[round] = random_next(&random);
    return sampler;
}

/* What comes at `place`, which is below the count. Results past the count are permuted again. */
static inline int64_t sampler_at(const struct sampler *sampler, int64_t place)
{
    const uint64_t mask = ((uint64_t)1 << sampler->half_bits) - 1;
    uint64_t value = (uint64_t)place;
    do {
        uint64_t left = value >> sampler->half_bits, right = value & mask;
        for (int round = 0; round < SAMPLER_ROUNDS; round += 2) {
            left ^= random_mix(right + sampler->keys[round]) & mask;
            right ^= random_mix(left + sampler->keys[round + 1]) & mask;
        }
        value = left << sampler->half_bits | right;
    } while (value >= (uint64_t)sampler->count);
    return (int64_t)value;
}

#endif
