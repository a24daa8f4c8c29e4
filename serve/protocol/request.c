#include "serve/protocol/request.h"

#include "serve/http/reply.h"
#include "serve/protocol/tensor_text.h"
#include "util/output_name.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TOP = 5 };

const char *input_datatype(const rondo_model_info *model)
{
    return model->pixel_type == RONDO_PIXEL_UINT8 ? "UINT8" : "FP32";
}

/* These leave *value as it is where there is nothing to read. */
static rondo_status count_in_text(const char *text, const char *name, int64_t *value)
{
    if (!text)
        return RONDO_OK;
    errno = 0;
    *value = strtoll(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || errno)
        return REFUSE("%s must be a whole number from 0, not '%.40s'", name, text);
    return RONDO_OK;
}

static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static rondo_status count_at(const json_t *object, const char *key, int64_t *value)
{
    const json_t *found = member(object, key);
    if (found && (!json_is_integer(found) || json_integer_value(found) < 0))
        return REFUSE("\"%s\" must be a whole number from 0", key);
    *value = found ? json_integer_value(found) : *value;
    return RONDO_OK;
}

static rondo_status flag_at(const json_t *object, const char *key, bool *value)
{
    const json_t *found = member(object, key);
    if (found && !json_is_boolean(found))
        return REFUSE("\"%s\" must be true or false", key);
    *value = found ? json_is_true(found) : *value;
    return RONDO_OK;
}

static rondo_status parameters_of(const json_t *object, const json_t **parameters)
{
    *parameters = member(object, "parameters");
    if (*parameters && !json_is_object(*parameters))
        return REFUSE("\"parameters\" must be an object");
    if (member(*parameters, "shared_memory_region"))
        return REFUSE("shared memory is not supported; send tensors in the body");
    return RONDO_OK;
}

static rondo_status expect_text(const json_t *object, const char *owner, const char *key,
                                const char *expected)
{
    const char *found = json_string_value(member(object, key));
    if (!found)
        return REFUSE("the %s needs \"%s\": \"%s\"", owner, key, expected);
    if (strcmp(found, expected) != 0)
        return REFUSE("the %s's %s must be \"%s\", not \"%.40s\"", owner, key, expected, found);
    return RONDO_OK;
}

/* As in Triton, 1 is the highest, and 0 or a level that does not exist means the default. */
static void set_urgency(struct request *request, int64_t level, int64_t microseconds)
{
    request->priority =
        level >= 1 && level <= PRIORITIES ? (enum priority)(level - 1) : PRIORITY_NORMAL;
    request->timeout = microseconds > 0 ? 1e-6 * (double)microseconds : INFINITY;
}

static rondo_status read_shape(const rondo_model_info *model, const json_t *shape, int64_t *images)
{
    static const char *const names[] = {"signals, length", "images, height, width",
                                        "volumes, depth, height, width"};
    const struct axes image = model_input_axes(model);
    *images = json_integer_value(json_array_get(shape, 0));
    bool fits = (int64_t)json_array_size(shape) == 1 + image.count && *images >= 1 &&
                *images <= MOST_IMAGES;
    for (int axis = 0; axis < image.count; axis++)
        fits = fits && json_integer_value(json_array_get(shape, axis + 1)) == image.lengths[axis];
    if (fits)
        return RONDO_OK;
    char *given = json_dumps(shape, JSON_COMPACT | JSON_ENCODE_ANY);
    rondo_fail(
        RONDO_ERROR_INPUT,
        "the input's shape must be [N,%s] (%s, channels) with N from 1 to %d, but it is %.60s",
        format_axes(image, ",").text, names[model->spatial_dims - 1], MOST_IMAGES,
        given ? given : "missing");
    free(given);
    return RONDO_ERROR_INPUT;
}

/* `text` is the input's "data", and `tail` what follows the JSON. */
static rondo_status read_input(const rondo_model_info *model, const json_t *inputs,
                               struct span text, struct span tail, struct request *request)
{
    const json_t *input = json_array_get(inputs, 0), *parameters = NULL;
    if (json_array_size(inputs) != 1 || !json_is_object(input))
        return REFUSE("\"inputs\" must be a list of one tensor, named \"" INPUT_NAME "\"");
    TRY(expect_text(input, "input", "name", INPUT_NAME));
    TRY(expect_text(input, "input", "datatype", input_datatype(model)));
    TRY(read_shape(model, member(input, "shape"), &request->images));
    TRY(parameters_of(input, &parameters));
    int64_t declared = -1;
    TRY(count_at(parameters, "binary_data_size", &declared));
    const bool binary = declared >= 0;
    if (binary ? member(input, "data") != NULL : !text.start)
        return REFUSE("the input needs either a list \"data\", or parameters.binary_data_size");

