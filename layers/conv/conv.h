/* Convolution: x [N,D,H,W,C] and weights [K,R,S,T,C/groups] give y [N,O,P,Q,K]. The T taps in depth
 * lie next to the channels, so the weights are also those of a 2-D convolution over T planes' worth
 * of channels, which is how both back ends run it.
 *
 * A transposed convolution is the data gradient of the convolution from its output to its input,
 * and has that convolution's weights.
 *
 * For inference it fuses a batch norm, an add and a ReLU, which all become the epilogue
 * y = epilogue(scale[k] * sum + shift[k]). */
#ifndef LAYERS_CONV_CONV_H
#define LAYERS_CONV_CONV_H

#include "layers/post_ops.h"
#include "layers/window.h"

/* How the parameters start out. */
enum conv_init {
    CONV_INIT_FAN_OUT, /* kaiming_normal_ by fan_out, as in torchvision */
    CONV_INIT_FAN_IN,  /* kaiming_uniform_ by fan_in */
    CONV_INIT_XAVIER,  /* xavier_uniform_, and a bias of 0 */
    CONV_INIT_PYTORCH, /* as PyTorch's modules do by themselves */
};

struct conv_config {
    int64_t channels; /* of the output */
    struct window window;
    bool bias;
    int groups; /* describe turns 0 into 1 */
    bool transposed;
    int output_padding[AXES];
    enum conv_init init;
    /* Set by fusion, for inference only. */
    bool norm;
    double norm_epsilon;
    struct post_ops post_ops;
};

/* The tensor that the window slides over, and the one with a pixel for each of its places. */
static inline struct shape conv_x(const struct layer *layer)
{
    return ((const struct conv_config *)layer->config)->transposed ? layer->output
                                                                   : layer->inputs[0];
}

static inline struct shape conv_y(const struct layer *layer)
{
    return ((const struct conv_config *)layer->config)->transposed ? layer->inputs[0]
                                                                   : layer->output;
}

/* The place in the weights of PyTorch's tap `tap`, in a window that is `depth` taps deep. */
static inline int64_t conv_stored_tap(int64_t tap, int64_t taps, int64_t depth)
{
    return tap % (taps / depth) * depth + tap / (taps / depth);
}

/* The weights, the bias if any, then batch norm's parameters if any. */
enum { CONV_WEIGHT, CONV_BIAS };

static inline int conv_first_norm_parameter(const struct conv_config *config)
{
    return config->bias ? 2 : 1;
}

extern const struct layer_type conv_layer;

#endif
