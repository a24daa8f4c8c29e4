/* Setting up every rank, and giving each its part. */
#include "serve/server.h"
#include "util/json.h"

#include <malloc.h>
#include <string.h>

enum { NAME_LIMIT = 200 };

static const double measuring_seconds = 1.5;

struct rank_state {
    rondo_predictor *predictor;
    struct worker_profile profile;
    struct links *links;
    struct batch batch;   /* on the other ranks */
    struct server server; /* on rank 0 */
};

rondo_status serve_check_available(void)
{
    return RONDO_OK;
}

/* Early, so that a port in use is reported at once. Clients wait until the workers are ready. */
static rondo_status start_listening(struct server *server)
{
    TRY(listener_open(&server->listener, server->options.host, server->options.port));
    if (!is_utf8(server->options.name) || strlen(server->options.name) > NAME_LIMIT)
        return REFUSE("--name must be UTF-8 text of at most %d bytes", NAME_LIMIT);
    if (!server->listener.is_loopback)
        rondo_log(RONDO_LOG_WARNING,
                  "%s is open to other machines, with no authentication or encryption; keep it "
                  "behind a proxy",
                  server->listener.url);
    /* Left to itself, malloc comes to keep large bodies on its heap, which then never shrinks. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    return RONDO_OK;
}

/* Times the predictor, and chooses what the options leave open. */
static rondo_status profile_measure(rondo_predictor *predictor, const struct serve_options *options,
                                    int workers, struct worker_profile *profile)
{
    rondo_latency_curve *curve = NULL;
    TRY(rondo_predictor_measure(predictor, measuring_seconds, &curve));
    *profile = (struct worker_profile){
        .max_batch = options->max_batch > 0 ? options->max_batch : curve->knee->batch,
        /* The rule of PREBA (arXiv 2411.19114): some worker comes free about this often. */
        .max_wait = options->max_wait >= 0 ? options->max_wait : curve->knee->p95 / workers,
        .always_waits = options->max_wait >= 0,
    };
    profile->seconds = calloc((size_t)profile->max_batch + 1, sizeof *profile->seconds);
    for (int64_t size = 1; profile->seconds && size <= profile->max_batch; size++)
        profile->seconds[size] = fmax(profile->seconds[size - 1], curve->expected[size]);
    rondo_latency_curve_destroy(curve);
    return profile->seconds ? RONDO_OK : OUT_OF_MEMORY();
}

static rondo_status prepare_worker(struct rank_state *state, rondo_model *model, rondo_group *group)
{
    const struct serve_options *options = &state->server.options;
    const rondo_status status =
        rondo_predictor_create(model, options->max_batch, &state->predictor);
    if (status == RONDO_ERROR_MEMORY && options->max_batch > 0)
        return FAIL(status, "%s; here the flag is --max-batch", rondo_error_message());
    TRY(status);
    TRY(profile_measure(state->predictor, options, rondo_group_size(group), &state->profile));
    if (rondo_group_rank(group) == 0)
        return RONDO_OK;
    return batch_open(&state->batch, rondo_model_describe(model), state->profile.max_batch);
}

static rondo_status run_front_end(struct rank_state *state, rondo_group *group,
                                  const struct serve_hooks *hooks)
{
    struct server *server = &state->server;
    server->pool.size = rondo_group_size(group);
    server->pool.links = state->links;
    const rondo_status opened =
        worker_pool_open(&server->pool, state->predictor, server->served.info);
    TRY(rondo_group_agree(group, opened));
    TRY(opened);
    const rondo_status status = server_run(server, hooks);
    TRY(worker_pool_close(&server->pool));
    return status;
}

static rondo_status run_rank(struct rank_state *state, rondo_model *model, rondo_group *group,
                             const struct serve_hooks *hooks)
{
    const bool is_front_end = rondo_group_rank(group) == 0;
    TRY(rondo_group_agree(group, is_front_end ? start_listening(&state->server) : RONDO_OK));
    TRY(rondo_group_agree(group, prepare_worker(state, model, group)));
    TRY(links_open(group, &state->links));
    TRY(links_gather_profiles(state->links, &state->profile, &state->server.pool.profiles));
    if (is_front_end)
        return run_front_end(state, group, hooks);
    TRY(rondo_group_agree(group, RONDO_OK));
    return links_work(state->links, state->predictor, &state->batch);
}

rondo_status serve_run(rondo_model *model, rondo_group *group, const struct serve_options *options,
                       const struct serve_hooks *hooks)
{
    /* Static, since a stalled worker may use it after the return. */
    static struct rank_state state;
    state = (struct rank_state){
        .server = {.options = *options,
                   .model = model,
                   .served = served_model_describe(options->name, rondo_model_describe(model))}};
    const rondo_status status = run_rank(&state, model, group, hooks);
    if (rondo_group_rank(group) == 0)
        listener_close(&state.server.listener);
    if (status == RONDO_ERROR_COMM || status == RONDO_ERROR_DEVICE) /* clean-up might hang */
        return status;
    batch_close(&state.batch);
    links_close(state.links);
    free(state.profile.seconds);
    rondo_predictor_destroy(state.predictor);
    return status;
}
