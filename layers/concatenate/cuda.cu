/* Concatenation on the GPU: one launch for each input. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/concatenate/concatenate.h"
}

#include <numeric>

/* Copies rows of `columns` vectors between two matrices, each with its own row length. */
template <typename Vec>
static __global__ void copy_columns(int64_t vecs, int64_t columns, const Vec *from,
                                    int64_t from_row, Vec *to, int64_t to_row, bool accumulate)
{
    const int64_t at = thread_item(), row = at / columns, column = at % columns;
    if (at < vecs)
        store_gradient(to + row * to_row + column, widen(from[row * from_row + column]),
                       accumulate);
}

template <typename Vec>
static rondo_status copy_inputs(const struct layer *layer, const struct layer_call *call,
                                bool backward)
{
    const int64_t joined = layer->output.c / Vec::N;
    for (int i = 0; i < layer->input_count; i++) {
        const int64_t columns = layer->inputs[i].c / Vec::N,
                      first = concatenate_first(layer, i) / Vec::N;
        const int64_t vecs = call->batch * shape_sample_elements(layer->inputs[i]) / Vec::N;
        const int64_t bytes = batch_bytes(layer->inputs[i], call->batch);
        if (!backward && call->inputs[i])
            TRY(LAUNCH_ITEMS(copy_columns<Vec>, layer->device, 2 * bytes, vecs, columns,
                             (const Vec *)call->inputs[i], columns, (Vec *)call->output + first,
                             joined, false));
        else if (backward && call->input_gradients[i])
            TRY(LAUNCH_ITEMS(copy_columns<Vec>, layer->device,
                             bytes + stored_bytes(bytes, call->accumulate[i]), vecs, columns,
                             (const Vec *)call->output_gradient + first, joined,
                             (Vec *)call->input_gradients[i], columns, call->accumulate[i]));
    }
    return RONDO_OK;
}

template <bool BACKWARD>
static rondo_status pass(const struct layer *layer, const struct layer_call *call)
{
    struct shape common = layer->output; /* a vector must divide every input */
    for (int i = 0; i < layer->input_count; i++)
        common.c = std::gcd(common.c, layer->inputs[i].c);
    return FOR_VEC(common, copy_inputs)(layer, call, BACKWARD);
}

extern "C" const struct layer_kernels concatenate_cuda =
    make_kernels(nullptr, pass<false>, pass<true>);
