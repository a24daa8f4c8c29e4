/* Rank 0's event loop. */
#include "serve/server.h"

#include "serve/threads.h"

#include <inttypes.h>
#include <string.h>

enum { SHORTEST_QUEUE = 256, QUEUED_BATCHES = 4 }; /* by default: requests, and batches a worker */

static void take_answer(struct server *server, int index)
{
    const struct batch *batch = &server->pool.members[index].batch;
    const struct worker *worker = &server->scheduler.workers[index];
    if (batch->failed) {
        rondo_log(RONDO_LOG_WARNING, "the worker of rank %d has failed, and gets no more work: %s",
                  index, (const char *)batch->answer);
        scheduler_retire(&server->scheduler, index, clock_seconds());
        return;
    }
    if (worker->stalled)
        rondo_log(RONDO_LOG_INFO, "the worker of rank %d answers again", index);
    for (int64_t i = 0; i < batch->count && !worker->stalled; i++)
        memcpy(inference_logits(worker->batch[i]), (char *)batch->answer + i * batch->logit_bytes,
               (size_t)batch->logit_bytes);
    scheduler_finish(&server->scheduler, index, clock_seconds());
}

static void start_batch(struct server *server, int index)
{
    const struct batch *batch = &server->pool.members[index].batch;
    const struct worker *worker = &server->scheduler.workers[index];
    const int64_t count = scheduler_start(&server->scheduler, index);
    for (int64_t i = 0; i < count; i++)
        memcpy(batch->images + i * batch->image_bytes, inference_image(worker->batch[i]),
               (size_t)batch->image_bytes);
    if (count > 0)
        worker_pool_send(&server->pool, index, count);
}

/* Workers get their next batches before the replies to their last are written. Rank 0's comes last,
 * since it may take this thread's core. */
static void dispatch(struct server *server)
{
    const double now = clock_seconds();
    scheduler_review(&server->scheduler, now);
    for (int i = server->pool.size - 1; i >= 0; i--) {
        const struct worker *worker = &server->scheduler.workers[i];
        if (worker->stalled && worker->stalled_at == now)
            rondo_log(RONDO_LOG_WARNING,
                      "the worker of rank %d has not answered for %.1f s, and gets no more work "
                      "until it does",
                      i, now - worker->started_at);
        start_batch(server, i);
    }
    for (struct queued_request *request; (request = scheduler_take_ended(&server->scheduler));)
        inference_answer(request);
}

static void take_turn(struct server *server)
{
    worker_pool_wait(&server->pool, http_descriptor(server->http), server->listener.events,
                     fmin(http_next_run(server->http, clock_seconds()),
                          scheduler_next_review(&server->scheduler)));
    for (int i = 0; i < server->pool.size; i++) {
        if (worker_pool_has_answered(&server->pool, i))
            take_answer(server, i);
    }
    thread_pool_collect(server->thread_pool);
    http_run(server->http); /* first, since what has just come may be urgent */
    dispatch(server);
}

static const char *reason_to_stop(const struct server *server, const struct serve_hooks *hooks)
{
    for (int i = 0; i < server->pool.size; i++) {
        if (!server->scheduler.workers[i].retired)
            return hooks->stop_reason();
    }
    return "every worker has failed";
}

static int64_t default_queue(const struct worker_pool *pool)
{
    int64_t images = 0;
    for (int i = 0; i < pool->size; i++)
        images += QUEUED_BATCHES * pool->profiles[i].max_batch;
    return images > SHORTEST_QUEUE ? images : SHORTEST_QUEUE;
}

static rondo_status open_and_serve(struct server *server, const struct serve_hooks *hooks)
{
    struct serve_options *options = &server->options;
    const struct worker_pool *pool = &server->pool;
    if (options->max_queue == 0)
        options->max_queue = default_queue(pool);
    TRY(scheduler_open(&server->scheduler, pool->profiles, pool->size, options->dispatch,
                       options->queue_timeout, clock_seconds()));
    TRY(thread_pool_open(pool->wake, &server->thread_pool));
    threads_put_first();
    const struct http_handler handler = {routes_handle, inference_cancel, server};
    TRY(http_start(&server->listener, options, handler, &server->http));
    const struct serve_summary summary = {server->listener.url, server->listener.port, pool->size,
                                          pool->profiles};
    TRY(hooks->ready(&summary, hooks->user));

    const char *reason = NULL;
    while (!(reason = reason_to_stop(server, hooks)))
        take_turn(server);
    http_drain(server->http);
    server->scheduler.flushing = true;
    const struct http_counts *counts = http_counts(server->http);
    rondo_log(RONDO_LOG_INFO, "stopping (%s); accepted requests left to answer: %" PRId64, reason,
              counts->exchanges);
    while (counts->exchanges > 0)
        take_turn(server);
    return RONDO_OK;
}

rondo_status server_run(struct server *server, const struct serve_hooks *hooks)
{
    const rondo_status status = open_and_serve(server, hooks);
    http_stop(server->http);
    thread_pool_close(server->thread_pool);
    scheduler_close(&server->scheduler);
    return status;
}
