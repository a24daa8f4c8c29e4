/* The shapes of a model's input and output, as users see them. */
#ifndef UTIL_MODEL_SHAPE_H
#define UTIL_MODEL_SHAPE_H

#include "util/text.h"

#include <inttypes.h>

#include <rondo/model.h>

/* Whether it has outputs for each pixel. */
static inline bool model_is_dense(const rondo_model_info *model)
{
    return model->task == RONDO_TASK_SEGMENT || model->task == RONDO_TASK_FIELD;
}

/* Whether its outputs are values, and not logits. */
static inline bool model_regresses(const rondo_model_info *model)
{
    return model->task == RONDO_TASK_REGRESS || model->task == RONDO_TASK_FIELD;
}

/* Of one sample. A volume's voxels count as pixels. */
static inline int64_t model_pixels(const rondo_model_info *model)
{
    return model->depth * model->height * model->width;
}

/* Of one sample, channels last: [L,C], [H,W,C] or [D,H,W,C], or only [C]. */
struct axes {
    int count;
    int64_t lengths[4];
};

static inline struct axes axes_of(const rondo_model_info *model, int64_t spatial_dims,
                                  int64_t channels)
{
    const int64_t all[] = {model->depth, model->height, model->width, channels};
    struct axes axes = {0};
    for (int64_t axis = 3 - spatial_dims; axis < 4; axis++)
        axes.lengths[axes.count++] = all[axis];
    return axes;
}

static inline struct axes model_input_axes(const rondo_model_info *model)
{
    return axes_of(model, model->spatial_dims, model->channels);
}

static inline struct axes model_output_axes(const rondo_model_info *model)
{
    return axes_of(model, model_is_dense(model) ? model->spatial_dims : 0, model->classes);
}

/* "28x28x1", with "x" between. */
static inline struct short_text format_axes(struct axes axes, const char *between)
{
    struct short_text text = {""};
    for (int i = 0; i < axes.count; i++)
        text_append(&text, "%s%" PRId64, i ? between : "", axes.lengths[i]);
    return text;
}

#endif
