/* What the parts of cuDNN's double share. */
#ifndef TESTS_SIM_CUDNN_CUDNN_H
#define TESTS_SIM_CUDNN_CUDNN_H

#include "layers/conv/cuda/cudnn/library.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration */
#define EXPORT(result, name, list) __attribute__((visibility("default"))) result name list;
FOR_EACH_CUDNN_FUNCTION(EXPORT)
#undef EXPORT

struct cudnnContext {
    cudaStream_t stream;
};

enum { MAX_TENSORS = 24, MAX_OPERATIONS = 16, NO_TENSOR = -1 };

/* Dense, and stored as NHWC. */
struct sim_tensor {
    int64_t id, alignment;
    int64_t n, c, h, w;
    bool bf16, is_virtual;
};

/* Tensors are indices into the graph's. */
struct sim_operation {
    unsigned kind;
    int inputs[2], output;
    /* A convolution's. A gradient stands in the place of its tensor. */
    int x, w, y;
    int64_t padding[2], stride[2], dilation[2];
    float alpha, beta;
    /* A pointwise operation's. */
    unsigned mode;
    bool propagates_nan;
};

/* A value, which plans and queued work copy, so that they outlive the descriptors. */
struct sim_graph {
    struct sim_tensor tensors[MAX_TENSORS];
    struct sim_operation operations[MAX_OPERATIONS];
    int tensor_count, operation_count;
};

struct sim_engine {
    unsigned mode; /* of the heuristics that offer it */
    uint32_t numerical, behavior;
    int64_t workspace_bytes;
};

enum { MAX_ATTRIBUTES = 8, MAX_VALUES = 24 };

struct sim_attribute {
    unsigned name;
    int64_t count;
    union {
        int64_t integers[MAX_VALUES];
        void *pointers[MAX_VALUES];
        unsigned enumerator;
        float real;
        bool flag;
    };
};

struct sim_descriptor {
    unsigned kind;
    bool finalized;
    struct sim_attribute attributes[MAX_ATTRIBUTES];
    int attribute_count;
    /* Passed on from an operation graph to its heuristics, configs and plans. */
    struct sim_graph graph;
    const struct sim_engine *engine;
};

/* One that was not set has a count of 0, and zeros for values. */
const struct sim_attribute *attribute_of(const struct sim_descriptor *descriptor, unsigned name);

static inline const struct sim_descriptor *descriptor_in(const struct sim_descriptor *descriptor,
                                                         unsigned name)
{
    return attribute_of(descriptor, name)->pointers[0];
}

static inline int64_t tensor_elements(const struct sim_tensor *tensor)
{
    return tensor->n * tensor->c * tensor->h * tensor->w;
}

/* Fills an operation graph's `graph`, and says whether its operations fit together. */
bool graph_gather(struct sim_descriptor *descriptor);

/* Queues the arithmetic. `pointers` has one for each of the graph's tensors. */
void graph_submit(cudaStream_t stream, const struct sim_graph *graph, bool tensor_cores,
                  void *const *pointers, void *workspace, int64_t workspace_bytes);

#endif
