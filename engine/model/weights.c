#include "engine/model/weights.h"

#include "core/scoped.h"
#include "data/targets.h"
#include "engine/graph/builtin.h"
#include "engine/graph/stored.h"
#include "engine/weights/tensor_names.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

static const char VERSION_KEY[] = "rondo_format";

/* Older readers must refuse weights for another task than classification, and then those for a
 * dense task, signals or volumes, and then those whose name is only a label for their graph. */
enum { FORMAT_WITH_TASK = 3, FORMAT_WITH_AXES = 4, FORMAT_WITH_GRAPH = 5 };

/* Metadata holds only strings, so its lists are JSON text. */
static json_t *metadata_list(const struct safetensors *file, const char *key)
{
    const char *text = safetensors_metadata(file, key);
    return text ? json_loads(text, 0, NULL) : NULL;
}

static rondo_status fail_as_damaged(const struct safetensors *file)
{
    return REFUSE("%s has damaged metadata", file->path);
}

static rondo_status parse_floats(const struct safetensors *file, const char *key, int64_t count,
                                 float **values)
{
    json_auto_t *list = metadata_list(file, key);
    if ((int64_t)json_array_size(list) != count)
        return fail_as_damaged(file);
    TRY(ALLOCATE(values, count));
    for (int64_t i = 0; i < count; i++) {
        if (!json_is_number(json_array_get(list, (size_t)i)))
            return fail_as_damaged(file);
        (*values)[i] = (float)json_number_value(json_array_get(list, (size_t)i));
    }
    return RONDO_OK;
}

static rondo_status parse_class_names(const struct safetensors *file, rondo_model_info *info)
{
    if (!safetensors_metadata(file, "class_names"))
        return RONDO_OK;
    json_auto_t *list = metadata_list(file, "class_names");
    if ((int64_t)json_array_size(list) != info->classes)
        return fail_as_damaged(file);
    char **names = NULL;
    TRY(ALLOCATE(&names, info->classes));
    info->class_names = (const char *const *)names;
    for (int64_t i = 0; i < info->classes; i++) {
        const char *name = json_string_value(json_array_get(list, (size_t)i));
        TRY(name ? format_text(&names[i], "%s", name) : fail_as_damaged(file));
    }
    return RONDO_OK;
}

static rondo_status parse_task(const struct safetensors *file, rondo_model_info *info)
{
    const char *task = safetensors_metadata(file, "task"),
               *loss = safetensors_metadata(file, "loss");
    info->task = task ? task_named(task) : RONDO_TASK_CLASSIFY;
    const struct task *found = task_find(info->task);
    info->loss = found && loss ? task_find_loss(found, loss) : NULL;
    if (!found || (loss && !info->loss))
        return REFUSE("%s has a task or a loss from a newer rondo; upgrade to read it", file->path);
    if (!model_regresses(info))
        return RONDO_OK;
    TRY(parse_floats(file, "target_mean", info->classes, (float **)&info->target_mean));
    return parse_floats(file, "target_std", info->classes, (float **)&info->target_std);
}

/* [L,C], [H,W,C] or [D,H,W,C]. Returns whether it is one of those. */
static bool parse_input_shape(const struct safetensors *file, rondo_model_info *info)
{
    json_auto_t *shape = metadata_list(file, "input_shape");
    int64_t *const axes[] = {&info->depth, &info->height, &info->width, &info->channels};
    const int count = (int)min64((int64_t)json_array_size(shape), COUNT_OF(axes) + 1);
    bool sound = count >= 2 && count <= COUNT_OF(axes);
    for (int i = 0; sound && i < COUNT_OF(axes); i++) {
        const int at = i + count - COUNT_OF(axes);
        *axes[i] = at < 0 ? 1 : json_integer_value(json_array_get(shape, (size_t)at));
        sound = *axes[i] >= 1;
    }
    info->spatial_dims = count - 1;
    return sound;
}

static rondo_status parse_description(const struct safetensors *file, rondo_model_info *info)
{
    const char *name = safetensors_metadata(file, "model"),
               *classes = safetensors_metadata(file, "classes");
    const char *pixels = safetensors_metadata(file, "pixel_type");
    info->classes = classes ? strtoll(classes, NULL, 10) : 0;
    info->pixel_type =
        pixels && strcmp(pixels, "float") == 0 ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8;
    if (!name || !parse_input_shape(file, info) || info->classes < 1)
        return fail_as_damaged(file);
    TRY(parse_floats(file, "mean", info->channels, (float **)&info->mean));
    TRY(parse_floats(file, "std", info->channels, (float **)&info->std));
    TRY(parse_class_names(file, info));
    TRY(parse_task(file, info));
    return format_text((char **)&info->name, "%s", name);
}

