/* The public calls that add built-in layers to a graph. */
#include "engine/graph.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/concatenate/concatenate.h"
#include "layers/dropout/dropout.h"
#include "layers/flatten/flatten.h"
#include "layers/linear/linear.h"
#include "layers/mse/mse.h"
#include "layers/pool/pool.h"
#include "layers/relu/relu.h"
#include "layers/sigmoid/sigmoid.h"

/* A layer with tensors must have a name to save them under. */
static const char *required(const char *name)
{
    return name && name[0] ? name : NULL;
}

rondo_value rondo_input(rondo_graph *graph, int64_t height, int64_t width, int64_t channels)
{
    return graph_add_input(graph, (struct shape){DTYPE_F32, 1, height, width, channels});
}

rondo_value rondo_conv(rondo_graph *graph, const char *name, rondo_value x,
                       const rondo_conv_options *options)
{
    rondo_conv_options settings = RONDO_CONV_OPTIONS_INIT(0, 1, 1, 0);
    const rondo_status status = options_adopt(&settings, options, "rondo_conv_options");
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    const struct conv_config config = {.channels = settings.channels,
                                       .window = settings.window,
                                       .bias = settings.bias,
                                       .dilation = {settings.dilation[0], settings.dilation[1]},
                                       .groups = settings.groups};
    return graph_add_layer(graph, &conv_layer, &config, required(name), 1, &x);
}

rondo_value rondo_batch_norm(rondo_graph *graph, const char *name, rondo_value x)
{
    return graph_add_layer(graph, &batch_norm_layer, &(struct batch_norm_config){0}, required(name),
                           1, &x);
}

rondo_value rondo_relu(rondo_graph *graph, rondo_value x)
{
    return graph_add_layer(graph, &relu_layer, NULL, "", 1, &x);
}

rondo_value rondo_sigmoid(rondo_graph *graph, rondo_value x)
{
    return graph_add_layer(graph, &sigmoid_layer, NULL, "", 1, &x);
}

rondo_value rondo_silu(rondo_graph *graph, rondo_value x)
{
    return graph_add_layer(graph, &silu_layer, NULL, "", 1, &x);
}

rondo_value rondo_dropout(rondo_graph *graph, rondo_value x, double probability)
{
    const struct dropout_config config = {probability, graph ? (uint64_t)graph->node_count : 0};
    return graph_add_layer(graph, &dropout_layer, &config, "", 1, &x);
}

rondo_value rondo_flatten(rondo_graph *graph, rondo_value x)
{
    return graph_add_layer(graph, &flatten_layer, NULL, "", 1, &x);
}

rondo_value rondo_concatenate(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return graph_add_layer(graph, &concatenate_layer, NULL, "", 2, (const rondo_value[]){a, b});
}

rondo_value rondo_mse_loss(rondo_graph *graph, rondo_value x, rondo_value target)
{
    return graph_add_layer(graph, &mse_layer, NULL, "", 2, (const rondo_value[]){x, target});
}

rondo_value rondo_add(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return graph_add_layer(graph, &add_layer, NULL, "", 2, (const rondo_value[]){a, b});
}

rondo_value rondo_max_pool(rondo_graph *graph, rondo_value x, rondo_window window)
{
    return graph_add_layer(graph, &max_pool_layer, &window, "", 1, &x);
}

rondo_value rondo_avg_pool(rondo_graph *graph, rondo_value x, rondo_window window)
{
    return graph_add_layer(graph, &avg_pool_layer, &window, "", 1, &x);
}

rondo_value rondo_global_avg_pool(rondo_graph *graph, rondo_value x)
{
    const struct shape shape = graph_shape(graph, x);
    return rondo_avg_pool(graph, x,
                          (rondo_window){.kernel = {(int)shape.h, (int)shape.w}, .stride = {1, 1}});
}

rondo_value rondo_linear(rondo_graph *graph, const char *name, rondo_value x, int64_t outputs)
{
    const struct conv_config config = {.channels = outputs, .bias = true};
    return graph_add_layer(graph, &linear_layer, &config, required(name), 1, &x);
}
