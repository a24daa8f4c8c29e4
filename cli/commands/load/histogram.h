/* Percentiles of any number of times in fixed memory, to 0.25%, from a microsecond to 3 hours. */
#ifndef CLI_COMMANDS_LOAD_HISTOGRAM_H
#define CLI_COMMANDS_LOAD_HISTOGRAM_H

#include <math.h>
#include <stdint.h>

enum { HISTOGRAM_BINS_AN_OCTAVE = 144, HISTOGRAM_BINS = 34 * HISTOGRAM_BINS_AN_OCTAVE };

/* Starts zeroed. */
struct histogram {
    int64_t count;
    int64_t bins[HISTOGRAM_BINS];
};

static inline void histogram_add(struct histogram *histogram, double seconds)
{
    const double bin = HISTOGRAM_BINS_AN_OCTAVE * log2(fmax(1, 1e6 * seconds));
    histogram->bins[(int)fmin(bin, HISTOGRAM_BINS - 1)]++;
    histogram->count++;
}

/* By nearest rank; NaN if there are no times. */
static inline double histogram_percentile(const struct histogram *histogram, int percent)
{
    int64_t seen = 0;
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++) {
        seen += histogram->bins[bin];
        if (seen > 0 && 100 * seen >= percent * histogram->count)
            return 1e-6 * exp2((bin + 0.5) / HISTOGRAM_BINS_AN_OCTAVE);
    }
    return NAN;
}

#endif
