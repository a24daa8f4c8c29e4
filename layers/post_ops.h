/* The "add, then ReLU" that a layer can apply to its result before storing it. */
#ifndef LAYERS_POST_OPS_H
#define LAYERS_POST_OPS_H

#include "layers/layer.h"

struct post_ops {
    bool residual; /* add inputs[1] */
    bool relu;
};

/* For fuse: extends the epilogue with `next` if that is an add or a ReLU that can come next. */
bool post_ops_fuse(struct post_ops *post_ops, const struct layer *next);

/* For references: the epilogue applied to element `index` of a result. */
double post_ops_reference(const struct post_ops *post_ops, const struct layer_call *call,
                          int64_t index, double value);

/* For references: stores one element of an input's gradient, as the call asks. */
void reference_store_gradient(const struct layer_call *call, int input, int64_t index,
                              double value);

/* For references that scatter: an input's gradient, zeroed unless the call adds to it, or NULL. */
double *reference_gradient_to_add_to(const struct layer *layer, const struct layer_call *call,
                                     int input);

#endif
