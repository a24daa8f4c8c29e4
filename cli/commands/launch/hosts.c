/* Deciding which hosts a restart leaves out. A probe is the user's own command with one rank on one
 * host, which ends as soon as it has spoken, so it tests the way there and the installation too. */
#include "cli/commands/launch/launch.h"
#include "cli/job/stop.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROBES_AT_ONCE = 32 };

/* The ranks' timeout, within these bounds. */
static const double shortest_probe = 5, longest_probe = 30;

/* "node7" is "node7.cluster" too. */
static bool same_name(const char *a, const char *b)
{
    const size_t length = isdigit((unsigned char)*a) ? strlen(a) : strcspn(a, ".");
    return *a && strncmp(a, b, length) == 0 &&
           (!b[length] || (b[length] == '.' && !a[length]) || strcmp(a + length, b + length) == 0);
}

static bool is_called(const struct host *host, const char *name)
{
    return same_name(host->name, name) || same_name(host->own_name, name);
}

static rondo_status learn_hosts(struct job *job, json_t *seen)
{
    for (void *at = json_object_iter(seen); at; at = json_object_iter_next(seen, at)) {
        struct host *host = NULL;
        TRY(job_host(job, json_object_iter_key(at), &host));
    }
    return RONDO_OK;
}

/* A list may leave the slots to the launcher, or be oversubscribed. */
static void learn_slots(struct job *job, json_t *seen)
{
    for (struct host *host = job->hosts; host < job->hosts + job->host_count; host++) {
        for (void *at = json_object_iter(seen); at; at = json_object_iter_next(seen, at)) {
            const json_t *ranks = json_object_get(json_object_iter_value(at), "ranks");
            if (is_called(host, json_object_iter_key(at)))
                host->slots = max64(host->slots, json_integer_value(ranks));
        }
    }
}

int64_t hosts_ranks(const struct job *job)
{
    int64_t slots = 0;
    for (int64_t i = 0; i < job->host_count; i++)
        slots += job->hosts[i].left_out ? 0 : job->hosts[i].slots;
    return job->ranks > 0 ? min64(job->ranks, slots) : slots;
}

struct probe {
    struct host *host;
    bool is_second;
    struct attempt attempt;
};

static rondo_status start_probe(const struct job *job, const char *folder, struct probe *probe)
{
    probe->attempt.log = -1;
    const struct path host_file =
        path_in(folder, format_short("host-%td", probe->host - job->hosts).text);
    struct words words;
    rondo_status status =
        job_words(job, (struct placement){probe->host, 1, host_file.text}, false, &words);
    if (status == RONDO_OK)
        status =
            attempt_start(job, &words, json_pack("{sb}", "probe", true), true, &probe->attempt);
    free(words.text);
    return status;
}

/* Open MPI 4's launchers can fail while another on the host ends, so a quick failure is tried
 * again. */
static void judge(struct probe *probe)
{
    struct host *host = probe->host;
    const json_t *answer = json_object_iter_value(json_object_iter(probe->attempt.hosts));
    host->answered = answer;
    host->left_out = !answer && (probe->attempt.launcher != 0 || probe->is_second);
    if (answer)
        snprintf(host->own_name, NAME_BYTES, "%s", member_text(answer, "host"));
    if (host->left_out)
        rondo_log(RONDO_LOG_WARNING, "no rank can be started on %s, so it is left out",
                  probe->host->name);
}

static void await_probes(struct probe *probes, int count, double seconds)
{
    const double deadline = clock_seconds() + seconds;
    for (bool running = true; running && clock_seconds() < deadline && !stop_signal_name();) {
        running = false;
        for (int i = 0; i < count; i++)
            running |= attempt_follow(&probes[i].attempt, 0);
        clock_sleep(0.01);
    }
}

/* Probes the next few hosts from *next on. */
static rondo_status probe_some(struct job *job, int64_t *next, bool second, const char *folder,
                               struct probe *probes)
{
    rondo_status status = RONDO_OK;
    int count = 0;
    for (; *next < job->host_count && count < PROBES_AT_ONCE && status == RONDO_OK; ++*next) {
        if (job->hosts[*next].left_out || (second && job->hosts[*next].answered))
            continue;
        probes[count] = (struct probe){.host = &job->hosts[*next], .is_second = second};
        status = start_probe(job, folder, &probes[count++]);
    }
    if (status == RONDO_OK)
        await_probes(probes, count, fmin(fmax(job->timeout, shortest_probe), longest_probe));
    for (int i = 0; i < count; i++) {
        if (status == RONDO_OK && !stop_signal_name())
            judge(&probes[i]);
        attempt_close(&probes[i].attempt);
    }
    end_orphans();
    return status;
}

static rondo_status probe_hosts(struct job *job, const char *folder)
{
    struct probe *probes = NULL;
    rondo_status status = ALLOCATE(&probes, PROBES_AT_ONCE);
    for (int round = 0; round < 2; round++) {
        for (int64_t next = 0; status == RONDO_OK && next < job->host_count && !stop_signal_name();)
            status = probe_some(job, &next, round == 1, folder, probes);
    }
    free(probes);
    return status;
}

static void leave_out_suspect(struct job *job, const char *suspect, int64_t fewest)
{
    for (struct host *host = job->hosts; host < job->hosts + job->host_count; host++) {
        if (host->left_out || !is_called(host, suspect))
            continue;
        host->left_out = true;
        if (hosts_ranks(job) < fewest)
            host->left_out = false;
        else
            rondo_log(RONDO_LOG_WARNING, "%s has failed twice in a row, so it is left out",
                      host->name);
    }
}

rondo_status hosts_review(struct job *job, const struct attempt *failed, const char *suspect,
                          int64_t fewest, const char *folder)
{
    /* Outside an allocation, Slurm itself chooses sound nodes for each job. */
    if (job->program == 0 || (job->by_srun && !getenv("SLURM_JOB_ID")))
        return RONDO_OK;
    /* A job that failed as it started may not have shown all its hosts. */
    if (!job->lists_hosts && failed->checkpoint >= 0)
        TRY(learn_hosts(job, failed->hosts));
    if (job->host_count < 2)
        return RONDO_OK;
    learn_slots(job, failed->hosts);
    TRY(probe_hosts(job, folder));
    learn_slots(job, failed->hosts); /* the probes tell what each host calls itself */
    leave_out_suspect(job, suspect, fewest);
    const int64_t ranks = hosts_ranks(job);
    if (ranks == 0)
        return FAIL(RONDO_ERROR_COMM, "no host starts a rank; try the command by itself");
    if (ranks < fewest)
        return FAIL(RONDO_ERROR_COMM,
                    "the hosts that are left can run %" PRId64
                    " rank%s, fewer than --min-ranks %" PRId64,
                    ranks, plural(ranks), fewest);
    return RONDO_OK;
}
