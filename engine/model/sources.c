#include "engine/model/sources.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "data/dataset/dataset.h"
#include "util/sample_shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { PYTORCH_SIDE = 224 }; /* what torchvision's and timm's ResNets take */

void model_info_free(rondo_model_info *info)
{
    for (int64_t i = 0; info->class_names && i < info->classes; i++)
        free((char *)info->class_names[i]);
    free((char **)info->class_names);
    free((char *)info->name);
    free((float *)info->mean);
    free((float *)info->std);
    free((float *)info->target_mean);
    free((float *)info->target_std);
    free((int32_t *)info->mask_values);
    *info = (rondo_model_info){0};
}

static rondo_status copy_class_names(rondo_model_info *info, const char *const *from)
{
    char **names = NULL;
    TRY(ALLOCATE(&names, info->classes));
    info->class_names = (const char *const *)names;
    for (int64_t i = 0; i < info->classes; i++) {
        REQUIRE(from[i]);
        TRY(class_name_check(from[i], "--class-names"));
        TRY(format_text(&names[i], "%s", from[i]));
    }
    return RONDO_OK;
}

static bool resumes_format_1(const struct sources *sources)
{
    const rondo_dataset *data = sources->options.data;
    return data && dataset_preprocessing(data)->format == PREPROCESSING_FORMAT_1;
}

/* Each class that the weights know by name keeps its row of the last layer. */
static rondo_status match_head(const rondo_model *model, struct sources *sources,
                               const char *const *names)
{
    const rondo_model_info *stored = &sources->weights.info;
    const int64_t classes = model->info.classes;
    struct adaptation *adaptation = &sources->adaptation;
    TRY(ALLOCATE(&adaptation->head_rows, classes));
    TRY(class_names_match(names, classes, stored->class_names, stored->classes,
                          adaptation->head_rows));
    int64_t known = 0, in_place = 0;
    for (int64_t k = 0; k < classes; k++) {
        known += adaptation->head_rows[k] >= 0;
        in_place += adaptation->head_rows[k] == k;
    }
    adaptation->new_head = known == 0;
    adaptation->classes = classes;
    adaptation->stored_classes = stored->classes;
    if (!context_is_root(model->context) || (in_place == classes && classes == stored->classes))
        return RONDO_OK;
    if (known == classes)
        rondo_log(RONDO_LOG_INFO, "the last layer of %s follows the data's classes by name",
                  sources->options.weights);
    else
        rondo_log(RONDO_LOG_WARNING,
                  "%s knows %" PRId64 " of the data's %" PRId64
                  " classes by name, and for the rest the last layer starts afresh",
                  sources->options.weights, known, classes);
    return RONDO_OK;
}

/* A backbone, such as timm makes with num_classes=0, has no classes, and gets a head too. */
static rondo_status choose_head(const rondo_model *model, struct sources *sources,
                                const rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const int64_t stored = sources->weights.info.classes, classes = model->info.classes;
    if (!options->for_training)
        return RONDO_OK;
    if (sources->adaptation.encoder_only) {
        sources->adaptation.new_head = true;
        if (context_is_root(model->context))
            rondo_log(RONDO_LOG_INFO, "the encoder starts from %s, and the decoder afresh",
                      options->weights);
        return RONDO_OK;
    }
    const rondo_task before = sources->weights.info.task;
    if (before && before != model->info.task) {
        sources->adaptation.new_head = true;
        if (context_is_root(model->context))
            rondo_log(RONDO_LOG_WARNING, "%s has the task %s, so the last layer starts afresh",
                      options->weights, rondo_task_name(before));
        return RONDO_OK;
    }
    if (sources->weights.info.class_names && data->class_names && !resumes_format_1(sources))
        return match_head(model, sources, data->class_names);
    const bool headless = options->weights && stored == 0 && !options->graph;
    sources->adaptation.new_head = stored ? stored != classes : headless;
    if (!sources->adaptation.new_head || !context_is_root(model->context))
        return RONDO_OK;
    if (headless)
        rondo_log(RONDO_LOG_WARNING, "%s has no fc.weight, so the last layer starts afresh",
                  options->weights);
    else
        rondo_log(RONDO_LOG_WARNING,
                  "%s has %" PRId64 " classes and the data has %" PRId64
                  ", so the last layer starts afresh",
                  options->weights, stored, classes);
    return RONDO_OK;
}

