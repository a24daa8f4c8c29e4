#include "cli/commands/launch/launch.h"
#include "cli/job/launch.h"
#include "cli/job/supervisor.h"
#include "util/clock.h"
#include "util/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a launcher to end its ranks. Open MPI takes two seconds. */
static const double grace_seconds = 3;

rondo_status attempt_start(const struct job *job, const struct words *words, json_t *orders,
                           bool quiet, struct attempt *attempt)
{
    *attempt = (struct attempt){.log = -1,
                                .quiet = quiet,
                                .by_srun = job->by_srun,
                                .hosts = json_object(),
                                .timeout = job->timeout,
                                .checkpoint = -1};
    char *text = json_dumps(orders, JSON_COMPACT);
    const bool told = text && setenv(SUPERVISOR_VARIABLE, text, 1) == 0;
    free(text);
    json_decref(orders);
    if (!told || !attempt->hosts)
        return OUT_OF_MEMORY();
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_TO_WRITE("to a pipe");
    attempt->log = ends[0];
    const rondo_status status =
        launcher_start(words, quiet ? ends[1] : STDOUT_FILENO, ends[1], &attempt->launcher);
    close(ends[1]);
    if (status == RONDO_OK)
        return RONDO_OK;
    attempt->launcher = 0;
    return FAIL(status, "%s; put it on PATH, or give its path", rondo_error_message());
}

static void note_rank(struct attempt *attempt, const json_t *record)
{
    const char *node = member_text(record, "node"), *own_name = member_text(record, "host");
    const char *name = attempt->by_srun && *node ? node : own_name;
    const json_t *before = json_object_get(json_object_get(attempt->hosts, name), "ranks");
    json_object_set_new(
        attempt->hosts, name,
        json_pack("{sI ss}", "ranks", json_integer_value(before) + 1, "host", own_name));
}

static void note_life(struct attempt *attempt, const json_t *record)
{
    const int64_t checkpoint = json_integer_value(json_object_get(record, "checkpoint"));
    if (checkpoint > attempt->checkpoint) {
        attempt->checkpoint = checkpoint;
        attempt->checkpoint_at = clock_seconds();
    }
    if (member_number(record, "timeout") > 0)
        attempt->timeout = member_number(record, "timeout");
}

static bool is_fault(const json_t *end)
{
    return launch_is_fault((rondo_status)json_integer_value(json_object_get(end, "status")));
}

/* A rank that meets bad input makes the others lose it, which is not the cause. */
static void note_end(struct attempt *attempt, json_t *record)
{
    if (attempt->end && is_fault(record))
        return;
    json_decref(attempt->end);
    attempt->end = json_incref(record);
}

static void take_record(struct attempt *attempt, const char *text)
{
    json_auto_t *record = json_loads(text, 0, NULL);
    if (member_is(record, "event", "rank"))
        note_rank(attempt, record);
    else if (member_is(record, "event", "alive"))
        note_life(attempt, record);
    else if (member_is(record, "event", "end"))
        note_end(attempt, record);
    if (!attempt->end || member_is(record, "event", "end")) /* rank 0 may outlive the job */
        attempt->silent_seconds = 0;
}

/* How Open MPI, Hydra and srun tell of a rank that died. */
static void look_for_blame(struct attempt *attempt, const char *line)
{
    static const char *const forms[][2] = {
        {" on node ", "%255s%n"}, {"RUNNING AT ", "%255s%n"}, {"error: ", "%255[^:]: task%n"}};
    /* That is mpirun itself, which has lost the daemon on the next line. */
    if (strstr(line, "HNP daemon"))
        return;
    for (int i = 0; i < 3 && !attempt->blamed[0]; i++) {
        const char *at = strstr(line, forms[i][0]);
        int used = 0;
        if (at &&
            (sscanf(at + strlen(forms[i][0]), forms[i][1], attempt->blamed, &used) < 1 || !used))
            attempt->blamed[0] = '\0';
    }
}

