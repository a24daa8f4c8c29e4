/* Random numbers that depend on their keys alone, never on who draws them or when. */
#ifndef CORE_RANDOM_H
#define CORE_RANDOM_H

#include <math.h>
#include <stdint.h>

/* For what GPU kernels call too. */
#ifdef __CUDACC__
#define HOST_AND_DEVICE __host__ __device__
#else
#define HOST_AND_DEVICE
#endif

/* Keeps the streams of one seed apart. The values define runs, so they never change. */
enum random_purpose {
    RANDOM_WEIGHTS = 1,
    RANDOM_ORDER = 2,
    RANDOM_AUGMENT = 3,
    RANDOM_SYNTHETIC = 4,
    RANDOM_SPLIT = 5,
    RANDOM_MIXING = 6,
    RANDOM_DROPOUT = 16,
};

struct random {
    uint64_t state;
};

/* SplitMix64's finaliser: a bijection in which every input bit reaches every output bit. */
static inline HOST_AND_DEVICE uint64_t random_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

static inline uint64_t random_next(struct random *random)
{
    return random_mix(random->state += 0x9e3779b97f4a7c15U);
}

/* What random_next would give after `index` earlier calls. */
static inline HOST_AND_DEVICE uint64_t random_at(struct random random, uint64_t index)
{
    return random_mix(random.state + (index + 1) * 0x9e3779b97f4a7c15U);
}

/* The stream for one thing, such as (seed, RANDOM_AUGMENT, epoch, sample). */
static inline struct random random_stream(uint64_t seed, enum random_purpose purpose,
                                          uint64_t major, uint64_t minor)
{
    struct random random = {seed};
    random.state = random_next(&random) ^ (uint64_t)purpose;
    random.state = random_next(&random) ^ major;
    random.state = random_next(&random) ^ minor;
    random.state = random_next(&random);
    return random;
}

/* A name as one of a stream's keys. */
static inline uint64_t random_key(const char *name)
{
    uint64_t key = 0;
    for (; *name; name++)
        key = random_mix(key + (unsigned char)*name);
    return key;
}

/* In [0, bound). The bias is below bound / 2^64. */
static inline int64_t random_below(struct random *random, int64_t bound)
{
    return (int64_t)(random_next(random) % (uint64_t)bound);
}

/* In [0, 1). */
static inline double random_uniform(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

/* Mean 0 and variance 1, by Box and Muller's method. */
static inline double random_normal(struct random *random)
{
    const double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}

#endif
