/* These are hints, which need no privilege and change no thread's share of a core. A policy that
 * the user has chosen, as with chrt, is left alone. */
#include "serve/threads.h"

#include "serve/base.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHORT_SLICE_NANOSECONDS = 500000 };

static bool has_usual_policy(void)
{
    return sched_getscheduler(0) == SCHED_OTHER;
}

rondo_status threads_start_background(pthread_t *thread, void *(*work)(void *), void *argument)
{
    const int error = pthread_create(thread, NULL, work, argument);
    if (error)
        return FAIL(RONDO_ERROR_MEMORY, "cannot start a thread: %s", strerror(error));
    if (has_usual_policy())
        pthread_setschedparam(*thread, SCHED_BATCH, &(struct sched_param){0});
    return RONDO_OK;
}

/* From Linux 6.12, a thread runs on waking only if its slice is shorter than the running one's.
 * Earlier kernels ignore the slice. glibc has no sched_setattr before 2.41. */
void threads_put_first(void)
{
    const struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes,
                    .policy = SCHED_OTHER,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = SHORT_SLICE_NANOSECONDS};
    if (has_usual_policy())
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}
