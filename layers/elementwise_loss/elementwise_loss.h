/* Losses that compare x with its target t number by number. Two values of one shape give each
 * sample's mean, as fp32 [N,1,1,1]. Backward stores x's gradient before t's, element by element. */
#ifndef LAYERS_ELEMENTWISE_LOSS_ELEMENTWISE_LOSS_H
#define LAYERS_ELEMENTWISE_LOSS_ELEMENTWISE_LOSS_H

#include "core/random.h"
#include "layers/layer.h"

#include <math.h>

/* A row is all of a loss, for the reference and both back ends: its name, its value, and its
 * derivatives by x and by t. They are expressions of x, t and d = x - t, and must keep a NaN. */
#define FOR_EACH_ELEMENTWISE_LOSS(ROW)                                                     \
    ROW(mse, (d * d), (2 * d), (-2 * d))                                                   \
    ROW(mae, (d < 0 ? -d : d), (d > 0 ? 1 : d < 0 ? -1 : d), (d > 0 ? -1 : d < 0 ? 1 : d)) \
    ROW(huber,                                                                             \
        (d > 1    ? d - 0.5F                                                               \
         : d < -1 ? -d - 0.5F                                                              \
                  : d * d / 2),                                                            \
        (d > 1    ? 1                                                                      \
         : d < -1 ? -1                                                                     \
                  : d),                                                                    \
        (d > 1    ? -1                                                                     \
         : d < -1 ? 1                                                                      \
                  : -d))                                                                   \
    ROW(bce, ((x > 0 ? x : 0) - x * t + log1p(exp(x > 0 ? -x : x))), (1 / (1 + exp(-x)) - t), (-x))

#define LOSS_ENUMERATOR(name, ...) LOSS_##name,
enum elementwise_loss { FOR_EACH_ELEMENTWISE_LOSS(LOSS_ENUMERATOR) LOSS_COUNT };

/* The config is an enum elementwise_loss, which describe sets. */
extern const struct layer_type elementwise_loss_layers[LOSS_COUNT];

/* loss_in_float and loss_in_double give one of a row's expressions. */
enum loss_term { LOSS_BY_X, LOSS_BY_TARGET, LOSS_VALUE };
#define LOSS_TERM(name, value, by_x, by_t) \
    loss == LOSS_##name ? (term == LOSS_VALUE ? (value) : term == LOSS_BY_X ? (by_x) : (by_t)):
#define DEFINE_LOSS_IN(real)                                                                      \
    static inline HOST_AND_DEVICE real loss_in_##real(int loss, int term, real x, real t, real d) \
    {                                                                                             \
        return (real)(FOR_EACH_ELEMENTWISE_LOSS(LOSS_TERM) NAN);                                  \
    }
// NOLINTNEXTLINE(performance-type-promotion-in-math-fn): a row serves both types
DEFINE_LOSS_IN(float)
DEFINE_LOSS_IN(double)

static inline enum elementwise_loss loss_of(const struct layer *layer)
{
    return *(const enum elementwise_loss *)layer->config;
}

#endif