/* Names may replace the weights' own, but one of those in another place is a list out of order. */
static rondo_status check_renaming(const rondo_model_info *info, const struct sources *sources)
{
    const rondo_model_info *stored = &sources->weights.info;
    SCOPED int32_t *places = NULL;
    TRY(ALLOCATE(&places, info->classes));
    TRY(class_names_match(info->class_names, info->classes, stored->class_names, stored->classes,
                          places));
    for (int64_t k = 0; k < info->classes; k++) {
        if (places[k] < 0 || places[k] == k)
            continue;
        rondo_log(RONDO_LOG_WARNING,
                  "--class-names calls class %" PRId64
                  " \"%s\", but in %s that is class %d; check their order",
                  k, info->class_names[k], sources->options.weights, places[k]);
        break;
    }
    return RONDO_OK;
}

/* Training learns the data's classes, and anything else keeps those of the weights. */
static rondo_status choose_classes(rondo_model *model, struct sources *sources,
                                   const rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    const bool from_data = options->for_training || stored->classes == 0;
    model->info.classes = from_data ? data->classes : stored->classes;
    TRY(choose_head(model, sources, data));
    const char *const *names = sources->adaptation.new_head ? NULL : stored->class_names;
    if (from_data && data->class_names)
        names = data->class_names;
    if (options->class_names && options->class_name_count != model->info.classes)
        return REFUSE("--class-names gives %" PRId64 " names, but the model has %" PRId64
                      " classes; give one name a line, in the classes' order",
                      options->class_name_count, model->info.classes);
    if (options->class_names)
        names = options->class_names;
    if (names)
        TRY(copy_class_names(&model->info, names));
    const bool renames = options->class_names && stored->class_names && !from_data;
    return renames && context_is_root(model->context) ? check_renaming(&model->info, sources)
                                                      : RONDO_OK;
}

/* Training adapts the first layer of grey or RGB weights, and remeasures data of a new scale. */
static void choose_adaptation(const rondo_model *model, struct sources *sources,
                              const rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    const bool new_channels = !sources->own_graph &&
                              (stored->channels == 1 || stored->channels == 3) &&
                              stored->channels != data->channels;
    const bool new_type = stored->pixel_type != data->pixel_type && !resumes_format_1(sources);
    sources->adaptation.trains = true;
    sources->adaptation.new_channels = new_channels;
    sources->new_scale = stored->mean && (new_channels || new_type);
    if (!context_is_root(model->context))
        return;
    if (new_channels)
        rondo_log(RONDO_LOG_INFO,
                  "the first layer of %s is adapted from %" PRId64
                  " channels to the data's %" PRId64,
                  options->weights, stored->channels, data->channels);
    if (sources->new_scale && !(options->mean && options->std))
        rondo_log(
            RONDO_LOG_INFO,
            "%s had other channels or another pixel type, so the mean and std are measured anew",
            options->weights);
}

static rondo_status compare_inputs(const rondo_model *model, struct sources *sources,
                                   const rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    if (options->for_training)
        choose_adaptation(model, sources, data);
    if (stored->channels && stored->channels != data->channels && !sources->adaptation.new_channels)
        return REFUSE("%s takes images of %" PRId64 " channels, but those in %s have %" PRId64,
                      options->weights, stored->channels, data->path, data->channels);
    if (stored->spatial_dims && stored->spatial_dims != data->spatial_dims)
        return REFUSE("%s is a %" PRId64 "-D network, but the samples in %s are %" PRId64
                      "-D (%s); check --layout",
                      options->weights, stored->spatial_dims, data->path, data->spatial_dims,
                      format_sample_shape(data).text);
    const bool resized = stored->depth != data->depth || stored->height != data->height ||
                         stored->width != data->width;
    if (stored->height && resized && context_is_root(model->context))
        rondo_log(RONDO_LOG_WARNING, "%s was trained on %s images, but those in %s are %s",
                  options->weights, format_axes(model_input_axes(stored), "x").text, data->path,
                  format_sample_shape(data).text);
    return RONDO_OK;
}

