/* A thread owns whole rows of the result, and moves a row's interior as one run. */
#include "core/parallel.h"
#include "core/simd.h"
#include "layers/pad/pad.h"

/* The column of border pixel `index`, which counts through the left border and then the right. */
static int64_t border_column(const struct pad_config *pad, struct shape in, int64_t index)
{
    return index < pad->before[2] ? index : index + in.w;
}

static void pad_row(const struct pad_config *pad, struct shape in, int64_t width, const float *from,
                    float *to)
{
    const size_t pixel_bytes = (size_t)in.c * sizeof *to;
    memcpy(to + pad->before[2] * in.c, from, (size_t)in.w * pixel_bytes);
    for (int64_t i = 0; i < width - in.w; i++) {
        const int64_t x = border_column(pad, in, i), source = pad_source(pad, in, 2, x);
        if (source < 0)
            memset(to + x * in.c, 0, pixel_bytes);
        else
            memcpy(to + x * in.c, from + source * in.c, pixel_bytes);
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct pad_config *pad = layer->config;
    const struct shape in = layer->inputs[0], out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * out.d * out.h; row++) {
        const int64_t source =
            pad_source_pixel(pad, in, voxel_at(out, row * out.w + pad->before[2]));
        float *to = (float *)call->output + row * out.w * out.c;
        if (source < 0)
            memset(to, 0, (size_t)(out.w * out.c) * sizeof *to);
        else
            pad_row(pad, in, out.w, (const float *)call->inputs[0] + source * in.c, to);
    }
    return RONDO_OK;
}

SIMD_INLINE void put(const float *from, float *to, bool accumulate, int64_t i, int64_t left)
{
    vec_put_part(to + i, left, vec_load_part(from + i, left), accumulate);
}

static void fold_row(const struct pad_config *pad, struct shape in, int64_t width, const float *dy,
                     float *dx, bool accumulate)
{
    FOR_EACH_VECTOR(in.w * in.c, put, dy + pad->before[2] * in.c, dx, accumulate);
    for (int64_t i = 0; i < width - in.w && pad->mode != RONDO_PAD_ZEROS; i++) {
        const int64_t x = border_column(pad, in, i);
        FOR_EACH_VECTOR(in.c, put, dy + x * in.c, dx + pad_source(pad, in, 2, x) * in.c, true);
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct pad_config *pad = layer->config;
    const struct shape in = layer->inputs[0], out = layer->output;
    const float *dy = call->output_gradient;
    float *dx = call->input_gradients[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * in.d * in.h; row++) {
        const struct voxel at = voxel_at(in, row * in.w);
        for (int copy = 0; copy < PAD_COPIES * PAD_COPIES; copy++) {
            const int64_t z = pad_copy(pad, in, 0, at.z, copy / PAD_COPIES),
                          y = pad_copy(pad, in, 1, at.y, copy % PAD_COPIES);
            if (z >= 0 && y >= 0)
                fold_row(pad, in, out.w, dy + pixel_index(out, at.n, z, y, 0) * in.c,
                         dx + row * in.w * in.c, call->accumulate[0] || copy > 0);
        }
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(pad_cpu) = {.forward = forward, .backward = backward};
