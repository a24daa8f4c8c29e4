#include "tests/serve/fuzz_request.h"

#include "serve/protocol/response.h"
#include "serve/protocol/tensor_text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition)                                                         \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                            \
        }                                                                       \
    } while (0)

enum { IMAGE_NUMBERS = 6, CLASSES = 3 };

static const char *const names[CLASSES] = {"cat", "\"a\\b\"\n", "caf\xc3\xa9"};
#define TINY                                                                                   \
    .depth = 1, .height = 2, .width = 1, .channels = 3, .spatial_dims = 2, .classes = CLASSES, \
    .outputs = CLASSES
const rondo_model_info tiny_models[2] = {
    {TINY, .class_names = names},
    {TINY, .pixel_type = RONDO_PIXEL_FLOAT},
};

static json_t *flatten(json_t *data)
{
    json_t *flat = json_copy(data);
    for (size_t i = 0; i < json_array_size(flat);) {
        json_t *item = json_array_get(flat, i);
        if (!json_is_array(item)) {
            i++;
            continue;
        }
        for (size_t j = 0; j < json_array_size(item); j++)
            json_array_insert(flat, i + 1 + j, json_array_get(item, j));
        json_array_remove(flat, i);
    }
    return flat;
}

/* What was accepted is JSON, and means the same to Jansson. */
static void compare_with_jansson(struct span json, const rondo_model_info *model, int64_t count,
                                 const void *pixels)
{
    json_t *root = json_loadb(json.start, (size_t)json.bytes, JSON_DECODE_INT_AS_REAL, NULL);
    json_t *input = json_array_get(json_object_get(root, "inputs"), 0);
    json_t *numbers = flatten(json_object_get(input, "data"));
    MUST((int64_t)json_array_size(numbers) == count);
    for (int64_t i = 0; i < count; i++) {
        const double expected = json_real_value(json_array_get(numbers, (size_t)i));
        if (model->pixel_type == RONDO_PIXEL_UINT8)
            MUST(((const uint8_t *)pixels)[i] == expected);
        else
            MUST(fabs(((const float *)pixels)[i] - expected) <= 0x1p-23 * fabs(expected) + 1e-44);
    }
    json_decref(numbers);
    json_decref(root);
}

static bool read_pixels(struct span json, const rondo_model_info *model,
                        const struct request *request)
{
    const int64_t count = request->images * IMAGE_NUMBERS;
    const int64_t bytes = count * (model->pixel_type == RONDO_PIXEL_UINT8 ? 1 : 4);
    void *pixels = malloc((size_t)bytes);
    MUST(pixels && bytes <= 2 * request->input_bytes);
    bool read = true;
    if (request->form == INPUT_BINARY) {
        MUST(request->input == json.start + json.bytes && request->input_bytes == bytes);
        memcpy(pixels, request->input, (size_t)bytes);
    } else {
        read = tensor_text_read((struct span){request->input, request->input_bytes}, model,
                                request->images, pixels) == RONDO_OK;
        if (read)
            compare_with_jansson(json, model, count, pixels);
    }
    free(pixels);
    return read;
}

static void check_reply(struct reply reply, const char *key, const char *text)
{
    json_t *root =
        json_loadb(reply.text, reply.json_bytes ? (size_t)reply.json_bytes : reply.bytes, 0, NULL);
    const char *found = json_string_value(json_object_get(root, key));
    MUST(found && (!text || strcmp(found, text) == 0));
    json_decref(root);
    free(reply.text);
}

static void answer(const rondo_model_info *model, const struct request *request)
{
    const struct served_model served = served_model_describe("m", model);
    float *logits = calloc((size_t)request->images * CLASSES, sizeof *logits);
    MUST(logits);
    for (int64_t i = 0; i < request->images * CLASSES; i++)
        logits[i] = -1.23456789e-38F * (float)(1 + i % 5);
    struct reply reply;
    response_write(&served, request, logits, &reply);
    MUST(reply.status == HTTP_OK && (int64_t)reply.bytes <= response_limit(&served, request));
    check_reply(reply, request->has_id ? "id" : "model_name", request->has_id ? request->id : "m");
    free(logits);
}

bool fuzz_request(const uint8_t *input, size_t bytes)
{
    if (bytes < 2)
        return false;
    const rondo_model_info *model = &tiny_models[input[0] & 1];
    const int64_t body_bytes = (int64_t)bytes - 2, json_bytes = body_bytes - input[1];
    char *body = calloc(bytes - 1, 1), header[24];
    MUST(body);
    memcpy(body, input + 2, bytes - 2);
    snprintf(header, sizeof header, "%lld", (long long)json_bytes);

    struct request request;
    const bool accepted =
        request_read(model, body, body_bytes, input[1] ? header : NULL, &request) == RONDO_OK &&
        read_pixels((struct span){body, json_bytes}, model, &request);
    if (accepted) {
        MUST(request.priority < PRIORITIES && request.timeout > 0 && request.top <= CLASSES);
        answer(model, &request);
    } else {
        struct reply reply;
        reply_error(&reply, HTTP_BAD_REQUEST, rondo_error_message());
        check_reply(reply, "error", NULL);
    }
    free(body);
    return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes)
{
    fuzz_request(input, bytes);
    return 0;
}
