/* The built-in ResNets, with torchvision's tensor names. */
#include "engine/graph/builtin.h"
#include "util/numeric.h"

#include <stdio.h>

enum { MAX_STAGES = 4, BOTTLENECK_EXPANSION = 4 };

struct resnet {
    const char *name;
    int blocks[MAX_STAGES]; /* networks for small images have three stages */
    bool bottleneck;
};

static const struct resnet resnets[] = {
    {"resnet8", {1, 1, 1}, false},      {"resnet14", {2, 2, 2}, false},
    {"resnet20", {3, 3, 3}, false},     {"resnet32", {5, 5, 5}, false},
    {"resnet44", {7, 7, 7}, false},     {"resnet56", {9, 9, 9}, false},
    {"resnet110", {18, 18, 18}, false}, {"resnet18", {2, 2, 2, 2}, false},
    {"resnet34", {3, 4, 6, 3}, false},  {"resnet50", {3, 4, 6, 3}, true},
    {"resnet101", {3, 4, 23, 3}, true}, {"resnet152", {3, 8, 36, 3}, true},
};

struct builder {
    rondo_graph *graph;
    char prefix[48]; /* such as "layer2.0." */
};

static rondo_value conv_norm(const struct builder *builder, const char *conv, const char *norm,
                             rondo_value x, int64_t channels, int kernel, int stride)
{
    const rondo_conv_nd_options options =
        RONDO_CONV_ND_OPTIONS_INIT(channels, kernel, stride, kernel / 2);
    char name[80];
    snprintf(name, sizeof name, "%s%s", builder->prefix, conv);
    x = rondo_conv_nd(builder->graph, name, x, &options);
    snprintf(name, sizeof name, "%s%s", builder->prefix, norm);
    return rondo_batch_norm(builder->graph, name, x);
}

static rondo_value block(const struct builder *builder, bool bottleneck, rondo_value x,
                         int64_t width, int stride)
{
    rondo_graph *graph = builder->graph;
    const int64_t channels = bottleneck ? BOTTLENECK_EXPANSION * width : width;
    /* First here, so last in backward: a strided shortcut then only adds to a few pixels of x's
     * gradient, where going first it would have to clear them all. */
    rondo_value shortcut = x;
    if (stride != 1 || graph_shape(graph, x).c != channels)
        shortcut = conv_norm(builder, "downsample.0", "downsample.1", x, channels, 1, stride);
    if (bottleneck) {
        x = rondo_relu(graph, conv_norm(builder, "conv1", "bn1", x, width, 1, 1));
        x = rondo_relu(graph, conv_norm(builder, "conv2", "bn2", x, width, 3, stride));
        x = conv_norm(builder, "conv3", "bn3", x, channels, 1, 1);
    } else {
        x = rondo_relu(graph, conv_norm(builder, "conv1", "bn1", x, width, 3, stride));
        x = conv_norm(builder, "conv2", "bn2", x, channels, 3, 1);
    }
    return rondo_relu(graph, rondo_add(graph, x, shortcut));
}

static struct resnet_features build(rondo_graph *graph, const struct resnet *resnet,
                                    const char *prefix, rondo_value x)
{
    struct builder builder = {.graph = graph};
    const bool small = resnet->blocks[MAX_STAGES - 1] == 0;
    const int64_t width = small ? 16 : 64;
    struct resnet_features features = {.halved = !small};
    snprintf(builder.prefix, sizeof builder.prefix, "%s", prefix);
    x = rondo_relu(graph,
                   conv_norm(&builder, "conv1", "bn1", x, width, small ? 3 : 7, small ? 1 : 2));
    if (!small) {
        features.values[features.count++] = x;
        x = rondo_max_pool_nd(graph, x, &(rondo_pool_options)RONDO_POOL_OPTIONS_INIT(3, 2, 1));
    }
    for (int stage = 0; stage < MAX_STAGES && resnet->blocks[stage] > 0; stage++) {
        for (int i = 0; i < resnet->blocks[stage]; i++) {
            snprintf(builder.prefix, sizeof builder.prefix, "%slayer%d.%d.", prefix, stage + 1, i);
            x = block(&builder, resnet->bottleneck, x, width << stage, stage > 0 && i == 0 ? 2 : 1);
        }
        features.values[features.count++] = x;
    }
    return features;
}

const char *rondo_resnet_name(int index)
{
    return index >= 0 && index < COUNT_OF(resnets) ? resnets[index].name : NULL;
}

static const struct resnet *find_resnet(const char *name)
{
    for (int i = 0; name && i < COUNT_OF(resnets); i++) {
        if (strcmp(name, resnets[i].name) == 0)
            return &resnets[i];
    }
    return NULL;
}

bool resnet_exists(const char *name)
{
    return find_resnet(name) != NULL;
}

rondo_status resnet_add_features(rondo_graph *graph, const char *model, const char *prefix,
                                 rondo_value x, struct resnet_features *features)
{
    const struct resnet *resnet = find_resnet(model);
    if (resnet) {
        *features = build(graph, resnet, prefix, x);
        return RONDO_OK;
    }
    char known[256] = "";
    for (int i = 0; i < COUNT_OF(resnets); i++)
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", i ? ", " : "",
                 resnets[i].name);
    const char *role = prefix[0] ? "encoder" : "model";
    return REFUSE("there is no %s %s; --%s takes %s%s", role, model ? model : "without a name",
                  role, known, prefix[0] ? "" : ", unet");
}

rondo_value rondo_resnet(rondo_graph *graph, const char *model, rondo_value x, int64_t classes)
{
    struct resnet_features features;
    const rondo_status status = resnet_add_features(graph, model, "", x, &features);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    x = rondo_global_avg_pool(graph, features.values[features.count - 1]);
    return rondo_linear(graph, "fc", x, classes);
}
