/* Sums over the pixels of each channel, in two stages and a fixed order: bands of rows leave
 * partial results in a workspace, and a second kernel merges them. */
#ifndef LAYERS_CUDA_REDUCE_H
#define LAYERS_CUDA_REDUCE_H

#include "layers/layer.h"

/* Room for fp32 [bands][2][channels], for any batch up to the shape's. */
int64_t cuda_reduce_workspace(struct device *device, struct shape shape);

/* sums[channels] += the sum of x over its pixels. */
rondo_status cuda_add_channel_sums(struct device *device, struct shape shape, int64_t batch,
                                   const void *x, void *workspace, float *sums);

/* Sets sums[columns] to the sum of the rows of partials[rows][columns], or adds that to them. */
rondo_status cuda_sum_rows(struct device *device, const float *partials, int64_t rows,
                           int64_t columns, float *sums, bool accumulate);

/* The most bands of a grid_by_samples, each of which leaves fp32 [channels] in the workspace. */
enum { MOST_SAMPLE_BANDS = 16 };

static inline int64_t cuda_sample_sums_workspace(struct shape shape)
{
    return shape.n * MOST_SAMPLE_BANDS * shape.c * (int64_t)sizeof(float);
}

/* Adds up each sample's bands of partials[bands][channels], and stores or adds `scale` times that
 * in `result`, which has one pixel a sample and the shape's type. */
rondo_status cuda_finish_sample_sums(struct device *device, struct shape shape, int64_t batch,
                                     const float *partials, int64_t bands, float scale,
                                     void *result, bool accumulate);

/* Gives the mean of x over each sample's pixels. */
rondo_status cuda_sample_means(struct device *device, struct shape shape, int64_t batch,
                               const void *x, void *workspace, void *means);

/* Gives x's batch statistics, as struct layer_call defines them. */
rondo_status cuda_take_stats(struct device *device, struct shape shape, int64_t batch,
                             const void *x, void *workspace, float *stats);

/* Gives the batch statistics of `pixels` pixels from those of each band of `band_pixels`, as
 * store_band_stats left them. */
rondo_status cuda_merge_stats(struct device *device, const float *partials, int64_t pixels,
                              int64_t band_pixels, int64_t channels, float *stats);

#endif
