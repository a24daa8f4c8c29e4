/* Logits for images in the caller's memory. */
#ifndef ENGINE_INFERENCE_PREDICTOR_H
#define ENGINE_INFERENCE_PREDICTOR_H

#include "engine/inference/inference.h"

#include <rondo/predict.h>

struct rondo_predictor {
    struct inference inference;
    int64_t image_bytes;
    void *images;  /* on the device, aligned and at one address, for CUDA graphs to reuse */
    float *logits; /* [batch][outputs], of the latest batch and its padding */
};

/* The first of 1, 2, 3, 4, 6, 8, 12... and the predictor's own batch that holds `count` images. */
int64_t predictor_round_up(const rondo_predictor *predictor, int64_t count);

/* The images that are computed for `count`. A GPU keeps a CUDA graph for each size that it meets,
 * so there a batch is padded to such a size with whatever earlier ones left behind. */
int64_t predictor_padded(const rondo_predictor *predictor, int64_t count);

/* One batch, into predictor->logits. The timing events may be NULL, or enclose the kernels. */
rondo_status predictor_compute(rondo_predictor *predictor, const void *images, int64_t count,
                               struct event *begun, struct event *ended);

#endif