    const int64_t numbers = request->images * model_pixels(model) * model->channels;
    const int64_t bytes = numbers * (model->pixel_type == RONDO_PIXEL_UINT8 ? 1 : 4);
    if (binary && declared != bytes)
        return REFUSE("binary_data_size is %" PRId64 ", but the input's shape takes %" PRId64
                      " bytes",
                      declared, bytes);
    if (tail.bytes != (binary ? bytes : 0))
        return REFUSE("%" PRId64 " bytes should follow the JSON, but %" PRId64
                      " do; check the header " JSON_LENGTH_HEADER,
                      binary ? bytes : 0, tail.bytes);
    /* So a short body cannot claim much memory. */
    if (!binary && text.bytes <= 2 * numbers)
        return REFUSE("\"data\" has too few numbers; its shape takes %" PRId64, numbers);
    request->form = binary ? INPUT_BINARY : INPUT_JSON;
    request->input = binary ? tail.start : text.start;
    request->input_bytes = binary ? tail.bytes : text.bytes;
    return RONDO_OK;
}

static rondo_status read_output(const char *name, const json_t *outputs, struct request *request)
{
    if (!outputs || (json_is_array(outputs) && json_array_size(outputs) == 0))
        return RONDO_OK;
    const json_t *output = json_array_get(outputs, 0), *parameters = NULL;
    if (json_array_size(outputs) != 1 || !json_is_object(output))
        return REFUSE("\"outputs\" must be a list of one tensor, named \"%s\"", name);
    TRY(expect_text(output, "output", "name", name));
    TRY(parameters_of(output, &parameters));
    TRY(flag_at(parameters, "binary_data", &request->binary_output));
    return count_at(parameters, "classification", &request->top);
}

static rondo_status read_settings(const rondo_model_info *model, const json_t *root,
                                  struct request *request)
{
    const json_t *id = member(root, "id"), *parameters = NULL;
    if (id && (!json_is_string(id) || json_string_length(id) > ID_LIMIT))
        return REFUSE("\"id\" must be a string of at most %d bytes", ID_LIMIT);
    request->has_id = id != NULL;
    if (id)
        memcpy(request->id, json_string_value(id), json_string_length(id) + 1);
    int64_t level = 0, microseconds = 0;
    TRY(parameters_of(root, &parameters));
    TRY(count_at(parameters, "priority", &level));
    TRY(count_at(parameters, "timeout", &microseconds));
    set_urgency(request, level, microseconds);
    TRY(flag_at(parameters, "binary_data_output", &request->binary_output));
    TRY(read_output(output_name(model), member(root, "outputs"), request));
    if (request->top > 0 && !has_top_classes(model))
        return REFUSE("this model's task is %s, so it has no \"classification\"; leave that out",
                      rondo_task_name(model->task));
    return RONDO_OK;
}

rondo_status request_read(const rondo_model_info *model, const char *body, int64_t bytes,
                          const char *json_length, struct request *request)
{
    *request = (struct request){0};
    int64_t json_bytes = bytes;
    TRY(count_in_text(json_length, JSON_LENGTH_HEADER, &json_bytes));
    if (json_bytes > bytes)
        return REFUSE(JSON_LENGTH_HEADER " is %" PRId64 ", but the body has only %" PRId64 " bytes",
                      json_bytes, bytes);
    struct envelope envelope;
    TRY(envelope_cut((struct span){body, json_bytes}, &envelope));
    json_error_t error;
    json_t *root =
        json_loadb(envelope.text, (size_t)envelope.bytes, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        return REFUSE("the request is not valid JSON: %s", error.text);
    const struct span tail = {body + json_bytes, bytes - json_bytes};
    rondo_status status = read_input(model, member(root, "inputs"), envelope.data, tail, request);
    if (status == RONDO_OK)
        status = read_settings(model, root, request);
    json_decref(root);
    request->top = min64(request->top, model->classes);
    return status;
}

rondo_status request_read_photo(const rondo_model_info *model, const char *body, int64_t bytes,
                                struct photo_arguments arguments, struct request *request)
{
    *request = (struct request){
        .images = 1, .form = INPUT_PHOTO, .input = body, .input_bytes = bytes, .top = DEFAULT_TOP};
    int64_t level = 0, microseconds = 0;
    TRY(count_in_text(arguments.top, "top", &request->top));
    TRY(count_in_text(arguments.priority, "priority", &level));
    TRY(count_in_text(arguments.timeout, "timeout", &microseconds));
    set_urgency(request, level, microseconds);
    if (arguments.top && !has_top_classes(model))
        return REFUSE("this model's task is %s, so it has no top classes; leave out top",
                      rondo_task_name(model->task));
    request->top = has_top_classes(model) ? min64(request->top, model->classes) : 0;
    return RONDO_OK;
}
