#include "engine/run/saver.h"

#include "core/os/thread.h"
#include "engine/model/weights.h"
#include "engine/run/checkpoint_files.h"
#include "util/clock.h"

#include <math.h>
#include <string.h>

static rondo_status write_weights(const struct saver *saver, const char *path)
{
    const struct snapshot *snapshot = &saver->snapshot;
    return weights_write(saver->trainer->model, snapshot->arrays[0].values, snapshot->updates,
                         path);
}

/* Spoils the snapshot's values, so it comes last. */
static rondo_status write_average(const struct saver *saver)
{
    const struct state_array *arrays = saver->snapshot.arrays;
    for (int i = 1; i < saver->snapshot.array_count; i++) {
        if (strcmp(arrays[i].name, "ema") == 0) {
            memcpy(arrays[0].values, arrays[i].values, (size_t)arrays[i].floats * sizeof(float));
            return write_weights(saver, saver->folder->average_path);
        }
    }
    return RONDO_OK;
}

/* A checkpoint vouches for the records and the best weights before it, so those go first. */
static rondo_status write_files(const struct saver *saver)
{
    const struct run_folder *folder = saver->folder;
    TRY(lease_check(&folder->lease));
    if (saver->files & SAVE_BEST)
        TRY(write_weights(saver, folder->best_path));
    if (saver->files & SAVE_CHECKPOINT) {
        TRY(run_folder_sync_records(folder));
        TRY(checkpoints_add(folder->path, saver->trainer->model, &saver->snapshot,
                            saver->options->keep_checkpoints));
        if (saver->options->saved)
            saver->options->saved(saver->snapshot.record.step, saver->options->user);
    }
    if (!(saver->files & SAVE_WEIGHTS))
        return RONDO_OK;
    TRY(write_weights(saver, folder->weights_path));
    TRY(write_average(saver));
    return run_folder_set_state(folder, "running", saver->snapshot.record.step, NULL);
}

static void *save(void *user)
{
    struct saver *saver = user;
    const double start = clock_seconds();
    error_keep(&saver->error, write_files(saver));
    saver->longest_seconds = fmax(saver->longest_seconds, clock_seconds() - start);
    saver->failed = saver->error.status != RONDO_OK;
    return NULL;
}

rondo_status saver_start(struct saver *saver, const struct run_record *record, unsigned files)
{
    TRY(saver_wait(saver));
    TRY(snapshot_take(&saver->snapshot, &saver->trainer->step.updater));
    saver->snapshot.record = *record;
    saver->files = files;
    TRY(thread_start(&saver->thread, save, saver));
    saver->started = true;
    return RONDO_OK;
}

static void join(struct saver *saver)
{
    if (saver->started)
        pthread_join(saver->thread, NULL);
    saver->started = false;
}

rondo_status saver_wait(struct saver *saver)
{
    join(saver);
    return error_restore(&saver->error);
}

rondo_status saver_poll(struct saver *saver)
{
    return saver->failed ? saver_wait(saver) : RONDO_OK;
}

void saver_close(struct saver *saver)
{
    join(saver);
    snapshot_free(&saver->snapshot);
}
