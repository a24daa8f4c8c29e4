/* What a training batch norm saves on the GPU, and how its consumers' kernels reach it to do the
 * fusions of struct norm_fusions. */
#ifndef LAYERS_BATCH_NORM_CUDA_FUSED_H
#define LAYERS_BATCH_NORM_CUDA_FUSED_H

#include "layers/layer.h"
#include "util/numeric.h"

/* `saved` begins with fp32 [SAVED_ROWS][channels]. Where a ReLU follows an add, a byte for each
 * vector of the output comes next, whose bit i says that the ReLU let channel i through. */
enum { SAVED_MEAN, SAVED_SCALE, SAVED_BIAS, SAVED_VARIANCE, SAVED_ROWS };

static inline int64_t norm_mask_offset(int64_t channels)
{
    return round_up(SAVED_ROWS * channels * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

struct fused_norm {
    const float *saved; /* NULL if there is no fusion to do */
    int channels;
    bool relu;
    /* For a dReLU. */
    const void *x;
    const uint8_t *mask; /* NULL if x alone says where the ReLU was open */
    float *sums;
    bool drelu_done;
};

static inline struct fused_norm fused_norm_make(struct norm_offer offer, int64_t channels,
                                                struct norm_operands operands)
{
    const uint8_t *saved = (const uint8_t *)operands.saved;
    const struct fused_norm fused = {
        (const float *)operands.saved,
        (int)channels,
        offer.relu,
        operands.x,
        saved && offer.relu && offer.residual ? saved + norm_mask_offset(channels) : NULL,
        (float *)operands.gradient_sums,
        operands.drelu_done,
    };
    return fused;
}

/* The norm before an input, for a fusion that the layer may not have `taken`. */
static inline struct fused_norm fused_norm_of(const struct layer *layer,
                                              const struct layer_call *call, int input, bool taken)
{
    struct norm_operands operands = call->norms[input];
    operands.saved = taken ? operands.saved : NULL;
    return fused_norm_make(layer->offered[input], layer->inputs[input].c, operands);
}

/* The fusions as passes of their own over bf16 in whole vectors, to hold fused kernels to. Masking
 * takes cuda_reduce_workspace. */
rondo_status norm_apply_alone(struct device *device, struct shape shape, struct fused_norm fused,
                              const void *x, void *y);
rondo_status norm_drelu_alone(struct device *device, struct shape shape, struct fused_norm fused,
                              void *gradient, bool stores, void *workspace);

#endif
