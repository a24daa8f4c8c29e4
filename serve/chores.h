/* Threads for what would hold up the main one: reading numbers, decoding photos, and writing long
 * replies. Only the main thread calls these functions. */
#ifndef SERVE_CHORES_H
#define SERVE_CHORES_H

#include "serve/schedule/scheduler.h"

struct chore {
    TAILQ_ENTRY(chore) link;
    enum priority priority;
    void (*work)(void *subject); /* on any thread */
    void (*then)(void *subject); /* afterwards, on the main one */
    void *subject;
};

struct chores;

/* They add to the eventfd `wake` whenever one is done. Close them also after a failure. */
rondo_status chores_open(int wake, struct chores **result);

/* Only when none is left. Takes NULL. */
void chores_close(struct chores *chores);

void chores_add(struct chores *chores, struct chore *chore);

/* Calls `then` of those that are done. */
void chores_collect(struct chores *chores);

#endif
