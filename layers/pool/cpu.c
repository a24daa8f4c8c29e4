/* Pooling, vectorised over channels. Forward gives each thread rows of the output and backward
 * gives it rows of the input, so no two threads write one place. */
#include "core/parallel.h"
#include "layers/batch_norm/cpu_drelu.h"
#include "layers/pool/pool.h"

#include <math.h>

typedef uint8_t byte_vec __attribute__((vector_size(SIMD_LANES)));

/* Along one axis, the taps [begin, end) of a window lie inside the input; tap 0 is at `origin`. An
 * average counts so many. */
struct reach {
    int64_t origin, begin, end, counted;
};

/* How many of a window's taps lie before a position. */
static int64_t taps_before(const struct window *window, int axis, int64_t distance)
{
    const int64_t dilation = window->dilation[axis];
    distance = max64(0, distance);
    return min64(window->kernel[axis], dilation == 1 ? distance : ceil_div(distance, dilation));
}

static struct reach reach_of(const struct layer *layer, int axis, int64_t output)
{
    const struct window *window = pool_window_of(layer);
    const struct counted_range counted = pool_counted_range(layer, axis);
    const int64_t origin = window_origin(window, axis, output);
    return (struct reach){origin, taps_before(window, axis, -origin),
                          taps_before(window, axis, shape_extent(layer->inputs[0], axis) - origin),
                          taps_before(window, axis, counted.end - origin) -
                              taps_before(window, axis, counted.begin - origin)};
}

/* One output pixel. */
struct site {
    struct reach reach[AXES];
    int64_t pixel_step[AXES], tap_step[AXES]; /* in floats of the input */
    int64_t kernel_height, kernel_width;
    /* In bytes, from what a pass touches to what it will touch next. The processor does not foresee
     * that across a window's rows. */
    intptr_t ahead;
    struct applied_norm norm;
};

/* With no reach across yet. */
static struct site site_of(const struct layer *layer, const struct layer_call *call, int64_t z,
                           int64_t p)
{
    const struct window *window = pool_window_of(layer);
    const struct shape in = layer->inputs[0];
    struct site site = {
        .reach = {reach_of(layer, AXIS_DEPTH, z), reach_of(layer, AXIS_HEIGHT, p)},
        .pixel_step = {in.h * in.w * in.c, in.w * in.c, in.c},
        .kernel_height = window->kernel[AXIS_HEIGHT],
        .kernel_width = window->kernel[AXIS_WIDTH],
        .ahead = window->stride[AXIS_HEIGHT] * in.w * in.c * (intptr_t)sizeof(float),
        .norm = applied_norm_of(layer, call->norms[0].saved),
    };
    for (int axis = 0; axis < AXES; axis++)
        site.tap_step[axis] = site.pixel_step[axis] * window->dilation[axis];
    return site;
}

/* As a number, since it may lie past the tensor. */
SIMD_INLINE void fetch_ahead(const float *at, intptr_t bytes)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)at + bytes), 0, 2);
}

SIMD_INLINE int64_t offset_of(const struct site *site, int axis, int64_t tap)
{
    return site->reach[axis].origin * site->pixel_step[axis] + tap * site->tap_step[axis];
}

/* The number of the first tap in row r of the window's plane t. */
SIMD_INLINE int64_t first_tap(const struct site *site, int64_t t, int64_t r)
{
    return (t * site->kernel_height + r) * site->kernel_width;
}

/* Of each tap in an average. */
SIMD_INLINE float share_of(const struct site *site)
{
    const struct reach *reach = site->reach;
    return 1.0F / (float)(reach[0].counted * reach[1].counted * reach[2].counted);
}

SIMD_INLINE void max_step(const struct site *site, const float *sample, float *y, uint8_t *winners,
                          int64_t c, int64_t left)
{
    const struct applied_norm norm = site->norm;
    const struct reach planes = site->reach[0], rows = site->reach[1], columns = site->reach[2];
    const struct affine_vec map = norm.channels ? norm_load(norm, c, left) : (struct affine_vec){0};
    vec best = vec_splat(-INFINITY);
    ivec winner = (ivec){0} + (int32_t)(first_tap(site, planes.begin, rows.begin) + columns.begin);
    for (int64_t t = planes.begin; t < planes.end; t++) {
        for (int64_t r = rows.begin; r < rows.end; r++) {
            const float *row = sample + offset_of(site, 0, t) + offset_of(site, 1, r) + c;
            for (int64_t s = columns.begin; s < columns.end; s++) {
                vec x = vec_load_part(row + offset_of(site, 2, s), left);
                fetch_ahead(row + offset_of(site, 2, s), site->ahead);
                x = norm.channels ? norm_apply(map, norm.relu, x) : x;
                const ivec wins = (x > best) | (x != x); // NOLINT(misc-redundant-expression): NaN
                best = vec_select(wins, x, best);
                winner = (wins & (int32_t)(first_tap(site, t, r) + s)) | (~wins & winner);
            }
        }
    }
    vec_store_part(y + c, left, best);
    if (winners) {
        const byte_vec narrow = __builtin_convertvector(winner, byte_vec);
        memcpy(winners + c, &narrow, (size_t)left);
    }
}

SIMD_INLINE void avg_step(const struct site *site, const float *sample, float *y, int64_t c,
                          int64_t left)
{
    const struct reach planes = site->reach[0], rows = site->reach[1], columns = site->reach[2];
    vec sum = {0};
    for (int64_t t = planes.begin; t < planes.end; t++) {
        for (int64_t r = rows.begin; r < rows.end; r++) {
            const float *row = sample + offset_of(site, 0, t) + offset_of(site, 1, r) + c;
            for (int64_t s = columns.begin; s < columns.end; s++)
                sum += vec_load_part(row + offset_of(site, 2, s), left);
        }
    }
    vec_store_part(y + c, left, sum * share_of(site));
}

