/* Settling a model's network: the caller's graph, an ONNX file, the graph that the weights store,
 * or a built-in one, in that order. */
#include "core/scoped.h"
#include "engine/graph/builtin.h"
#include "engine/graph/stored.h"
#include "engine/model/sources.h"
#include "engine/onnx/onnx.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "util/json.h"

#include <inttypes.h>
#include <zlib.h>

static rondo_value add_input(rondo_graph *graph, int64_t dimensions, int64_t depth, int64_t height,
                             int64_t width, int64_t channels)
{
    return graph_add_input_nd(graph, (struct shape){DTYPE_F32, 1, depth, height, width, channels},
                              (int)dimensions);
}

/* The name holds the encoder. Weights with no decoder are those of the encoder alone. */
static rondo_status name_unet(rondo_model_info *info, struct sources *sources, const char *name)
{
    const rondo_model_options *options = &sources->options;
    const char *stored = sources->weights.info.name;
    const char *encoder = options->encoder          ? options->encoder
                          : unet_encoder_of(name)   ? unet_encoder_of(name)
                          : unet_encoder_of(stored) ? unet_encoder_of(stored)
                          : resnet_exists(stored)   ? stored
                                                    : "resnet18";
    TRY(format_text((char **)&info->name, UNET_PREFIX "%s", encoder));
    info->encoder = unet_encoder_of(info->name);
    sources->adaptation.encoder_only =
        options->weights && options->for_training &&
        !state_dict_find(&sources->weights.file, "decoder.blocks.0.conv1.0.weight");
    return RONDO_OK;
}

static rondo_status import_network(rondo_model *model, struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    if (options->zero_init_residual)
        return REFUSE("--zero-init-residual cannot change the starting weights in %s; set them in "
                      "PyTorch",
                      options->name);
    TRY(rondo_graph_create(&sources->own_graph));
    const rondo_dataset_info *data = rondo_dataset_describe(options->data);
    rondo_value x = data ? add_input(sources->own_graph, data->spatial_dims, data->depth,
                                     data->height, data->width, data->channels)
                         : RONDO_NEW_INPUT;
    TRY(onnx_import(sources->own_graph, options->name, context_is_root(model->context), &x));
    rondo_model_info *stored = &sources->weights.info;
    if (options->weights && sources->weights.format == 0 && !stored->mean) {
        stored->channels = graph_shape(sources->own_graph, 0).c;
        stored->classes = stored->classes ? stored->classes : graph_shape(sources->own_graph, x).c;
    }
    const char *slash = strrchr(options->name, '/'), *file = slash ? slash + 1 : options->name;
    return format_text((char **)&model->info.name, "%s", is_utf8(file) ? file : "network.onnx");
}

static rondo_status fill(const float **values, int64_t count, float value)
{
    TRY(ALLOCATE((float **)values, count));
    for (int64_t i = 0; i < count; i++)
        ((float *)*values)[i] = value;
    return RONDO_OK;
}

static rondo_task task_of_graph(const rondo_graph *graph)
{
    const struct layer_type *loss = graph->nodes[graph_output(graph, 0)].layer.type;
    if (loss == &cross_entropy_layer)
        return RONDO_TASK_CLASSIFY;
    if (loss == &elementwise_loss_layers[LOSS_bce])
        return RONDO_TASK_MULTI_LABEL;
    return shape_pixels(graph_shape(graph, graph_prediction(graph)), 1) > 1 ? RONDO_TASK_FIELD
                                                                            : RONDO_TASK_REGRESS;
}

