/* Making a model from the caller's options, a weights file and the data. */
#include "engine/model.h"

#include "core/memory.h"
#include "core/parallel.h"
#include "data/dataset.h"
#include "engine/weights.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/normalize/normalize.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { IMAGES_NODE, NORMALIZE_NODE };

/* What rondo_model_create works from. */
struct sources {
    rondo_model_options options;
    const rondo_dataset_info *data;
    struct weights weights; /* all zeros without a file */
    bool new_head;
};

void model_info_free(rondo_model_info *info)
{
    for (int64_t i = 0; info->class_names && i < info->classes; i++)
        free((char *)info->class_names[i]);
    free((char **)info->class_names);
    free((char *)info->name);
    free((float *)info->mean);
    free((float *)info->std);
    *info = (rondo_model_info){0};
}

static rondo_status copy_class_names(rondo_model_info *info, const char *const *from)
{
    char **names = NULL;
    TRY(ALLOCATE(&names, info->classes));
    info->class_names = (const char *const *)names;
    for (int64_t i = 0; i < info->classes; i++)
        TRY(format_text(&names[i], "%s", from[i]));
    return RONDO_OK;
}

/* Training learns the data's classes, and anything else keeps those of the weights. */
static rondo_status choose_classes(rondo_model *model, struct sources *sources)
{
    const rondo_model_info *stored = &sources->weights.info;
    const rondo_dataset_info *data = sources->data;
    const bool from_data = sources->options.for_training || stored->classes == 0;
    model->info.classes = from_data ? data->classes : stored->classes;
    sources->new_head = stored->classes != 0 && stored->classes != model->info.classes;
    if (sources->new_head && context_is_root(model->context))
        rondo_log(RONDO_LOG_WARNING,
                  "%s has %" PRId64 " classes and the data has %" PRId64
                  ", so the last layer starts afresh",
                  sources->options.weights, stored->classes, data->classes);
    const char *const *names = sources->new_head ? NULL : stored->class_names;
    if (from_data && data->class_names)
        names = data->class_names;
    return names ? copy_class_names(&model->info, names) : RONDO_OK;
}

static rondo_status describe(rondo_model *model, struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    const rondo_dataset_info *data = sources->data;
    rondo_model_info *info = &model->info;
    const char *name = options->name    ? options->name
                       : stored->name   ? stored->name
                       : options->graph ? "custom"
                                        : NULL;
    if (!name && options->weights)
        return FAIL(
            RONDO_ERROR_INPUT,
            "%s does not name its network; weights from PyTorch need --model, --mean and --std",
            options->weights);
    if (!name)
        return FAIL(RONDO_ERROR_INPUT, "no network was chosen; pass --model");
    if (stored->channels && stored->channels != data->channels)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s takes images of %" PRId64 " channels, but those in %s have %" PRId64,
                    options->weights, stored->channels, data->path, data->channels);
    if (stored->height && (stored->height != data->height || stored->width != data->width) &&
        context_is_root(model->context))
        rondo_log(RONDO_LOG_WARNING,
                  "%s was trained on %" PRId64 "x%" PRId64 " images, but those in %s are %" PRId64
                  "x%" PRId64,
                  options->weights, stored->height, stored->width, data->path, data->height,
                  data->width);
    if (stored->name && stored->pixel_type != data->pixel_type && context_is_root(model->context))
        rondo_log(RONDO_LOG_WARNING,
                  "%s and %s differ in pixel type: uint8 is divided by 255 and floats are not, so "
                  "check --mean and --std",
                  options->weights, data->path);
    info->height = data->height;
    info->width = data->width;
    info->channels = data->channels;
    info->pixel_type = data->pixel_type;
    TRY(format_text((char **)&info->name, "%s", name));
    return choose_classes(model, sources);
}

static rondo_status build_graph(rondo_model *model, const rondo_graph *network)
{
    const rondo_model_info *info = &model->info;
    TRY(rondo_graph_create(&model->graph));
    rondo_graph *graph = model->graph;
    rondo_value x = rondo_input(graph, info->height, info->width, info->channels);
    x = graph_add_layer(graph, &normalize_layer, NULL, "", 1, &x);
    const rondo_value logits = network ? graph_add_graph(graph, network, x)
                                       : rondo_resnet(graph, info->name, x, info->classes);
    const rondo_value labels = graph_add_input(graph, (struct shape){DTYPE_I32, 1, 1, 1, 1});
    graph_add_layer(graph, &cross_entropy_layer, NULL, "", 2,
                    (const rondo_value[]){logits, labels});
    TRY(rondo_graph_status(graph));
    if (graph_shape(graph, logits).c != info->classes)
        return FAIL(RONDO_ERROR_INPUT,
                    "the graph gives %" PRId64 " logits, but there are %" PRId64 " classes",
                    graph_shape(graph, logits).c, info->classes);
    return RONDO_OK;
}

