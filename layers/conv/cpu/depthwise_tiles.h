/* The inner loops of depthwise convolution, over one vector of channels. */
#ifndef LAYERS_CONV_CPU_DEPTHWISE_TILES_H
#define LAYERS_CONV_CPU_DEPTHWISE_TILES_H

#include "core/simd.h"

#define depthwise_tiles PER_ISA(depthwise_tiles)

/* With a vector for each pixel, it fits 16 registers, and divides the usual images' widths. */
enum { DEPTHWISE_TILE_PIXELS = 14 };

/* Offsets in floats: of the staged vector under the first pixel, and of the tap's weights. */
struct tap {
    int64_t staged, weight;
};

/* Pixels of the result, `step` floats apart, whose taps read consecutive staged vectors. */
struct depthwise_tile {
    const struct tap *taps, *taps_end;
    const float *staged;
    float *weights, *pixels;
    int64_t step, channels;
    bool accumulate;
};

/* One adds weights x staged into the pixels, and the other pixels x staged into the weights. */
enum depthwise_target { INTO_PIXELS, INTO_WEIGHTS };

/* By target, and by the number of pixels less one. */
extern void (*const depthwise_tiles[2][DEPTHWISE_TILE_PIXELS])(const struct depthwise_tile *);

#endif
