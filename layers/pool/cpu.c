/* Pooling, vectorised over channels. Forward gives each thread rows of the output and backward
 * gives it rows of the input, so no two threads write one place. */
#include "core/parallel.h"
#include "layers/batch_norm/cpu_drelu.h"
#include "layers/pool/pool.h"

#include <math.h>

typedef uint8_t byte_vec __attribute__((vector_size(SIMD_LANES)));

/* Along one axis, the taps [begin, end) of a window lie inside the input; tap 0 is at `origin`. */
struct reach {
    int64_t origin, begin, end;
};

static struct reach reach_of(const rondo_window *window, int axis, int64_t output, int64_t extent)
{
    const int64_t origin = output * window->stride[axis] - window->padding[axis];
    return (struct reach){origin, max64(0, -origin), min64(window->kernel[axis], extent - origin)};
}

/* One output pixel. */
struct site {
    struct reach rows, columns;
    int64_t input_width, channels, kernel_width;
    float share; /* of each tap in an average */
    struct applied_norm norm;
};

SIMD_INLINE void max_step(const struct site *site, const float *image, float *y, uint8_t *winners,
                          int64_t c, int64_t left)
{
    const struct applied_norm norm = site->norm;
    const struct affine_vec map = norm.channels ? norm_load(norm, c, left) : (struct affine_vec){0};
    vec best = vec_splat(-INFINITY);
    ivec winner =
        (ivec){0} + (int32_t)(site->rows.begin * site->kernel_width + site->columns.begin);
    for (int64_t r = site->rows.begin; r < site->rows.end; r++) {
        const int64_t row_start =
            (site->rows.origin + r) * site->input_width + site->columns.origin;
        for (int64_t s = site->columns.begin; s < site->columns.end; s++) {
            vec x = vec_load_part(image + (row_start + s) * site->channels + c, left);
            x = norm.channels ? norm_apply(map, norm.relu, x) : x;
            const ivec wins = (x > best) | (x != x); // NOLINT(misc-redundant-expression): NaN wins
            best = vec_select(wins, x, best);
            winner = (wins & (int32_t)(r * site->kernel_width + s)) | (~wins & winner);
        }
    }
    vec_store_part(y + c, left, best);
    if (winners) {
        const byte_vec narrow = __builtin_convertvector(winner, byte_vec);
        memcpy(winners + c, &narrow, (size_t)left);
    }
}

SIMD_INLINE void avg_step(const struct site *site, const float *image, float *y, int64_t c,
                          int64_t left)
{
    vec sum = {0};
    for (int64_t r = site->rows.begin; r < site->rows.end; r++) {
        const int64_t row_start =
            (site->rows.origin + r) * site->input_width + site->columns.origin;
        for (int64_t s = site->columns.begin; s < site->columns.end; s++)
            sum += vec_load_part(image + (row_start + s) * site->channels + c, left);
    }
    vec_store_part(y + c, left, sum * site->share);
}

static struct site site_of(const struct layer *layer, const struct layer_call *call, int64_t p,
                           int64_t q)
{
    const rondo_window *window = layer->config;
    const struct shape in = layer->inputs[0];
    return (struct site){
        .rows = reach_of(window, 0, p, in.h),
        .columns = reach_of(window, 1, q, in.w),
        .input_width = in.w,
        .channels = in.c,
        .kernel_width = window->kernel[1],
        .share = 1.0F / (float)window_taps(window),
        .norm = applied_norm_of(layer, call->norms[0].saved),
    };
}

/* Backward is not given the input, which the dReLU of a norm with a residual would need. The
 * workspace holds the dReLU's sums for each row. */
static rondo_status prepare_max(struct layer *layer)
{
    const struct shape in = layer->inputs[0];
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
    for (int64_t row = 0; row < call->batch * out.h; row++) {
        const float *image =
            (const float *)call->inputs[0] + row / out.h * shape_sample_elements(in);
        for (int64_t q = 0; q < out.w; q++) {
            const struct site site = site_of(layer, call, row % out.h, q);
            const int64_t at = (row * out.w + q) * out.c;
            float *y = (float *)call->output + at;
            if (layer->type != &max_pool_layer) {
                FOR_EACH_VECTOR(out.c, avg_step, &site, image, y);
            } else {
                uint8_t *winners = layer->training ? (uint8_t *)call->saved + at : NULL;
                FOR_EACH_VECTOR(out.c, max_step, &site, image, y, winners);
            }
        }
    }
    return RONDO_OK;
}

/* Adds one output pixel's gradient to the inputs under row r of its window. */
SIMD_INLINE void spread_step(const struct site *site, int64_t r, const float *dy,
                             const uint8_t *winners, float *dx_row, int64_t c, int64_t left)
{
    const vec gradient = vec_load_part(dy + c, left);
    byte_vec narrow = {0};
    if (winners)
        memcpy(&narrow, winners + c, (size_t)left);
    const ivec winner = __builtin_convertvector(narrow, ivec);
    for (int64_t s = site->columns.begin; s < site->columns.end; s++) {
        const int32_t tap = (int32_t)(r * site->kernel_width + s);
        const vec part = winners ? vec_zero_where(winner != tap, gradient) : gradient * site->share;
        vec_put_part(dx_row + (site->columns.origin + s) * site->channels + c, left, part, true);
    }
}

static void backward_row(const struct layer *layer, const struct layer_call *call, int64_t n,
                         int64_t h)
{
    const rondo_window *window = layer->config;
    const struct shape in = layer->inputs[0], out = layer->output;
    float *dx_row = (float *)call->input_gradients[0] + (n * in.h + h) * in.w * in.c;
    if (!call->accumulate[0])
        memset(dx_row, 0, (size_t)(in.w * in.c) * sizeof *dx_row);
    const int64_t padded = h + window->padding[0];
    const int64_t first = ceil_div(max64(0, padded - window->kernel[0] + 1), window->stride[0]);
    for (int64_t p = first; p < out.h && p * window->stride[0] <= padded; p++) {
        for (int64_t q = 0; q < out.w; q++) {
            const struct site site = site_of(layer, call, p, q);
            const int64_t at = ((n * out.h + p) * out.w + q) * out.c;
            const uint8_t *winners =
                layer->type == &max_pool_layer ? (const uint8_t *)call->saved + at : NULL;
            FOR_EACH_VECTOR(out.c, spread_step, &site, h - site.rows.origin,
                            (const float *)call->output_gradient + at, winners, dx_row);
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
    const struct shape in = layer->inputs[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * in.h; row++) {
        backward_row(layer, call, row / in.h, row % in.h);
        if (layer->taken[0].epilogue)
            drelu_row(layer, call, row);
    }
    if (layer->taken[0].epilogue)
        drelu_sums_merge(call->workspace, call->batch * in.h, in.c, layer->device->threads,
                         call->norms[0].gradient_sums);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(max_pool_cpu) = {
    .prepare = prepare_max, .forward = forward, .backward = backward};
const struct layer_kernels PER_ISA(avg_pool_cpu) = {.forward = forward, .backward = backward};
