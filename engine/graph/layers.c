/* The public calls that add layers to a graph. */
#include "engine/graph/graph.h"
#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/broadcast/broadcast.h"
#include "layers/concatenate/concatenate.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/custom/custom.h"
#include "layers/dropout/dropout.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/flatten/flatten.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/pad/pad.h"
#include "layers/pool/pool.h"
#include "layers/resize/resize.h"

static bool is_labels(const rondo_graph *graph, rondo_value value)
{
    return graph_shape(graph, value).type == DTYPE_I32;
}

rondo_value add_layer_on_reals(rondo_graph *graph, const struct layer_type *type,
                               const void *config, const char *name, int input_count,
                               const rondo_value *inputs)
{
    for (int i = 0; i < input_count; i++) {
        if (is_labels(graph, inputs[i]))
            return graph_fail(
                graph,
                REFUSE("a %s layer cannot read labels; only rondo_cross_entropy does", type->name));
    }
    return graph_add_layer(graph, type, config, name, input_count, inputs);
}

rondo_value rondo_input(rondo_graph *graph, int64_t height, int64_t width, int64_t channels)
{
    return graph_add_input(graph, (struct shape){DTYPE_F32, 1, 1, height, width, channels});
}

rondo_value rondo_shaped_input(rondo_graph *graph, const rondo_shape *shape)
{
    rondo_shape own = RONDO_SHAPE_INIT(1, 1, 1, 1);
    const rondo_status status = options_adopt(&own, shape, "rondo_shape");
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    return graph_add_input(
        graph, (struct shape){DTYPE_F32, 1, own.depth, own.height, own.width, own.channels});
}

rondo_value rondo_input_nd(rondo_graph *graph, int dimensions, const int64_t *extents,
                           int64_t channels)
{
    if (dimensions < 1 || dimensions > AXES || !extents)
        return graph_fail(graph,
                          REFUSE("rondo_input_nd needs the extents of 1, 2 or 3 dimensions"));
    int64_t all[AXES] = {1, 1, 1};
    memcpy(all + AXES - dimensions, extents, (size_t)dimensions * sizeof *extents);
    return graph_add_input_nd(graph, (struct shape){DTYPE_F32, 1, all[0], all[1], all[2], channels},
                              dimensions);
}

rondo_value rondo_batch_norm_with(rondo_graph *graph, const char *name, rondo_value x,
                                  const rondo_batch_norm_options *options)
{
    rondo_batch_norm_options own = RONDO_BATCH_NORM_OPTIONS_INIT;
    const rondo_status status =
        options ? options_adopt(&own, options, "rondo_batch_norm_options") : RONDO_OK;
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    if (own.epsilon == 0)
        return graph_fail(graph, REFUSE("a batch norm's epsilon must be above 0, not 0"));
    const struct batch_norm_config config = {.epsilon = own.epsilon, .momentum = own.momentum};
    return add_layer_on_reals(graph, &batch_norm_layer, &config, required(name), 1, &x);
}

rondo_value rondo_batch_norm(rondo_graph *graph, const char *name, rondo_value x)
{
    return rondo_batch_norm_with(graph, name, x, NULL);
}

rondo_value rondo_relu(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &relu_layer, NULL, "", 1, &x);
}

rondo_value rondo_sigmoid(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &sigmoid_layer, NULL, "", 1, &x);
}

rondo_value rondo_silu(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &silu_layer, NULL, "", 1, &x);
}

rondo_value rondo_leaky_relu(rondo_graph *graph, rondo_value x, double negative_slope)
{
    const struct activation_config config = {.a = negative_slope};
    return add_layer_on_reals(graph, &leaky_relu_layer, &config, "", 1, &x);
}

rondo_value rondo_clip(rondo_graph *graph, rondo_value x, double min, double max)
{
    const struct activation_config config = {.a = min, .b = max};
    return add_layer_on_reals(graph, &clip_layer, &config, "", 1, &x);
}

rondo_value rondo_gelu(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &gelu_layer, NULL, "", 1, &x);
}

rondo_value rondo_gelu_tanh(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &gelu_tanh_layer, NULL, "", 1, &x);
}

rondo_value rondo_tanh(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &tanh_layer, NULL, "", 1, &x);
}

rondo_value rondo_hard_swish(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &hard_swish_layer, NULL, "", 1, &x);
}

rondo_value rondo_broadcast_add(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return add_layer_on_reals(graph, &broadcast_add_layer, NULL, "", 2,
                              (const rondo_value[]){a, b});
}

rondo_value rondo_multiply(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return add_layer_on_reals(graph, &multiply_layer, NULL, "", 2, (const rondo_value[]){a, b});
}

static rondo_value add_norm(rondo_graph *graph, const struct layer_type *type, const char *name,
                            rondo_value x, int64_t groups, const rondo_norm_options *options)
{
    rondo_norm_options settings = RONDO_NORM_OPTIONS_INIT;
    settings.affine = type != &instance_norm_layer;
    const rondo_status status =
        options ? options_adopt(&settings, options, "rondo_norm_options") : RONDO_OK;
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    const struct group_norm_config config = {
        .groups = groups, .epsilon = settings.epsilon, .affine = settings.affine};
    return add_layer_on_reals(graph, type, &config,
                              settings.affine ? required(name)
                              : name          ? name
                                              : "",
                              1, &x);
}

rondo_value rondo_group_norm(rondo_graph *graph, const char *name, rondo_value x, int64_t groups,
                             const rondo_norm_options *options)
{
    return add_norm(graph, &group_norm_layer, name, x, groups, options);
}

