/* Making a model from the caller's options, a weights file and the data. */
#include "engine/model/model.h"

#include "core/parallel.h"
#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "engine/model/sources.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/normalize/normalize.h"
#include "util/sample_shape.h"

#include <inttypes.h>
#include <stdlib.h>

enum { IMAGES_NODE, NORMALIZE_NODE };

static rondo_status build_graph(rondo_model *model, const rondo_graph *network)
{
    const rondo_model_info *info = &model->info;
    TRY(rondo_graph_create(&model->graph));
    rondo_graph *graph = model->graph;
    graph->activations = model->context->device->activations;
    const struct shape input = {DTYPE_F32,    1,           info->depth,
                                info->height, info->width, info->channels};
    rondo_value x = graph_add_input_nd(graph, input, (int)info->spatial_dims);
    x = graph_add_layer(graph, &normalize_layer, NULL, "", 1, &x);
    const rondo_value logits = graph_add_graph(graph, network, x);
    const rondo_value targets = graph_add_input(graph, model->task->target_shape(info));
    graph_add_layer(graph, model->task->layer, NULL, "", 2, (const rondo_value[]){logits, targets});
    return rondo_graph_status(graph);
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
    if (sources->options.weights)
        TRY(weights_open(sources->options.weights, &sources->weights));
    model->has_given_weights = sources->options.weights;
    model->zero_init_residual = sources->options.zero_init_residual;
    TRY(model_describe(model, sources));
    TRY(build_graph(model, sources->options.graph));
    TRY(parameters_create(model->context, model->graph, &model->parameters));
    if (sources->options.zero_init_residual)
        zero_residual_branches(model);
    for (int i = 0; i < model->parameters.item_count; i++) {
        const struct parameter *item = &model->parameters.items[i];
        if (item->spec.role == PARAMETER_TRAINED && !item->fixed)
            model->info.parameters += parameter_elements(&item->spec);
    }
    return RONDO_OK;
}

/* Replaces a constant of the loss, if there are `values` and the loss has it. */
static void set_loss_constant(const rondo_model *model, int parameter, const float *values,
                              float *host)
{
    const int64_t offset = model_loss_offset(model, parameter);
    if (values && offset >= 0)
        memcpy(host + offset, values, (size_t)model->info.classes * sizeof *values);
}

static void set_constants(const rondo_model *model, float *host)
{
    const struct parameter *constants =
        &model->parameters.items[model->graph->nodes[NORMALIZE_NODE].first_parameter];
    const size_t bytes = (size_t)model->info.channels * sizeof *host;
    memcpy(host + constants[NORMALIZE_MEAN].offset, model->info.mean, bytes);
    memcpy(host + constants[NORMALIZE_STD].offset, model->info.std, bytes);
    set_loss_constant(model, WEIGHTED_CLASS_WEIGHTS, model->class_weights, host);
    set_loss_constant(model, MASKED_MEAN, model->info.target_mean, host);
    set_loss_constant(model, MASKED_STD, model->info.target_std, host);
}

/* Only rank 0 has `host`. The others only check the file, and take its counters. */
static rondo_status fill_values(rondo_model *model, const struct sources *sources, float *host)
{
    const struct parameters *parameters = &model->parameters;
    const bool loading = sources->options.weights;
    PARALLEL_FOR_DYNAMIC(model->context->device->threads)
    for (int i = 0; i < parameters->item_count; i++) {
        const bool constant = parameters->items[i].spec.role == PARAMETER_CONSTANT;
        if (host &&
            (!loading || constant || sources->adaptation.encoder_only || head_owns(model, i)))
            parameter_initialize(&parameters->items[i], sources->options.seed, host);
    }
    if (host) {
        parameters_take_given(parameters, model->graph, host);
        set_constants(model, host);
    }
    graph_drop_values(model->graph);
    return loading ? weights_read(&sources->weights, model, &sources->adaptation, host) : RONDO_OK;
}

