/* Resizing to given extents, as PyTorch's interpolate. Both passes gather,
 * through tables of spans that they first write into the workspace. */
#ifndef LAYERS_RESIZE_RESIZE_H
#define LAYERS_RESIZE_RESIZE_H

#include "layers/layer.h"
#include "layers/voxel.h"

struct resize_config {
    bool linear; /* or nearest */
    int64_t depth, height, width;
    bool align_corners; /* if linear */
};

extern const struct layer_type resize_layer;

struct resize_rule {
    bool linear, align_corners;
};

static inline struct resize_rule resize_rule_of(const struct layer *layer)
{
    const struct resize_config *config = (const struct resize_config *)layer->config;
    const struct resize_rule rule = {config->linear, config->align_corners};
    return rule;
}

/* On one axis: the one or two inputs that an output reads, or the outputs that read an input. */
struct span {
    int32_t begin, end;
    float weight; /* of an output's first input; the second has the rest */
};

static inline HOST_AND_DEVICE struct span resize_inputs_of(struct resize_rule rule, int64_t in,
                                                           int64_t out, int64_t output)
{
    const int64_t parts = rule.align_corners && out > 1 ? out - 1 : 2 * out;
    int64_t low = 0, rest = 0;
    if (rule.linear) { /* the output's centre, counted in 1 / parts from the first input's */
        const int64_t centre = rule.align_corners ? output * (in - 1) : (2 * output + 1) * in - out;
        low = centre < 0 ? 0 : centre / parts;
        rest = centre < 0 ? 0 : centre % parts;
    } else { /* PyTorch rounds in fp32, which at some sizes picks the pixel before the exact one */
        low = in == out ? output : (int64_t)((float)output * ((float)in / (float)out));
    }
    if (low >= in - 1) {
        low = in - 1;
        rest = 0;
    }
    const struct span span = {(int32_t)low, (int32_t)low + 1 + (rest > 0),
                              (float)(parts - rest) / (float)parts};
    return span;
}

/* Bisects for the first output whose span begins, or else ends, past `input`. */
static inline HOST_AND_DEVICE int32_t resize_first_past(struct resize_rule rule, int64_t in,
                                                        int64_t out, int64_t input, bool begins)
{
    int64_t low = 0, high = out;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        const struct span span = resize_inputs_of(rule, in, out, middle);
        if ((begins ? span.begin : span.end) > input)
            high = middle;
        else
            low = middle + 1;
    }
    return (int32_t)low;
}

/* The table has a span for each of the output's planes, rows and columns. Backward's goes on with
 * the input's. */
struct resize_table {
    struct resize_rule rule;
    struct shape in, out;
    struct span *spans;
    int64_t pitch; /* of the output and its gradient */
};

static inline HOST_AND_DEVICE int64_t resize_axis_start(struct shape shape, int axis)
{
    return (axis > 0 ? shape.d : 0) + (axis > 1 ? shape.h : 0) + (axis > 2 ? shape.w : 0);
}

static inline HOST_AND_DEVICE int64_t resize_span_count(const struct resize_table *table,
                                                        bool backward)
{
    return resize_axis_start(table->out, 3) + (backward ? resize_axis_start(table->in, 3) : 0);
}

static inline HOST_AND_DEVICE void resize_fill_span(const struct resize_table *table, int64_t index)
{
    const bool of_input = index >= resize_span_count(table, false);
    const struct shape own = of_input ? table->in : table->out;
    const int64_t place = index - (of_input ? resize_span_count(table, false) : 0);
    const int axis = (place >= own.d) + (place >= own.d + own.h);
    const int64_t at = place - resize_axis_start(own, axis);
    const int64_t in = shape_extent(table->in, axis), out = shape_extent(table->out, axis);
    if (of_input) {
        const struct span span = {resize_first_past(table->rule, in, out, at, false),
                                  resize_first_past(table->rule, in, out, at, true), 0};
        table->spans[index] = span;
    } else {
        table->spans[index] = resize_inputs_of(table->rule, in, out, at);
    }
}

/* What a pass gathers, on one axis, for the coordinate `to` of its result. */
static inline HOST_AND_DEVICE struct span resize_span(const struct resize_table *table,
                                                      bool backward, int axis, int64_t to)
{
    return table->spans[to + (backward ? resize_span_count(table, false) +
                                             resize_axis_start(table->in, axis)
                                       : resize_axis_start(table->out, axis))];
}

/* The weight of coordinate `from` in that span. */
static inline HOST_AND_DEVICE float resize_weight(const struct resize_table *table, bool backward,
                                                  int axis, int64_t to, int64_t from)
{
    const struct span inputs = resize_span(table, false, axis, backward ? from : to);
    return (backward ? to : from) == inputs.begin ? inputs.weight : 1 - inputs.weight;
}

static inline struct resize_table resize_table_in(const struct layer *layer, void *workspace)
{
    const struct resize_table table = {resize_rule_of(layer), layer->inputs[0], layer->output,
                                       (struct span *)workspace, layer_pitch(layer)};
    return table;
}

#endif
