#include "core/os/thread.h"

#include <signal.h>
#include <string.h>

rondo_status thread_start(pthread_t *thread, void *(*body)(void *user), void *user)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* a fault that is blocked kills, whatever handles it */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, body, user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? FAIL(RONDO_ERROR_MEMORY, "cannot start a thread: %s", strerror(error))
                 : RONDO_OK;
}
