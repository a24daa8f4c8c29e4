/* A convolution's three passes, stated as tasks for the algorithms in conv.h. A task is for one
 * group, and has no addresses yet. */
#ifndef LAYERS_CONV_CPU_TASKS_H
#define LAYERS_CONV_CPU_TASKS_H

#include "layers/conv/cpu/conv.h"

#define conv_shape_of PER_ISA(conv_shape_of)
#define forward_task PER_ISA(forward_task)
#define gradient_task PER_ISA(gradient_task)
#define class_task PER_ISA(class_task)
#define classes_all_reached PER_ISA(classes_all_reached)

struct conv_shape {
    int64_t groups;
    struct patches input; /* one group of the largest batch */
    int64_t outputs;      /* of one group */
};

struct conv_shape conv_shape_of(const struct layer *layer, int64_t groups);

static inline int64_t group_weights(const struct conv_shape *shape)
{
    return shape->outputs * patches_columns(&shape->input);
}

static inline struct patches patches_of_batch(const struct conv_shape *shape, int64_t batch)
{
    struct patches patches = shape->input;
    patches.batch = batch * patches.depth.grid;
    return patches;
}

struct correlation forward_task(const struct conv_shape *shape, int64_t batch);
struct weight_gradient gradient_task(const struct conv_shape *shape, int64_t batch);

/* The data gradient of one class of input pixels, and where its filter begins in the weights. */
struct class_task {
    struct correlation task;
    int64_t filter_at;
};

static inline int64_t class_count(const struct conv_shape *shape)
{
    return shape->input.depth.step * shape->input.step[0] * shape->input.step[1];
}

struct class_task class_task(const struct conv_shape *shape, int64_t batch, int64_t index);

/* A stride past the kernel leaves classes that no tap reaches, and so no task writes. */
bool classes_all_reached(const struct conv_shape *shape);

static inline bool has_work(const struct correlation *task)
{
    return patches_rows(&task->patches) > 0 && patches_columns(&task->patches) > 0;
}

#endif
