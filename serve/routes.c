/* The paths of the Open Inference Protocol and its extensions, and the model's pages. */
#include "serve/server.h"
#include "util/output_name.h"

#include <inttypes.h>
#include <string.h>

#define MODELS "/v2/models/"

/* The end of an object. */
static void write_readiness(const struct server *server, FILE *out)
{
    fputs(scheduler_can_work(&server->scheduler)
              ? "\"ready\":true}"
              : "\"ready\":false,\"error\":\"no worker answers\"}",
          out);
}

static void write_liveness(const struct server *server, FILE *out)
{
    fputs("{\"live\":true}", out);
}

static void write_server_health(const struct server *server, FILE *out)
{
    fputs("{\"live\":true,", out);
    write_readiness(server, out);
}

static void write_model_health(const struct server *server, FILE *out)
{
    fputs("{\"name\":", out);
    write_json_string(out, server->served.name);
    fputc(',', out);
    write_readiness(server, out);
}

static void write_server(const struct server *server, FILE *out)
{
    fprintf(out,
            "{\"name\":\"rondo\",\"version\":\"%s\",\"extensions\":[\"binary_tensor_data\","
            "\"classification\",\"model_configuration\",\"schedule_policy\",\"statistics\"]}",
            rondo_version());
}

static void write_index(const struct server *server, FILE *out)
{
    fputs("[{\"name\":", out);
    write_json_string(out, server->served.name);
    fprintf(out, ",\"version\":\"" MODEL_VERSION "\",\"state\":\"%s\"}]",
            scheduler_can_work(&server->scheduler) ? "READY" : "UNAVAILABLE");
}

static void write_metadata(const struct server *server, FILE *out)
{
    const rondo_model_info *model = server->served.info;
    fputs("{\"name\":", out);
    write_json_string(out, server->served.name);
    fprintf(out,
            ",\"versions\":[\"" MODEL_VERSION "\"],\"platform\":\"rondo\","
            "\"inputs\":[{\"name\":\"" INPUT_NAME "\",\"datatype\":\"%s\","
            "\"shape\":[-1,%s]}],"
            "\"outputs\":[{\"name\":\"%s\",\"datatype\":\"FP32\","
            "\"shape\":[-1,%s]}]}",
            input_datatype(model), format_axes(model_input_axes(model), ",").text,
            output_name(model), format_axes(model_output_axes(model), ",").text);
}

/* To a client, max_batch_size is the most images that a request may hold. */
static void write_config(const struct server *server, FILE *out)
{
    const rondo_model_info *model = server->served.info;
    double max_wait = 0;
    for (int i = 0; i < server->pool.size; i++)
        max_wait = fmax(max_wait, server->pool.profiles[i].max_wait);
    fputs("{\"name\":", out);
    write_json_string(out, server->served.name);
    fprintf(out,
            ",\"platform\":\"rondo\",\"backend\":\"rondo\",\"max_batch_size\":%d,"
            "\"input\":[{\"name\":\"" INPUT_NAME "\",\"data_type\":\"TYPE_%s\","
            "\"format\":\"FORMAT_%s\",\"dims\":[%s]}],"
            "\"output\":[{\"name\":\"%s\",\"data_type\":\"TYPE_FP32\","
            "\"dims\":[%s]}],",
            MOST_IMAGES, input_datatype(model), model->spatial_dims == 2 ? "NHWC" : "NONE",
            format_axes(model_input_axes(model), ",").text, output_name(model),
            format_axes(model_output_axes(model), ",").text);
    fprintf(out,
            "\"dynamic_batching\":{\"max_queue_delay_microseconds\":%.0f,\"priority_levels\":%d,"
            "\"default_priority_level\":%d,\"default_queue_policy\":{\"timeout_action\":\"REJECT\","
            "\"default_timeout_microseconds\":%.0f,\"allow_timeout_override\":true,"
            "\"max_queue_size\":%" PRId64 "}}}",
            1e6 * max_wait, PRIORITIES, PRIORITY_NORMAL + 1, 1e6 * server->options.queue_timeout,
            server->options.max_queue);
}

