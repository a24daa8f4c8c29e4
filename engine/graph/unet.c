/* The U-Net, with the structure, tensor names and initial values of segmentation_models_pytorch's
 * Unet. */
#include "engine/graph/builtin.h"
#include "layers/conv/conv.h"

#include <stdio.h>

enum { LAST_WIDTH = 16 }; /* of the decoder's blocks, each of which halves the channels */

static rondo_value conv_norm_relu(rondo_graph *graph, int block, int index, rondo_value x,
                                  int64_t channels)
{
    const rondo_conv_nd_options options = RONDO_CONV_ND_OPTIONS_INIT(channels, 3, 1, 1);
    char name[64];
    snprintf(name, sizeof name, "decoder.blocks.%d.conv%d.0", block, index);
    x = graph_add_conv(graph, name, x, &options, (struct conv_config){.init = CONV_INIT_FAN_IN});
    snprintf(name, sizeof name, "decoder.blocks.%d.conv%d.1", block, index);
    return rondo_relu(graph, rondo_batch_norm(graph, name, x));
}

/* Each block grows to the size of its skip connection and not by a factor, so any size works. An
 * encoder that halves the input at once leaves the last block without a skip. */
static rondo_value decode(rondo_graph *graph, const struct resnet_features *features,
                          rondo_value input)
{
    const int blocks = features->count - 1 + features->halved;
    rondo_value x = features->values[features->count - 1];
    for (int block = 0, skip = features->count - 2; block < blocks; block++, skip--) {
        const struct shape size = graph_shape(graph, skip >= 0 ? features->values[skip] : input);
        const int64_t channels = (int64_t)LAST_WIDTH << (blocks - 1 - block);
        x = rondo_resize(graph, x, RONDO_RESIZE_NEAREST, size.d, size.h, size.w);
        if (skip >= 0)
            x = rondo_concatenate(graph, x, features->values[skip]);
        x = conv_norm_relu(graph, block, 2, conv_norm_relu(graph, block, 1, x, channels), channels);
    }
    return x;
}

rondo_value rondo_unet(rondo_graph *graph, const char *encoder, rondo_value x, int64_t outputs)
{
    struct resnet_features features;
    const rondo_status status = resnet_add_features(graph, encoder, UNET_ENCODER, x, &features);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    rondo_conv_nd_options head = RONDO_CONV_ND_OPTIONS_INIT(outputs, 3, 1, 1);
    head.bias = true;
    return graph_add_conv(graph, UNET_HEAD, decode(graph, &features, x), &head,
                          (struct conv_config){.init = CONV_INIT_XAVIER});
}

const char *unet_encoder_of(const char *name)
{
    const size_t length = strlen(UNET_PREFIX);
    return name && strncmp(name, UNET_PREFIX, length) == 0 ? name + length : NULL;
}

rondo_value graph_add_builtin(rondo_graph *graph, const char *name, rondo_value x, int64_t outputs)
{
    const char *encoder = unet_encoder_of(name);
    return encoder ? rondo_unet(graph, encoder, x, outputs) : rondo_resnet(graph, name, x, outputs);
}
