#include "layers/conv/cpu/tasks.h"

#include "layers/conv/conv.h"

static const struct planes ONE_PLANE = {1, 1, 1, 1, 0, 1};

static struct patches long_pixels(struct shape in)
{
    return (struct patches){
        .depth = ONE_PLANE,
        .batch = in.n,
        .extent = {1, 1},
        .channels = shape_sample_elements(in),
        .plane_channels = shape_sample_elements(in),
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
    const struct window *window = &config->window;
    const int *kernel = window->kernel, *stride = window->stride, *dilation = window->dilation;
    const struct shape in = conv_x(layer), out = conv_y(layer);
    /* A kernel that covers the image, as a linear layer's does, is 1x1 over one long pixel. */
    if (in.d == 1 && window_covers_all(window, in) && config->groups == 1)
        return long_pixels(in);
    return (struct patches){
        .depth = {in.d, out.d, kernel[0], stride[0], -window->before[0], dilation[0]},
        .batch = in.n * out.d,
        .extent = {in.h, in.w},
        .channels = kernel[0] * (in.c / groups),
        .plane_channels = in.c / groups,
        .pixel_floats = in.c,
        .grid = {out.h, out.w},
        .taps = {kernel[1], kernel[2]},
        .step = {stride[1], stride[2]},
        .origin = {-window->before[1], -window->before[2]},
        .dilation = {dilation[1], dilation[2]},
    };
}

struct conv_shape conv_shape_of(const struct layer *layer, int64_t groups)
{
    struct conv_shape shape = {groups, input_patches(layer, groups), conv_y(layer).c / groups};
    shape.input.products = layer->device->products;
    return shape;
}

struct correlation forward_task(const struct conv_shape *shape, int64_t batch)
{
    const struct patches *x = &shape->input;
    const int64_t k = shape->groups * shape->outputs;
    return (struct correlation){
        .patches = patches_of_batch(shape, batch),
        .filter = {.taps = {x->taps[0], x->taps[1]},
                   .channels = x->channels,
                   .outputs = shape->outputs,
                   .planes = 1,
                   .tap_step = {x->taps[1] * x->channels, x->channels},
                   .channel_step = 1,
                   .output_step = patches_columns(x)},
        .sample_step = x->depth.grid * x->grid[0] * x->grid[1] * k,
        .image_step = x->grid[0] * x->grid[1] * k,
        .result_step = {x->grid[1] * k, k},
    };
}

struct weight_gradient gradient_task(const struct conv_shape *shape, int64_t batch)
{
    struct weight_gradient task = {.patches = patches_of_batch(shape, batch),
                                   .outputs = shape->outputs,
                                   .dy_stride = shape->groups * shape->outputs};
    /* It reads down the rows, and wide ones that overlap would all lie in a few cache sets. */
    task.patches.staged_apart = task.patches.channels >= 64;
    return task;
}

/* One axis of a class: its window over dy, and which of the filter's taps that has. */
struct class_axis {
    struct planes window;
    int64_t last_tap, period;
};

/* Along an axis, class `phase` holds the pixels phase + i * stride. Taps first_tap + t * period
 * reach them, from outputs nearest + i - t * spacing; reversing t makes that a correlation. */
static struct class_axis class_axis_of(struct planes x, int64_t phase)
{
    const int64_t padded = phase - x.origin;
    int64_t first_tap = 0, period = 1;
    while (first_tap < x.taps && (padded - first_tap * x.dilation) % x.step != 0)
        first_tap++;
    while (period * x.dilation % x.step != 0)
        period++;
    const int64_t taps = ceil_div(x.taps - first_tap, period);
    const int64_t nearest = (padded - first_tap * x.dilation) / x.step,
                  spacing = period * x.dilation / x.step;
    return (struct class_axis){{x.grid, ceil_div(max64(0, x.extent - phase), x.step), taps, 1,
                                nearest - (taps - 1) * spacing, spacing},
                               first_tap + (taps - 1) * period,
                               period};
}

static void set_plane_axis(const struct patches *x, int axis, int64_t phase,
                           struct class_task *made)
{
    const struct class_axis found = class_axis_of(patches_axis(x, axis), phase);
    const int64_t tap_floats = x->channels * (axis == 0 ? x->taps[1] : 1);
    const int64_t pixel_floats = x->pixel_floats * (axis == 0 ? x->extent[1] : 1);

    struct correlation *task = &made->task;
    task->patches.extent[axis] = found.window.extent;
    task->patches.grid[axis] = found.window.grid;
    task->patches.origin[axis] = found.window.origin;
    task->patches.dilation[axis] = found.window.dilation;
    task->patches.taps[axis] = task->filter.taps[axis] = found.window.taps;
    task->filter.tap_step[axis] = -found.period * tap_floats;
    task->result_step[axis] = x->step[axis] * pixel_floats;
    made->filter_at += found.last_tap * tap_floats;
    task->result_first += phase * pixel_floats;
}

struct class_task class_task(const struct conv_shape *shape, int64_t batch, int64_t index)
{
    const struct patches *x = &shape->input;
    const int64_t phase = index / (x->step[0] * x->step[1]);
    const int64_t plane_floats = x->extent[0] * x->extent[1] * x->pixel_floats;
    const struct class_axis depth = class_axis_of(x->depth, phase);
    struct class_task made = {
        .task.patches = {.depth = depth.window,
                         .batch = batch * depth.window.grid,
                         .channels = depth.window.taps * shape->outputs,
                         .plane_channels = shape->outputs,
                         .pixel_floats = shape->groups * shape->outputs,
                         .step = {1, 1},
                         .products = x->products},
        .task.filter = {.channels = depth.window.taps * shape->outputs,
                        .outputs = x->plane_channels,
                        .planes = depth.window.taps,
                        .plane_step = -depth.period * x->plane_channels,
                        .channel_step = patches_columns(x),
                        .output_step = 1},
        .task.result_first = phase * plane_floats,
        .task.sample_step = x->depth.extent * plane_floats,
        .task.image_step = x->depth.step * plane_floats,
        .filter_at = depth.last_tap * x->plane_channels,
    };
    set_plane_axis(x, 0, index / x->step[1] % x->step[0], &made);
    set_plane_axis(x, 1, index % x->step[1], &made);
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
