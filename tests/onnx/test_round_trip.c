/* Random networks of 1 to 3 dimensions keep their outputs through an export and an import, and
 * through the graph that their weights store. */
#include "engine/graph/graph.h"
#include "layers/activation/activation.h"
#include "layers/per_channel/per_channel.h"
#include "layers/rearrange/rearrange.h"
#include "tests/onnx/fixture.h"
#include "util/text.h"

enum { NETWORKS = 150, NETWORKS_ON_GPU = 20, STAGES = 6 };

static struct random draws;

static int below(int count)
{
    return (int)random_below(&draws, count);
}

static const char *new_name(const rondo_graph *graph)
{
    static struct short_text name;
    name = format_short("layer%d", (int)rondo_graph_size(graph));
    return name.text;
}

static rondo_value add_window(rondo_graph *graph, rondo_value x)
{
    const struct shape in = graph_shape(graph, x);
    const int kernel = 2 + below(2), stride = 1 + below(2);
    rondo_conv_nd_options conv = RONDO_CONV_ND_OPTIONS_INIT(2 + 2 * below(3), kernel, stride, 1);
    conv.bias = below(2);
    conv.groups = in.c % 2 == 0 ? 1 + below(2) : 1;
    rondo_pool_options pool = RONDO_POOL_OPTIONS_INIT(kernel, stride, 1);
    pool.count_include_pad = below(2);
    switch (below(4)) {
    case 0:
        return rondo_max_pool_nd(graph, x, &pool);
    case 1:
        return rondo_avg_pool_nd(graph, x, &pool);
    case 2:
        conv.window = (rondo_window_nd)RONDO_WINDOW_ND(2, in.w > 6 ? 1 : stride, 0);
        return rondo_conv_transpose(graph, new_name(graph), x, &conv);
    default:
        return rondo_conv_nd(graph, new_name(graph), x, &conv);
    }
}

static rondo_value add_norm(rondo_graph *graph, rondo_value x)
{
    const rondo_norm_options options = {sizeof options, below(2), 0.1};
    switch (below(4)) {
    case 0:
        return rondo_batch_norm(graph, new_name(graph), x);
    case 1:
        return rondo_group_norm(graph, new_name(graph), x, 1, &options);
    case 2:
        return rondo_layer_norm(graph, new_name(graph), x, &options);
    default:
        return graph_add_layer(graph, below(2) ? &prelu_layer : &scale_layer, NULL, new_name(graph),
                               1, &x);
    }
}

#define TYPE_OF(name, ...) &name##_layer,

/* A sigmoid keeps the input in every function's domain. */
static rondo_value add_activation(rondo_graph *graph, rondo_value x)
{
    static const struct layer_type *const types[] = {FOR_EACH_ACTIVATION(TYPE_OF)};
    const struct layer_type *type = types[below(COUNT_OF(types))];
    if (type == &log_layer || type == &sqrt_layer || type == &power_layer ||
        type == &reciprocal_layer || type == &exp_layer)
        x = rondo_sigmoid(graph, x);
    return graph_add_layer(graph, type, &(struct activation_config){.a = 0.25, .b = 0.75}, "", 1,
                           &x);
}

static rondo_value add_resampling(rondo_graph *graph, rondo_value x)
{
    const struct shape in = graph_shape(graph, x);
    const int dimensions = graph_dimensions(graph, x);
    const int border[] = {dimensions > 2 && in.d > 1, dimensions > 1 && in.h > 1, in.w > 1};
    if (below(2))
        return rondo_pad(graph, x, (rondo_pad_mode)below(4), border, (int[]){0, 0, in.w > 1});
    return rondo_resize(graph, x, (rondo_resize_mode)below(2), dimensions > 2 ? 2 + below(3) : 1,
                        dimensions > 1 ? 2 + below(6) : 1, below(2) ? 2 * in.w : 2 + below(6));
}

static rondo_value add_rearrangement(rondo_graph *graph, rondo_value x)
{
    const struct shape in = graph_shape(graph, x);
    struct rearrange_config config = {.slice = {{0, 0, 0, in.c > 1},
                                                {1, 1, 1 + (in.w > 2), 1},
                                                {in.d, in.h, (in.w + 1) / 2, max64(in.c - 1, 1)}}};
    if (below(2))
        return graph_add_layer(graph, &slice_layer, &config, "", 1, &x);
    config.permute =
        (struct permute_config){3, {in.d * in.h, in.w, in.c}, {0, 2, 1}, {in.d, in.h, in.c, in.w}};
    return graph_add_layer(graph, &permute_layer, &config, "", 1, &x);
}

static rondo_value add_join(rondo_graph *graph, rondo_value x)
{
    if (below(2))
        return (below(2) ? rondo_add : rondo_concatenate)(graph, x, add_norm(graph, x));
    const rondo_value pooled = rondo_global_avg_pool(graph, x);
    const rondo_value gate = rondo_linear(graph, new_name(graph), pooled, graph_shape(graph, x).c);
    return (below(2) ? rondo_multiply : rondo_broadcast_add)(graph, x, gate);
}

static rondo_graph *random_graph(int seed)
{
    static rondo_value (*const stages[])(rondo_graph *, rondo_value) = {
        add_window,     add_window,        add_norm, add_activation,
        add_resampling, add_rearrangement, add_join};
    draws = random_stream(18, RANDOM_WEIGHTS, 0, (uint64_t)seed);
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    rondo_value x = rondo_input_nd(graph, 1 + seed % 3, (int64_t[]){5, 4, 3}, 1 + below(4));
    for (int stage = 0; stage < STAGES; stage++)
        x = stages[below(COUNT_OF(stages))](graph, x);
    if (below(2))
        rondo_linear(graph, "fc", below(2) ? x : rondo_flatten(graph, x), 3);
    return graph;
}

/* Norms start as the identity, which would hide a mistake in their operands. */
static void vary_vectors(rondo_network *network)
{
    const rondo_parameter_info *info = NULL;
    for (int i = 0; (info = rondo_network_parameter(network, i)); i++) {
        float values[256];
        if (info->rank > 1 || info->count > COUNT_OF(values))
            continue;
        for (int64_t j = 0; j < info->count; j++)
            values[j] = 0.5F + (float)random_uniform(&draws);
        ck_ok(rondo_network_set(network, info->name, values, info->count));
    }
}

START_TEST(outputs_survive_both_kinds_of_file)
{
    const char *exported = test_path("random.onnx"), *saved = test_path("random.safetensors");
    rondo_network *network = network_of(random_graph(_i), false);
    vary_vectors(network);
    const rondo_tensor wanted = infer(network);
    ck_ok(rondo_network_export(network, exported));
    ck_ok(rondo_network_save(network, saved));
    rondo_network_destroy(network);

    network = network_of(import_file(exported), false);
    check_same_output(infer(network), wanted, 1e-4);
    rondo_network_destroy(network);

    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_load(saved, &graph));
    network = network_of(graph, false);
    ck_ok(rondo_network_load(network, saved));
    check_same_output(infer(network), wanted, 1e-5);
    rondo_network_destroy(network);
    free(wanted.data);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("round trips");
    tcase_add_loop_test(test_case(suite, "random"), outputs_survive_both_kinds_of_file, 0,
                        on_gpu() ? NETWORKS_ON_GPU : NETWORKS);
    return suite;
}
