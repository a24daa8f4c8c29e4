/* From a convolution to one of cuDNN's execution plans, and running that. */
#ifndef LAYERS_CONV_CUDA_CUDNN_PLAN_H
#define LAYERS_CONV_CUDA_CUDNN_PLAN_H

#include "layers/conv/cuda/cudnn/graph.h"

/* The GPU that plans are built for. One of the two is set. */
struct cudnn_target {
    struct cudnnContext *handle;
    void *properties; /* a DEVICEPROP descriptor, which needs no GPU; its plans cannot run */
};

struct cudnn_plan {
    struct cudnn_convolution convolution;
    struct cudnn_graph graph;
    void *config, *descriptor; /* of its engine, and its own */
    int64_t workspace_bytes;
    struct cudnn_descriptors of_graph, of_engine;
};

/* Enough for an engine to copy its operands to another layout, and to split its sums. */
static inline int64_t cudnn_most_workspace_bytes(struct shape x, struct shape y)
{
    return shape_bytes(x) + shape_bytes(y) + (64 << 20);
}

/* Takes the engines that meet rondo's rules in the order of cuDNN's heuristics, passes over `rank`
 * of them, and builds the first that needs at most so much workspace. That is a function of the
 * arguments, the GPU and the library alone. Where there is none it gives RONDO_ERROR_UNAVAILABLE.
 * After a failure the plan holds nothing. */
rondo_status cudnn_plan_build(struct cudnn_target target,
                              const struct cudnn_convolution *convolution, int rank,
                              int64_t most_workspace_bytes, struct cudnn_plan *plan);

/* Counts those engines and builds nothing, so it needs no driver for a fused graph. */
rondo_status cudnn_count_engines(struct cudnn_target target,
                                 const struct cudnn_convolution *convolution, int *count);

/* Queues the plan on the handle's stream. Operands that its graph lacks are ignored. */
rondo_status cudnn_plan_execute(struct cudnnContext *handle, const struct cudnn_plan *plan,
                                const void *const operands[OPERAND_COUNT], void *workspace);

/* Keeps only the convolution. */
void cudnn_plan_release(struct cudnn_plan *plan);

#endif
