/* Resize on the GPU: a thread gathers one vector of the result. */
#include "layers/cuda/arithmetic.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/resize/resize.h"
}

static __global__ void fill_spans(int64_t count, resize_table table)
{
    if (thread_item() < count)
        resize_fill_span(&table, thread_item());
}

template <typename Vec, bool BACKWARD>
static __global__ void resize_gather(int64_t vecs, resize_table table, const Vec *source,
                                     Vec *result, bool accumulate)
{
    const int64_t item = thread_item(), columns = table.in.c / Vec::N;
    if (item >= vecs)
        return;
    const shape from = BACKWARD ? table.out : table.in;
    const voxel at = voxel_at(BACKWARD ? table.in : table.out, item / columns);
    const span planes = resize_span(&table, BACKWARD, 0, at.z),
               rows = resize_span(&table, BACKWARD, 1, at.y),
               pixels = resize_span(&table, BACKWARD, 2, at.x);
    const int64_t pitch = table.pitch / Vec::N, source_pitch = BACKWARD ? pitch : columns;
    source += item % columns;
    floats<Vec::N> sum = {};
    for (int z = planes.begin; z < planes.end; z++) {
        for (int y = rows.begin; y < rows.end; y++) {
            const Vec *row = source + pixel_index(from, at.n, z, y, 0) * source_pitch;
            const float weight = resize_weight(&table, BACKWARD, 0, at.z, z) *
                                 resize_weight(&table, BACKWARD, 1, at.y, y);
            for (int x = pixels.begin; x < pixels.end; x++)
                sum = sum + widen(row[x * source_pitch]) *
                                splat<Vec::N>(weight * resize_weight(&table, BACKWARD, 2, at.x, x));
        }
    }
    store_gradient(result + (BACKWARD ? item : item / columns * pitch + item % columns), sum,
                   accumulate);
}

static int64_t table_bytes(const resize_table &table, bool backward)
{
    return resize_span_count(&table, backward) * (int64_t)sizeof(span);
}

/* The part of the input that forward reads, since shrinking skips pixels. */
static shape part_read(const resize_table &table)
{
    const int64_t taps = table.rule.linear ? 2 : 1;
    const shape in = table.in, out = table.out;
    return {in.type,
            in.n,
            min64(in.d, taps * out.d),
            min64(in.h, taps * out.h),
            min64(in.w, taps * out.w),
            in.c};
}

template <typename Vec, bool BACKWARD>
static rondo_status gather(const struct layer *layer, const struct layer_call *call,
                           const void *source, void *result)
{
    const resize_table table = resize_table_in(layer, call->workspace);
    const shape to = BACKWARD ? table.in : table.out;
    const bool accumulate = BACKWARD && call->accumulate[0];
    const int64_t spans = table_bytes(table, BACKWARD);
    const int64_t bytes = spans +
                          batch_bytes(BACKWARD ? table.out : part_read(table), call->batch) +
                          stored_bytes(batch_bytes(to, call->batch), accumulate);
    TRY(LAUNCH_ITEMS(fill_spans, layer->device, spans, resize_span_count(&table, BACKWARD), table));
    return LAUNCH_ITEMS((resize_gather<Vec, BACKWARD>), layer->device, bytes,
                        call->batch * shape_sample_elements(to) / Vec::N, table,
                        (const Vec *)source, (Vec *)result, accumulate);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return gather<Vec, false>(layer, call, call->inputs[0], call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return gather<Vec, true>(layer, call, call->output_gradient, call->input_gradients[0]);
}

static rondo_status prepare(struct layer *layer)
{
    layer->workspace_bytes = table_bytes(resize_table_in(layer, nullptr), true);
    return cuda_check_counts(layer);
}

extern "C" const struct layer_kernels resize_cuda =
    make_kernels(prepare, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
