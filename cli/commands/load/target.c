#include "cli/commands/load/target.h"

#include "cli/output/format.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 3, MOST_TENSOR_BYTES = 1 << 30 };

/* The request line and the Host header, for the model's path with `route` after it. */
static void write_start(FILE *out, const char *method, const struct http_server *server,
                        const char *name, const char *route)
{
    fprintf(out, "%s %s/v2/models/", method, server->prefix);
    for (; *name; name++) {
        const bool plain = (*name >= 'a' && *name <= 'z') || (*name >= 'A' && *name <= 'Z') ||
                           strchr("0123456789-._~", *name);
        fprintf(out, plain ? "%c" : "%%%02X", (unsigned char)*name);
    }
    fprintf(out, "%s HTTP/1.1\r\nHost: %s\r\n", route, server->authority);
}

static rondo_status finish(FILE *out)
{
    const bool failed = ferror(out);
    return fclose(out) != 0 || failed ? OUT_OF_MEMORY() : RONDO_OK;
}

/* Gives the reply's status, and its body if that is JSON. */
static rondo_status ask(const struct settings *settings, const struct http_server *server,
                        const struct http_request *request, int *code, json_t **body)
{
    struct http_connection connection = {0};
    const rondo_status status = http_exchange(server, request, settings->load.timeout, &connection);
    *code = connection.status;
    if (status == RONDO_OK)
        *body = json_loadb(connection.reply + connection.body_begin, connection.body_bytes,
                           JSON_DISABLE_EOF_CHECK, NULL);
    http_close(&connection);
    return status == RONDO_OK
               ? status
               : FAIL(status, "--url %s: %s", settings->load.url, rondo_error_message());
}

