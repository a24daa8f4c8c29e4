#include "core/os/child.h"

#include "util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process that is stuck in a driver may outlive even SIGKILL. */
static const double EXIT_SECONDS = 10;

enum { POLL_MILLISECONDS = 100, UNKNOWN_STATUS = -1 };

static int spawn(const char *const *arguments, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int stream = STDOUT_FILENO; !error && stream <= STDERR_FILENO; stream++)
        error = posix_spawn_file_actions_adddup2(&actions, output, stream);
    if (!error)
        error = posix_spawn(pid, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

rondo_status child_start(const char *const *arguments, struct child *child)
{
    int ends[2];
    pid_t pid = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(RONDO_ERROR_IO, "cannot make a pipe: %s", strerror(errno));
    const int error = spawn(arguments, ends[1], &pid);
    close(ends[1]);
    *child = (struct child){.pid = error ? 0 : pid, .output = ends[0], .open = true};
    return error ? FAIL(RONDO_ERROR_IO, "cannot run %s: %s", arguments[0], strerror(error))
                 : RONDO_OK;
}

/* Gives its wait status, which cannot be had if the host program reaps children itself. */
static int reap(struct child *child)
{
    const double deadline = clock_seconds() + EXIT_SECONDS;
    int status = UNKNOWN_STATUS;
    while (waitpid(child->pid, &status, WNOHANG) == 0) {
        if (clock_seconds() > deadline)
            return UNKNOWN_STATUS;
        clock_sleep(0.005);
    }
    child->pid = 0;
    return status;
}

static rondo_status explain_end(struct child *child)
{
    const int status = reap(child);
    child->interrupted = status == UNKNOWN_STATUS;
    if (status == UNKNOWN_STATUS)
        return FAIL(RONDO_ERROR_IO, "its process ended early");
    if (!WIFSIGNALED(status))
        return FAIL(RONDO_ERROR_IO, "its process ended with status %d", WEXITSTATUS(status));
    const int number = WTERMSIG(status);
    child->interrupted = number != SIGABRT && number != SIGSEGV && number != SIGBUS &&
                         number != SIGILL && number != SIGFPE;
    return FAIL(RONDO_ERROR_IO, "its process ended with signal %d, %s", number, strsignal(number));
}

rondo_status child_read_line(struct child *child, double seconds, char *line, size_t size)
{
    const double most_a_poll = 2e-3 * POLL_MILLISECONDS;
    size_t length = 0;
    for (char next = 0; next != '\n';) {
        child->late = seconds <= 0;
        if (child->late)
            return FAIL(RONDO_ERROR_IO, "its process did not finish in time");
        const double before = clock_seconds();
        struct pollfd output = {.fd = child->output, .events = POLLIN};
        const bool ready = poll(&output, 1, POLL_MILLISECONDS) > 0;
        seconds -= fmin(clock_seconds() - before, most_a_poll);
        if (!ready)
            continue;
        const ssize_t got = read(child->output, &next, 1);
        if (got == 0)
            return explain_end(child);
        if (got > 0 && next != '\n' && length + 1 < size)
            line[length++] = next;
    }
    line[length] = '\0';
    return RONDO_OK;
}

void child_end(struct child *child)
{
    /* Asking first keeps the signal from a later process that has been given the same id. */
    if (child->pid > 0 && waitpid(child->pid, NULL, WNOHANG) == 0) {
        kill(child->pid, SIGKILL);
        reap(child);
    }
    if (child->open)
        close(child->output);
    *child = (struct child){0};
}
