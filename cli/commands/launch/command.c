/* 'rondo launch': runs a launcher until the run ends by itself, or restarts are of no more use. */
#include "cli/options/command.h"
#include "cli/commands/launch/launch.h"
#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "cli/job/stop.h"
#include "util/clock.h"
#include "util/file.h"

#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

static const double turn_seconds = 0.02;

struct supervision {
    const struct restart_settings *settings;
    struct job job;
    struct path folder;         /* for host files */
    int64_t restarts, recorded; /* the second by a job that got under way */
    int64_t checkpoint, idle;   /* the newest, and the jobs in a row that have added none */
    double since;               /* when the run last stood where a restart will resume */
    struct short_text reason;   /* for the latest restart */
    char blamed[NAME_BYTES];    /* for that */
};

/* How long the launcher may go on once the ranks have ended, or should have. */
static double linger_seconds(const struct attempt *attempt)
{
    return fmin(fmax(attempt->timeout, 3), 10);
}

/* Ranks that lose rank 0 end within their timeout, or a few seconds while MPI starts. */
static double allowed_silence(const struct attempt *attempt)
{
    if (attempt->end)
        return linger_seconds(attempt);
    const bool may_be_queued =
        attempt->by_srun && !getenv("SLURM_JOB_ID") && json_object_size(attempt->hosts) == 0;
    if (may_be_queued)
        return INFINITY;
    return linger_seconds(attempt) + fmax(attempt->timeout, attempt->checkpoint < 0 ? 10 : 0);
}

/* SIGUSR1 is the one that every launcher passes on, where others make it kill the ranks. */
static void watch(struct attempt *attempt, const char *launcher)
{
    for (bool told = false; attempt_follow(attempt, turn_seconds);) {
        if (stop_signal_name() && !told) {
            told = true;
            if (json_object_size(attempt->hosts) == 0) { /* no rank would hear of it */
                attempt_end(attempt);
                return;
            }
            kill(attempt->launcher, SIGUSR1);
        }
        if (attempt->silent_seconds > allowed_silence(attempt)) {
            rondo_log(RONDO_LOG_WARNING, "%s still runs %.0f s after %s, so it is ended", launcher,
                      attempt->silent_seconds,
                      attempt->end                       ? "the ranks have ended"
                      : json_object_size(attempt->hosts) ? "the ranks were last heard"
                                                         : "its start, with no word from a rank");
            attempt_end(attempt);
        }
    }
}

static rondo_status run_job(struct supervision *self, struct attempt *attempt)
{
    const struct path host_file = path_in(self->folder.text, "hosts");
    const struct placement placement = {NULL, hosts_ranks(&self->job), host_file.text};
    struct words words;
    rondo_status status = job_words(&self->job, placement, self->restarts > 0, &words);
    if (status == RONDO_OK && self->restarts > 0) {
        fprintf(stderr, "restart %" PRId64 " of at most %" PRId64 ": ", self->restarts,
                self->settings->most);
        write_command(stderr, &words);
        fputc('\n', stderr);
    }
    if (status == RONDO_OK)
        status = attempt_start(
            &self->job, &words,
            json_pack("{sI so sf sf}", "restarts", (json_int_t)(self->restarts - self->recorded),
                      "reason", json_from_bytes(self->reason.text), "lost",
                      clock_seconds() - self->since, "elapsed", stop_seconds_passed()),
            false, attempt);
    free(words.text);
    TRY(status);
    watch(attempt, basename(self->job.words[0]));
    end_orphans();
    return RONDO_OK;
}

/* The run's own exit status, or -1 if it was cut short by a fault. The ranks' word comes first,
 * since a launcher may report a status of its own. */
static int final_status(const struct attempt *attempt)
{
    if (attempt->end) {
        const bool fault = launch_is_fault((rondo_status)member_number(attempt->end, "status"));
        return fault ? -1 : (int)member_number(attempt->end, "exit");
    }
    if (attempt->status == EXIT_SUCCESS)
        return json_object_size(attempt->hosts) == 0 ? EXIT_SUCCESS : -1;
    const bool cannot_run = attempt->status == 126 || attempt->status == 127;
    return attempt->status == EXIT_BAD_INPUT || attempt->status == EXIT_STOPPED ||
                   (cannot_run && json_object_size(attempt->hosts) == 0)
               ? attempt->status
               : -1;
}

/* The one host that a message has in "rank N on HOST", other than as its speaker's before a colon.
 */
static struct short_text host_named(const char *message)
{
    struct short_text named = {""};
    for (const char *at = message; (at = strstr(at, "rank ")); at++) {
        char host[NAME_BYTES];
        if (sscanf(at, "rank %*[0-9] on %255[^ ,;]", host) != 1 || host[strlen(host) - 1] == ':')
            continue;
        if (named.text[0] && strcmp(named.text, host) != 0)
            return (struct short_text){""};
        named = format_short("%s", host);
    }
    return named;
}

static struct short_text host_to_blame(const struct attempt *attempt)
{
    if (!attempt->end)
        return format_short("%s", attempt->blamed);
    return member_number(attempt->end, "status") == RONDO_ERROR_DEVICE
               ? format_short("%s", member_text(attempt->end, "host"))
               : host_named(member_text(attempt->end, "message"));
}

