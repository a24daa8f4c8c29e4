/* Preloaded into a rank, this strikes it at a chosen point of its run. STRIKE is "PLACE N WORD...":
 * the Nth time that the rank comes to the place, counted once the path in STRIKE_AFTER exists, it
 * is killed. The place "any" counts them all. The words are:
 *
 *     late    up to 10 ms later, wherever the rank is by then
 *     stop    only freeze it; with "wake", for a few seconds
 *     once    spare a resumed job
 *     apart   hide the rank's process from the others, as a container would */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define INTERPOSE __attribute__((visibility("default")))

enum { WAKE_SECONDS = 4 };

static void kill_after(long microseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000 * microseconds},
                      NULL))
        abort();
}

static void come_to(const char *place)
{
    static atomic_long times;
    static atomic_bool has_seen_it_missing;
    const char *plan = getenv("STRIKE"), *after = getenv("STRIKE_AFTER");
    if (!plan || !after || access(after, F_OK) != 0) {
        has_seen_it_missing = true;
        return;
    }
    if (strncmp(plan, place, strlen(place)) != 0 && strncmp(plan, "any", strlen("any")) != 0)
        return;
    if (strstr(plan, "once") && !has_seen_it_missing)
        return;
    if (++times != strtol(plan + strcspn(plan, " "), NULL, 10))
        return;
    fprintf(stderr, "struck in %s\n", place);
    if (strstr(plan, "late")) {
        kill_after(1 + times * 7919 % 10000);
        return;
    }
    if (strstr(plan, "wake") && fork() == 0) {
        sleep(WAKE_SECONDS);
        _exit(kill(getppid(), SIGCONT));
    }
    raise(strstr(plan, "stop") ? SIGSTOP : SIGKILL);
}

INTERPOSE int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                        MPI_Comm comm, MPI_Request *request)
{
    come_to("step");
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

/* In a classifier's run, only an evaluation sums this many. */
INTERPOSE int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    come_to(op == MPI_SUM && count > 16 ? "evaluation" : "agreement");
    return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

INTERPOSE int MPI_Ibcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
                         MPI_Request *request)
{
    come_to("broadcast");
    return PMPI_Ibcast(buffer, count, datatype, root, comm, request);
}

INTERPOSE int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    come_to("recovery");
    return PMPI_Comm_dup(comm, newcomm);
}

/* Before the file has its name. */
INTERPOSE int rename(const char *old, const char *new)
{
    come_to(strstr(new, "best") ? "best" : strstr(new, "step-") ? "checkpoint" : "file");
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

INTERPOSE int stat(const char *file, struct stat *buf)
{
    const char *plan = getenv("STRIKE");
    const bool hides = plan && strstr(plan, "apart") && strcmp(file, "/proc/self/ns/pid") == 0;
    return fstatat(AT_FDCWD, hides ? "/" : file, buf, 0);
}
