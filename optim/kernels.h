/* The end of a step, over flat arrays in device memory. Each back end lists one struct
 * optimizer_kernels under "optimizer". All work is queued on the compute stream, and is cut up by
 * shape alone, so it gives the same bits on any number of threads. */
#ifndef OPTIM_KERNELS_H
#define OPTIM_KERNELS_H

#include "core/device.h"

#include <rondo/train.h>

/* PyTorch's. */
#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999
#define ADAM_EPSILON 1e-8

enum { CHUNK_FLOATS = 8192 };

/* One thread's or block's part of a tensor: whole lines of TENSOR_ALIGNMENT bytes. */
struct optimizer_chunk {
    int64_t begin;
    int32_t count, tensor;
};

struct optimizer_tensor {
    int32_t first_chunk, end_chunk;
    float weight_decay;
    bool adapts;       /* LARS sets its rate */
    float clip, trust; /* factors of its gradient and of its rate: 1, until `measure` sets them */
};

/* Sums of squares. */
struct squares {
    double gradient, value;
};

struct optimizer_arrays {
    float *values;
    uint16_t *bf16_copy;   /* the values in bf16, which an update keeps in step; or NULL */
    float *gradients;      /* of gradients over the global batch; an update leaves them zero */
    float *first, *second; /* the velocity and NULL, or AdamW's moments */
    int32_t *found_inf; /* while *found_inf is set, an update changes nothing but the gradients */
    struct optimizer_chunk *chunks;
    struct squares *squares; /* scratch, one a chunk */
    struct optimizer_tensor *tensors;
    int32_t chunk_count, tensor_count;
    int64_t floats; /* in each of the flat arrays */
};

struct update_settings {
    rondo_optimizer rule;
    bool nesterov;
    float scale; /* 1 / the global batch's size: turns a sum into a mean */
    float lr, momentum;
    float clip_norm; /* 0: none */
    float trust_coefficient;
    float first_correction, second_correction; /* AdamW's 1 - beta1^t and sqrt(1 - beta2^t) */
};

/* value += weight * (source * scale - value), unless *found_inf. Both arrays are whole lines. */
struct average {
    float *values;
    const float *sources;
    int64_t count;
    float scale, weight;
    const int32_t *found_inf;
};

/* Sums beside their fixed-point totals. */
struct fixed_slice {
    float *gradients;
    int64_t *totals;
    int64_t count;
    float scale;      /* a power of two: the total that stands for a sum of 1 */
    int64_t *spoiled; /* not 0 once a gradient has been out of range */
};

struct optimizer_kernels {
    /* Sets *found_inf to 1 if a gradient is NaN or infinite. Never clears it. */
    rondo_status (*check_finite)(struct device *, const float *gradients, int64_t count,
                                 int32_t *found_inf);
    /* Sets each tensor's clip and trust from the norms, and does check_finite's work on its way. */
    rondo_status (*measure)(struct device *, const struct optimizer_arrays *,
                            struct update_settings);
    rondo_status (*update)(struct device *, const struct optimizer_arrays *,
                           struct update_settings);
    rondo_status (*average)(struct device *, struct average);
    /* Moves the gradients into the totals. One that is NaN, or past `limit` once scaled, spoils
     * them. */
    rondo_status (*fix)(struct device *, struct fixed_slice, float limit);
    /* Moves the totals into the gradients, which all become NaN if the totals are spoiled. */
    rondo_status (*unfix)(struct device *, struct fixed_slice);
    /* Rounds whole lines of values to bf16. NULL on the CPU, which keeps no such copy. */
    rondo_status (*round)(struct device *, const float *values, uint16_t *bf16_copy, int64_t count);
};

#endif
