#include "layers/tail.h"

bool tail_absorb(struct tail *tail, const struct layer *next)
{
    if (tail->relu)
        return false;
    if (next->type->as_epilogue == EPILOGUE_RELU)
        return tail->relu = true;
    if (next->type->as_epilogue == EPILOGUE_ADD && !tail->residual)
        return tail->residual = true;
    return false;
}

double tail_reference(const struct tail *tail, const struct layer_call *call, int64_t index,
                      double value)
{
    if (tail->residual)
        value += ((const double *)call->inputs[1])[index];
    return tail->relu && value < 0 ? 0 : value;
}

void reference_store_gradient(const struct layer_call *call, int input, int64_t index, double value)
{
    double *gradient = call->input_gradients[input];
    if (gradient)
        gradient[index] = call->accumulate[input] ? gradient[index] + value : value;
}
