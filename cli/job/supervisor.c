#include "cli/job/supervisor.h"

#include "cli/job/stop.h"
#include "cli/output/format.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static json_t *orders; /* NULL without a supervisor */
static atomic_bool leads, ended;
static _Atomic int64_t checkpoint_step = -1;
static double job_timeout;

/* Takes the reference. One write, so that ranks which share a pipe cannot mix their records. */
static void send_record(json_t *record)
{
    char line[PIPE_BUF] = {RECORD_SEPARATOR};
    const size_t room = sizeof line - 2, size = json_dumpb(record, line + 1, room, JSON_COMPACT);
    json_decref(record);
    if (size == 0 || size > room)
        return;
    line[1 + size] = '\n';
    fwrite(line, 1, size + 2, stderr);
}

static json_t *host_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return json_from_bytes(host);
}

bool supervisor_greet(void)
{
    const char *text = getenv(SUPERVISOR_VARIABLE);
    orders = text ? json_loads(text, 0, NULL) : NULL;
    if (orders)
        send_record(json_pack("{ss so ss*}", "event", "rank", "host", host_name(), "node",
                              getenv("SLURMD_NODENAME")));
    return !member_is_true(orders, "probe");
}

static void send_beat(void)
{
    if (leads && !ended)
        send_record(json_pack("{ss sI so*}", "event", "alive", "checkpoint",
                              (json_int_t)checkpoint_step, "timeout", json_real(job_timeout)));
}

static void *keep_beating(void *unused)
{
    while (!ended) {
        send_beat();
        sleep(1);
    }
    return NULL;
}

void supervisor_beat(int rank, double timeout)
{
    if (leads || !orders || rank != 0)
        return;
    job_timeout = timeout;
    leads = true;
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_beating, NULL) == 0)
        pthread_detach(thread);
}

static void note_checkpoint(int64_t step, void *user)
{
    checkpoint_step = step;
    send_beat();
}

void supervisor_end(rondo_status status, int exit_status, const char *message)
{
    ended = true;
    if (orders)
        send_record(json_pack("{ss si si so so}", "event", "end", "status", (int)status, "exit",
                              exit_status, "host", host_name(), "message",
                              json_from_bytes(format_short("%s", message).text)));
}

bool supervisor_has_restarted(void)
{
    return member_number(orders, "restarts") > 0;
}

void supervisor_adjust(rondo_run_options *options)
{
    options->saved = note_checkpoint;
    if (!supervisor_has_restarted())
        return;
    options->restarts = (int64_t)member_number(orders, "restarts");
    options->restart_reason = member_text(orders, "reason");
    options->restart_seconds = member_number(orders, "lost") + stop_seconds_passed();
    if (options->max_seconds > 0)
        options->max_seconds = fmax(1e-9, options->max_seconds - member_number(orders, "elapsed"));
}
