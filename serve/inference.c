/* An inference request's way: it is admitted, its pixels are prepared, its images wait and are
 * computed, and its reply is written. */
#include "serve/protocol/tensor_text.h"
#include "serve/server.h"

#include <inttypes.h>

/* Text up to this size is read or written on the spot, which is quicker than handing it over. */
enum { SHORT_TEXT_BYTES = 32 << 10 };

enum { MOST_PHOTO_PIXELS = 1 << 26 };

struct inference {
    struct queued_request entry; /* first, so that each leads to the other */
    struct server *server;
    struct exchange *exchange;
    struct request request;
    struct pool_task pool_task;
    bool scheduled; /* the scheduler has it */
    double times[STAGES + 1];

    char *pixels; /* NULL where they lie in the body */
    float *logits;
    struct reply reply; /* its status is 0 until it is written */
};

static void release(struct inference *inference)
{
    free(inference->entry.tasks);
    free(inference->pixels);
    free(inference->logits);
    free(inference);
}

static void send_reply(void *subject)
{
    struct inference *inference = subject;
    struct server *server = inference->server;
    inference->times[STAGES] = clock_seconds();
    if (inference->reply.status == HTTP_OK)
        metrics_count_answer(&server->metrics, &inference->entry, inference->times);
    server->queued[inference->entry.priority]--;
    exchange_reply(inference->exchange, &inference->reply);
    release(inference);
}

static void perform(struct inference *inference, bool is_short, void (*work)(void *),
                    void (*then)(void *))
{
    if (is_short) {
        work(inference);
        then(inference);
        return;
    }
    inference->pool_task = (struct pool_task){
        .priority = inference->entry.priority, .work = work, .then = then, .subject = inference};
    thread_pool_add(inference->server->thread_pool, &inference->pool_task);
}

static void prepare_pixels(void *subject)
{
    struct inference *inference = subject;
    const struct request *request = &inference->request;
    const struct server *server = inference->server;
    /* One that is out of time will expire before anything looks at its pixels. */
    if (request->form == INPUT_BINARY || clock_seconds() >= inference->entry.deadline)
        return;
    const rondo_status status =
        request->form == INPUT_PHOTO
            ? rondo_model_decode(server->model, request->input, request->input_bytes,
                                 MOST_PHOTO_PIXELS, (uint8_t *)inference->pixels)
            : tensor_text_read((struct span){request->input, request->input_bytes},
                               server->served.info, request->images, inference->pixels);
    if (status != RONDO_OK)
        reply_error(&inference->reply,
                    status == RONDO_ERROR_MEMORY ? HTTP_UNAVAILABLE : HTTP_BAD_REQUEST,
                    rondo_error_message());
}

static void submit(void *subject)
{
    struct inference *inference = subject;
    if (inference->reply.status) {
        send_reply(inference);
        return;
    }
    if (inference->pixels)
        exchange_drop_body(inference->exchange);
    inference->scheduled = true;
    inference->times[STAGE_QUEUE] = clock_seconds();
    scheduler_submit(&inference->server->scheduler, &inference->entry,
                     inference->times[STAGE_QUEUE]);
}

/* Reserves all that the request will need, so that it cannot be refused once it is computed. */
static struct inference *allocate(struct server *server, struct exchange *exchange,
                                  const struct request *request)
{
    const rondo_model_info *model = server->served.info;
    const int64_t pixel_bytes =
        request->form == INPUT_BINARY ? 0 : request->images * model_image_bytes(model);
    const int64_t logit_bytes = request->images * model->outputs * (int64_t)sizeof(float);
    const int64_t task_bytes = request->images * (int64_t)sizeof(struct task);
    const enum http_status status =
        exchange_reserve(exchange, (int64_t)sizeof(struct inference) + pixel_bytes + logit_bytes +
                                       task_bytes + response_limit(&server->served, request));
    if (status != HTTP_OK) {
        exchange_fail(exchange, status, "%s", rondo_error_message());
        return NULL;
    }
    struct inference *inference = calloc(1, sizeof *inference);
    if (inference) {
        inference->entry.tasks = malloc((size_t)task_bytes);
        inference->logits = malloc((size_t)logit_bytes);
        inference->pixels = pixel_bytes > 0 ? malloc((size_t)pixel_bytes) : NULL;
        if (inference->entry.tasks && inference->logits && (inference->pixels || pixel_bytes == 0))
            return inference;
        release(inference);
    }
    exchange_fail(exchange, HTTP_UNAVAILABLE, "out of memory");
    return NULL;
}