static void infer(struct server *server, struct exchange *exchange)
{
    struct request request;
    if (request_read(server->served.info, exchange->body, exchange->body_bytes,
                     exchange_header(exchange, JSON_LENGTH_HEADER), &request) == RONDO_OK)
        inference_accept(server, exchange, &request);
    else
        exchange_fail(exchange, HTTP_BAD_REQUEST, "%s", rondo_error_message());
}

static void classify(struct server *server, struct exchange *exchange)
{
    const char *type = exchange_header(exchange, "Content-Type");
    const struct photo_arguments arguments = {exchange_argument(exchange, "top"),
                                              exchange_argument(exchange, "priority"),
                                              exchange_argument(exchange, "timeout")};
    struct request request;
    if (type && strncmp(type, "multipart/", strlen("multipart/")) == 0)
        exchange_fail(exchange, HTTP_WRONG_ENCODING,
                      "send the photo itself, not a form, as with 'curl --data-binary @FILE'");
    else if (request_read_photo(server->served.info, exchange->body, exchange->body_bytes,
                                arguments, &request) == RONDO_OK)
        inference_accept(server, exchange, &request);
    else
        exchange_fail(exchange, HTTP_BAD_REQUEST, "%s", rondo_error_message());
}

/* Each has a page to write, or else a handler. */
struct route {
    const char *path, *method;
    void (*write)(const struct server *server, FILE *out);
    void (*handle)(struct server *server, struct exchange *exchange);
    bool tells_readiness; /* by its status too */
};

static const struct route model_routes[] = {
    {"/infer", "POST", .handle = infer},
    {"/classify", "POST", .handle = classify},
    {"", "GET", .write = write_metadata},
    {"/ready", "GET", write_model_health, .tells_readiness = true},
    {"/config", "GET", .write = write_config},
    {"/stats", "GET", .write = metrics_write_statistics},
    {0},
};

static const struct route server_routes[] = {
    {"/v2", "GET", .write = write_server},
    {"/v2/health/live", "GET", .write = write_liveness},
    {"/v2/health/ready", "GET", write_server_health, .tells_readiness = true},
    {MODELS "stats", "GET", .write = metrics_write_statistics},
    {"/v2/repository/index", "POST", .write = write_index},
    {"/metrics", "GET", .write = metrics_write_prometheus},
    {0},
};

static const struct route *find_route(const struct route *routes, const char *path)
{
    for (; path && routes->path; routes++) {
        if (strcmp(routes->path, path) == 0)
            return routes;
    }
    return NULL;
}

/* What follows the prefix, or NULL. Takes NULL. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const struct route *route_of(const struct server *server, const char *path)
{
    const char *rest = after(after(path, MODELS), server->served.name);
    const char *versioned = after(rest, "/versions/" MODEL_VERSION);
    const struct route *route = find_route(model_routes, versioned ? versioned : rest);
    return route ? route : find_route(server_routes, path);
}

static void send_page(struct server *server, struct exchange *exchange, const struct route *route)
{
    /* The protocol says "not ready" with 400. */
    const bool unready = route->tells_readiness && !scheduler_can_work(&server->scheduler);
    struct reply reply;
    if (reply_open(&reply, unready ? HTTP_BAD_REQUEST : HTTP_OK)) {
        route->write(server, reply.out);
        reply_close(&reply);
    }
    if (route->write == metrics_write_prometheus)
        reply.type = "text/plain; version=0.0.4; charset=utf-8";
    exchange_reply(exchange, &reply);
}

static void refuse_method(struct exchange *exchange, const struct route *route)
{
    struct reply reply;
    const bool reads = strcmp(route->method, "GET") == 0;
    reply_error(&reply, HTTP_WRONG_METHOD, reads ? "this path takes GET" : "this path takes POST");
    reply.allow = reads ? "GET, HEAD" : "POST";
    exchange_reply(exchange, &reply);
}

void routes_handle(void *user, struct exchange *exchange)
{
    struct server *server = user;
    const struct route *route = route_of(server, exchange->path);
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    if (!route)
        exchange_fail(exchange, HTTP_NOT_FOUND,
                      "there is no %.150s; this server has version " MODEL_VERSION
                      " of one model, at " MODELS "%s",
                      exchange->path, server->served.name);
    else if (strcmp(method, route->method) != 0)
        refuse_method(exchange, route);
    else if (route->write)
        send_page(server, exchange, route);
    else
        route->handle(server, exchange);
}
