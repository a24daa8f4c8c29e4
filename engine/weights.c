#include "engine/weights.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1 };
static const char VERSION_KEY[] = "rondo_format";

/* DistributedDataParallel and torch.compile each put a prefix before every name. */
static const char *bare_name(const char *name)
{
    static const char *const prefixes[] = {"module.", "_orig_mod.", "module."};
    for (int i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            name += strlen(prefixes[i]);
    }
    return name;
}

static bool names_match(const char *stored, const char *wanted)
{
    return strcmp(stored, wanted) == 0 || strcmp(bare_name(stored), wanted) == 0;
}

static const struct stored_tensor *find_tensor(const struct safetensors *file, const char *name)
{
    for (int64_t i = 0; i < file->count; i++) {
        if (names_match(file->tensors[i].name, name))
            return &file->tensors[i];
    }
    return NULL;
}

/* Metadata holds only strings, so its lists are JSON text. */
static json_t *metadata_list(const struct safetensors *file, const char *key)
{
    const char *text = safetensors_metadata(file, key);
    return text ? json_loads(text, 0, NULL) : NULL;
}

static bool parse_floats(const struct safetensors *file, const char *key, int64_t count,
                         const float **result)
{
    json_t *list = metadata_list(file, key);
    float *values = NULL;
    bool valid = (int64_t)json_array_size(list) == count && ALLOCATE(&values, count) == RONDO_OK;
    for (int64_t i = 0; valid && i < count; i++) {
        valid = json_is_number(json_array_get(list, (size_t)i));
        values[i] = (float)json_number_value(json_array_get(list, (size_t)i));
    }
    *result = values;
    json_decref(list);
    return valid;
}

static bool parse_class_names(const struct safetensors *file, rondo_model_info *info)
{
    if (!safetensors_metadata(file, "class_names"))
        return true;
    json_t *list = metadata_list(file, "class_names");
    char **names = NULL;
    bool valid = (int64_t)json_array_size(list) == info->classes &&
                 ALLOCATE(&names, info->classes) == RONDO_OK;
    for (int64_t i = 0; valid && i < info->classes; i++) {
        const char *name = json_string_value(json_array_get(list, (size_t)i));
        valid = name && format_text(&names[i], "%s", name) == RONDO_OK;
    }
    info->class_names = (const char *const *)names;
    json_decref(list);
    return valid;
}

static rondo_status parse_description(const struct safetensors *file, rondo_model_info *info)
{
    const char *name = safetensors_metadata(file, "model"),
               *classes = safetensors_metadata(file, "classes");
    const char *pixels = safetensors_metadata(file, "pixel_type");
    json_t *shape = metadata_list(file, "input_shape");
    json_int_t dims[3] = {0};
    const bool shaped = json_unpack(shape, "[III!]", &dims[0], &dims[1], &dims[2]) == 0;
    json_decref(shape);
    info->height = dims[0];
    info->width = dims[1];
    info->channels = dims[2];
    info->classes = classes ? strtoll(classes, NULL, 10) : 0;
    info->pixel_type =
        pixels && strcmp(pixels, "float") == 0 ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8;
    if (!name || !shaped || min64(min64(dims[0], dims[1]), min64(dims[2], info->classes)) < 1 ||
        !parse_floats(file, "mean", info->channels, &info->mean) ||
        !parse_floats(file, "std", info->channels, &info->std) || !parse_class_names(file, info))
        return FAIL(RONDO_ERROR_INPUT, "%s has damaged metadata", file->path);
    return format_text((char **)&info->name, "%s", name);
}

