/* Running algorithms on made-up operands of a layer's real size, to check and to time them.
 *
 * The operands are small whole numbers. Their sums are then exact in any order, so the comparison
 * can be tight enough to notice one lost product among millions. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_BENCHMARK_H
#define LAYERS_CONV_CUDA_AUTOTUNE_BENCHMARK_H

#include "layers/conv/cuda/algorithm.h"

enum benchmark_buffer {
    BENCHMARK_X,
    BENCHMARK_W,
    BENCHMARK_DY, /* or forward's residual */
    BENCHMARK_AFFINE,
    BENCHMARK_NORM, /* what the norm before x has saved */
    BENCHMARK_RESULT,
    BENCHMARK_STATS, /* or a dReLU's sums */
    BENCHMARK_NORMALIZED,
    BENCHMARK_EXPECTED_RESULT,
    BENCHMARK_EXPECTED_STATS,
    BENCHMARK_WORKSPACE,
    BENCHMARK_VERDICT,
    BENCHMARK_EVICTOR, /* larger than L2 */
    BENCHMARK_BUFFERS
};

/* What lies where dgrad puts its result. */
enum benchmark_start {
    BENCHMARK_OVERWRITES,
    BENCHMARK_ACCUMULATES,
    BENCHMARK_ACCUMULATES_DRELU_DONE, /* onto a gradient that an earlier dReLU has been over */
};

struct conv_benchmark {
    const struct conv_problem *problem;
    enum conv_pass pass;
    enum benchmark_start start;
    void *memory;
    struct benchmark_tensor {
        enum dtype type;
        int64_t count; /* 0 if the pass has no use for it */
        void *data;
    } buffers[BENCHMARK_BUFFERS];
};

/* Makes the operands. After RONDO_ERROR_MEMORY nothing is held. */
rondo_status conv_benchmark_open(struct conv_benchmark *benchmark,
                                 const struct conv_problem *problem, enum conv_pass pass,
                                 int64_t workspace_bytes);
void conv_benchmark_close(struct conv_benchmark *benchmark);

/* Takes the baseline algorithm's results as the right ones, and says how dgrad is to run from
 * now. */
rondo_status conv_benchmark_expect(struct conv_benchmark *benchmark,
                                   const struct conv_plan *baseline, enum benchmark_start start);

/* A NaN on either side disagrees, and so does a result that was left unwritten. */
rondo_status conv_benchmark_check(const struct conv_benchmark *benchmark,
                                  const struct conv_plan *plan, bool *agrees);

/* Leaves L2 as a step would: with only what the kernel before has just written, which is x in
 * forward and dy in backward. */
rondo_status conv_benchmark_reset_l2(const struct conv_benchmark *benchmark);

/* Queues one run, for timing, with the norm's own pass for a fusion that the plan leaves to it.
 * That pass serves both forward and wgrad, so it is counted with forward. */
rondo_status conv_benchmark_run(const struct conv_benchmark *benchmark,
                                const struct conv_plan *plan);

#endif