static struct short_text describe_fault(const struct attempt *attempt, const char *launcher)
{
    if (attempt->end)
        return format_short("%s", member_text(attempt->end, "message"));
    if (attempt->status < 0)
        return format_short("%s hung", launcher);
    if (json_object_size(attempt->hosts) == 0)
        return format_short("%s ended with status %d before any rank spoke", launcher,
                            attempt->status);
    return format_short("a rank%s%s was lost, and %s ended with status %d",
                        attempt->blamed[0] ? " on " : "", attempt->blamed, launcher,
                        attempt->status);
}

static void note_progress(struct supervision *self, const struct attempt *attempt)
{
    self->idle = attempt->checkpoint > self->checkpoint ? 0 : self->idle + 1;
    if (attempt->checkpoint > self->checkpoint)
        self->checkpoint = attempt->checkpoint;
    if (attempt->checkpoint >= 0) {
        self->since = attempt->checkpoint_at;
        self->recorded = self->restarts;
    }
    self->job.timeout = attempt->timeout;
}

/* Fails, saying why, if there is to be no restart. */
static rondo_status prepare_restart(struct supervision *self, const struct attempt *failed)
{
    const struct restart_settings *settings = self->settings;
    note_progress(self, failed);
    self->reason = describe_fault(failed, basename(self->job.words[0]));
    if (self->restarts == settings->most)
        return FAIL(RONDO_ERROR_COMM, "--max-restarts %" PRId64 " allows no more", settings->most);
    if (self->idle > settings->most_idle)
        return FAIL(RONDO_ERROR_COMM,
                    "%" PRId64 " jobs in a row have failed before their first new checkpoint; mend "
                    "the fault, or lower --checkpoint-every if it only comes too often",
                    self->idle);
    rondo_log(RONDO_LOG_WARNING, "the job failed: %s", self->reason.text);
    const struct short_text blamed = host_to_blame(failed);
    const bool again = strcmp(blamed.text, self->blamed) == 0;
    snprintf(self->blamed, sizeof self->blamed, "%.255s", blamed.text);
    return hosts_review(&self->job, failed, again ? self->blamed : "", settings->fewest_ranks,
                        self->folder.text);
}

/* Leaves *exit_status negative if the job is to be restarted. */
static rondo_status run_once(struct supervision *self, struct attempt *attempt, int *exit_status)
{
    TRY(run_job(self, attempt));
    *exit_status = final_status(attempt);
    if (*exit_status >= 0)
        return RONDO_OK;
    if (!stop_signal_name() && prepare_restart(self, attempt) != RONDO_OK)
        return FAIL(RONDO_ERROR_COMM,
                    "gave up after %" PRId64 " restart%s: %s. The last failure: %s", self->restarts,
                    plural(self->restarts), rondo_error_message(), self->reason.text);
    if (stop_signal_name()) {
        print_note("stopped by %s before the job could save; --resume continues the run from its "
                   "last checkpoint",
                   stop_signal_name());
        *exit_status = EXIT_STOPPED;
    }
    return RONDO_OK;
}

static rondo_status supervise(struct supervision *self, int *exit_status)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (self->since = clock_seconds();; self->restarts++) {
        struct attempt attempt = {.log = -1};
        const rondo_status status = run_once(self, &attempt, exit_status);
        attempt_close(&attempt);
        if (status != RONDO_OK || *exit_status >= 0)
            return status;
    }
}

static rondo_status prepare(struct supervision *self, const struct settings *settings)
{
    if (is_under_mpirun())
        return REFUSE("'rondo launch' runs mpirun itself, so start it without one");
    TRY(job_read(settings->operands, settings->operand_count, &self->job));
    if (self->job.ranks > 0 && self->job.ranks < settings->restart.fewest_ranks)
        return REFUSE("--min-ranks %" PRId64 " is more than the %" PRId64
                      " that the command starts",
                      settings->restart.fewest_ranks, self->job.ranks);
    if (!self->job.in_file)
        return RONDO_OK;
    const char *temporary = getenv("TMPDIR");
    self->folder = path_in(temporary && *temporary ? temporary : P_tmpdir, "rondo-launch-XXXXXX");
    return mkdtemp(self->folder.text) ? RONDO_OK : FAIL_TO_WRITE(self->folder.text);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    return remove(path);
}

static rondo_status launch(struct session *session)
{
    struct supervision self = {.settings = &session->settings->restart};
    rondo_status status = prepare(&self, session->settings);
    if (status == RONDO_OK) {
        status = supervise(&self, &session->exit_status);
        if (self.job.in_file)
            nftw(self.folder.text, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    }
    job_close(&self.job);
    TRY(status);
    return session->settings->json ? print_json(json_pack("{si sI}", "status", session->exit_status,
                                                          "restarts", (json_int_t)self.restarts))
                                   : RONDO_OK;
}

const struct command launch_command = {
    .name = "launch",
    .bit = COMMAND_LAUNCH,
    .summary = "run a job, and restart it after a lost rank",
    .usage = "[OPTION...] -- mpirun|srun [ARGUMENT...] rondo train [OPTION...]",
    .description =
        "Runs the command. After a lost, stalled or corrupt rank it runs it again with --resume, "
        "without the hosts that have failed. It exits with the run's own status, and does not "
        "retry bad input, divergence or a full disk. A signal stops the run with a checkpoint.\n"
        "  rondo launch --min-ranks 4 -- mpirun -np 8 --hostfile hosts \\\n"
        "      rondo train --data shards/train --model resnet50 --out runs/a",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .stops_on_signal = true,
    .without_mpi = true,
    .run = launch,
};