rondo_status weights_open(const char *path, struct weights *weights)
{
    *weights = (struct weights){0};
    TRY(safetensors_open(path, &weights->file));
    const char *version = safetensors_metadata(&weights->file, VERSION_KEY);
    if (version && strtol(version, NULL, 10) > FORMAT_VERSION)
        return FAIL(RONDO_ERROR_INPUT, "%s is in format %s, from a newer rondo; upgrade to read it",
                    path, version);
    if (version)
        return parse_description(&weights->file, &weights->info);
    const struct stored_tensor *head = find_tensor(&weights->file, "fc.weight");
    weights->info.classes = head && head->rank == 2 ? head->dims[0] : 0;
    const struct stored_tensor *stem = find_tensor(&weights->file, "conv1.weight");
    weights->info.channels = stem && stem->rank == 4 ? stem->dims[1] : 0;
    return RONDO_OK;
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

struct shape_text {
    char text[SAFETENSORS_MAX_RANK * 24];
};

static struct shape_text format_shape(const int64_t *dims, int rank)
{
    struct shape_text shape = {""};
    for (int i = 0; i < rank; i++) {
        const size_t used = strlen(shape.text);
        snprintf(shape.text + used, sizeof shape.text - used, "%s%" PRId64, i ? ", " : "", dims[i]);
    }
    return shape;
}

static rondo_status read_parameter(const struct safetensors *file, const rondo_model *model,
                                   struct parameter *parameter, float *host)
{
    const struct parameter_spec *spec = &parameter->spec;
    const struct stored_tensor *tensor = find_tensor(file, parameter->name);
    const bool counter = spec->role == PARAMETER_COUNTER;
    if (!tensor) /* early torchvision files have no counters */
        return counter
                   ? RONDO_OK
                   : FAIL(RONDO_ERROR_INPUT, "%s has no tensor %s, which %s needs; check --model",
                          file->path, parameter->name, model->info.name);
    if (tensor->rank != spec->rank ||
        memcmp(tensor->dims, spec->dims, (size_t)spec->rank * sizeof *spec->dims) != 0)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s: the tensor %s is [%s], but %s on this data needs [%s]; check --model and "
                    "the data's channels",
                    file->path, parameter->name, format_shape(tensor->dims, tensor->rank).text,
                    model->info.name, format_shape(spec->dims, spec->rank).text);
    if (!host && !counter)
        return RONDO_OK;

    double *values = NULL;
    TRY(safetensors_read(file, tensor, &values));
    bool valid = true;
    for (int64_t i = 0; valid && i < tensor->elements; i++) {
        valid = fabs(values[i]) <= (counter ? 0x1p53 : 0x1.fffffep127);
        if (valid && counter)
            parameter->count = (int64_t)values[i];
        else if (valid)
            host[parameter_position(parameter, i)] = (float)values[i];
    }
    free(values);
    return valid ? RONDO_OK
                 : FAIL(RONDO_ERROR_INPUT, "%s: the tensor %s holds a number that is not finite",
                        file->path, parameter->name);
}

static rondo_status check_nothing_is_left(const struct safetensors *file, const rondo_model *model)
{
    const struct parameters *parameters = &model->parameters;
    for (int64_t i = 0; i < file->count; i++) {
        bool wanted = false;
        for (int j = 0; !wanted && j < parameters->item_count; j++)
            wanted = parameter_is_saved(&parameters->items[j]) &&
                     names_match(file->tensors[i].name, parameters->items[j].name);
        if (!wanted)
            return FAIL(RONDO_ERROR_INPUT, "%s has a tensor %s, which %s does not; check --model",
                        file->path, file->tensors[i].name, model->info.name);
    }
    return RONDO_OK;
}

rondo_status weights_read(const struct weights *weights, rondo_model *model, bool new_head,
                          float *host)
{
    if (host)
        TRY(safetensors_verify(&weights->file));
    for (int i = 0; i < model->parameters.item_count; i++) {
        struct parameter *parameter = &model->parameters.items[i];
        if (parameter_is_saved(parameter) && !(new_head && model_head_owns(model, i)))
            TRY(read_parameter(&weights->file, model, parameter, host));
    }
    return check_nothing_is_left(&weights->file, model);
}

/* Takes `list`, and returns its JSON text as a JSON string. Nine digits keep a float exactly. */
static json_t *list_as_string(json_t *list)
{
    char *text = json_dumps(list, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_t *string = json_string(text);
    free(text);
    json_decref(list);
    return string;
}

static json_t *floats_as_string(const float *values, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(values[i]));
    return list_as_string(list);
}

