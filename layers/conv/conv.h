/* Convolution: x [N,H,W,C] and weights [K,R,S,C/groups] give y [N,P,Q,K].
 *
 * For inference it fuses a batch norm, an add and a ReLU, which all become the epilogue
 * y = epilogue(scale[k] * sum + shift[k]). */
#ifndef LAYERS_CONV_CONV_H
#define LAYERS_CONV_CONV_H

#include "layers/post_ops.h"
#include "layers/window.h"

struct conv_config {
    int64_t channels; /* K */
    rondo_window window;
    bool bias;
    int dilation[2], groups;  /* describe turns 0 into 1 */
    bool norm;                /* inference only */
    struct post_ops post_ops; /* inference only */
};

/* The weights, the bias if any, then batch norm's parameters if any. */
enum { CONV_WEIGHT, CONV_BIAS };

static inline int conv_first_norm_parameter(const struct conv_config *config)
{
    return config->bias ? 2 : 1;
}

extern const struct layer_type conv_layer;

#endif
