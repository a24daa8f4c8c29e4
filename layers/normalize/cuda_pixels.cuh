/* The input conversion's arithmetic, for its own kernel and for a consumer that applies it. */
#ifndef LAYERS_NORMALIZE_CUDA_PIXELS_CUH
#define LAYERS_NORMALIZE_CUDA_PIXELS_CUH

#include "layers/cuda/vector.cuh"

/* One channel's constants. For a consumer that applies it, the layer's `saved` is an array of
 * these. */
struct pixel_norm {
    float center, scale;

    DEVICE float operator()(float pixel) const
    {
        return (pixel - center) * scale;
    }
};

#endif
