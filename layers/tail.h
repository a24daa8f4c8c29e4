/* The "add, then ReLU" that a layer can apply to its result before storing it. */
#ifndef LAYERS_TAIL_H
#define LAYERS_TAIL_H

#include "layers/layer.h"

struct tail {
    bool residual; /* add inputs[1] */
    bool relu;
};

/* For absorb: extends the tail with `next` if that is an add or a ReLU that can come next. */
bool tail_absorb(struct tail *tail, const struct layer *next);

/* For references: the tail applied to element `index` of a result. */
double tail_reference(const struct tail *tail, const struct layer_call *call, int64_t index,
                      double value);

/* For references: stores one element of an input's gradient, as the call asks. */
void reference_store_gradient(const struct layer_call *call, int input, int64_t index,
                              double value);

#endif
