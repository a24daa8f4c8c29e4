/* The GPU has several ways to run each pass of a convolution. This is their common interface. */
#ifndef LAYERS_CONV_CUDA_CANDIDATE_H
#define LAYERS_CONV_CUDA_CANDIDATE_H

#include "layers/batch_norm/cuda_link.h"
#include "layers/conv/conv.h"
#include "layers/cuda_limits.h"
#include "layers/cuda_traffic.h"

enum conv_pass { CONV_FORWARD, CONV_DGRAD, CONV_WGRAD, CONV_PASSES };

/* All that a candidate's choice and workspace may depend on. */
struct conv_problem {
    struct device *device;
    struct shape x, y; /* with the largest batch */
    rondo_window window;
    int dilation[2]; /* 1 along an axis with a single tap */
    int groups;
    /* Forward's epilogue. Moments are only taken of a result that has no other step. */
    bool affine;
    struct tail tail;
    bool moments;
    struct norm_offer norm; /* before x: forward and wgrad may apply it, and dgrad may gate */
};

static inline bool conv_has_job(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass == CONV_DGRAD ? problem->norm.jobs.gate : problem->norm.jobs.apply;
}

/* All in device memory. Tensors have the activations' type unless they are said to be fp32. */
struct conv_operands {
    int64_t batch;
    const void *x, *w, *dy; /* w is [K][R][S][C / groups] */
    void *result;           /* y, dx, or the fp32 sums that wgrad adds to */
    const void *addend;     /* NULL; or forward's residual; or, for dgrad to accumulate, `result` */
    const float *affine;    /* [2][K]: the scales, then the shifts */
    float *moments;
    struct norm_link norm; /* for the pass's job, if the candidate fuses it */
    void *workspace;
};

struct conv_candidate {
    const char *name;
    bool (*applies)(const struct conv_problem *, enum conv_pass);
    int64_t (*workspace_bytes)(const struct conv_problem *, enum conv_pass);
    rondo_status (*run[CONV_PASSES])(const struct conv_problem *, const struct conv_operands *);
    bool fuses; /* it does the norm's jobs; any other is charged for a pass that does them */
};

/* The first is the plain one: it applies to everything, and the others are checked against it. */
#define FOR_EACH_CONV_CANDIDATE(ROW) \
    ROW(im2col)                      \
    ROW(cublas)                      \
    ROW(depthwise)                   \
    ROW(mma_256x128)                 \
    ROW(mma_128x128)                 \
    ROW(mma_128x64)                  \
    ROW(mma_64x64)                   \
    ROW(mma_128x32)

/* A job costs a kernel arithmetic, so where there is one, each tile also competes without it. */
#define FOR_EACH_UNFUSED_CANDIDATE(ROW) \
    ROW(mma_256x128_unfused)            \
    ROW(mma_128x128_unfused)            \
    ROW(mma_128x64_unfused)             \
    ROW(mma_64x64_unfused)              \
    ROW(mma_128x32_unfused)

#define DECLARE_CANDIDATE(name) extern const struct conv_candidate conv_##name;
FOR_EACH_CONV_CANDIDATE(DECLARE_CANDIDATE)
FOR_EACH_UNFUSED_CANDIDATE(DECLARE_CANDIDATE)
#undef DECLARE_CANDIDATE

/* R x S x C / groups: the values in one filter, and those of its group under one window. */
static inline int64_t conv_patch(const struct conv_problem *problem)
{
    return window_taps(&problem->window) * (problem->x.c / problem->groups);
}

static inline int64_t conv_weight_bytes(const struct conv_problem *problem)
{
    return problem->y.c * conv_patch(problem) * dtype_bytes(problem->x.type);
}

/* Of the part of x that forward and wgrad read. */
static inline int64_t conv_input_bytes(const struct conv_problem *problem, int64_t batch)
{
    return bytes_under_window(&problem->window, problem->x, problem->y, batch);
}

/* Of y, and of what its epilogue reads. */
static inline int64_t conv_output_bytes(const struct conv_problem *problem, int64_t batch)
{
    return stored_bytes(batch_bytes(problem->y, batch), problem->tail.residual) +
           (problem->affine ? float_bytes(2 * problem->y.c) : 0);
}

static inline const char *conv_pass_name(enum conv_pass pass)
{
    return pass == CONV_FORWARD ? "forward" : pass == CONV_DGRAD ? "dgrad" : "wgrad";
}

/* Rounds fp32 weights to bf16. */
rondo_status conv_round_weights(struct device *device, const float *from, int64_t count, void *to);

/* Folds the bias and an absorbed batch norm into the [2][K] of struct conv_operands. */
rondo_status conv_make_affine(const struct layer *layer, const struct layer_call *call,
                              float *affine);

/* Forward's epilogue as passes of its own over `result`, for candidates that cannot fuse it. */
int64_t conv_separate_workspace(const struct conv_problem *problem, enum conv_pass pass);
rondo_status conv_run_epilogue(const struct conv_problem *problem,
                               const struct conv_operands *operands);

#endif
