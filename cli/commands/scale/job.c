/* Running one job. The function `job` in a Slurm script leaves the same files. */
#include "cli/commands/scale/sweep.h"
#include "cli/job/stop.h"

#include <stdlib.h>
#include <unistd.h>

/* For a launcher to end its ranks. Open MPI takes two seconds. */
static const double grace_seconds = 10;

static rondo_status start_words(const struct words *words, int out, int log, pid_t *child)
{
    const rondo_status status = launcher_start(words, out, log, child);
    return status == RONDO_OK ? status
                              : FAIL(status,
                                     "%s; put it on PATH, give its path to --launcher, or write "
                                     "scripts with --slurm-scripts",
                                     rondo_error_message());
}

/* A new file, since a job that outlived an earlier sweep may still be writing the old one. */
static rondo_status create(const char *path, FILE **file)
{
    unlink(path);
    *file = fopen(path, "we");
    return *file ? RONDO_OK : FAIL_TO_WRITE(path);
}

static rondo_status start(const struct words *words, const char *out_path, const char *log_path,
                          pid_t *child)
{
    FILE *out = NULL, *log = NULL;
    TRY(create(out_path, &out));
    fputs("$ ", out);
    write_command(out, words);
    fputs("\n", out);
    rondo_status status = fflush(out) == 0 ? create(log_path, &log) : FAIL_TO_WRITE(out_path);
    if (status == RONDO_OK)
        status = start_words(words, fileno(out), fileno(log), child);
    if (log)
        fclose(log);
    fclose(out);
    return status;
}

rondo_status job_run(const struct sweep *sweep, const struct trial *trial, int64_t repeat)
{
    const struct path part = job_path(sweep, trial, repeat, "part");
    const struct path failed = job_path(sweep, trial, repeat, "failed");
    struct words words;
    pid_t child = 0;
    rondo_status status = job_command(sweep, trial, &words);
    if (status == RONDO_OK)
        status = start(&words, part.text, job_path(sweep, trial, repeat, "log").text, &child);
    free(words.text);
    TRY(status);

    unlink(failed.text);
    int exit_status = launcher_await(child, sweep->settings.scale.job_timeout, true);
    if (exit_status < 0) {
        launcher_end(child, grace_seconds);
        exit_status = JOB_TIMED_OUT;
    }
    if (exit_status != 0 && stop_signal_name())
        return RONDO_OK;
    if (exit_status != 0)
        return replace_with_json(failed.text, json_integer(exit_status));
    const struct path out = job_path(sweep, trial, repeat, "out");
    return rename(part.text, out.text) == 0 ? RONDO_OK : FAIL_TO_WRITE(out.text);
}
