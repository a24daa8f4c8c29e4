/* How the CPU runs one convolution: its algorithms, its fusions and its memory. */
#ifndef LAYERS_CONV_CPU_PLAN_H
#define LAYERS_CONV_CPU_PLAN_H

#include "layers/conv/conv.h"
#include "layers/conv/cpu/depthwise.h"
#include "layers/conv/cpu/tasks.h"

#define conv_prepare PER_ISA(conv_prepare)

struct conv_method {
    struct conv_shape shape;
    const struct cpu_algorithm
        *algorithm; /* NULL for the depthwise kernels, which take all groups */
};

/* The cache holds the affine map, the rearranged weights, and each group's prepared filter. The
 * workspace holds each block's partial sums for a batch norm or else the rearranged weights'
 * gradient, then a filter, and then scratch. The rearranged input is in `saved`. */
struct conv_plan {
    struct conv_method forward; /* and the weights' gradient; after any space-to-depth */
    struct conv_method dgrad;   /* always of the layer's own shape */
    bool transposed;
    int threads;
    int64_t affine_floats;
    int64_t rearranged_floats; /* of the weights; 0 without space-to-depth */
    int64_t kept_floats;       /* of each group's prepared filter; 0 if none is kept */
    int64_t partial_floats;
};

/* The bias's gradient is summed in blocks, whose sums have the workspace to themselves. */
enum { BIAS_BLOCK_ROWS = 256 };

rondo_status conv_prepare(struct layer *layer);

/* Training prepares its filters afresh in each pass: they change every step, and keeping them all
 * would take several times the weights' memory. */
static inline struct correlation forward_of(const struct layer *layer, int64_t batch)
{
    const struct conv_plan *plan = layer->plan;
    struct correlation task = forward_task(&plan->forward.shape, batch);
    task.keeps_filter = !layer->training && !plan->transposed;
    return task;
}

static inline struct depthwise depthwise_task(const struct layer *layer, int64_t batch,
                                              bool backward)
{
    const struct conv_plan *plan = layer->plan;
    const struct patches x = patches_of_batch(&plan->forward.shape, batch);
    return (struct depthwise){
        .x = x,
        .group_channels = x.plane_channels / ((const struct conv_config *)layer->config)->groups,
        .backward = backward,
        .norm = backward ? (struct applied_norm){0} : x.norm,
        .threads = plan->threads,
    };
}

/* The epilogue needs whole pixels, which no single group makes, nor a transposed layer's class. */
static inline bool epilogue_is_fused(const struct conv_plan *plan)
{
    return plan->forward.shape.groups == 1 && !plan->transposed;
}

#endif