/* Without data, the weights say what its images would have been. */
static rondo_status infer_data(const struct sources *sources, rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    if (!options->weights || options->for_training)
        return REFUSE(
            "rondo_model_options.data is NULL, which needs weights and for_training false");
    if (stored->channels == 0 || stored->classes == 0)
        return REFUSE(
            "%s has neither rondo's metadata nor a ResNet's tensor %s, so its %s unknown; "
            "it has %s",
            options->weights, stored->channels ? "fc.weight" : "conv1.weight",
            stored->channels ? "classes are" : "input is",
            tensor_list(&sources->weights.file, NULL).text);
    struct shape input = {.d = 1, .h = PYTORCH_SIDE, .w = PYTORCH_SIDE};
    int64_t dims = stored->spatial_dims ? stored->spatial_dims : 2;
    if (options->graph) {
        input = graph_shape(options->graph, 0);
        dims = graph_dimensions(options->graph, 0);
    } else if (stored->height) {
        input = (struct shape){.d = stored->depth, .h = stored->height, .w = stored->width};
    } else if (dims != 2 && !options->width) {
        return REFUSE("%s does not say the size of its input; give --size", options->weights);
    }
    if (options->width)
        input = (struct shape){.d = options->depth   ? options->depth
                                    : stored->height ? input.d
                                                     : options->width,
                               .h = options->height ? options->height : input.h,
                               .w = options->width};
    *data = (rondo_dataset_info){.depth = dims == 3 ? input.d : 1,
                                 .height = dims == 1         ? 1
                                           : options->height ? options->height
                                                             : input.h,
                                 .width = input.w,
                                 .spatial_dims = dims,
                                 .channels = stored->channels,
                                 .pixel_type = stored->pixel_type};
    return RONDO_OK;
}

/* Pixels from 0 to 1 cannot have a std above 1, so such buffers are for pixels from 0 to 255. */
static void rescale_buffers(struct weights *weights, rondo_pixel_type type)
{
    const rondo_model_info *stored = &weights->info;
    if (weights->format > 0 || !stored->std || stored->std[0] <= 1 || type != RONDO_PIXEL_UINT8)
        return;
    for (int64_t c = 0; c < stored->channels; c++) {
        ((float *)stored->mean)[c] /= UINT8_MAX;
        ((float *)stored->std)[c] /= UINT8_MAX;
    }
}

rondo_status model_describe(rondo_model *model, struct sources *sources)
{
    rondo_model_info *info = &model->info;
    rondo_dataset_info inferred = {0};
    const rondo_dataset_info *data =
        sources->options.data ? rondo_dataset_describe(sources->options.data) : &inferred;
    if (sources->options.data && !sources->options.for_training && sources->weights.format == 1)
        dataset_read_as_before(sources->options.data, false);
    TRY(model_choose_network(model, sources));
    TRY(sources->options.data ? compare_inputs(model, sources, data)
                              : infer_data(sources, &inferred));
    info->height = data->height;
    info->width = data->width;
    info->channels = data->channels;
    info->depth = data->depth;
    info->spatial_dims = data->spatial_dims;
    info->pixel_type = data->pixel_type;
    rescale_buffers(&sources->weights, info->pixel_type);
    TRY(ALLOCATE((float **)&info->mean, info->channels));
    TRY(ALLOCATE((float **)&info->std, info->channels));
    TRY(model_choose_task(model, sources, data));
    TRY(choose_classes(model, sources, data));
    info->outputs = info->classes * (model_is_dense(info) ? model_pixels(info) : 1);
    TRY(model_choose_weighting(model, sources));
    return model_finish_network(model, sources);
}

