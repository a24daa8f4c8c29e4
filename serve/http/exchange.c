/* One request on a connection, from its headers to its reply. */
#include "serve/http/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Requests that hold more than this leave a quarter of --max-memory to the smaller ones. */
enum { SMALL_REQUEST_BYTES = 1 << 20 };

/* A body, in either direction, gets --idle-timeout and then must keep to this pace. */
static const double slowest_bytes_per_second = 64 << 10;

/* A client may close its sending side and still read, so that is not taken for leaving at once. */
static const double half_closed_seconds = 1;

static void enter(struct connection *connection, enum phase phase)
{
    connection->phase = phase;
    connection->since = connection->heard_at = clock_seconds();
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    const struct connection *connection = (const struct connection *)exchange;
    return MHD_lookup_connection_value(connection->handle, MHD_HEADER_KIND, name);
}

const char *exchange_argument(const struct exchange *exchange, const char *name)
{
    const struct connection *connection = (const struct connection *)exchange;
    return MHD_lookup_connection_value(connection->handle, MHD_GET_ARGUMENT_KIND, name);
}

static void set_reserved(struct connection *connection, int64_t bytes)
{
    connection->http->counts.memory_bytes += bytes - connection->reserved_bytes;
    connection->reserved_bytes = bytes;
}

enum http_status exchange_reserve(struct exchange *exchange, int64_t bytes)
{
    struct connection *connection = (struct connection *)exchange;
    const struct http *http = connection->http;
    const int64_t needed = connection->reserved_bytes + bytes, all = http->options->max_memory;
    const int64_t limit = needed > SMALL_REQUEST_BYTES ? all - all / 4 : all;
    if (needed > limit) {
        rondo_fail(RONDO_ERROR_MEMORY,
                   "the request needs more than the %" PRId64
                   " bytes that --max-memory allows one; send fewer images at a time",
                   limit);
        return HTTP_TOO_LARGE;
    }
    if (http->counts.memory_bytes + bytes > limit) {
        rondo_fail(RONDO_ERROR_MEMORY,
                   "other requests fill the server's --max-memory; try again later");
        return HTTP_UNAVAILABLE;
    }
    set_reserved(connection, needed);
    return HTTP_OK;
}

void exchange_drop_body(struct exchange *exchange)
{
    struct connection *connection = (struct connection *)exchange;
    if (connection->body_capacity > 0)
        free(exchange->body);
    set_reserved(connection, connection->reserved_bytes - connection->body_capacity);
    connection->body_capacity = exchange->body_bytes = 0;
    exchange->body = "";
}

void exchange_reply(struct exchange *exchange, struct reply *reply)
{
    struct connection *connection = (struct connection *)exchange;
    exchange_drop_body(exchange);
    connection->reply = *reply;
    set_reserved(connection, (int64_t)reply->bytes);
    connection->http->counts.replies[reply->status]++;
    enter(connection, PHASE_SENDING);
    if (connection->suspended) {
        connection->suspended = false;
        connection->http->resumed = true;
        MHD_resume_connection(connection->handle);
    }
}

void exchange_fail(struct exchange *exchange, enum http_status status, const char *format, ...)
{
    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct reply reply;
    reply_error(&reply, status, message);
    exchange_reply(exchange, &reply);
}

/* With this thread's message. libmicrohttpd cannot reply in the middle of a body. */
static enum MHD_Result refuse(struct connection *connection, enum http_status status)
{
    listener_refuse(connection->http->listener, connection->socket, status, rondo_error_message());
    connection->http->counts.replies[status]++;
    enter(connection, PHASE_REFUSED);
    return MHD_NO;
}

#define REFUSE_WITH(connection, status, ...) \
    (rondo_fail(RONDO_ERROR_INPUT, __VA_ARGS__), refuse(connection, status))

static enum MHD_Result refuse_size(struct connection *connection)
{
    return REFUSE_WITH(connection, HTTP_TOO_LARGE,
                       "the body is larger than the server's --max-body of %" PRId64
                       " bytes; send fewer images at a time, or binary tensors",
                       connection->http->options->max_body);
}

