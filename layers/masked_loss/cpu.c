/* A field has few columns, so their constants are repeated to the length of a run of many pixels,
 * which is then one flat loop. A run is summed in floats, and the runs in doubles. */
#include "core/parallel.h"
#include "core/simd.h"
#include "layers/masked_loss/masked_loss.h"
#include "util/numeric.h"

enum { LEAST_RUN = 1024 };

static int64_t run_floats(const struct layer *layer)
{
    const struct shape outputs = layer->inputs[0];
    return min64(shape_sample_elements(outputs), round_up(LEAST_RUN, outputs.c));
}

/* In one sample. */
static int64_t run_count(const struct layer *layer)
{
    return ceil_div(shape_sample_elements(layer->inputs[0]), run_floats(layer));
}

static rondo_status prepare(struct layer *layer)
{
    layer->cache_bytes = 3 * run_floats(layer) * (int64_t)sizeof(float);
    layer->workspace_bytes = layer->inputs[0].n * run_count(layer) * (int64_t)sizeof(float);
    return RONDO_OK;
}

/* The cache is [3][run]: the mean, 1 / std and pos_weight. */
static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const float *mean = call->parameters[MASKED_MEAN], *std = call->parameters[MASKED_STD];
    const float *weights = call->parameters[WEIGHTED_CLASS_WEIGHTS];
    const int64_t run = run_floats(layer), columns = layer->inputs[0].c;
    float *cache = call->cache;
    for (int64_t i = 0; i < run; i++) {
        cache[i] = mean[i % columns];
        cache[run + i] = 1 / std[i % columns];
        cache[2 * run + i] = weights[i % columns];
    }
    return RONDO_OK;
}

SIMD_INLINE void pass_over_run(enum elementwise_loss loss, const struct layer *layer,
                               const struct layer_call *call, int64_t index, bool backward)
{
    const struct masked_loss_config config = {
        loss, ((const struct masked_loss_config *)layer->config)->smoothing};
    const int64_t length = shape_sample_elements(layer->inputs[0]), run = run_floats(layer);
    const int64_t n = index / run_count(layer), within = index % run_count(layer) * run;
    const int64_t first = n * length + within, count = min64(run, length - within);
    const float *x = (const float *)call->inputs[0] + first;
    const float *t = (const float *)call->inputs[1] + first;
    const float *mean = call->cache, *factor = mean + run, *weights = factor + run;
    const float scale = *(const float *)call->parameters[WEIGHTED_SCALE];
    if (!backward) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < count; i++)
            sum += masked_term_float(config, LOSS_VALUE, x[i], (t[i] - mean[i]) * factor[i],
                                     weights[i]);
        ((float *)call->workspace)[index] = scale * sum;
        return;
    }
    const float dy = scale * ((const float *)call->output_gradient)[n];
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        const vec own = vec_load_part(x + i, left), pos_weight = vec_load_part(weights + i, left);
        vec slope = (vec_load_part(t + i, left) - vec_load_part(mean + i, left)) *
                    vec_load_part(factor + i, left);
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            slope[lane] =
                masked_term_float(config, LOSS_BY_X, own[lane], slope[lane], pos_weight[lane]);
        vec_put_part((float *)call->input_gradients[0] + first + i, left, slope * dy,
                     call->accumulate[0]);
    }
}

/* Each loss gets loops of its own, so that they vectorise. */
#define PASS_OVER_RUN(name, ...) \
    if (loss == LOSS_##name)     \
        pass_over_run(LOSS_##name, layer, call, index, backward);

static void pass_over_runs(const struct layer *layer, const struct layer_call *call, bool backward)
{
    const enum elementwise_loss loss = ((const struct masked_loss_config *)layer->config)->loss;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t index = 0; index < call->batch * run_count(layer); index++) {
        FOR_EACH_ELEMENTWISE_LOSS(PASS_OVER_RUN)
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    pass_over_runs(layer, call, false);
    const int64_t runs = run_count(layer);
    double total = 0;
    for (int64_t n = 0; n < call->batch; n++) {
        double sum = 0;
        for (int64_t i = n * runs; i < (n + 1) * runs; i++)
            sum += ((const float *)call->workspace)[i];
        ((float *)call->output)[n] = (float)sum;
        total += sum;
    }
    ((float *)call->gradients[WEIGHTED_TALLY])[ACCUMULATOR_LOSS] += (float)total;
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    pass_over_runs(layer, call, true);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(masked_loss_cpu) = {
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
};
