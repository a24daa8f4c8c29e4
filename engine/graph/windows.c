/* The public calls that add layers with a sliding window: convolution and pooling. */
#include "engine/graph/graph.h"
#include "layers/conv/conv.h"
#include "layers/pool/pool.h"

/* From PyTorch's list of the axes that there are, to {depth, height, width}. */
static void to_axes(const int *given, int dimensions, int absent, int axes[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        axes[axis] = axis < AXES - dimensions ? absent : given[axis - (AXES - dimensions)];
}

static rondo_status adopt_window(const rondo_window_nd *given, int input_dimensions,
                                 struct window *window)
{
    const int dimensions = given->dimensions ? given->dimensions : input_dimensions;
    if (dimensions < 1 || dimensions > AXES)
        return REFUSE("a window has 1, 2 or 3 dimensions, not %d", dimensions);
    window->dimensions = dimensions;
    to_axes(given->kernel, dimensions, 1, window->kernel);
    to_axes(given->stride, dimensions, 1, window->stride);
    to_axes(given->dilation, dimensions, 1, window->dilation);
    to_axes(given->padding_before, dimensions, 0, window->before);
    to_axes(given->padding_after, dimensions, 0, window->after);
    return RONDO_OK;
}

static rondo_window_nd window_2d(rondo_window window, const int dilation[2])
{
    return (rondo_window_nd){2,
                             {window.kernel[0], window.kernel[1]},
                             {window.stride[0], window.stride[1]},
                             {dilation[0], dilation[1]},
                             {window.padding[0], window.padding[1]},
                             {window.padding[0], window.padding[1]}};
}

static rondo_status adopt_conv(const rondo_conv_nd_options *options, int dimensions,
                               struct conv_config *config)
{
    rondo_conv_nd_options own = RONDO_CONV_ND_OPTIONS_INIT(0, 1, 1, 0);
    TRY(options_adopt(&own, options, "rondo_conv_nd_options"));
    TRY(adopt_window(&own.window, dimensions, &config->window));
    to_axes(own.output_padding, config->window.dimensions, 0, config->output_padding);
    config->channels = own.channels;
    config->bias = own.bias;
    config->groups = own.groups;
    return RONDO_OK;
}

rondo_value graph_add_conv(rondo_graph *graph, const char *name, rondo_value x,
                           const rondo_conv_nd_options *options, struct conv_config config)
{
    const rondo_status status = adopt_conv(options, graph_dimensions(graph, x), &config);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    return add_layer_on_reals(graph, &conv_layer, &config, required(name), 1, &x);
}

rondo_value rondo_conv_nd(rondo_graph *graph, const char *name, rondo_value x,
                          const rondo_conv_nd_options *options)
{
    return graph_add_conv(graph, name, x, options, (struct conv_config){0});
}

rondo_value rondo_conv_transpose(rondo_graph *graph, const char *name, rondo_value x,
                                 const rondo_conv_nd_options *options)
{
    return graph_add_conv(graph, name, x, options,
                          (struct conv_config){.transposed = true, .init = CONV_INIT_PYTORCH});
}

rondo_value rondo_conv(rondo_graph *graph, const char *name, rondo_value x,
                       const rondo_conv_options *options)
{
    rondo_conv_options own = RONDO_CONV_OPTIONS_INIT(0, 1, 1, 0);
    const rondo_status status = options_adopt(&own, options, "rondo_conv_options");
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    const rondo_conv_nd_options general = {.size = sizeof general,
                                           .channels = own.channels,
                                           .window = window_2d(own.window, own.dilation),
                                           .bias = own.bias,
                                           .groups = own.groups};
    return rondo_conv_nd(graph, name, x, &general);
}

static rondo_value add_pool(rondo_graph *graph, const struct layer_type *type, rondo_value x,
                            const rondo_pool_options *options)
{
    rondo_pool_options own = RONDO_POOL_OPTIONS_INIT(1, 1, 0);
    struct pool_config config = {0};
    rondo_status status = options_adopt(&own, options, "rondo_pool_options");
    if (status == RONDO_OK)
        status = adopt_window(&own.window, graph_dimensions(graph, x), &config.window);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    config.ceil_mode = own.ceil_mode;
    config.count_include_pad = own.count_include_pad;
    return add_layer_on_reals(graph, type, &config, "", 1, &x);
}

rondo_value rondo_max_pool_nd(rondo_graph *graph, rondo_value x, const rondo_pool_options *options)
{
    return add_pool(graph, &max_pool_layer, x, options);
}

rondo_value rondo_avg_pool_nd(rondo_graph *graph, rondo_value x, const rondo_pool_options *options)
{
    return add_pool(graph, &avg_pool_layer, x, options);
}

static rondo_value add_pool_2d(rondo_graph *graph, const struct layer_type *type, rondo_value x,
                               rondo_window window)
{
    rondo_pool_options options = RONDO_POOL_OPTIONS_INIT(1, 1, 0);
    options.window = window_2d(window, (const int[]){1, 1});
    return add_pool(graph, type, x, &options);
}

rondo_value rondo_max_pool(rondo_graph *graph, rondo_value x, rondo_window window)
{
    return add_pool_2d(graph, &max_pool_layer, x, window);
}

rondo_value rondo_avg_pool(rondo_graph *graph, rondo_value x, rondo_window window)
{
    return add_pool_2d(graph, &avg_pool_layer, x, window);
}