/* Backward is not given the input, which the dReLU of a norm with a residual would need. The
 * workspace holds the dReLU's sums for each row. */
static rondo_status prepare_max(struct layer *layer)
{
    const struct shape in = shape_as_image(layer->inputs[0]);
    if (!layer->offered[0].residual)
        layer->taken[0] = layer->offered[0].fusions;
    if (layer->taken[0].epilogue)
        layer->workspace_bytes = in.n * in.h * SUM_ROWS * in.c * (int64_t)sizeof(float);
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape in = layer->inputs[0], out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * out.d * out.h; row++) {
        const struct voxel start = voxel_at(out, row * out.w);
        const float *sample = (const float *)call->inputs[0] + start.n * shape_sample_elements(in);
        struct site site = site_of(layer, call, start.z, start.y);
        for (int64_t q = 0; q < out.w; q++) {
            site.reach[AXIS_WIDTH] = reach_of(layer, AXIS_WIDTH, q);
            const int64_t at = (row * out.w + q) * out.c;
            float *y = (float *)call->output + at;
            if (layer->type != &max_pool_layer) {
                FOR_EACH_VECTOR(out.c, avg_step, &site, sample, y);
            } else {
                uint8_t *winners = layer->training ? (uint8_t *)call->saved + at : NULL;
                FOR_EACH_VECTOR(out.c, max_step, &site, sample, y, winners);
            }
        }
    }
    return RONDO_OK;
}

/* Adds one output pixel's gradient to the inputs under the row of its window that begins with tap
 * `first`. */
SIMD_INLINE void spread_step(const struct site *site, int64_t first, const float *dy,
                             const uint8_t *winners, float *dx_row, int64_t c, int64_t left)
{
    const vec gradient = vec_load_part(dy + c, left) * (winners ? 1 : share_of(site));
    const struct reach columns = site->reach[AXIS_WIDTH];
    byte_vec narrow = {0};
    if (winners)
        memcpy(&narrow, winners + c, (size_t)left);
    const ivec winner = __builtin_convertvector(narrow, ivec);
    for (int64_t s = columns.begin; s < columns.end; s++) {
        const vec part =
            winners ? vec_zero_where(winner != (int32_t)(first + s), gradient) : gradient;
        float *to = dx_row + offset_of(site, AXIS_WIDTH, s) + c;
        vec_put_part(to, left, part, true);
        fetch_ahead(to, site->ahead);
    }
}

/* From the output's row that begins at pixel `start`, through row r of the window's plane t. */
static void spread_row(const struct layer *layer, const struct layer_call *call, struct voxel start,
                       int64_t t, int64_t r, float *dx_row)
{
    const struct shape out = layer->output;
    struct site site = site_of(layer, call, start.z, start.y);
    if (layer->taken[0].epilogue) /* whose dReLU reads the norm's input under this row */
        site.ahead = (intptr_t)call->norms[0].x - (intptr_t)call->input_gradients[0];
    int64_t at = pixel_index(out, start.n, start.z, start.y, 0) * out.c;
    for (int64_t q = 0; q < out.w; q++, at += out.c) {
        site.reach[AXIS_WIDTH] = reach_of(layer, AXIS_WIDTH, q);
        const uint8_t *winners =
            layer->type == &max_pool_layer ? (const uint8_t *)call->saved + at : NULL;
        FOR_EACH_VECTOR(out.c, spread_step, &site, first_tap(&site, t, r),
                        (const float *)call->output_gradient + at, winners, dx_row);
    }
}

static void backward_row(const struct layer *layer, const struct layer_call *call, int64_t row)
{
    const struct window *window = pool_window_of(layer);
    const struct shape in = layer->inputs[0], out = layer->output;
    const struct voxel place = voxel_at(in, row * in.w);
    float *dx_row = (float *)call->input_gradients[0] + row * in.w * in.c;
    if (!call->accumulate[0])
        memset(dx_row, 0, (size_t)(in.w * in.c) * sizeof *dx_row);
    for (int64_t t = window->kernel[AXIS_DEPTH] - 1; t >= 0; t--) {
        const int64_t z = window_reaching(window, AXIS_DEPTH, out.d, place.z, t);
        for (int64_t r = window->kernel[AXIS_HEIGHT] - 1; z >= 0 && r >= 0; r--) {
            const int64_t p = window_reaching(window, AXIS_HEIGHT, out.h, place.y, r);
            if (p >= 0)
                spread_row(layer, call, (struct voxel){place.n, z, p, 0}, t, r, dx_row);
        }
    }
}

static void drelu_row(const struct layer *layer, const struct layer_call *call, int64_t row)
{
    const struct shape in = layer->inputs[0];
    const struct drelu drelu = drelu_of_consumer(layer, call);
    float *sums = (float *)call->workspace + row * SUM_ROWS * in.c, *dx = call->input_gradients[0];
    drelu_sums_clear(&drelu, 0, in.c, sums);
    drelu_run(&drelu, (struct drelu_rows){row * in.w * in.c, in.w, in.c, 0, in.c}, dx, dx, false,
              sums);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape in = shape_as_image(layer->inputs[0]);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * in.h; row++) {
        backward_row(layer, call, row);
        if (layer->taken[0].epilogue)
            drelu_row(layer, call, row);
    }
    if (layer->taken[0].epilogue)
        sums_merge(call->workspace, call->batch * in.h, SUM_ROWS * in.c, layer->device->threads,
                   call->norms[0].gradient_sums);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(max_pool_cpu) = {
    .prepare = prepare_max, .forward = forward, .backward = backward};
const struct layer_kernels PER_ISA(avg_pool_cpu) = {.forward = forward, .backward = backward};
