/* What the losses share whose mean is over targets and not over samples.
 *
 * A step's mean loss has one denominator, over its whole global batch. The trainer sets `scale` to
 * the step's samples / that denominator. So each sample's loss and gradient are of the order of 1,
 * however many pixels it has, and the update and the log divide by the samples as for any loss. */
#ifndef LAYERS_WEIGHTED_LOSS_H
#define LAYERS_WEIGHTED_LOSS_H

#include "layers/layer.h"

/* Their first parameters: the accumulator, then the constants [K] and [1]. */
enum { WEIGHTED_TALLY, WEIGHTED_CLASS_WEIGHTS, WEIGHTED_SCALE, WEIGHTED_PARAMETERS };

/* For describe. Outputs [N,D,H,W,K] and their targets give each sample's loss as fp32 [N,1,1,1,1].
 */
static inline rondo_status weighted_loss_describe(struct layer *layer)
{
    const struct shape outputs = layer->inputs[0], targets = layer->inputs[1];
    if (!shape_same_extents(outputs, targets))
        return REFUSE("the network gives %s, but the targets are %s; %s",
                      format_sample(outputs).text, format_sample(targets).text,
                      shape_pixels(targets, 1) == 1
                          ? "end it with a linear layer or global pooling"
                          : "this task needs outputs for each pixel, as --model unet has");
    layer->output = (struct shape){DTYPE_F32, outputs.n, 1, 1, 1, 1};
    layer_declare(layer, vector_parameter("tally", PARAMETER_ACCUMULATOR, ACCUMULATOR_COUNT, 0));
    layer_declare(layer, vector_parameter("class_weights", PARAMETER_CONSTANT, outputs.c, 1));
    layer_declare(layer, vector_parameter("scale", PARAMETER_CONSTANT, 1, 1));
    layer->backward_reads_input[0] = layer->backward_reads_input[1] = true;
    return RONDO_OK;
}

#endif
