/* What all of convolution's algorithms share: the epilogue, and its cached constants. */
#include "layers/conv/cuda/epilogue.cuh"
#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/batch_norm/batch_norm.h"
#include "layers/cuda/reduce.h"
}

struct affine_sources {
    const float *bias;                             /* or NULL */
    const float *weight, *shift, *mean, *variance; /* batch norm's, or all NULL */
    float epsilon;
};

static __global__ void make_affine(int64_t channels, struct affine_sources from, float *affine)
{
    const int64_t k = thread_item();
    if (k >= channels)
        return;
    float scale = 1, shift = from.bias ? from.bias[k] : 0;
    if (from.weight) {
        scale = from.weight[k] / sqrtf(from.variance[k] + from.epsilon);
        shift = (shift - from.mean[k]) * scale + from.shift[k];
    }
    affine[k] = scale;
    affine[channels + k] = shift;
}

rondo_status conv_make_affine(const struct layer *layer, const struct layer_call *call,
                              float *affine)
{
    const struct conv_config *config = (const struct conv_config *)layer->config;
    struct affine_sources from = {};
    if (config->norm) {
        const void *const *norm = call->parameters + conv_first_norm_parameter(config);
        from = {nullptr,
                (const float *)norm[NORM_WEIGHT],
                (const float *)norm[NORM_BIAS],
                (const float *)norm[NORM_MEAN],
                (const float *)norm[NORM_VARIANCE],
                (float)config->norm_epsilon};
    }
    if (config->bias)
        from.bias = (const float *)call->parameters[CONV_BIAS];
    const int vectors = 2 + (config->bias ? 1 : 0) + (config->norm ? 4 : 0);
    return LAUNCH_ITEMS(make_affine, layer->device, float_bytes(vectors * config->channels),
                        config->channels, from, affine);
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    separate_epilogue(struct grid_2d grid, epilogue<Vec> steps, Vec *y)
{
    struct row {
        Vec sums, addend;
    };
    const struct share share = my_share(grid);
    const auto affine = load_affine<Vec::N>(steps.affine, grid.columns, share.column);
    for_each_row<2>(
        grid, share,
        [&](int64_t at) {
            return row{y[at], steps.addend ? steps.addend[at] : Vec{}};
        },
        [&](int64_t at, const row &loaded) {
            y[at] = apply_epilogue(steps, affine, widen(loaded.sums), loaded.addend);
        });
}

template <typename Vec>
static rondo_status finish_output(const struct conv_problem *problem,
                                  const struct conv_operands *operands)
{
    const struct grid_2d grid = grid_in_bands(
        problem->device, shape_pixels(problem->y, operands->batch), problem->y.c / Vec::N);
    return LAUNCH_2D(separate_epilogue<Vec>, problem->device,
                     grid_bytes<Vec>(grid) + conv_output_bytes(problem, operands->batch), grid,
                     epilogue_of<Vec>(problem, operands), (Vec *)operands->result);
}

int64_t conv_separate_workspace(const struct conv_problem *problem, enum conv_pass pass)
{
    const bool stats = pass == CONV_FORWARD && problem->stats;
    return stats ? cuda_reduce_workspace(problem->device, problem->y) : 0;
}

rondo_status conv_run_epilogue(const struct conv_problem *problem,
                               const struct conv_operands *operands)
{
    if (problem->affine || problem->post_ops.residual || problem->post_ops.relu)
        TRY(FOR_VEC(problem->y, finish_output)(problem, operands));
    if (!problem->stats)
        return RONDO_OK;
    return cuda_take_stats(problem->device, problem->y, operands->batch, operands->result,
                           operands->workspace, operands->stats);
}