static bool head_owns(const rondo_model *model, int parameter)
{
    const struct node *head = &model->graph->nodes[model_logits(model)];
    return parameter >= head->first_parameter &&
           parameter < head->first_parameter + head->layer.parameter_count;
}

/* Makes each residual block start out as its shortcut alone. */
static void zero_residual_branches(rondo_model *model)
{
    const rondo_graph *graph = model->graph;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const struct node *branch = &graph->nodes[node->inputs[0]];
        if (node->layer.type == &add_layer && branch->layer.type == &batch_norm_layer)
            model->parameters.items[branch->first_parameter + NORM_WEIGHT].spec.init_scale = 0;
    }
}

static rondo_status start(rondo_model *model, const rondo_model_options *options,
                          struct sources *sources)
{
    TRY(options_adopt(&sources->options, options, "rondo_model_options"));
    if (!sources->options.data)
        return FAIL(RONDO_ERROR_INPUT, "rondo_model_options.data is NULL");
    sources->data = rondo_dataset_describe(sources->options.data);
    if (sources->options.weights)
        TRY(weights_open(sources->options.weights, &sources->weights));
    TRY(describe(model, sources));
    TRY(ALLOCATE((float **)&model->info.mean, model->info.channels));
    TRY(ALLOCATE((float **)&model->info.std, model->info.channels));
    TRY(build_graph(model, sources->options.graph));
    TRY(parameters_create(model->context, model->graph, &model->parameters));
    if (sources->options.zero_init_residual)
        zero_residual_branches(model);
    for (int i = 0; i < model->parameters.item_count; i++) {
        const struct parameter_spec *spec = &model->parameters.items[i].spec;
        model->info.parameters += spec->role == PARAMETER_TRAINED ? parameter_elements(spec) : 0;
    }
    return RONDO_OK;
}

/* The caller's values win over the stored ones. With neither, `values` is left as it is. */
static rondo_status choose_channel_values(const char *flag, const float *given, int64_t count,
                                          const float *stored, int64_t channels, float *values)
{
    if (given && count != 1 && count != channels)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s has %" PRId64 " values, but the images have %" PRId64
                    " channel%s; give one value, or one a channel",
                    flag, count, channels, channels == 1 ? "" : "s");
    for (int64_t c = 0; (given || stored) && c < channels; c++)
        values[c] = given ? given[c % count] : stored[c];
    return RONDO_OK;
}

static rondo_status settle_normalization(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *info = &model->info, *stored = &sources->weights.info;
    TRY(choose_channel_values("--mean", options->mean, options->mean_count, stored->mean,
                              info->channels, (float *)info->mean));
    TRY(choose_channel_values("--std", options->std, options->std_count, stored->std,
                              info->channels, (float *)info->std));
    for (int64_t c = 0; c < info->channels; c++) {
        if (!isfinite(info->mean[c]) || !isnormal(info->std[c]) || info->std[c] < 0)
            return FAIL(RONDO_ERROR_INPUT,
                        "--mean must be finite and --std above 0, but channel %" PRId64
                        " has mean %g and std %g",
                        c, info->mean[c], info->std[c]);
    }
    return RONDO_OK;
}

static rondo_status choose_normalization(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const bool known = sources->weights.info.mean || (options->mean && options->std);
    char *summary = NULL;
    TRY(format_text(&summary, "the model %s\n%" PRId64 " parameters\n%s\n%s", model->info.name,
                    model->info.parameters,
                    known ? "a given mean and std" : "no given mean and std",
                    options->for_training ? "a model to train" : "a model to score"));
    const rondo_status same = rondo_group_check_same(model->context->group, summary);
    free(summary);
    TRY(same);
    if (!known && !options->for_training)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s does not say how its input was normalised; pass the --mean and --std that "
                    "it was trained with",
                    options->weights ? options->weights : "the model");
    if (!known)
        TRY(rondo_dataset_measure(options->data, (float *)model->info.mean,
                                  (float *)model->info.std));
    return context_agree(model->context, settle_normalization(model, sources));
}

