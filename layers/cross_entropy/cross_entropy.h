/* Softmax cross-entropy: logits [N,1,1,K] and int32 labels [N,1,1,1] give fp32 losses [N,1,1,1].
 * Labels must be in range; the data set has checked them. */
#ifndef LAYERS_CROSS_ENTROPY_CROSS_ENTROPY_H
#define LAYERS_CROSS_ENTROPY_CROSS_ENTROPY_H

#include "layers/layer.h"

/* Its one parameter is a tally of these. A label's place is the number of classes that score
 * higher, or the same with a lower index. A sample whose loss is not finite is never a hit. */
enum { TALLY_LOSS, TALLY_TOP1, TALLY_TOP5, TALLY_COUNT };

extern const struct layer_type cross_entropy_layer;

#endif