/* A caller's own loop gives its network floats as they are, and takes them so. */
static rondo_status describe_own_loop(struct sources *sources, const rondo_graph *whole)
{
    rondo_model_info *info = &sources->weights.info;
    const rondo_graph *network = sources->own_graph;
    const rondo_dataset_info *data = rondo_dataset_describe(sources->options.data);
    info->channels = graph_shape(network, 0).c;
    info->classes = graph_shape(network, graph_output(network, 0)).c;
    info->pixel_type = RONDO_PIXEL_FLOAT;
    if (!sources->options.task && (!data || data->unlabelled))
        info->task = task_of_graph(whole);
    if (info->mean)
        return RONDO_OK;
    TRY(fill(&info->mean, info->channels, 0));
    TRY(fill(&info->std, info->channels, 1));
    TRY(fill(&info->target_mean, info->classes, 0));
    return fill(&info->target_std, info->classes, 1);
}

/* Unless `head_channels` is 0, the last layer gets so many. */
static rondo_status load_network(struct sources *sources, int64_t head_channels)
{
    const struct safetensors *file = &sources->weights.file;
    SCOPED_BY(graph_release) rondo_graph *whole = NULL;
    TRY(graph_from_text(safetensors_metadata(file, GRAPH_KEY), file->path, head_channels, &whole));
    rondo_graph_destroy(sources->own_graph);
    TRY(graph_cut(whole, graph_prediction(whole), &sources->own_graph));
    sources->options.graph = sources->own_graph;
    sources->adaptation.allows_rest = whole->output_count > 1;
    return sources->weights.format == 0 && !head_channels ? describe_own_loop(sources, whole)
                                                          : RONDO_OK;
}

rondo_status model_choose_network(rondo_model *model, struct sources *sources)
{
    rondo_model_options *options = &sources->options;
    const char *name = options->name ? options->name : sources->weights.info.name;
    if (!options->graph && rondo_is_onnx_path(options->name)) {
        TRY(import_network(model, sources));
        options->graph = sources->own_graph;
    } else if (!options->graph && !options->name && weights_define_network(&sources->weights)) {
        sources->has_stored_graph = true;
        TRY(load_network(sources, 0));
    }
    model->built_in = !options->graph;
    if (!name && model->built_in)
        return options->weights ? REFUSE("%s does not name its network; weights from PyTorch need "
                                         "--model, --mean and --std",
                                         options->weights)
                                : REFUSE("no network was chosen; pass --model");
    if (model->built_in && (strcmp(name, "unet") == 0 || unet_encoder_of(name)))
        return name_unet(&model->info, sources, name);
    if (options->encoder)
        return REFUSE("--encoder is for --model unet, but the network is %s",
                      name ? name : "custom");
    return model->info.name ? RONDO_OK
                            : format_text((char **)&model->info.name, "%s", name ? name : "custom");
}

static rondo_status check_output(const rondo_model *model, const rondo_graph *network)
{
    const rondo_model_info *info = &model->info;
    const int64_t channels = graph_shape(network, graph_output(network, 0)).c;
    if (channels == info->classes)
        return RONDO_OK;
    return REFUSE("%s gives %" PRId64 " %s, but there are %" PRId64 " %s; give its last layer as "
                  "many outputs",
                  info->name, channels, model_regresses(info) ? "values" : "logits", info->classes,
                  model_regresses(info) ? "targets" : "classes");
}

rondo_status model_finish_network(rondo_model *model, struct sources *sources)
{
    const rondo_model_info *info = &model->info;
    if (model->built_in) {
        TRY(rondo_graph_create(&sources->own_graph));
        const rondo_value x = add_input(sources->own_graph, info->spatial_dims, info->depth,
                                        info->height, info->width, info->channels);
        graph_add_builtin(sources->own_graph, info->name, x, info->classes);
        sources->options.graph = sources->own_graph;
    } else if (sources->has_stored_graph && info->classes != sources->weights.info.classes) {
        TRY(load_network(sources, info->classes));
    }
    TRY(graph_check(sources->options.graph));
    TRY(check_output(model, sources->options.graph));
    TRY(graph_to_text(sources->options.graph, &model->graph_text));
    if (sources->own_graph && !model->built_in)
        model->graph_checksum = crc32_z(0, (Bytef *)model->graph_text, strlen(model->graph_text));
    return RONDO_OK;
}
