/* A sum of doubles that has the same bits in any order, and so on any number of ranks. */
#ifndef CORE_EXACT_SUM_H
#define CORE_EXACT_SUM_H

#include <math.h>

/* Each digit counts units of 2^28 times the one before, from 2^-252 on, which covers the squares of
 * floats. They are whole numbers, and stay exact for 2^25 terms. Sums add up digit by digit. */
enum { EXACT_DIGITS = 18 };
struct exact_sum {
    double digits[EXACT_DIGITS];
};

static inline void exact_add(struct exact_sum *sum, double term)
{
    double unit = 0x1p224;
    for (int i = EXACT_DIGITS - 1; i >= 0 && term != 0; i--) {
        if (!(fabs(term) < unit)) {
            const double units = trunc(term / unit);
            sum->digits[i] += units;
            term -= units * unit;
        }
        unit *= 0x1p-28;
    }
}

static inline double exact_value(const struct exact_sum *sum)
{
    double value = 0, unit = 0x1p-252;
    for (int i = 0; i < EXACT_DIGITS; i++) {
        value += sum->digits[i] * unit;
        unit *= 0x1p28;
    }
    return value;
}

#endif
