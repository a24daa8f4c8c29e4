/* A random permutation that needs no table: any rank finds any place of it in constant time. */
#ifndef DATA_DATASET_ORDER_H
#define DATA_DATASET_ORDER_H

#include "core/random.h"

enum { ORDER_ROUNDS = 8 };

/* A Feistel network over the smallest power of four that holds `count`, and at least 256, since
 * narrower halves mix badly. */
struct order {
    int64_t count;
    int half_bits;
    uint64_t keys[ORDER_ROUNDS];
};

static inline struct order order_make(int64_t count, struct random random)
{
    struct order order = {.count = count, .half_bits = 4};
    while (order.half_bits < 31 && count > (int64_t)1 << 2 * order.half_bits)
        order.half_bits++;
    for (int round = 0; round < ORDER_ROUNDS; round++)
        order.keys[round] = random_next(&random);
    return order;
}

/* What comes at `place`, which is below the count. Results past the count are permuted again. */
static inline int64_t order_at(const struct order *order, int64_t place)
{
    const uint64_t mask = ((uint64_t)1 << order->half_bits) - 1;
    uint64_t value = (uint64_t)place;
    do {
        uint64_t left = value >> order->half_bits, right = value & mask;
        for (int round = 0; round < ORDER_ROUNDS; round += 2) {
            left ^= random_mix(right + order->keys[round]) & mask;
            right ^= random_mix(left + order->keys[round + 1]) & mask;
        }
        value = left << order->half_bits | right;
    } while (value >= (uint64_t)order->count);
    return (int64_t)value;
}

#endif
