#include "core/parallel.h"
#include "core/simd.h"
#include "layers/rearrange/rearrange.h"

/* A task's part of the output: its last axis, and the one before it too if both are short. */
struct block {
    int outer_axes;
    int64_t rows, row_stride, columns, column_stride;
};

static struct block block_of(const struct strided *source)
{
    enum { MOST_ELEMENTS = 1 << 16 };
    const int last = source->axes - 1;
    struct block block = {last, 1, 0, source->sizes[last], source->strides[last]};
    if (last > 0 && source->sizes[last - 1] * block.columns <= MOST_ELEMENTS) {
        block.outer_axes--;
        block.rows = source->sizes[last - 1];
        block.row_stride = source->strides[last - 1];
    }
    return block;
}

SIMD_INLINE void put(float *to, const float *from, bool accumulate, int64_t i, int64_t left)
{
    vec_put_part(to + i, left, vec_load_part(from + i, left), accumulate);
}

SIMD_INLINE void copy_row(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                          int64_t count, bool accumulate)
{
    if (to_stride == 1 && from_stride == 1) {
        FOR_EACH_VECTOR(count, put, to, from, accumulate);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += to_stride, from += from_stride)
        *to = accumulate ? *to + *from : *from;
}

SIMD_INLINE void copy(const struct layer *layer, int64_t batch, const float *from, float *to,
                      bool backward, bool accumulate)
{
    const struct strided *source = strided_of(layer);
    const struct block block = block_of(source);
    const int64_t each = block.rows * block.columns;
    const int64_t tasks = batch * shape_sample_elements(layer->output) / each;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t task = 0; task < tasks; task++) {
        int64_t in = strided_source(source, block.outer_axes, task), out = task * each;
        for (int64_t row = 0; row < block.rows; row++) {
            if (backward)
                copy_row(to + in, block.column_stride, from + out, 1, block.columns, accumulate);
            else
                copy_row(to + out, 1, from + in, block.column_stride, block.columns, false);
            in += block.row_stride;
            out += block.columns;
        }
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    copy(layer, call->batch, call->inputs[0], call->output, false, false);
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    float *dx = call->input_gradients[0];
    if (rearrange_clears(layer, call))
        memset(dx, 0, (size_t)(call->batch * strided_of(layer)->input_elements) * sizeof *dx);
    copy(layer, call->batch, call->output_gradient, dx, true, call->accumulate[0]);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(rearrange_cpu) = {.forward = forward, .backward = backward};
