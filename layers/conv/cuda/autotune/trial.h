/* Running algorithms on made-up operands of a layer's real size, to check and to time them.
 *
 * The operands are small whole numbers. Their sums are then exact in any order, so the comparison
 * can be tight enough to notice one lost product among millions. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_TRIAL_H
#define LAYERS_CONV_CUDA_AUTOTUNE_TRIAL_H

#include "layers/conv/cuda/algorithm.h"

enum trial_buffer {
    TRIAL_X,
    TRIAL_W,
    TRIAL_DY, /* or forward's residual */
    TRIAL_AFFINE,
    TRIAL_NORM, /* what the norm before x has saved */
    TRIAL_RESULT,
    TRIAL_MOMENTS, /* or a gate's sums */
    TRIAL_NORMALIZED,
    TRIAL_EXPECTED_RESULT,
    TRIAL_EXPECTED_MOMENTS,
    TRIAL_WORKSPACE,
    TRIAL_VERDICT,
    TRIAL_EVICTOR, /* larger than L2 */
    TRIAL_BUFFERS
};

/* What lies where dgrad puts its result. */
enum trial_start {
    TRIAL_OVERWRITES,
    TRIAL_ACCUMULATES,
    TRIAL_ACCUMULATES_GATED, /* onto a gradient that an earlier gate has been over */
};

struct conv_trial {
    const struct conv_problem *problem;
    enum conv_pass pass;
    enum trial_start start;
    void *memory;
    struct trial_tensor {
        enum dtype type;
        int64_t count; /* 0 if the pass has no use for it */
        void *data;
    } buffers[TRIAL_BUFFERS];
};

/* Makes the operands. After RONDO_ERROR_MEMORY nothing is held. */
rondo_status conv_trial_open(struct conv_trial *trial, const struct conv_problem *problem,
                             enum conv_pass pass, int64_t workspace_bytes);
void conv_trial_close(struct conv_trial *trial);

/* Takes the plain algorithm's results as the right ones, and says how dgrad is to run from now. */
rondo_status conv_trial_expect(struct conv_trial *trial, const struct conv_plan *plain,
                               enum trial_start start);

/* A NaN on either side disagrees, and so does a result that was left unwritten. */
rondo_status conv_trial_check(const struct conv_trial *trial, const struct conv_plan *plan,
                              bool *agrees);

/* Leaves L2 as a step would: with only what the kernel before has just written, which is x in
 * forward and dy in backward. */
rondo_status conv_trial_reset_l2(const struct conv_trial *trial);

/* Queues one run, for timing, with the norm's own pass for a job that the plan leaves to it. That
 * pass serves both forward and wgrad, so it is counted with forward. */
rondo_status conv_trial_run(const struct conv_trial *trial, const struct conv_plan *plan);

#endif