static void show_until(struct attempt *attempt, size_t end)
{
    if (!attempt->quiet && end > attempt->shown)
        fwrite(attempt->line + attempt->shown, 1, end - attempt->shown, stderr);
    attempt->shown = end;
}

/* What stands before a record is the launcher's label for the line, or else a progress bar. */
static void take_line(struct attempt *attempt)
{
    char *line = attempt->line;
    line[attempt->length] = '\0';
    const char *record = memchr(line, RECORD_SEPARATOR, attempt->length);
    if (record) {
        if (memchr(line, '\r', (size_t)(record - line)))
            show_until(attempt, (size_t)(record - line));
        take_record(attempt, record + 1);
    } else {
        show_until(attempt, attempt->length);
        look_for_blame(attempt, line);
    }
    attempt->length = attempt->shown = 0;
}

/* Returns whether anything came. A progress bar has no line's end, and is shown at once. */
static bool read_log(struct attempt *attempt, double seconds)
{
    struct pollfd log = {.fd = attempt->log, .events = POLLIN};
    if (poll(&log, 1, (int)(1e3 * seconds)) <= 0)
        return false;
    char piece[1 << 16];
    const ssize_t size = read(attempt->log, piece, sizeof piece);
    if (size == 0) {
        close(attempt->log);
        attempt->log = -1;
    }
    for (ssize_t i = 0; i < size; i++) {
        if (piece[i] == '\r' && !memchr(attempt->line, RECORD_SEPARATOR, attempt->length))
            take_line(attempt);
        attempt->line[attempt->length++] = piece[i];
        if (piece[i] == '\n' || attempt->length == sizeof attempt->line - 1)
            take_line(attempt);
    }
    if (attempt->line[0] == '\r' && !memchr(attempt->line, RECORD_SEPARATOR, attempt->length))
        show_until(attempt, attempt->length);
    return size > 0;
}

/* Bounded, since a rank that is left may keep writing. */
static void read_rest(struct attempt *attempt)
{
    for (int i = 0; i < 64 && read_log(attempt, 0); i++)
        continue;
    take_line(attempt);
}

bool attempt_follow(struct attempt *attempt, double seconds)
{
    if (attempt->launcher == 0)
        return false;
    const double before = clock_seconds();
    read_log(attempt, seconds);
    /* Time for which this process was suspended does not count. */
    attempt->silent_seconds += fmin(clock_seconds() - before, 2 * seconds);
    attempt->status = launcher_await(attempt->launcher, 0, false);
    if (attempt->status < 0)
        return true;
    attempt->launcher = 0;
    read_rest(attempt);
    return false;
}

void attempt_end(struct attempt *attempt)
{
    if (attempt->launcher == 0)
        return;
    launcher_end(attempt->launcher, grace_seconds);
    attempt->launcher = 0;
    attempt->status = -1;
    read_rest(attempt);
}

void attempt_close(struct attempt *attempt)
{
    attempt_end(attempt);
    if (attempt->log >= 0)
        close(attempt->log);
    json_decref(attempt->hosts);
    json_decref(attempt->end);
}

/* Only its parent can reap a child, so the id cannot pass to another process meanwhile. */
static bool kill_children(void)
{
    bool found = false;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && waitpid(pid, NULL, WNOHANG) >= 0) {
            found = true;
            if (waitpid(pid, NULL, WNOHANG) == 0)
                kill(pid, SIGKILL);
        }
    }
    if (processes)
        closedir(processes);
    return found;
}

/* A frozen rank outlives its launcher, and would keep its GPU and the run's lease. As a subreaper,
 * this process inherits it. One that is stuck in a driver may outlive even SIGKILL. */
void end_orphans(void)
{
    for (const double end = clock_seconds() + grace_seconds;
         kill_children() && clock_seconds() < end;)
        clock_sleep(0.005);
}
