#include "layers/post_ops.h"

bool post_ops_fuse(struct post_ops *post_ops, const struct layer *next)
{
    if (post_ops->relu)
        return false;
    if (next->type->as_post_op == POST_OP_RELU)
        return post_ops->relu = true;
    if (next->type->as_post_op == POST_OP_ADD && !post_ops->residual)
        return post_ops->residual = true;
    return false;
}

double post_ops_reference(const struct post_ops *post_ops, const struct layer_call *call,
                          int64_t index, double value)
{
    if (post_ops->residual)
        value += ((const double *)call->inputs[1])[index];
    return post_ops->relu && value < 0 ? 0 : value;
}

void reference_store_gradient(const struct layer_call *call, int input, int64_t index, double value)
{
    double *gradient = call->input_gradients[input];
    if (gradient)
        gradient[index] = call->accumulate[input] ? gradient[index] + value : value;
}

double *reference_gradient_to_add_to(const struct layer *layer, const struct layer_call *call,
                                     int input)
{
    double *gradient = call->input_gradients[input];
    const int64_t count = call->batch * shape_sample_elements(layer->inputs[input]);
    if (gradient && !call->accumulate[input])
        memset(gradient, 0, (size_t)count * sizeof *gradient);
    return gradient;
}
