/* The GPU has several ways to run each pass of a convolution. This is their common interface. */
#ifndef LAYERS_CONV_CUDA_ALGORITHM_H
#define LAYERS_CONV_CUDA_ALGORITHM_H

#include "layers/batch_norm/cuda_fused.h"
#include "layers/conv/cuda/depth.h"
#include "layers/cuda/limits.h"
#include "layers/cuda/traffic.h"

enum conv_pass { CONV_FORWARD, CONV_DGRAD, CONV_WGRAD, CONV_PASSES };

/* All that an algorithm's choice and workspace may depend on. It is 2-D (see depth.h), and never
 * transposed. */
struct conv_problem {
    struct device *device;
    struct shape x, y;   /* with the largest batch */
    rondo_window window; /* with the padding before; the padding after is what y's size implies */
    int dilation[2];     /* 1 along an axis with a single tap */
    int groups;
    /* Forward's epilogue. Batch statistics are only taken of a result that has no other step. */
    bool affine;
    struct post_ops post_ops;
    bool stats;
    struct norm_offer norm; /* before x: forward and wgrad may apply it, and dgrad may mask */
    /* How a step will run dgrad, and so how it is timed. Every algorithm must take both ways. */
    bool accumulates;
    int collective_blocks; /* the device's, which the next program may change */
};

static inline bool conv_has_fusion(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass == CONV_DGRAD ? problem->norm.fusions.epilogue : problem->norm.fusions.prologue;
}

/* All in device memory. Tensors have the activations' type unless they are said to be fp32. */
struct conv_operands {
    int64_t batch;
    const void *x, *w, *dy; /* w is [K][R][S][C / groups] */
    void *result;           /* y, dx, or the fp32 sums that wgrad adds to */
    const void *addend;     /* NULL; or forward's residual; or, for dgrad to accumulate, `result` */
    const float *affine;    /* [2][K]: the scales, then the shifts */
    float *stats;
    struct fused_norm norm; /* for the pass's fusion, if the algorithm fuses it */
    void *workspace;
    void *state; /* the plan's */
};

/* An algorithm, made ready for one pass of one problem. */
struct conv_plan {
    const struct conv_algorithm *algorithm;
    struct conv_problem
        problem; /* with only those fusions of the norm that the algorithm is to do */
    enum conv_pass pass;
    int variant;
    /* Set by prepare. */
    int64_t workspace_bytes;
    void *state;
    bool rounds_to_bf16; /* wgrad's gradient, before it is added to the fp32 sums */
};

/* Where nothing is timed, the applicable algorithm that is latest here runs. Within a family, a
 * wider tile adds a little. */
enum {
    PREFER_NEVER,
    PREFER_IM2COL,
    PREFER_CUBLAS,
    PREFER_MMA = 10,
    PREFER_HOPPER = 20,
    PREFER_DEPTHWISE = 30
};

struct conv_algorithm {
    const char *name;
    bool (*applies)(const struct conv_problem *, enum conv_pass);
    /* RONDO_ERROR_UNAVAILABLE says that there is no such variant. A failure holds no state. */
    rondo_status (*prepare)(struct conv_plan *);
    rondo_status (*run[CONV_PASSES])(const struct conv_problem *, const struct conv_operands *);
    void (*release)(void *state); /* for a state that is not NULL */
    bool fuses;                   /* it may be asked to do the norm's fusions */
    int variants;                 /* that compete. A number is cached, so must keep its meaning */
    int preference;
    int64_t (*library_version)(struct device *); /* optional: of what it loads at run time */
};

/* The first is the baseline: it applies to everything, and the others are checked against it. */
#define FOR_EACH_CONV_ALGORITHM(ROW) \
    ROW(im2col)                      \
    ROW(cublas)                      \
    ROW(cudnn)                       \
    ROW(depthwise)                   \
    ROW(mma_256x128)                 \
    ROW(mma_128x128)                 \
    ROW(mma_128x64)                  \
    ROW(mma_64x64)                   \
    ROW(mma_128x32)                  \
    ROW(hopper_128x256)              \
    ROW(hopper_128x128)              \
    ROW(hopper_256x64)               \
    ROW(hopper_halo)

#define DECLARE_ALGORITHM(name) extern const struct conv_algorithm conv_##name;
FOR_EACH_CONV_ALGORITHM(DECLARE_ALGORITHM)
#undef DECLARE_ALGORITHM

extern const struct conv_algorithm *const conv_algorithms[]; /* those, and then NULL */