void inference_accept(struct server *server, struct exchange *exchange,
                      const struct request *request)
{
    const enum priority priority = request->priority;
    if (server->queued[priority] >= server->options.max_queue) {
        server->metrics.overflows[priority]++;
        exchange_fail(exchange, HTTP_UNAVAILABLE,
                      "Exceeds maximum queue size: priority %d has the server's --max-queue of "
                      "%" PRId64 " requests; try again later",
                      priority + 1, server->options.max_queue);
        return;
    }
    struct inference *inference = allocate(server, exchange, request);
    if (!inference)
        return;
    const double now = clock_seconds();
    inference->server = server;
    inference->exchange = exchange;
    inference->request = *request;
    inference->times[STAGE_PREPARE] = now;
    inference->entry.priority = priority;
    inference->entry.images = request->images;
    inference->entry.deadline = now + fmin(request->timeout, server->options.queue_timeout);
    exchange->subject = inference;
    server->queued[priority]++;
    perform(inference,
            request->form == INPUT_BINARY ||
                (request->form == INPUT_JSON && request->input_bytes <= SHORT_TEXT_BYTES),
            prepare_pixels, submit);
}

void inference_cancel(struct exchange *exchange)
{
    struct inference *inference = exchange->subject;
    if (inference->scheduled)
        scheduler_cancel(&inference->server->scheduler, &inference->entry, clock_seconds());
}

const void *inference_image(const struct task *task)
{
    const struct inference *inference = (const struct inference *)task->request;
    return (inference->pixels ? inference->pixels : inference->request.input) +
           (task - task->request->tasks) * model_image_bytes(inference->server->served.info);
}

float *inference_logits(const struct task *task)
{
    const struct inference *inference = (const struct inference *)task->request;
    return inference->logits +
           (task - task->request->tasks) * inference->server->served.info->outputs;
}

static void write_reply(void *subject)
{
    struct inference *inference = subject;
    response_write(&inference->server->served, &inference->request, inference->logits,
                   &inference->reply);
}

void inference_answer(struct queued_request *entry)
{
    static const char *const failures[REQUEST_OUTCOMES] = {
        [REQUEST_EXPIRED] = "Request timeout expired before a worker was free; try again later",
        [REQUEST_CANCELLED] = "the client closed its connection while the request was queued",
        [REQUEST_NO_WORKER] = "no worker answers",
    };
    struct inference *inference = (struct inference *)entry;
    struct server *server = inference->server;
    const struct request *request = &inference->request;
    inference->scheduled = false;
    server->metrics.outcomes[entry->priority][entry->outcome]++;
    if (entry->outcome != REQUEST_DONE) {
        reply_error(&inference->reply, HTTP_UNAVAILABLE, failures[entry->outcome]);
        send_reply(inference);
        return;
    }
    inference->times[STAGE_COMPUTE] = entry->started_at;
    inference->times[STAGE_REPLY] = server->scheduler.now;
    /* Ranking classes costs about as much as writing their logits. */
    const int64_t ranking = request->top > 0 ? request->images * server->served.info->classes : 0;
    perform(inference, response_limit(&server->served, request) + 16 * ranking <= SHORT_TEXT_BYTES,
            write_reply, send_reply);
}
