/* Rank 0's state. One thread moves every request along, so nothing here needs a lock. */
#ifndef SERVE_SERVER_H
#define SERVE_SERVER_H

#include "serve/http/http.h"
#include "serve/metrics.h"
#include "serve/protocol/response.h"
#include "serve/thread_pool.h"
#include "serve/workers/pool.h"

struct server {
    struct serve_options options; /* with max_queue settled */
    const rondo_model *model;
    struct served_model served;

    struct listener listener;
    struct http *http;
    struct thread_pool *thread_pool;
    struct scheduler scheduler;
    struct worker_pool pool;

    int64_t queued[PRIORITIES]; /* requests that are accepted and not yet answered */
    struct metrics metrics;
};

/* With the listener and the worker pool open. Serves until a stop, or until every worker has
 * failed. */
rondo_status server_run(struct server *server, const struct serve_hooks *hooks);

/* routes.c: the handler of every request. `user` is the server. */
void routes_handle(void *user, struct exchange *exchange);

/* inference.c: a request's way from the route, through the scheduler, to its reply. */
void inference_accept(struct server *server, struct exchange *exchange,
                      const struct request *request);
void inference_cancel(struct exchange *exchange);
const void *inference_image(const struct task *task);
float *inference_logits(const struct task *task);
void inference_answer(struct queued_request *entry);

#endif
