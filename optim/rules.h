/* The optimisers' arithmetic on single values, shared by the back ends. Each defines RULE, the
 * qualifiers of an inlined function in its kernels, and then includes this. */
#ifndef OPTIM_RULES_H
#define OPTIM_RULES_H

#include "optim/kernels.h"

#include <math.h>

/* Squares of floats cannot overflow a double, so their sum is finite exactly if they all are. */
RULE void block_unless_finite(double all_squares, int32_t *found_inf)
{
    if (!(all_squares < INFINITY))
        *found_inf = 1;
}

/* `all` is the sum of every mean gradient's square. Clipping is PyTorch's clip_grad_norm_. Trust is
 * equation 6 of You, Gitman and Ginsburg's "Large Batch Training of Convolutional Networks". */
RULE void set_factors(struct optimizer_tensor *tensor, const struct squares *chunks, double all,
                      struct update_settings settings)
{
    struct squares own = {0, 0};
    for (int32_t i = tensor->first_chunk; i < tensor->end_chunk; i++) {
        own.gradient += chunks[i].gradient;
        own.value += chunks[i].value;
    }
    const double clip =
        settings.clip_norm > 0 ? fmin(1.0, settings.clip_norm / (sqrt(all) + 1e-6)) : 1;
    const double gradient = clip * sqrt(own.gradient), value = sqrt(own.value);
    tensor->clip = (float)clip;
    tensor->trust = 1;
    if (tensor->adapts && gradient > 0 && value > 0)
        tensor->trust =
            (float)(settings.trust_coefficient * value / (gradient + tensor->weight_decay * value));
}

struct moving {
    float value, first, second;
};

RULE struct moving apply_sgd(struct moving x, float gradient, struct optimizer_tensor tensor,
                             struct update_settings settings)
{
    gradient += tensor.weight_decay * x.value;
    x.first = settings.momentum * x.first + gradient;
    const float ahead = gradient + settings.momentum * x.first;
    x.value -= settings.lr * (settings.nesterov ? ahead : x.first);
    return x;
}

RULE struct moving apply_adamw(struct moving x, float gradient, struct optimizer_tensor tensor,
                               struct update_settings settings)
{
    x.first += (float)(1 - ADAM_BETA1) * (gradient - x.first);
    x.second = (float)ADAM_BETA2 * x.second + (float)(1 - ADAM_BETA2) * gradient * gradient;
    const float spread = sqrtf(x.second) / settings.second_correction + (float)ADAM_EPSILON;
    x.value *= 1 - settings.lr * tensor.weight_decay;
    x.value -= settings.lr / settings.first_correction * (x.first / spread);
    return x;
}

/* As in the paper's algorithm 1, the learning rate goes into the velocity. */
RULE struct moving apply_lars(struct moving x, float gradient, struct optimizer_tensor tensor,
                              struct update_settings settings)
{
    x.first = settings.momentum * x.first +
              settings.lr * tensor.trust * (gradient + tensor.weight_decay * x.value);
    x.value -= x.first;
    return x;
}

RULE struct moving apply_rule(rondo_optimizer rule, struct moving x, float sum,
                              struct optimizer_tensor tensor, struct update_settings settings)
{
    const float gradient = sum * (settings.scale * tensor.clip);
    if (rule == RONDO_OPTIMIZER_ADAMW)
        return apply_adamw(x, gradient, tensor, settings);
    if (rule == RONDO_OPTIMIZER_LARS)
        return apply_lars(x, gradient, tensor, settings);
    return apply_sgd(x, gradient, tensor, settings);
}

RULE float apply_average(float value, float source, struct average average)
{
    return value + average.weight * (source * average.scale - value);
}

/* Returns whether the sum was in range. */
RULE bool fix_sum(struct fixed_slice slice, int64_t at, float limit)
{
    const float scaled = slice.gradients[at] * slice.scale;
    const bool in_range = fabsf(scaled) <= limit;
    slice.totals[at] += llrintf(in_range ? scaled : 0.0F);
    slice.gradients[at] = 0;
    return in_range;
}

RULE void unfix_total(struct fixed_slice slice, int64_t at, bool spoiled)
{
    slice.gradients[at] = spoiled ? NAN : (float)slice.totals[at] * (1 / slice.scale);
    slice.totals[at] = 0;
}

#endif