static enum MHD_Result count_length(void *count, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    *(int *)count += strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0 ||
                     strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

static enum MHD_Result begin(struct connection *connection, const char *method, const char *path)
{
    struct exchange *exchange = &connection->exchange;
    *exchange = (struct exchange){.method = method, .path = path, .body = ""};
    connection->http->counts.exchanges++;
    enter(connection, PHASE_RECEIVING);
    if (connection->http->draining)
        return REFUSE_WITH(connection, HTTP_UNAVAILABLE, "the server is stopping");

    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const char *transfer = exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    const char *encoding = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    int lengths = 0; /* a proxy might believe another of them than the server does */
    MHD_get_connection_values(connection->handle, MHD_HEADER_KIND, count_length, &lengths);
    if (lengths > 1 || (transfer && strcasecmp(transfer, "chunked") != 0))
        return REFUSE_WITH(connection, HTTP_BAD_REQUEST,
                           "send one Content-Length, or else Transfer-Encoding: chunked");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return REFUSE_WITH(connection, HTTP_WRONG_ENCODING,
                           "Content-Encoding %.40s is not supported; send the body uncompressed",
                           encoding);
    /* libmicrohttpd has seen to it that a length is all digits. */
    connection->declared_bytes = transfer ? -1 : length ? strtoll(length, NULL, 10) : 0;
    if (connection->declared_bytes > connection->http->options->max_body)
        return refuse_size(connection);
    return MHD_YES;
}

/* Memory is taken as the bytes come, so declaring a large body holds none. */
static enum MHD_Result receive(struct connection *connection, const char *data, int64_t bytes)
{
    struct exchange *exchange = &connection->exchange;
    const int64_t most = connection->declared_bytes >= 0 ? connection->declared_bytes
                                                         : connection->http->options->max_body;
    const int64_t total = exchange->body_bytes + bytes;
    if (total > most)
        return refuse_size(connection);
    if (total >= connection->body_capacity) {
        const int64_t capacity = min64(2 * total, most) + 1;
        const enum http_status status =
            exchange_reserve(exchange, capacity - connection->body_capacity);
        if (status != HTTP_OK)
            return refuse(connection, status);
        char *body = realloc(connection->body_capacity ? exchange->body : NULL, (size_t)capacity);
        if (!body)
            return REFUSE_WITH(connection, HTTP_UNAVAILABLE, "out of memory");
        exchange->body = body;
        connection->body_capacity = capacity;
    }
    memcpy(exchange->body + exchange->body_bytes, data, (size_t)bytes);
    exchange->body[total] = '\0';
    exchange->body_bytes = total;
    connection->heard_at = clock_seconds();
    return MHD_YES;
}

static bool add_headers(struct MHD_Response *response, const struct connection *connection)
{
    const struct reply *reply = &connection->reply;
    char json_bytes[24];
    snprintf(json_bytes, sizeof json_bytes, "%" PRId64, reply->json_bytes);
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, reply->type},
        {MHD_HTTP_HEADER_ALLOW, reply->allow},
        {JSON_LENGTH_HEADER, reply->json_bytes > 0 ? json_bytes : NULL},
        {MHD_HTTP_HEADER_CONNECTION, connection->http->draining ? "close" : NULL},
    };
    for (int i = 0; i < COUNT_OF(headers); i++) {
        if (headers[i][1] && !MHD_add_response_header(response, headers[i][0], headers[i][1]))
            return false;
    }
    return true;
}

