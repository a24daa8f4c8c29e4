#include "cli/job/deadline.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static struct {
    bool running;
    double seconds;
    void (*expired)(void);
    pthread_t thread;
    sem_t cleared;
} deadline;

static bool is_cleared_within_a_second(void)
{
    struct timespec until = {0};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    int result = 0;
    do
        result = sem_timedwait(&deadline.cleared, &until);
    while (result != 0 && errno == EINTR);
    return result == 0;
}

/* Counting waits, not reading the clock, is what leaves a suspension out. */
static void *watch(void *unused)
{
    for (int64_t waits = 1; (double)waits <= deadline.seconds; waits++) {
        if (is_cleared_within_a_second())
            return NULL;
    }
    deadline.expired();
    return NULL;
}

void deadline_set(double seconds, void (*expired)(void))
{
    deadline.seconds = seconds;
    deadline.expired = expired;
    deadline.running = isfinite(seconds) && sem_init(&deadline.cleared, 0, 0) == 0 &&
                       pthread_create(&deadline.thread, NULL, watch, NULL) == 0;
}

void deadline_clear(void)
{
    if (!deadline.running)
        return;
    sem_post(&deadline.cleared);
    pthread_join(deadline.thread, NULL);
    sem_destroy(&deadline.cleared);
    deadline.running = false;
}
