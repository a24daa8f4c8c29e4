#include "layers/conv/cpu/tasks.h"

#include "layers/conv/conv.h"

static struct patches long_pixels(struct shape in)
{
    return (struct patches){
        .batch = in.n,
        .extent = {1, 1},
        .channels = shape_sample_elements(in),
        .pixel_floats = shape_sample_elements(in),
        .grid = {1, 1},
        .taps = {1, 1},
        .step = {1, 1},
        .dilation = {1, 1},
    };
}

static struct patches input_patches(const struct layer *layer, int64_t groups)
{
    const struct conv_config *config = layer->config;
    const rondo_window *window = &config->window;
    const struct shape in = layer->inputs[0], out = layer->output;
    /* A kernel that covers the image, as a linear layer's does, is 1x1 over one long pixel. */
    if (window->kernel[0] == in.h && window->kernel[1] == in.w && !window->padding[0] &&
        !window->padding[1] && config->groups == 1)
        return long_pixels(in);
    return (struct patches){
        .batch = in.n,
        .extent = {in.h, in.w},
        .channels = in.c / groups,
        .pixel_floats = in.c,
        .grid = {out.h, out.w},
        .taps = {window->kernel[0], window->kernel[1]},
        .step = {window->stride[0], window->stride[1]},
        .origin = {-window->padding[0], -window->padding[1]},
        .dilation = {config->dilation[0], config->dilation[1]},
    };
}

struct conv_shape conv_shape_of(const struct layer *layer, int64_t groups)
{
    return (struct conv_shape){groups, input_patches(layer, groups), layer->output.c / groups};
}

struct correlation forward_task(const struct conv_shape *shape, int64_t batch)
{
    const struct patches *x = &shape->input;
    const int64_t k = shape->groups * shape->outputs;
    struct correlation task = {
        .patches = *x,
        .filter = {.taps = {x->taps[0], x->taps[1]},
                   .channels = x->channels,
                   .outputs = shape->outputs,
                   .tap_step = {x->taps[1] * x->channels, x->channels},
                   .channel_step = 1,
                   .output_step = patches_columns(x)},
        .image_step = x->grid[0] * x->grid[1] * k,
        .result_step = {x->grid[1] * k, k},
    };
    task.patches.batch = batch;
    return task;
}

struct weight_gradient gradient_task(const struct conv_shape *shape, int64_t batch)
{
    struct weight_gradient task = {.patches = shape->input,
                                   .outputs = shape->outputs,
                                   .dy_stride = shape->groups * shape->outputs};
    task.patches.batch = batch;
    /* It reads down the rows, and wide ones that overlap would all lie in a few cache sets. */
    task.patches.staged_apart = task.patches.channels >= 64;
    return task;
}

/* Along an axis, class `phase` holds the pixels phase + i * stride. Taps first_tap + t * period
 * reach them, from outputs nearest + i - t * spacing; reversing t makes that a correlation. */
static void class_axis(const struct patches *x, int axis, int64_t phase, struct class_task *made)
{
    const int64_t stride = x->step[axis], dilation = x->dilation[axis],
                  padded = phase - x->origin[axis];
    int64_t first_tap = 0, period = 1;
    while (first_tap < x->taps[axis] && (padded - first_tap * dilation) % stride != 0)
        first_tap++;
    while (period * dilation % stride != 0)
        period++;
    const int64_t taps = ceil_div(x->taps[axis] - first_tap, period);
    const int64_t nearest = (padded - first_tap * dilation) / stride,
                  spacing = period * dilation / stride;
    const int64_t tap_floats = x->channels * (axis == 0 ? x->taps[1] : 1);
    const int64_t pixel_floats = x->pixel_floats * (axis == 0 ? x->extent[1] : 1);

    struct correlation *task = &made->task;
    task->patches.extent[axis] = x->grid[axis];
    task->patches.grid[axis] = ceil_div(max64(0, x->extent[axis] - phase), stride);
    task->patches.origin[axis] = nearest - (taps - 1) * spacing;
    task->patches.dilation[axis] = spacing;
    task->patches.taps[axis] = task->filter.taps[axis] = taps;
    task->filter.tap_step[axis] = -period * tap_floats;
    task->result_step[axis] = stride * pixel_floats;
    made->filter_at += (first_tap + (taps - 1) * period) * tap_floats;
    task->result_first += phase * pixel_floats;
}

struct class_task class_task(const struct conv_shape *shape, int64_t batch, int64_t index)
{
    const struct patches *x = &shape->input;
    struct class_task made = {
        .task.patches = {.batch = batch,
                         .channels = shape->outputs,
                         .pixel_floats = shape->groups * shape->outputs,
                         .step = {1, 1}},
        .task.filter = {.channels = shape->outputs,
                        .outputs = x->channels,
                        .channel_step = patches_columns(x),
                        .output_step = 1},
        .task.image_step = x->extent[0] * x->extent[1] * x->pixel_floats,
    };
    class_axis(x, 0, index / x->step[1], &made);
    class_axis(x, 1, index % x->step[1], &made);
    return made;
}

bool classes_all_reached(const struct conv_shape *shape)
{
    for (int64_t i = 0; i < class_count(shape); i++) {
        const struct correlation task = class_task(shape, 1, i).task;
        if (patches_columns(&task.patches) == 0)
            return false;
    }
    return true;
}
