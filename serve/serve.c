/* Setting up every rank, and giving each its part. */
#include "serve/server.h"
#include "serve/workers/profile.h"

#include <jansson.h>
#include <malloc.h>
#include <string.h>

enum { NAME_LIMIT = 200 };

/* What a rank holds. */
struct post {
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

static rondo_status check_name(const char *name)
{
    json_t *as_utf8 = json_string(name);
    const bool fits = as_utf8 && strlen(name) <= NAME_LIMIT;
    json_decref(as_utf8);
    return fits ? RONDO_OK : REFUSE("--name must be UTF-8 text of at most %d bytes", NAME_LIMIT);
}

/* Early, so that a port in use is reported at once. Clients wait until the workers are ready. */
static rondo_status start_listening(struct server *server)
{
    TRY(listener_open(&server->listener, server->options.host, server->options.port));
    TRY(check_name(server->options.name));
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

static rondo_status prepare_worker(struct post *post, rondo_model *model, rondo_group *group)
{
    const struct serve_options *options = &post->server.options;
    const rondo_status status = rondo_predictor_create(model, options->max_batch, &post->predictor);
    if (status == RONDO_ERROR_MEMORY && options->max_batch > 0)
        return FAIL(status, "%s; here the flag is --max-batch", rondo_error_message());
    TRY(status);
    TRY(profile_measure(post->predictor, options, rondo_group_size(group), &post->profile));
    if (rondo_group_rank(group) == 0)
        return RONDO_OK;
    return batch_open(&post->batch, rondo_model_describe(model), post->profile.max_batch);
}

static rondo_status lead(struct post *post, rondo_group *group, const struct serve_hooks *hooks)
{
    struct server *server = &post->server;
    server->pool.size = rondo_group_size(group);
    server->pool.links = post->links;
    const rondo_status opened =
        worker_pool_open(&server->pool, post->predictor, server->served.info);
    TRY(rondo_group_agree(group, opened));
    TRY(opened);
    const rondo_status status = server_run(server, hooks);
    TRY(worker_pool_close(&server->pool));
    return status;
}

static rondo_status take_part(struct post *post, rondo_model *model, rondo_group *group,
                              const struct serve_hooks *hooks)
{
    const bool leads = rondo_group_rank(group) == 0;
    TRY(rondo_group_agree(group, leads ? start_listening(&post->server) : RONDO_OK));
    TRY(rondo_group_agree(group, prepare_worker(post, model, group)));
    TRY(links_open(group, &post->links));
    TRY(links_gather_profiles(post->links, &post->profile, &post->server.pool.profiles));
    if (leads)
        return lead(post, group, hooks);
    TRY(rondo_group_agree(group, RONDO_OK));
    return links_work(post->links, post->predictor, &post->batch);
}

rondo_status serve_run(rondo_model *model, rondo_group *group, const struct serve_options *options,
                       const struct serve_hooks *hooks)
{
    /* Static, since a stalled worker may use it after the return. */
    static struct post post;
    post = (struct post){
        .server = {.options = *options,
                   .model = model,
                   .served = served_model_describe(options->name, rondo_model_describe(model))}};
    const rondo_status status = take_part(&post, model, group, hooks);
    if (rondo_group_rank(group) == 0)
        listener_close(&post.server.listener);
    if (status == RONDO_ERROR_COMM || status == RONDO_ERROR_DEVICE) /* clean-up might hang */
        return status;
    batch_close(&post.batch);
    links_close(post.links);
    free(post.profile.seconds);
    rondo_predictor_destroy(post.predictor);
    return status;
}
