/* The end of a step, over flat fp32 arrays in device memory. Each back end lists one struct
 * optimizer_kernels under "optimizer". All work is queued on the compute stream. */
#ifndef OPTIM_KERNELS_H
#define OPTIM_KERNELS_H

#include "core/device.h"

/* A slice of the parameters. It is aligned to TENSOR_ALIGNMENT, and so is its size in bytes. */
struct optimizer_slice {
    float *values;
    float *sums; /* over the global batch; an update leaves them zero */
    int64_t count;
    float scale;            /* 1 / the global batch's size: turns a sum into a mean */
    const int32_t *blocked; /* while *blocked is set, an update changes nothing but the sums */
};

struct sgd_settings {
    float lr, momentum, weight_decay;
};

struct optimizer_kernels {
    /* Sets *blocked to 1 if a sum is NaN or infinite. Never clears it. */
    rondo_status (*check_finite)(struct device *, const float *sums, int64_t count,
                                 int32_t *blocked);
    /* velocity = momentum * velocity + (sum * scale + weight_decay * value); value -= lr * velocity
     */
    rondo_status (*sgd)(struct device *, const struct optimizer_slice *, float *velocity,
                        struct sgd_settings);
    /* value += momentum * (sum * scale - value) */
    rondo_status (*move_statistics)(struct device *, const struct optimizer_slice *,
                                    float momentum);
};

#endif