rondo_value rondo_instance_norm(rondo_graph *graph, const char *name, rondo_value x,
                                const rondo_norm_options *options)
{
    return add_norm(graph, &instance_norm_layer, name, x, 0, options);
}

rondo_value rondo_layer_norm(rondo_graph *graph, const char *name, rondo_value x,
                             const rondo_norm_options *options)
{
    return add_norm(graph, &layer_norm_layer, name, x, 0, options);
}

rondo_value rondo_resize(rondo_graph *graph, rondo_value x, rondo_resize_mode mode, int64_t depth,
                         int64_t height, int64_t width)
{
    if (mode != RONDO_RESIZE_NEAREST && mode != RONDO_RESIZE_LINEAR)
        return graph_fail(graph, REFUSE("%d is not a rondo_resize_mode", (int)mode));
    const struct resize_config config = {mode == RONDO_RESIZE_LINEAR, depth, height, width, false};
    return add_layer_on_reals(graph, &resize_layer, &config, "", 1, &x);
}

rondo_value rondo_pad(rondo_graph *graph, rondo_value x, rondo_pad_mode mode, const int before[3],
                      const int after[3])
{
    if (!before || !after)
        return graph_fail(graph, REFUSE("rondo_pad needs the sizes of both borders, not NULL"));
    const struct pad_config config = {
        mode, {before[0], before[1], before[2]}, {after[0], after[1], after[2]}};
    return add_layer_on_reals(graph, &pad_layer, &config, "", 1, &x);
}

rondo_value rondo_dropout(rondo_graph *graph, rondo_value x, double probability)
{
    const struct dropout_config config = {.probability = probability,
                                          .salt = graph ? (uint64_t)graph->node_count : 0};
    return add_layer_on_reals(graph, &dropout_layer, &config, "", 1, &x);
}

rondo_value rondo_flatten(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &flatten_layer, NULL, "", 1, &x);
}

rondo_value rondo_concatenate(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return add_layer_on_reals(graph, &concatenate_layer, NULL, "", 2, (const rondo_value[]){a, b});
}

rondo_value rondo_elementwise_loss(rondo_graph *graph, const char *loss, rondo_value x,
                                   rondo_value target)
{
    for (int i = 0; loss && i < LOSS_COUNT; i++) {
        if (strcmp(elementwise_loss_layers[i].name, loss) == 0)
            return add_layer_on_reals(graph, &elementwise_loss_layers[i], NULL, "", 2,
                                      (const rondo_value[]){x, target});
    }
    return graph_fail(graph, REFUSE("no element-wise loss is named %s", loss ? loss : "NULL"));
}

rondo_value rondo_mse_loss(rondo_graph *graph, rondo_value x, rondo_value target)
{
    return rondo_elementwise_loss(graph, "mse", x, target);
}

rondo_value rondo_add(rondo_graph *graph, rondo_value a, rondo_value b)
{
    return add_layer_on_reals(graph, &add_layer, NULL, "", 2, (const rondo_value[]){a, b});
}

rondo_value rondo_global_avg_pool(rondo_graph *graph, rondo_value x)
{
    return add_layer_on_reals(graph, &global_avg_pool_layer, NULL, "", 1, &x);
}

rondo_value rondo_linear(rondo_graph *graph, const char *name, rondo_value x, int64_t outputs)
{
    const struct conv_config config = {.channels = outputs, .bias = true};
    return add_layer_on_reals(graph, &linear_layer, &config, required(name), 1, &x);
}

rondo_value rondo_label_input(rondo_graph *graph)
{
    return graph_add_input(graph, (struct shape){DTYPE_I32, 1, 1, 1, 1, 1});
}

rondo_value rondo_cross_entropy(rondo_graph *graph, rondo_value logits, rondo_value labels)
{
    if (is_labels(graph, logits) || !is_labels(graph, labels))
        return graph_fail(graph,
                          REFUSE("rondo_cross_entropy reads logits, and then a rondo_label_input"));
    return graph_add_layer(graph, &cross_entropy_layer, NULL, "", 2,
                           (const rondo_value[]){logits, labels});
}

static rondo_status make_custom(const rondo_layer_type *type, const void *given,
                                const rondo_value *inputs, int input_count,
                                struct custom_config *config)
{
    TRY(options_adopt(&config->type, type, "rondo_layer_type"));
    const size_t bytes = config->type.config_bytes;
    if (bytes > sizeof config->given)
        return REFUSE(
            "a custom layer's config has at most %zu bytes, not %zu; keep a pointer to the "
            "rest in it",
            sizeof config->given, bytes);
    if ((bytes > 0) != (given != NULL))
        return REFUSE("a custom layer's config is %sNULL, but its type's config_bytes is %zu",
                      given ? "not " : "", bytes);
    if (given)
        memcpy(config->given, given, bytes);
    if (!inputs || input_count < 1 || input_count > RONDO_LAYER_MAX_INPUTS)
        return REFUSE("a custom layer needs 1 to %d inputs", RONDO_LAYER_MAX_INPUTS);
    for (int i = 0; i < input_count; i++) {
        for (int j = 0; j < i; j++) {
            if (inputs[i] == inputs[j])
                return REFUSE("a custom layer cannot read value %d twice", (int)inputs[i]);
        }
    }
    return RONDO_OK;
}

rondo_value rondo_custom(rondo_graph *graph, const char *name, const rondo_layer_type *type,
                         const void *config, const rondo_value *inputs, int input_count)
{
    struct custom_config custom = {.type = RONDO_LAYER_TYPE_INIT};
    const rondo_status status = make_custom(type, config, inputs, input_count, &custom);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    return add_layer_on_reals(graph, &custom_layer, &custom, required(name), input_count, inputs);
}