static rondo_status set_values(rondo_model *model, const struct sources *sources)
{
    const rondo_context *context = model->context;
    const int64_t floats = parameters_floats(&model->parameters);
    float *host = NULL;
    rondo_status status = ALLOCATE(&host, floats);
    if (status == RONDO_OK)
        status = fill_values(model, sources, context_is_root(context) ? host : NULL);
    return parameters_broadcast(context, status, host, &model->parameters);
}

static void sources_close(struct sources *sources)
{
    free(sources->adaptation.head_rows);
    rondo_graph_destroy(sources->own_graph);
    weights_close(&sources->weights);
}

static rondo_status set_up(rondo_model *model, const rondo_model_options *options)
{
    SCOPED_BY(sources_close) struct sources sources = {.options = RONDO_MODEL_OPTIONS_INIT};
    TRY(context_agree(model->context, start(model, options, &sources)));
    TRY(model_choose_normalization(model, &sources));
    TRY(set_values(model, &sources));
    return model_take_preprocessing(model, &sources);
}

rondo_status rondo_model_create(rondo_context *context, const rondo_model_options *options,
                                rondo_model **model)
{
    REQUIRE(context);
    REQUIRE(model);
    TRY(ALLOCATE(model, 1));
    (*model)->context = context;
    context->users++;
    TRY_OR_DESTROY(set_up(*model, options), rondo_model_destroy, model);
    return RONDO_OK;
}

static rondo_status check_images(const rondo_model *model, const rondo_dataset *dataset)
{
    const rondo_model_info *info = &model->info;
    const rondo_dataset_info *data = rondo_dataset_describe(dataset);
    if (data->samples == 0)
        return REFUSE("%s has no samples", data->path);
    if (data->depth != info->depth || data->height != info->height || data->width != info->width ||
        data->channels != info->channels)
        return REFUSE("the images in %s are %s, but the model takes %s; training and validation "
                      "data must have one shape%s",
                      data->path, format_sample_shape(data).text,
                      format_axes(model_input_axes(info), "x").text,
                      model_is_dense(info) ? ", or else be cut into tiles by --crop" : "");
    if (data->pixel_type != info->pixel_type)
        return REFUSE("the pixels in %s are %s, unlike the model's; uint8 is divided by 255 and "
                      "floats are not, so store training and validation data alike",
                      data->path, data->pixel_type == RONDO_PIXEL_UINT8 ? "uint8" : "not uint8");
    return RONDO_OK;
}

rondo_status model_accept_images(const rondo_model *model, rondo_dataset *data)
{
    TRY(context_agree(model->context, check_images(model, data)));
    return context_agree(model->context,
                         rondo_dataset_check(data, model->info.mean, model->info.std));
}

rondo_status model_accept_data(const rondo_model *model, rondo_dataset *data)
{
    TRY(model_accept_images(model, data));
    const rondo_dataset_info *info = rondo_dataset_describe(data);
    if (!info->unlabelled && info->task != model->info.task)
        return REFUSE(
            "%s was read for the task %s, but the model's is %s; open it with that --task",
            info->path, rondo_task_name(info->task), rondo_task_name(model->info.task));
    return dataset_match_classes(data, model->info.classes, model->info.class_names);
}

const rondo_model_info *rondo_model_describe(const rondo_model *model)
{
    return model ? &model->info : NULL;
}

const rondo_metric *rondo_model_metric(const rondo_model *model, int index)
{
    return model && index >= 0 && index < model->scores.count ? &model->scores.items[index] : NULL;
}

const rondo_class_counts *rondo_model_class_counts(const rondo_model *model, int64_t index)
{
    return model && model->class_counts && index >= 0 && index < model->info.classes
               ? &model->class_counts[index]
               : NULL;
}

void rondo_model_destroy(rondo_model *model)
{
    if (!model || model->users-- > 0)
        return;
    parameters_destroy(&model->parameters);
    rondo_graph_destroy(model->graph);
    model_info_free(&model->info);
    free(model->graph_text);
    free(model->class_weights);
    free(model->class_counts);
    rondo_context_close(model->context);
    free(model);
}