/* Weights of format 1 have no record, and were trained on whatever a file stored. */
static rondo_status parse_preprocessing(struct weights *weights)
{
    struct preprocessing *preprocessing = &weights->preprocessing;
    const char *text = safetensors_metadata(&weights->file, "preprocessing");
    if (preprocessing_parse(text, preprocessing) != RONDO_OK)
        return fail_as_damaged(&weights->file);
    if (weights->format == 1)
        preprocessing->exif_rotation = preprocessing->cf_attributes = RONDO_METADATA_IGNORE;
    if (weights->format > 0 && weights->info.pixel_type == RONDO_PIXEL_UINT8)
        preprocessing->range = PIXELS_UNIT;
    preprocessing->format = PREPROCESSING_FORMAT;
    preprocessing->converts = true;
    preprocessing->height = weights->info.height;
    preprocessing->width = weights->info.width;
    preprocessing->channels = weights->info.channels;
    if (text)
        preprocessing->pixel_type = (int)weights->info.pixel_type;
    return RONDO_OK;
}

static rondo_status read_buffer(const struct safetensors *file, const char *alias, int64_t channels,
                                const float **result)
{
    const struct stored_tensor *tensor = state_dict_find(file, alias);
    if (!tensor || channels < 1)
        return RONDO_OK;
    if (tensor->elements != 1 && tensor->elements != channels)
        return REFUSE("%s: the tensor %s has %" PRId64 " values, not one or one a channel; remove "
                      "it, and give --mean and --std",
                      file->path, tensor->name, tensor->elements);
    SCOPED double *values = NULL;
    TRY(safetensors_read(file, tensor, &values));
    float *floats = NULL;
    TRY(ALLOCATE(&floats, channels));
    for (int64_t c = 0; c < channels; c++)
        floats[c] = (float)values[c % tensor->elements];
    *result = floats;
    return RONDO_OK;
}

rondo_status weights_open(const char *path, struct weights *weights)
{
    *weights = (struct weights){0};
    TRY(safetensors_open(path, &weights->file));
    const char *version = safetensors_metadata(&weights->file, VERSION_KEY);
    weights->format = version ? strtol(version, NULL, 10) : 0;
    if (weights->format > FORMAT_WITH_GRAPH)
        return REFUSE("%s is in format %s, from a newer rondo; upgrade to read it", path, version);
    tensors_find_aliases(&weights->file);
    if (version) {
        TRY(parse_description(&weights->file, &weights->info));
        return parse_preprocessing(weights);
    }
    const struct stored_tensor *head = state_dict_find(&weights->file, "fc.weight");
    weights->info.classes = head && head->rank == 2 ? head->dims[0] : 0;
    head = state_dict_find(&weights->file, UNET_HEAD ".weight");
    if (head && head->rank > 2)
        weights->info.classes = head->dims[0];
    const struct stored_tensor *stem = state_dict_find(&weights->file, "conv1.weight");
    if (stem && stem->rank >= 3 && stem->rank <= 5) {
        weights->info.channels = stem->dims[1];
        weights->info.spatial_dims = stem->rank - 2;
    }
    TRY(read_buffer(&weights->file, INPUT_MEAN, weights->info.channels, &weights->info.mean));
    TRY(read_buffer(&weights->file, INPUT_STD, weights->info.channels, &weights->info.std));
    return parse_preprocessing(weights);
}

bool weights_define_network(const struct weights *weights)
{
    return (weights->format == 0 || weights->format == FORMAT_WITH_GRAPH) && weights->file.path &&
           safetensors_metadata(&weights->file, GRAPH_KEY);
}

void weights_close(struct weights *weights)
{
    safetensors_close(&weights->file);
    model_info_free(&weights->info);
}

rondo_status rondo_weights_input_size(const char *path, int64_t *height, int64_t *width,
                                      int64_t *channels)
{
    REQUIRE(path);
    REQUIRE(height);
    REQUIRE(width);
    REQUIRE(channels);
    struct weights weights;
    const rondo_status status = weights_open(path, &weights);
    *height = weights.info.height;
    *width = weights.info.width;
    *channels = weights.info.channels;
    weights_close(&weights);
    return status;
}

rondo_status rondo_weights_preprocessing(const char *path, bool for_training,
                                         rondo_preprocessing *preprocessing)
{
    REQUIRE(path);
    REQUIRE(preprocessing);
    SCOPED_BY(weights_close) struct weights weights = {0};
    TRY(weights_open(path, &weights));
    struct preprocessing found = weights.preprocessing;
    found.task = for_training ? RONDO_TASK_AUTO : weights.info.task;
    if (for_training) {
        preprocessing_forget_data(&found);
        found.ignores = false;
        found.converts = false;
        found.pixel_type = -1;
        found.range = PIXELS_UNKNOWN;
    }
    if (for_training && !found.resizes)
        found.height = found.width = 0;
    return preprocessing_write(&found, preprocessing);
}