static inline rondo_status conv_plan_run(const struct conv_plan *plan,
                                         struct conv_operands operands)
{
    operands.state = plan->state;
    return plan->algorithm->run[plan->pass](&plan->problem, &operands);
}

/* Also takes a plan that is all zeros, and leaves one. */
static inline void conv_plan_release(struct conv_plan *plan)
{
    if (plan->state)
        plan->algorithm->release(plan->state);
    memset(plan, 0, sizeof *plan);
}

static inline int64_t conv_taps(const struct conv_problem *problem)
{
    return (int64_t)problem->window.kernel[0] * problem->window.kernel[1];
}

static inline bool conv_is_depthwise(const struct conv_problem *problem)
{
    return problem->groups == problem->x.c && problem->groups == problem->y.c;
}

/* Whether the stride leaves some pixels of x under no tap. */
static inline bool conv_skips_pixels(const struct conv_problem *problem)
{
    const rondo_window *window = &problem->window;
    return window->kernel[0] < window->stride[0] || window->kernel[1] < window->stride[1];
}

/* Whether y has the size that the same padding on both sides would give it. */
static inline bool conv_padded_evenly(const struct conv_problem *problem)
{
    const rondo_window *window = &problem->window;
    bool even = true;
    for (int axis = 0; axis < 2; axis++) {
        const int64_t room = shape_extent(problem->x, 1 + axis) +
                             2 * (int64_t)window->padding[axis] -
                             (int64_t)(window->kernel[axis] - 1) * problem->dilation[axis] - 1;
        even &= room >= 0 && room / window->stride[axis] + 1 == shape_extent(problem->y, 1 + axis);
    }
    return even;
}

/* R x S x C / groups: the values in one filter, and those of its group under one window. */
static inline int64_t conv_patch(const struct conv_problem *problem)
{
    return conv_taps(problem) * (problem->x.c / problem->groups);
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
    return stored_bytes(batch_bytes(problem->y, batch), problem->post_ops.residual) +
           (problem->affine ? float_bytes(2 * problem->y.c) : 0);
}

/* Into how many splits to cut wgrad's sum of `steps` steps, when each split of each tile is a work
 * item, and `wave` of them run at once. The last wave takes as long as any, and an item's start and
 * its partial sums take as long as `overhead` steps. */
static inline int64_t conv_split_k(int64_t tiles, int64_t steps, int64_t wave, int64_t overhead)
{
    enum { MOST_WAVES = 4, LEAST_STEPS = 3 }; /* to fill a pipeline */
    int64_t best = 1, best_time = ceil_div(tiles, wave) * (steps + overhead);
    for (int64_t waves = 1; waves <= MOST_WAVES; waves++) {
        const int64_t splits = max64(min64(waves * wave / tiles, steps / LEAST_STEPS), 1);
        const int64_t time = ceil_div(splits * tiles, wave) * (ceil_div(steps, splits) + overhead);
        if (time < best_time) {
            best = splits;
            best_time = time;
        }
    }
    return best;
}

static inline const char *conv_pass_name(enum conv_pass pass)
{
    return pass == CONV_FORWARD ? "forward" : pass == CONV_DGRAD ? "dgrad" : "wgrad";
}

/* A layer's geometry, with no epilogue and no fusion. */
static inline struct conv_problem conv_plain_problem(const struct layer *layer)
{
    const struct conv_config *config = (const struct conv_config *)layer->config;
    struct conv_problem problem;
    memset(&problem, 0, sizeof problem);
    problem.x = conv_unfolded_shape(layer);
    problem.y = conv_y(layer);
    problem.y.n = problem.x.n;
    problem.y.d = 1;
    for (int axis = 0; axis < 2; axis++) {
        const int kernel = problem.window.kernel[axis] = config->window.kernel[1 + axis];
        problem.window.stride[axis] = config->window.stride[1 + axis];
        problem.window.padding[axis] = config->window.before[1 + axis];
        problem.dilation[axis] = kernel > 1 ? config->window.dilation[1 + axis] : 1;
    }
    problem.groups = config->groups;
    return problem;
}

/* Folds the bias and a fused batch norm into the [2][K] of struct conv_operands. */
rondo_status conv_make_affine(const struct layer *layer, const struct layer_call *call,
                              float *affine);

/* Forward's epilogue as passes of its own over `result`, for algorithms that cannot fuse it. */
int64_t conv_separate_workspace(const struct conv_problem *problem, enum conv_pass pass);
rondo_status conv_run_epilogue(const struct conv_problem *problem,
                               const struct conv_operands *operands);

#endif
