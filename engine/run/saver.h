/* Writing a snapshot's files on another thread, while training goes on. Rank 0 alone has one. */
#ifndef ENGINE_RUN_SAVER_H
#define ENGINE_RUN_SAVER_H

#include "engine/checkpoint/snapshot.h"
#include "engine/run/folder.h"
#include "engine/trainer/trainer.h"

#include <pthread.h>

enum { SAVE_BEST = 1 << 0, SAVE_CHECKPOINT = 1 << 1, SAVE_WEIGHTS = 1 << 2 };

/* Set the first three fields, and zero the rest. */
struct saver {
    const rondo_trainer *trainer;
    struct run_folder *folder;
    const rondo_run_options *options;

    struct snapshot snapshot; /* the thread's, while there is one */
    unsigned files;           /* SAVE_ bits */
    bool started;
    pthread_t thread;
    struct kept_error error;
    _Atomic bool failed;
    _Atomic double longest_seconds;
};

/* Waits for the save before, copies the trainer's state, and begins to write it. No step may be
 * under way. */
rondo_status saver_start(struct saver *saver, const struct run_record *record, unsigned files);

/* Both return the failure of a save, but only the first waits for the one that is under way. */
rondo_status saver_wait(struct saver *saver);
rondo_status saver_poll(struct saver *saver);

void saver_close(struct saver *saver);

#endif
