/* Normalising on the host. Images have few channels, so the mean and std are repeated to the length
 * of an image row, and the row is then converted as one flat run. */
#ifndef LAYERS_NORMALIZE_CPU_ROW_H
#define LAYERS_NORMALIZE_CPU_ROW_H

#include "core/tensor.h"

/* Fills `row`, [2][length], so that y = (x - row[0]) * row[1] for pixels of this type. */
static inline void normalize_make_row(enum dtype type, const float *mean, const float *std,
                                      int64_t channels, int64_t length, float *row)
{
    const double range = type == DTYPE_U8 ? 255 : 1;
    for (int64_t i = 0; i < length; i++) {
        row[i] = (float)(range * mean[i % channels]);
        row[length + i] = (float)(1 / (range * std[i % channels]));
    }
}

/* Converts elements `first` to `first + length - 1` of x. */
static inline void normalize_row(enum dtype type, const float *row, const void *x, int64_t first,
                                 int64_t length, float *y)
{
    const uint8_t *bytes = x;
    const float *floats = x;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) {
        const float value = type == DTYPE_U8 ? (float)bytes[first + i] : floats[first + i];
        y[first + i] = (value - row[i]) * row[length + i];
    }
}

#endif
