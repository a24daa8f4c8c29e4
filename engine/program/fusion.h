/* Turning a graph's nodes into the operations that run. */
#ifndef ENGINE_PROGRAM_FUSION_H
#define ENGINE_PROGRAM_FUSION_H

#include "engine/graph/graph.h"
#include "engine/program/parameters.h"

/* One or more nodes, run as one layer at the place of the last of them. So operation i makes the
 * graph's value i, and a node that was fused leaves an operation with no type and no shape. An
 * input keeps its shape, and has no type either. */
struct operation {
    struct layer layer;
    rondo_value inputs[LAYER_MAX_INPUTS];
    int parameters[LAYER_MAX_PARAMETERS]; /* indices among the graph's */
    int consumers;                        /* an output has the caller as one */
    int consumers_offered;                /* so far, while layers are prepared */
    bool has_gradient;                    /* something that it depends on is trained */
    /* With an output_pitch: the concatenation that it writes into, and where in each pixel. */
    rondo_value joined;
    int64_t joined_offset; /* in bytes */
    bool frozen_norm;      /* a batch norm in training that uses its running statistics */
    bool drelu_settled;    /* no further consumer is offered its dReLU */
};

struct program_options {
    bool training;
    int64_t batch;
    enum dtype pixels;                  /* of the graph's first input */
    bool open;                          /* see program.h */
    bool input_gradients;               /* of an open program, to be read after backward */
    bool deterministic;                 /* kernels are chosen by shape alone */
    int collective_blocks;              /* SMs that backward leaves to the all-reduce */
    const void *loss_config;            /* in place of the last node's own, or NULL */
    const struct parameter *parameters; /* the graph's, if some may be frozen; or NULL */
};

static inline bool operation_takes_stats(const struct operation *operation)
{
    return operation->layer.uses_batch_stats && !operation->frozen_norm;
}

/* Fills `operations`, one for each node and all zero so far, with described layers. The caller
 * destroys those layers, also after a failure. */
rondo_status fuse_graph(const rondo_graph *graph, const struct program_options *options,
                        enum dtype activations, struct operation *operations);

/* Prepares the layers' kernels, offering each the fusions of the batch norms that it reads. */
rondo_status prepare_operations(struct operation *operations, int count, struct device *device);

/* In place of that, has the ranks autotune the layers together, supposing that every offer is
 * taken. It is collective, also for a rank that has no operations. */
rondo_status autotune_operations(struct operation *operations, int count, struct device *device,
                                 rondo_group *group);

/* In place of that, supposes that every offer to apply a norm is taken, which stores the least. */
void suppose_norms_applied(struct operation *operations, int count, const struct device *device);

#endif