/* Only rank 0 has `host`. The others only check the file, and take its counters. */
static rondo_status fill_values(rondo_model *model, const struct sources *sources, float *host)
{
    const struct parameters *parameters = &model->parameters;
    const bool loading = sources->options.weights;
    PARALLEL_FOR_DYNAMIC(model->context->device->threads)
    for (int i = 0; i < parameters->item_count; i++) {
        if (host && (!loading || head_owns(model, i)))
            parameter_initialize(&parameters->items[i], sources->options.seed, host);
    }
    if (host) {
        const struct parameter *constants =
            &parameters->items[model->graph->nodes[NORMALIZE_NODE].first_parameter];
        const size_t bytes = (size_t)model->info.channels * sizeof *host;
        memcpy(host + constants[NORMALIZE_MEAN].offset, model->info.mean, bytes);
        memcpy(host + constants[NORMALIZE_STD].offset, model->info.std, bytes);
    }
    return loading ? weights_read(&sources->weights, model, sources->new_head, host) : RONDO_OK;
}

/* Rank 0's values go to all ranks, so they start equal even where hosts' maths libraries differ. */
static rondo_status set_values(rondo_model *model, const struct sources *sources)
{
    const rondo_context *context = model->context;
    const int64_t floats = parameters_floats(&model->parameters);
    float *host = NULL;
    rondo_status status = ALLOCATE(&host, floats);
    if (status == RONDO_OK)
        status = fill_values(model, sources, context_is_root(context) ? host : NULL);
    status = context_agree(context, status);
    if (status == RONDO_OK)
        status = group_broadcast(context->group, host, floats * (int64_t)sizeof *host, 0);
    if (status == RONDO_OK)
        status = parameters_upload(&model->parameters, host);
    free(host);
    return status;
}

rondo_status rondo_model_create(rondo_context *context, const rondo_model_options *options,
                                rondo_model **model)
{
    REQUIRE(context);
    REQUIRE(model);
    TRY(ALLOCATE(model, 1));
    (*model)->context = context;
    struct sources sources = {.options = RONDO_MODEL_OPTIONS_INIT};
    rondo_status status = context_agree(context, start(*model, options, &sources));
    if (status == RONDO_OK)
        status = choose_normalization(*model, &sources);
    if (status == RONDO_OK)
        status = set_values(*model, &sources);
    weights_close(&sources.weights);
    if (status != RONDO_OK) {
        rondo_model_destroy(*model);
        *model = NULL;
    }
    return status;
}

static rondo_status check_shape(const rondo_model_info *info, const rondo_dataset_info *data)
{
    if (data->samples == 0)
        return FAIL(RONDO_ERROR_INPUT, "%s has no samples", data->path);
    if (data->height != info->height || data->width != info->width ||
        data->channels != info->channels)
        return FAIL(RONDO_ERROR_INPUT,
                    "the images in %s are %" PRId64 "x%" PRId64 "x%" PRId64
                    ", but the model takes %" PRId64 "x%" PRId64 "x%" PRId64
                    "; training and validation data must have one shape",
                    data->path, data->height, data->width, data->channels, info->height,
                    info->width, info->channels);
    if (data->pixel_type != info->pixel_type)
        return FAIL(RONDO_ERROR_INPUT,
                    "the pixels in %s are %s, unlike the model's; uint8 is divided by 255 and "
                    "floats are not, so store "
                    "training and validation data alike",
                    data->path, data->pixel_type == RONDO_PIXEL_UINT8 ? "uint8" : "not uint8");
    return RONDO_OK;
}

rondo_status model_accept_data(const rondo_model *model, rondo_dataset *data)
{
    TRY(context_agree(model->context, check_shape(&model->info, rondo_dataset_describe(data))));
    return dataset_match_classes(data, model->info.classes, model->info.class_names);
}

const rondo_model_info *rondo_model_describe(const rondo_model *model)
{
    return model ? &model->info : NULL;
}

void rondo_model_destroy(rondo_model *model)
{
    if (!model)
        return;
    parameters_destroy(&model->parameters);
    rondo_graph_destroy(model->graph);
    model_info_free(&model->info);
    free(model);
}
