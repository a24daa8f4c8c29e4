/* One pass of a convolution as an operation graph of cuDNN's. */
#ifndef LAYERS_CONV_CUDA_CUDNN_GRAPH_H
#define LAYERS_CONV_CUDA_CUDNN_GRAPH_H

#include "layers/conv/cuda/algorithm.h"
#include "layers/conv/cuda/cudnn/descriptors.h"

/* What a graph does around its convolution, in this order. */
enum cudnn_step {
    STEP_NORM = 1 << 0, /* x = (x - mean) * scale + bias */
    STEP_NORM_RELU = 1 << 1,
    STEP_ACCUMULATE = 1 << 2, /* the convolution is added to what its result held */
    STEP_AFFINE = 1 << 3,
    STEP_RESIDUAL = 1 << 4,
    STEP_RELU = 1 << 5,
    STEP_STATISTICS = 1 << 6, /* each channel's sum of y, and of its squares */
};

/* A graph's tensors in memory, by their unique ids. A gradient takes the id of its tensor. */
enum cudnn_operand {
    OPERAND_X,
    OPERAND_W,
    OPERAND_Y,
    OPERAND_RESIDUAL,
    /* fp32, with one value a channel. */
    OPERAND_NORM_MEAN,
    OPERAND_NORM_SCALE,
    OPERAND_NORM_BIAS,
    OPERAND_SCALE,
    OPERAND_SHIFT,
    OPERAND_SUMS,
    OPERAND_SQUARES,
    OPERAND_COUNT
};

/* All that a graph and its engines depend on. It has no padding, so memcmp compares two. */
struct cudnn_convolution {
    int64_t x[4], w[4], y[4]; /* in cuDNN's order, NCHW, though they are stored as NHWC */
    int64_t padding[2], stride[2], dilation[2];
    enum conv_pass pass;
    enum dtype type; /* of x, w and y, so also of wgrad's result */
    unsigned steps;
    unsigned tensor_cores; /* whether they may be used */
};

struct cudnn_convolution cudnn_convolution_of(const struct conv_problem *problem,
                                              enum conv_pass pass, int64_t batch, unsigned steps);

/* Any step but accumulation takes an engine that is compiled at run time. */
static inline bool cudnn_is_fused(unsigned steps)
{
    return (steps & ~(unsigned)STEP_ACCUMULATE) != 0;
}

struct cudnn_graph {
    void *descriptor;
    int64_t operands[OPERAND_COUNT]; /* those that it has */
    int operand_count;
};

/* The handle may be NULL from cuDNN 9.8. */
rondo_status cudnn_describe_graph(struct cudnn_descriptors *owner, struct cudnnContext *handle,
                                  const struct cudnn_convolution *convolution,
                                  struct cudnn_graph *graph);

#endif
