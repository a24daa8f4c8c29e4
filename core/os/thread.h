#ifndef CORE_OS_THREAD_H
#define CORE_OS_THREAD_H

#include "util/status.h"

#include <pthread.h>

/* The new thread blocks every signal, so the host program's handlers run on its own threads. */
rondo_status thread_start(pthread_t *thread, void *(*body)(void *user), void *user);

#endif