/* The server's words are quoted as JSON, so that they stay text on a terminal. */
static rondo_status refuse_reply(const struct settings *settings, const char *what, int code,
                                 const json_t *body, const char *remedy)
{
    char *words = json_dumps(json_object_get(body, "error"), JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    rondo_fail(RONDO_ERROR_INPUT, "%s answered %s with status %d%s%.500s; %s", settings->load.url,
               what, code, words ? ", " : "", words ? words : "", remedy);
    free(words);
    return RONDO_ERROR_INPUT;
}

static rondo_status read_metadata(const struct settings *settings, const struct http_server *server,
                                  json_t **metadata)
{
    struct http_request request = {0};
    FILE *out = open_memstream(&request.bytes, &request.count);
    if (!out)
        return OUT_OF_MEMORY();
    write_start(out, "GET", server, settings->load.name, "");
    fputs("\r\n", out);
    int code = 0;
    rondo_status status = finish(out);
    if (status == RONDO_OK)
        status = ask(settings, server, &request, &code, metadata);
    free(request.bytes);
    if (status == RONDO_OK && code != HTTP_OK)
        return refuse_reply(settings, "a request for the model's metadata", code, *metadata,
                            "check --url and --name");
    return status;
}

struct tensor {
    const char *name, *type;
    json_t *shape;
    bool floats;
    size_t values;
};

/* Borrows from the metadata, in whose shape it sets the batch. */
static rondo_status choose_tensor(const struct settings *settings, json_t *metadata, int64_t images,
                                  struct tensor *tensor)
{
    const char *url = settings->load.url;
    if (json_unpack(metadata, "{s[{ss ss so}!]}", "inputs", "name", &tensor->name, "datatype",
                    &tensor->type, "shape", &tensor->shape) != 0 ||
        json_array_size(tensor->shape) == 0)
        return REFUSE("%s does not describe a model with one input; check --url and --name", url);
    tensor->floats = strcmp(tensor->type, "FP32") == 0;
    if (!tensor->floats && strcmp(tensor->type, "UINT8") != 0)
        return REFUSE("the model at %s takes neither UINT8 nor FP32", url);
    json_t *batch = json_array_get(tensor->shape, 0);
    if (json_integer_value(batch) == -1)
        json_integer_set(batch, images);
    else if (images > 1)
        return REFUSE("the model at %s takes no batches; leave out --batch-size", url);
    double values = 1;
    for (size_t i = 0; i < json_array_size(tensor->shape); i++) {
        const json_int_t size = json_integer_value(json_array_get(tensor->shape, i));
        if (size < 1)
            return REFUSE("axis %zu of the input of the model at %s has no fixed size", i, url);
        values *= (double)size;
    }
    if (values * (tensor->floats ? sizeof(float) : 1) > MOST_TENSOR_BYTES)
        return REFUSE("a request would be larger than %s; lower --batch-size",
                      format_bytes(MOST_TENSOR_BYTES).text);
    tensor->values = (size_t)values;
    return RONDO_OK;
}

static void write_noise(FILE *out, const struct tensor *tensor)
{
    unsigned short random[3] = {0};
    for (size_t i = 0; i < tensor->values; i++) {
        const float value = (float)erand48(random);
        if (tensor->floats)
            fwrite(&value, sizeof value, 1, out);
        else
            fputc((int)(255 * value), out);
    }
}

static json_t *integer_unless_zero(int64_t value)
{
    return value ? json_integer(value) : NULL;
}

static rondo_status write_request(const struct load_settings *load, const struct tensor *tensor,
                                  struct target *target)
{
    const size_t bytes = tensor->values * (tensor->floats ? sizeof(float) : 1);
    /* clang-format off */
    json_t *header = json_pack("{s{sb so* so*} s[{ss ss sO s{sI}}]}",
        "parameters",
            "binary_data_output", true,
            "priority", integer_unless_zero(load->priority),
            "timeout", integer_unless_zero((int64_t)ceil(1e6 * load->request_timeout)),
        "inputs",
            "name", tensor->name,
            "datatype", tensor->type,
            "shape", tensor->shape,
            "parameters", "binary_data_size", (json_int_t)bytes);
    /* clang-format on */
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    FILE *out = text ? open_memstream(&target->request.bytes, &target->request.count) : NULL;
    if (out) {
        write_start(out, "POST", &target->server, load->name, "/infer");
        fprintf(out,
                "Content-Type: application/octet-stream\r\nContent-Length: %zu\r\n"
                "Inference-Header-Content-Length: %zu\r\n\r\n%s",
                strlen(text) + bytes, strlen(text), text);
        write_noise(out, tensor);
    }
    free(text);
    return out ? finish(out) : OUT_OF_MEMORY();
}

/* A server that is only busy may still be measured. */
static rondo_status try_request(const struct settings *settings, struct target *target)
{
    int code = 0;
    json_t *body = NULL;
    const double start = clock_seconds();
    rondo_status status = ask(settings, &target->server, &target->request, &code, &body);
    target->seconds_alone = fmin(target->seconds_alone, clock_seconds() - start);
    if (status == RONDO_OK && code != HTTP_OK && code != HTTP_UNAVAILABLE)
        status = refuse_reply(settings, "a first request", code, body, "no load was sent");
    json_decref(body);
    return status;
}

rondo_status target_open(const struct settings *settings, struct target *target)
{
    *target = (struct target){.images = settings->eval_batch ? settings->eval_batch : 1,
                              .seconds_alone = INFINITY};
    TRY(http_find_server(settings->load.url, settings->load.timeout, &target->server));
    json_t *metadata = NULL;
    struct tensor tensor = {0};
    rondo_status status = read_metadata(settings, &target->server, &metadata);
    if (status == RONDO_OK)
        status = choose_tensor(settings, metadata, target->images, &tensor);
    if (status == RONDO_OK)
        status = write_request(&settings->load, &tensor, target);
    json_decref(metadata);
    for (int i = 0; status == RONDO_OK && i < TRIALS; i++)
        status = try_request(settings, target);
    return status;
}

void target_close(struct target *target)
{
    free(target->request.bytes);
}