static json_t *make_metadata(const rondo_model_info *info)
{
    json_t *shape = json_pack("[III]", (json_int_t)info->height, (json_int_t)info->width,
                              (json_int_t)info->channels);
    json_t *metadata = json_pack("{s:s, s:o, s:s, s:o, s:s, s:o, s:o, s:o}", "format", "pt",
                                 VERSION_KEY, json_sprintf("%d", FORMAT_VERSION), "model",
                                 info->name, "input_shape", list_as_string(shape), "pixel_type",
                                 info->pixel_type == RONDO_PIXEL_FLOAT ? "float" : "uint8", "mean",
                                 floats_as_string(info->mean, info->channels), "std",
                                 floats_as_string(info->std, info->channels), "classes",
                                 json_sprintf("%" PRId64, info->classes));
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

/* A model's tensors in PyTorch's layouts. */
struct state_dict {
    struct stored_tensor *tensors;
    int64_t count;
    float *floats;     /* each tensor at its parameter's offset */
    int64_t *counters; /* by parameter */
};

static rondo_status add_tensor(struct state_dict *dict, const struct parameters *parameters,
                               int index, const float *host, int64_t steps)
{
    const struct parameter *parameter = &parameters->items[index];
    struct stored_tensor *tensor = &dict->tensors[dict->count++];
    *tensor = (struct stored_tensor){.name = parameter->name, .rank = parameter->spec.rank};
    memcpy(tensor->dims, parameter->spec.dims, sizeof parameter->spec.dims);
    if (parameter->spec.role == PARAMETER_COUNTER) {
        dict->counters[index] = parameter->count + steps;
        tensor->type = "I64";
        tensor->data = &dict->counters[index];
        return RONDO_OK;
    }
    float *values = dict->floats + parameter->offset;
    tensor->type = "F32";
    tensor->data = values;
    const int64_t count = parameter_elements(&parameter->spec);
    for (int64_t i = 0; i < count; i++) {
        values[i] = host[parameter_position(parameter, i)];
        if (!isfinite(values[i]))
            return FAIL(RONDO_ERROR_DIVERGED,
                        "%s is not finite after step %" PRId64
                        ", so the weights were not saved; try a smaller --lr",
                        parameter->name, steps);
    }
    return RONDO_OK;
}

static rondo_status fill_state_dict(struct state_dict *dict, const struct parameters *parameters,
                                    const float *host, int64_t steps)
{
    TRY(ALLOCATE(&dict->tensors, parameters->item_count));
    TRY(ALLOCATE(&dict->counters, parameters->item_count));
    TRY(ALLOCATE(&dict->floats, parameters_floats(parameters)));
    for (int counters = 1; counters >= 0; counters--) { /* the wider type goes first */
        for (int i = 0; i < parameters->item_count; i++) {
            const struct parameter *parameter = &parameters->items[i];
            if (parameter_is_saved(parameter) &&
                (parameter->spec.role == PARAMETER_COUNTER) == counters)
                TRY(add_tensor(dict, parameters, i, host, steps));
        }
    }
    return RONDO_OK;
}

rondo_status weights_write(const rondo_model *model, const float *host, int64_t steps,
                           const char *path)
{
    struct state_dict dict = {0};
    json_t *metadata = make_metadata(&model->info);
    rondo_status status = fill_state_dict(&dict, &model->parameters, host, steps);
    if (status == RONDO_OK)
        status = safetensors_write(path, dict.tensors, dict.count, metadata);
    json_decref(metadata);
    free(dict.tensors);
    free(dict.counters);
    free(dict.floats);
    return status;
}

static rondo_status save_here(const rondo_model *model, const char *path)
{
    float *host = NULL;
    rondo_status status = parameters_download(&model->parameters, &host);
    if (status == RONDO_OK)
        status = weights_write(model, host, model->parameters.steps, path);
    free(host);
    return status;
}

rondo_status rondo_model_save(rondo_model *model, const char *path)
{
    REQUIRE(model);
    REQUIRE(path);
    return context_agree(model->context,
                         context_is_root(model->context) ? save_here(model, path) : RONDO_OK);
}