static enum MHD_Result send_reply(struct connection *connection)
{
    struct reply *reply = &connection->reply;
    struct MHD_Response *response =
        reply->text
            ? MHD_create_response_from_buffer_with_free_callback(reply->bytes, reply->text, free)
            : NULL;
    if (!response)
        return REFUSE_WITH(connection, HTTP_UNAVAILABLE, "out of memory");
    reply->text = NULL;
    const enum MHD_Result result =
        add_headers(response, connection)
            ? MHD_queue_response(connection->handle, reply->status, response)
            : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result exchange_proceed(void *user, struct MHD_Connection *handle, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *data_bytes, void **state)
{
    const struct http *http = user;
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!connection || connection->phase == PHASE_REFUSED)
        return MHD_NO;
    if (connection->phase == PHASE_IDLE) {
        *state = connection;
        return begin(connection, method, path);
    }
    if (*data_bytes > 0) {
        const int64_t bytes = (int64_t)*data_bytes;
        *data_bytes = 0;
        return receive(connection, data, bytes);
    }
    if (connection->phase == PHASE_RECEIVING) {
        enter(connection, PHASE_HANDLING);
        http->handler.handle(http->handler.user, &connection->exchange);
    }
    if (connection->phase == PHASE_SENDING)
        return send_reply(connection);
    /* A suspended connection is never closed, so the exchange stays valid until its reply. */
    connection->suspended = true;
    MHD_suspend_connection(handle);
    return MHD_YES;
}

/* With this thread's message, from outside libmicrohttpd's calls, which then finds it closed. */
static void cut_off(struct connection *connection, enum http_status status)
{
    if (connection->phase == PHASE_RECEIVING) {
        socket_refuse(connection->socket, status, rondo_error_message());
        connection->http->counts.replies[status]++;
    }
    shutdown(connection->socket, SHUT_RDWR);
    enter(connection, PHASE_REFUSED);
}

static void refuse_short_body(struct connection *connection)
{
    rondo_fail(RONDO_ERROR_INPUT,
               "the body ended after %" PRId64 " bytes, short of its declared length",
               connection->exchange.body_bytes);
    cut_off(connection, HTTP_BAD_REQUEST);
}

void exchange_end(void *user, struct MHD_Connection *handle, void **state,
                  enum MHD_RequestTerminationCode why)
{
    struct connection *connection = *state;
    if (!connection)
        return;
    *state = NULL;
    if (connection->phase == PHASE_RECEIVING && why == MHD_REQUEST_TERMINATED_CLIENT_ABORT)
        refuse_short_body(connection);
    exchange_drop_body(&connection->exchange);
    free(connection->reply.text);
    connection->reply = (struct reply){0};
    set_reserved(connection, 0);
    connection->http->counts.exchanges--;
    if (connection->phase != PHASE_REFUSED)
        enter(connection, PHASE_IDLE);
}

static bool has_hung_up(const struct connection *connection)
{
    const ssize_t bytes = recv(connection->socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return bytes == 0 || (bytes < 0 && errno != EAGAIN);
}

static double deadline_of(const struct connection *connection)
{
    const double allowed = connection->http->options->idle_timeout;
    if (connection->phase == PHASE_SENDING)
        return fmin(connection->since + allowed +
                        (double)connection->reply.bytes / slowest_bytes_per_second,
                    fmax(connection->http->drain_deadline, connection->since + 1));
    if (connection->phase == PHASE_RECEIVING)
        return allowed + fmin(connection->heard_at,
                              connection->since + (double)connection->exchange.body_bytes /
                                                      slowest_bytes_per_second);
    return connection->since + allowed;
}

void exchange_sweep(struct connection *connection, double now)
{
    const struct http *http = connection->http;
    const bool receiving = connection->phase == PHASE_RECEIVING;
    if (connection->phase == PHASE_HANDLING) {
        if (now > connection->since + half_closed_seconds && has_hung_up(connection))
            http->handler.client_left(&connection->exchange);
    } else if (receiving && has_hung_up(connection)) {
        refuse_short_body(connection);
    } else if (receiving && now > http->drain_deadline) {
        rondo_fail(RONDO_ERROR_UNAVAILABLE, "the server is stopping");
        cut_off(connection, HTTP_UNAVAILABLE);
    } else if (now > deadline_of(connection)) {
        rondo_fail(RONDO_ERROR_INPUT,
                   "only %" PRId64 " bytes of the body came within the server's --idle-timeout of "
                   "%g s; check its declared length",
                   connection->exchange.body_bytes, http->options->idle_timeout);
        cut_off(connection, HTTP_TOO_SLOW);
    }
}
