#ifndef UTIL_SAMPLE_SHAPE_H
#define UTIL_SAMPLE_SHAPE_H

#include "util/model_shape.h"

#include <rondo/data.h>

/* The network's input as --shape takes it: "1024x4", "28x28x1" or "64x64x64x4". */
static inline struct short_text format_sample_shape(const rondo_dataset_info *data)
{
    const rondo_model_info sides = {
        .depth = data->depth, .height = data->height, .width = data->width};
    return format_axes(axes_of(&sides, data->spatial_dims, data->channels), "x");
}

#endif