rondo_status weights_read(const struct weights *weights, rondo_model *model,
                          const struct adaptation *adaptation, float *host)
{
    const struct node *head = &model->graph->nodes[model_logits(model)];
    const struct recipient recipient = {
        .parameters = &model->parameters,
        .name = model->info.name,
        .remedy = model->info.encoder ? "check --model, --encoder and the data's channels"
                                      : "check --model and the data's channels",
        .adaptation = adaptation ? *adaptation : (struct adaptation){0},
        .has_given_values = weights->format == 0,
        .head_first = head->first_parameter,
        .head_count = head->layer.parameter_count,
    };
    return state_dict_read(&weights->file, &recipient, host);
}

/* Takes `list`, and returns its JSON text as a JSON string. Nine digits keep a float exactly. */
static json_t *list_as_string(json_t *list)
{
    SCOPED char *text = json_dumps(list, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(list);
    return json_string(text);
}

static json_t *floats_as_string(const float *values, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(values[i]));
    return list_as_string(list);
}

/* Returns 0, or else memory ran out. */
static int describe_task(const rondo_model_info *info, json_t *metadata)
{
    if (info->task == RONDO_TASK_CLASSIFY)
        return 0;
    return json_object_update_new(
               metadata,
               json_pack("{ss ss}", "task", rondo_task_name(info->task), "loss", info->loss)) ||
           (info->target_mean &&
            json_object_update_new(metadata,
                                   json_pack("{so so}", "target_mean",
                                             floats_as_string(info->target_mean, info->classes),
                                             "target_std",
                                             floats_as_string(info->target_std, info->classes))));
}

json_t *weights_describe(const rondo_model_info *info)
{
    json_t *shape = json_sprintf("[%s]", format_axes(model_input_axes(info), ",").text);
    json_t *metadata =
        json_pack("{s:s, s:o, s:s, s:o, s:o, s:o}", "model", info->name, "input_shape", shape,
                  "pixel_type", info->pixel_type == RONDO_PIXEL_FLOAT ? "float" : "uint8", "mean",
                  floats_as_string(info->mean, info->channels), "std",
                  floats_as_string(info->std, info->channels), "classes",
                  json_sprintf("%" PRId64, info->classes));
    if (describe_task(info, metadata) != 0) {
        json_decref(metadata);
        return NULL;
    }
    if (info->class_names) {
        json_t *names = json_array();
        for (int64_t i = 0; i < info->classes; i++)
            json_array_append_new(names, json_string(info->class_names[i]));
        const bool whole = (int64_t)json_array_size(names) == info->classes;
        if (json_object_set_new(metadata, "class_names", list_as_string(names)) != 0 || !whole) {
            json_decref(metadata);
            return NULL;
        }
    }
    return metadata;
}

/* The oldest that holds the model. */
static int64_t format_of(const rondo_model *model)
{
    const rondo_model_info *info = &model->info;
    if (!model->built_in && model->preprocessing.format > PREPROCESSING_FORMAT_1)
        return FORMAT_WITH_GRAPH;
    if (model_is_dense(info) || info->spatial_dims != 2)
        return FORMAT_WITH_AXES;
    return info->task != RONDO_TASK_CLASSIFY ? FORMAT_WITH_TASK : model->preprocessing.format;
}

rondo_status weights_write(const rondo_model *model, const float *host, int64_t steps,
                           const char *path)
{
    rondo_preprocessing preprocessing;
    TRY(preprocessing_write(&model->preprocessing, &preprocessing));
    json_auto_t *metadata = json_pack(
        "{s:s, s:o, s:s, s:s*}", "format", "pt", VERSION_KEY,
        json_sprintf("%" PRId64, format_of(model)), GRAPH_KEY, model->graph_text, "preprocessing",
        model->preprocessing.format > PREPROCESSING_FORMAT_1 ? preprocessing.text : NULL);
    if (json_object_update_new(metadata, weights_describe(&model->info)) != 0)
        return FAIL(RONDO_ERROR_IO,
                    "cannot describe the model in %s: memory ran out, or its name is not UTF-8",
                    path);
    return state_dict_write(&model->parameters, host, steps, metadata, path);
}

static rondo_status save_here(const rondo_model *model, const char *path)
{
    SCOPED float *host = NULL;
    TRY(parameters_download(&model->parameters, &host));
    return weights_write(model, host, model->parameters.steps, path);
}

rondo_status rondo_model_save(rondo_model *model, const char *path)
{
    REQUIRE(model);
    REQUIRE(path);
    return context_agree(model->context,
                         context_is_root(model->context) ? save_here(model, path) : RONDO_OK);
}
