#include "core/parallel.h"
#include "core/simd.h"
#include "layers/cross_entropy/cross_entropy.h"

#include <math.h>

struct softmax {
    float largest, total; /* p[k] = exp(logit[k] - largest) / total */
};

static struct softmax softmax_of(const float *logits, int64_t classes)
{
    float largest = logits[0], total = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t k = 0; k < classes; k++)
        largest = logits[k] > largest ? logits[k] : largest;
    for (int64_t k = 0; k < classes; k += LANES) {
        const vec powers = vec_exp_negative(vec_load_part(logits + k, classes - k) - largest);
        for (int lane = 0; lane < LANES && k + lane < classes; lane++)
            total += powers[lane];
    }
    return (struct softmax){largest, total};
}

/* How far below the largest logit the target's mean logit lies. */
static float shortfall(const float *logits, int64_t classes, float largest, struct target target)
{
    float sum = 0;
    for (int64_t k = 0; target.each != 0 && k < classes; k++)
        sum += largest - logits[k];
    return target.each * sum + target.first_weight * (largest - logits[target.first]) +
           target.second_weight * (largest - logits[target.second]);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t classes = layer->inputs[0].c;
    const struct cross_entropy_config *config = layer->config;
    float *losses = call->output, *accumulator = call->gradients[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t n = 0; n < call->batch; n++) {
        const float *logits = (const float *)call->inputs[0] + n * classes;
        const struct softmax softmax = softmax_of(logits, classes);
        const struct target target = target_of(*config, call->inputs[1], n, classes);
        losses[n] = logf(softmax.total) + shortfall(logits, classes, softmax.largest, target);
        losses[n] *= target.scale;
    }
    double sum = 0;
    for (int64_t n = 0; n < call->batch; n++)
        sum += losses[n];
    accumulator[ACCUMULATOR_LOSS] += (float)sum;
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t classes = layer->inputs[0].c;
    const struct cross_entropy_config *config = layer->config;
    const float *dy = call->output_gradient;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t n = 0; n < call->batch; n++) {
        const float *logits = (const float *)call->inputs[0] + n * classes;
        float *dx = (float *)call->input_gradients[0] + n * classes;
        const struct softmax softmax = softmax_of(logits, classes);
        const struct target target = target_of(*config, call->inputs[1], n, classes);
        const float slope = dy[n] * target.scale;
        for (int64_t k = 0; k < classes; k += LANES) {
            const vec powers =
                vec_exp_negative(vec_load_part(logits + k, classes - k) - softmax.largest);
            vec_put_part(dx + k, classes - k,
                         powers * (slope / softmax.total) - slope * target.each,
                         call->accumulate[0]);
        }
        dx[target.first] -= slope * target.first_weight;
        dx[target.second] -= slope * target.second_weight;
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(cross_entropy_cpu) = {
    .forward = forward,
    .backward = backward,
};
