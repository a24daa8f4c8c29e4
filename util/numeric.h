/* Small integer helpers. Sizes and offsets are 64-bit throughout. */
#ifndef UTIL_NUMERIC_H
#define UTIL_NUMERIC_H

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t value, int64_t divisor)
{
    return value / divisor + (value % divisor > 0);
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return ceil_div(value, multiple) * multiple;
}

/* Where part `index` begins when `total` things are dealt, in order, into `parts` even parts. */
static inline int64_t share_begin(int64_t total, int64_t parts, int64_t index)
{
    return total / parts * index + min64(index, total % parts);
}

#endif
