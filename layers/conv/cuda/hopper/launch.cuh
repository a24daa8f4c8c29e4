/* What the Hopper algorithms share on the host. Tensor maps hold an address and a batch, so each
 * call encodes its own; a CUDA graph then keeps them among the kernel's arguments. */
#ifndef LAYERS_CONV_CUDA_HOPPER_LAUNCH_CUH
#define LAYERS_CONV_CUDA_HOPPER_LAUNCH_CUH

#include "core/cuda/tensor_map.h"
#include "layers/conv/cuda/hopper/output.cuh"

/* Channels come 64 at a time, so a layer with half that or fewer is left to narrower kernels. A
 * dReLU reads its mask in words. Qualification has already ruled out any chip but Hopper. */
static inline bool hopper_takes(const struct conv_problem *problem)
{
    const int64_t c = problem->x.c, k = problem->y.c;
    const bool reads_mask =
        problem->norm.fusions.epilogue && problem->norm.residual && problem->norm.relu;
    return problem->x.type == DTYPE_BF16 && problem->groups == 1 && c > SLAB / 2 && k > SLAB / 2 &&
           c % (reads_mask ? 32 : bf16x8::N) == 0 && k % bf16x8::N == 0 &&
           conv_padded_evenly(problem) && (double)k * (double)conv_patch(problem) <= CUDA_MAX_COUNT;
}

/* The schedule is static, so a block that had to wait for an SM would delay the whole kernel. */
static inline int64_t usable_multiprocessors(const struct conv_problem *problem,
                                             enum conv_pass pass)
{
    const int taken = pass == CONV_FORWARD ? 0 : problem->collective_blocks;
    return max64(cuda_device_of(problem->device)->multiprocessors - taken, 1);
}

/* Runs of `each` neighbouring tiles, at most `most` of them, and as short as that allows. */
struct bands {
    int64_t each, count;
};

static inline struct bands bands_of(int64_t tiles, int64_t most)
{
    const int64_t each = ceil_div(tiles, max64(most, 1));
    return {each, ceil_div(tiles, each)};
}

static inline struct tensor_view view_of(const void *tensor, struct shape shape, int64_t batch)
{
    return dense_view(tensor, batch, shape.h, shape.w, shape.c);
}

static inline struct tensor_view matrix_of(const void *tensor, struct shape shape, int64_t batch)
{
    return dense_view(tensor, 1, 1, shape_pixels(shape, batch), shape.c);
}

/* A box is one tap of so many filters. */
static inline rondo_status weights_map(const struct conv_problem *problem, const void *weights,
                                       int filters, CUtensorMap *map)
{
    return tensor_map_tiled(dense_view(weights, 1, problem->y.c, conv_taps(problem), problem->x.c),
                            1, filters, map);
}

static inline bool has_partials(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass == CONV_FORWARD ? problem->stats : problem->norm.fusions.epilogue;
}

static inline int64_t output_channels(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass == CONV_DGRAD ? problem->x.c : problem->y.c;
}

/* For forward or dgrad. */
static inline int64_t partials_bytes(const struct conv_problem *problem, enum conv_pass pass,
                                     int64_t bands)
{
    return has_partials(problem, pass) ? float_bytes(bands * 2 * output_channels(problem, pass))
                                       : 0;
}

/* All but the maps. */
static inline void describe_output(const struct conv_problem *problem, enum conv_pass pass,
                                   const struct conv_operands *operands, int pieces,
                                   struct output_arguments *out)
{
    out->channels = (int)output_channels(problem, pass);
    out->steps = epilogue_of<bf16x2>(problem, operands);
    if (pass == CONV_DGRAD)
        out->norm = operands->norm;
    out->partials = has_partials(problem, pass) ? (float *)operands->workspace : nullptr;
    out->warp_bytes = warp_buffer_bytes(pieces, operands->addend, out->norm.saved);
}

/* encode(tensor, map) maps the class's pixels of any tensor that has the result's shape. */
template <typename Encode>
static rondo_status map_output(const struct conv_operands *operands, int kind, Encode encode,
                               struct output_arguments *out)
{
    TRY(encode(operands->result, &out->maps[kind].result));
    if (operands->addend)
        TRY(encode(operands->addend, &out->maps[kind].addend));
    return out->norm.saved ? encode(out->norm.x, &out->maps[kind].x) : RONDO_OK;
}

static inline int64_t forward_bytes(const struct conv_problem *problem,
                                    const struct conv_operands *operands, int64_t bands)
{
    return conv_input_bytes(problem, operands->batch) + norm_bytes(operands->norm) +
           conv_weight_bytes(problem) + conv_output_bytes(problem, operands->batch) +
           partials_bytes(problem, CONV_FORWARD, bands);
}

/* For a dgrad that stores so many pixels. */
static inline int64_t dgrad_bytes(const struct conv_problem *problem,
                                  const struct conv_operands *operands, int64_t pixels,
                                  int64_t bands)
{
    return batch_bytes(problem->y, operands->batch) + conv_weight_bytes(problem) +
           stored_bytes(pixels * problem->x.c * dtype_bytes(DTYPE_BF16), operands->addend) +
           drelu_bytes<bf16x8>(operands->norm, pixels, bands);
}

static inline int64_t gradient_floats(const struct conv_problem *problem)
{
    return problem->y.c * conv_patch(problem);
}

/* For a wgrad that reads or writes so many copies of the gradient. */
static inline int64_t wgrad_bytes(const struct conv_problem *problem,
                                  const struct conv_operands *operands, int64_t copies)
{
    return conv_input_bytes(problem, operands->batch) + norm_bytes(operands->norm) +
           batch_bytes(problem->y, operands->batch) +
           float_bytes(copies * gradient_floats(problem));
}

/* Joins what the bands of forward or dgrad have left in the workspace. */
static inline rondo_status merge_bands(const struct conv_problem *problem, enum conv_pass pass,
                                       const struct conv_operands *operands, int64_t bands,
                                       int64_t band_pixels)
{
    const float *partials = (const float *)operands->workspace;
    if (!has_partials(problem, pass))
        return RONDO_OK;
    if (pass == CONV_DGRAD)
        return merge_drelu(problem->device, operands->norm, partials, bands);
    return cuda_merge_stats(problem->device, partials, shape_pixels(problem->y, operands->batch),
                            band_pixels, problem->y.c, operands->stats);
}

#endif