/* The caller's values win over the stored ones. With neither, `values` is left as it is. */
static rondo_status choose_channel_values(const char *flag, const float *given, int64_t count,
                                          const float *stored, int64_t channels, float *values)
{
    if (given && count != 1 && count != channels)
        return REFUSE("%s has %" PRId64 " values, but the images have %" PRId64
                      " channel%s; give one value, or one a channel",
                      flag, count, channels, channels == 1 ? "" : "s");
    for (int64_t c = 0; (given || stored) && c < channels; c++)
        values[c] = given ? given[c % count] : stored[c];
    return RONDO_OK;
}

rondo_status normalization_check(const float *mean, const float *std, int64_t channels)
{
    for (int64_t c = 0; c < channels; c++) {
        if (!isfinite(mean[c]) || !isnormal(std[c]) || std[c] < 0)
            return REFUSE("--mean must be finite and --std above 0, but channel %" PRId64
                          " has mean %g and std %g",
                          c, mean[c], std[c]);
    }
    return RONDO_OK;
}

static rondo_status settle_normalization(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *info = &model->info, *stored = sources->new_scale
                                                               ? &(rondo_model_info){0}
                                                               : &sources->weights.info;
    TRY(choose_channel_values("--mean", options->mean, options->mean_count, stored->mean,
                              info->channels, (float *)info->mean));
    TRY(choose_channel_values("--std", options->std, options->std_count, stored->std,
                              info->channels, (float *)info->std));
    return normalization_check(info->mean, info->std, info->channels);
}

rondo_status model_choose_normalization(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const bool known =
        (sources->weights.info.mean && !sources->new_scale) || (options->mean && options->std);
    SCOPED char *summary = NULL;
    TRY(format_text(&summary, "the model %s%s\n%" PRId64 " parameters\n%s\n%s", model->info.name,
                    model_objective_text(model).text, model->info.parameters,
                    known ? "a given mean and std" : "no given mean and std",
                    options->for_training ? "a model to train" : "a model to score"));
    TRY(rondo_group_check_same(model->context->group, summary));
    if (!known && !options->for_training)
        return REFUSE(
            "%s does not say how its input was normalised; pass the --mean and --std that "
            "it was trained with",
            options->weights ? options->weights : "the model");
    if (!known)
        TRY(rondo_dataset_measure(options->data, (float *)model->info.mean,
                                  (float *)model->info.std));
    return context_agree(model->context, settle_normalization(model, sources));
}

/* Only rondo_dataset_check tells on what scale its floats are. */
static rondo_status compare_scales(const rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    const enum pixel_range before = sources->weights.preprocessing.range,
                           now = dataset_preprocessing(options->data)->range;
    const char *path = rondo_dataset_describe(options->data)->path;
    if (!stored->mean || sources->new_scale || (options->mean && options->std))
        return RONDO_OK;
    if (before == PIXELS_SIGNED && dataset_divides(options->data))
        return REFUSE(
            "%s was trained on floats with negative values, and rondo cannot know how to "
            "make those of the integers in %s; "
            "store them as the training data was, or give the --mean and --std for pixels "
            "from 0 to 1",
            options->weights, path);
    if (stored->pixel_type != model->info.pixel_type && before != now &&
        context_is_root(model->context))
        rondo_log(RONDO_LOG_WARNING,
                  "%s and %s differ in pixel type: uint8 is divided by 255 and floats are not, so "
                  "check --mean and --std",
                  options->weights, path);
    return RONDO_OK;
}

static rondo_status list_mask_values(rondo_model *model)
{
    if (model->info.task != RONDO_TASK_SEGMENT)
        return RONDO_OK;
    TRY(ALLOCATE((int32_t **)&model->info.mask_values, model->info.classes));
    for (int32_t k = 0; k < model->info.classes; k++)
        ((int32_t *)model->info.mask_values)[k] =
            preprocessing_mask_value(&model->preprocessing, k);
    return RONDO_OK;
}

rondo_status model_take_preprocessing(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    model->preprocessing = sources->weights.preprocessing;
    if (options->data) {
        TRY(context_agree(model->context,
                          rondo_dataset_check(options->data, model->info.mean, model->info.std)));
        if (options->for_training || !options->weights)
            model->preprocessing = *dataset_preprocessing(options->data);
        TRY(context_agree(model->context, compare_scales(model, sources)));
    }
    return context_agree(model->context, list_mask_values(model));
}
