/* A fully connected layer: x [N,H,W,C] gives y [N,1,1,K]. It is a convolution whose kernel covers
 * the whole input, so it runs on convolution's kernels, and its config is a struct conv_config in
 * which the caller sets only `channels` and `bias`. */
#ifndef LAYERS_LINEAR_LINEAR_H
#define LAYERS_LINEAR_LINEAR_H

#include "layers/conv/conv.h"

extern const struct layer_type linear_layer;

#endif
