#include "cli/job/launcher.h"

#include "cli/job/stop.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void add_word(FILE *words, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(words, format, arguments);
    va_end(arguments);
    fputc('\0', words);
}

void write_quoted(FILE *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    }
    fputc('\'', out);
}

void write_command(FILE *out, const struct words *words)
{
    for (const char *word = words->text; word < words->text + words->size;
         word += strlen(word) + 1) {
        if (word > words->text)
            fputc(' ', out);
        write_quoted(out, word);
    }
}

bool program_is_srun(const char *program)
{
    return strcmp(basename(program), "srun") == 0;
}

bool is_under_mpirun(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALNRANKS"); /* the latter is MPICH's */
}

/* In the child. If that fails, it writes errno to `errors`. */
static void execute(const char *program, char **argv, int out, int log, int errors)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execvp(program, argv);
    const int error = errno;
    _exit(write(errors, &error, sizeof error) > 0 ? 127 : 126);
}

/* Returns an errno. posix_spawn has no way to ask for a signal at the parent's death. */
static int spawn(const char *program, char **argv, int out, int log, pid_t *child)
{
    int errors[2];
    if (pipe2(errors, O_CLOEXEC) != 0)
        return errno;
    signal(SIGCHLD, SIG_DFL); /* a parent that ignores it would hide the job's status */
    *child = fork();
    if (*child == 0)
        execute(program, argv, out, log, errors[1]);
    int error = *child < 0 ? errno : 0;
    close(errors[1]);
    if (*child > 0 && read(errors[0], &error, sizeof error) > 0)
        waitpid(*child, NULL, 0);
    close(errors[0]);
    return error;
}

rondo_status launcher_start(const struct words *words, int out, int log, pid_t *child)
{
    char **argv = NULL;
    TRY(ALLOCATE(&argv, (int64_t)words->size + 1));
    for (size_t at = 0, count = 0; at < words->size; at += strlen(words->text + at) + 1)
        argv[count++] = words->text + at;
    const int error = spawn(words->text, argv, out, log, child);
    free(argv);
    return error == 0 ? RONDO_OK
                      : FAIL(RONDO_ERROR_UNAVAILABLE, "cannot start the launcher %s: %s",
                             words->text, strerror(error));
}

int launcher_await(pid_t child, double seconds, bool heeds_signals)
{
    for (const double deadline = clock_seconds() + seconds;; clock_sleep(0.02)) {
        int status = 0;
        if (waitpid(child, &status, WNOHANG) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (clock_seconds() >= deadline || (heeds_signals && stop_signal_name()))
            return -1;
    }
}

void launcher_end(pid_t child, double grace_seconds)
{
    kill(-child, SIGTERM);
    if (launcher_await(child, grace_seconds, false) >= 0)
        return;
    kill(-child, SIGKILL);
    launcher_await(child, grace_seconds, false);
}
