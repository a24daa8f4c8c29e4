/* The built-in networks, and the parts that they share. Their kernels have the dimensions of their
 * input. */
#ifndef ENGINE_GRAPH_BUILTIN_H
#define ENGINE_GRAPH_BUILTIN_H

#include "engine/graph/graph.h"

/* A U-Net's name is this, and then its encoder's. */
#define UNET_PREFIX "unet-"

/* Begins the names of the encoder's tensors in a U-Net. */
#define UNET_ENCODER "encoder."

#define UNET_HEAD "segmentation_head.0"

/* The last value at each of a ResNet's resolutions, from the finest. */
struct resnet_features {
    int count;
    rondo_value values[5];
    bool halved; /* the finest is half the input's size */
};

/* Appends a ResNet without its head, with `prefix` before its tensors' names. */
rondo_status resnet_add_features(rondo_graph *graph, const char *model, const char *prefix,
                                 rondo_value x, struct resnet_features *features);

bool resnet_exists(const char *name);

/* NULL unless `name` is a U-Net's. */
const char *unet_encoder_of(const char *name);

/* Appends the network that weights call `name`, such as "resnet50" or "unet-resnet18". */
rondo_value graph_add_builtin(rondo_graph *graph, const char *name, rondo_value x, int64_t outputs);

#endif
