/* Running one job. The function `job` in a Slurm script leaves the same files. */
#include "cli/commands/scale/sweep.h"
#include "cli/job/stop.h"
#include "util/clock.h"
#include "util/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a launcher to end its ranks. Open MPI takes two seconds. */
static const double grace_seconds = 10;

/* In a process group of its own, so that Ctrl-C reaches only the sweep, and a wrapper around the
 * launcher can be ended with it. Returns an errno. */
static int spawn(const char *program, char **argv, int out, int log, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawnp(child, program, &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static rondo_status start_words(const struct words *words, int out, int log, pid_t *child)
{
    char **argv = NULL;
    TRY(ALLOCATE(&argv, (int64_t)words->size + 1));
    for (size_t at = 0, count = 0; at < words->size; at += strlen(words->text + at) + 1)
        argv[count++] = words->text + at;
    const int error = spawn(words->text, argv, out, log, child);
    free(argv);
    return error == 0 ? RONDO_OK
                      : FAIL(RONDO_ERROR_UNAVAILABLE,
                             "cannot start the launcher %s: %s; put it on PATH, give its path to "
                             "--launcher, or write scripts with --slurm-scripts",
                             words->text, strerror(error));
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

/* Returns the exit status as a shell gives it, or -1 if the child is still running. */
static int await(pid_t child, double seconds, bool heeds_signals)
{
    const double deadline = clock_seconds() + seconds;
    do {
        int status = 0;
        if (waitpid(child, &status, WNOHANG) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        clock_sleep(0.02);
    } while (clock_seconds() < deadline && !(heeds_signals && stop_signal_name()));
    return -1;
}

static void end_job(pid_t child)
{
    kill(-child, SIGTERM);
    if (await(child, grace_seconds, false) >= 0)
        return;
    kill(-child, SIGKILL);
    await(child, grace_seconds, false);
}

rondo_status job_run(const struct sweep *sweep, const struct trial *trial, int64_t repeat)
{
    const struct path part = job_path(sweep, trial, repeat, "part");
    const struct path failed = job_path(sweep, trial, repeat, "failed");
    struct words words;
    pid_t child = 0;
    signal(SIGCHLD, SIG_DFL); /* a parent that ignores it would hide the job's status */
    rondo_status status = job_command(sweep, trial, &words);
    if (status == RONDO_OK)
        status = start(&words, part.text, job_path(sweep, trial, repeat, "log").text, &child);
    free(words.text);
    TRY(status);

    unlink(failed.text);
    int exit_status = await(child, sweep->settings.scale.job_timeout, true);
    if (exit_status < 0) {
        end_job(child);
        exit_status = JOB_TIMED_OUT;
    }
    if (exit_status != 0 && stop_signal_name())
        return RONDO_OK;
    if (exit_status != 0)
        return replace_with_json(failed.text, json_integer(exit_status));
    const struct path out = job_path(sweep, trial, repeat, "out");
    return rename(part.text, out.text) == 0 ? RONDO_OK : FAIL_TO_WRITE(out.text);
}
