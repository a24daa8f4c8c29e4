#include "cli/job/session.h"
#include "cli/job/stop.h"
#include "cli/options/command.h"
#include "cli/output/class_names.h"

#include <inttypes.h>

static rondo_status announce(const struct serve_summary *summary, const void *user)
{
    const struct settings *settings = user;
    json_t *workers = json_array();
    for (int rank = 0; rank < summary->workers; rank++) {
        const struct worker_profile *profile = &summary->profiles[rank];
        const double rate = (double)profile->max_batch / profile->seconds[profile->max_batch];
        print_note("worker %d: one image in %s ms; batches of up to %" PRId64
                   " give %s images/s, and wait up to %s ms",
                   rank, format_rate(1e3 * profile->seconds[1]).text, profile->max_batch,
                   format_rate(rate).text, format_rate(1e3 * profile->max_wait).text);
        json_array_append_new(workers, json_pack("{si sI sf sf}", "rank", rank, "max_batch",
                                                 (json_int_t)profile->max_batch, "max_wait",
                                                 profile->max_wait, "images_per_second", rate));
    }
    if (settings->json)
        return print_json(json_pack("{ss ss si so}", "name", settings->serve.name, "url",
                                    summary->url, "port", summary->port, "workers", workers));
    json_decref(workers);
    print_line("serving %s at %s", show_text(settings->serve.name).text, summary->url);
    return RONDO_OK;
}

static rondo_status serve(struct session *session)
{
    TRY(serve_check_available());
    TRY(session_open_model(session, false));
    const struct serve_hooks hooks = {announce, stop_signal_name, session->settings};
    return serve_run(session->model, session->group, &session->settings->serve, &hooks);
}

const struct command serve_command = {
    .name = "serve",
    .bit = COMMAND_SERVE,
    .summary = "answer inference requests over HTTP",
    .usage = "--weights FILE [OPTION...]",
    .description =
        "Speaks the Open Inference Protocol, as Triton's clients do, and also takes an image "
        "at /v2/models/NAME/classify. It has no authentication, so it belongs behind a proxy.\n"
        "Under mpirun, rank 0 takes the requests, and every rank computes. Each measures its own "
        "best batch size at the start. On SIGUSR1, SIGTERM or Ctrl-C, the server answers what it "
        "has accepted, and exits; send mpirun SIGUSR1.\n"
        "  rondo serve --weights runs/a/model.safetensors\n"
        "  curl --data-binary @cat.jpg localhost:8000/v2/models/model/classify",
    .stops_on_signal = true,
    .run = serve,
};
