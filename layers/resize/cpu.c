/* Each row of the result takes two steps: its source rows are blended into one, in a thread's
 * scratch, and that is gathered along the width. */
#include "core/parallel.h"
#include "core/simd.h"
#include "layers/resize/resize.h"
#include "util/numeric.h"

static int64_t table_bytes(const struct layer *layer)
{
    const struct resize_table table = resize_table_in(layer, NULL);
    return round_up(resize_span_count(&table, true) * (int64_t)sizeof(struct span),
                    TENSOR_ALIGNMENT);
}

static int64_t scratch_floats(const struct layer *layer)
{
    return round_up(max64(layer->inputs[0].w, layer->output.w) * layer->output.c,
                    CACHE_LINE_FLOATS);
}

static rondo_status prepare(struct layer *layer)
{
    layer->workspace_bytes = table_bytes(layer) + layer->device->threads * scratch_floats(layer) *
                                                      (int64_t)sizeof(float);
    return RONDO_OK;
}

SIMD_INLINE void blend(const float *from, float weight, float *to, bool accumulate, int64_t i,
                       int64_t left)
{
    vec_put_part(to + i, left, weight * vec_load_part(from + i, left), accumulate);
}

/* Returns the blend of the rows of `source` that the result's row `at` gathers. */
SIMD_INLINE const float *blend_rows(const struct resize_table *table, bool backward,
                                    const float *source, struct voxel at, float *scratch)
{
    const struct shape from = backward ? table->out : table->in;
    const struct span planes = resize_span(table, backward, 0, at.z),
                      rows = resize_span(table, backward, 1, at.y);
    const int64_t pitch = backward ? table->pitch : from.c;
    const int64_t runs = pitch == from.c ? 1 : from.w, run = from.w * from.c / runs;
    const int64_t count = (int64_t)(planes.end - planes.begin) * (rows.end - rows.begin);
    if (count == 0)
        return memset(scratch, 0, (size_t)(from.w * from.c) * sizeof *scratch);
    for (int64_t z = planes.begin; z < planes.end; z++) {
        for (int64_t y = rows.begin; y < rows.end; y++) {
            const float *row = source + pixel_index(from, at.n, z, y, 0) * pitch;
            const float weight = resize_weight(table, backward, 0, at.z, z) *
                                 resize_weight(table, backward, 1, at.y, y);
            if (count == 1 && weight == 1 && runs == 1)
                return row;
            for (int64_t x = 0; x < runs; x++)
                FOR_EACH_VECTOR(run, blend, row + x * pitch, weight, scratch + x * run,
                                z > planes.begin || y > rows.begin);
        }
    }
    return scratch;
}

SIMD_INLINE void gather_row(const struct resize_table *table, bool backward, const float *row,
                            float *to, bool accumulate)
{
    const int64_t channels = table->in.c, width = backward ? table->in.w : table->out.w;
    for (int64_t x = 0; x < width; x++, to += backward ? channels : table->pitch) {
        const struct span span = resize_span(table, backward, 2, x);
        if (span.begin == span.end && !accumulate)
            memset(to, 0, (size_t)channels * sizeof *to);
        for (int64_t from = span.begin; from < span.end; from++) {
            const float weight = resize_weight(table, backward, 2, x, from);
            FOR_EACH_VECTOR(channels, blend, row + from * channels, weight, to,
                            accumulate || from > span.begin);
        }
    }
}

static void gather(const struct layer *layer, const struct layer_call *call, bool backward,
                   const float *source, float *result)
{
    const struct resize_table table = resize_table_in(layer, call->workspace);
    for (int64_t i = 0; i < resize_span_count(&table, backward); i++)
        resize_fill_span(&table, i);
    const struct shape to = backward ? table.in : table.out;
    float *area = (float *)((char *)call->workspace + table_bytes(layer));
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * to.d * to.h; row++) {
        const float *blended = blend_rows(&table, backward, source, voxel_at(to, row * to.w),
                                          thread_scratch(area, scratch_floats(layer)));
        gather_row(&table, backward, blended, result + row * to.w * (backward ? to.c : table.pitch),
                   backward && call->accumulate[0]);
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    gather(layer, call, false, call->inputs[0], call->output);
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    gather(layer, call, true, call->output_gradient, call->input_gradients[0]);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(resize_cpu) = {
    .prepare = prepare, .forward = forward, .backward = backward};
