#include "engine/run/checkpoint_files.h"

#include "core/scoped.h"
#include "engine/checkpoint/checksum.h"
#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_FORMAT "step-%08" PRId64 ".h5"

struct listing {
    char *folder;
    struct dirent **entries; /* the newest first */
    int count;
};

static struct path path_of(const struct listing *listing, int64_t step)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/" NAME_FORMAT, listing->folder, step);
    return path;
}

/* Negative for any name that rondo would not give. */
static int64_t step_of(const struct dirent *entry)
{
    const int64_t step = strtoll(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
    char name[32];
    snprintf(name, sizeof name, NAME_FORMAT, step);
    return strcmp(name, entry->d_name) == 0 ? step : -1;
}

static int is_checkpoint(const struct dirent *entry)
{
    return step_of(entry) >= 0;
}

static int newest_first(const struct dirent **a, const struct dirent **b)
{
    return (step_of(*a) < step_of(*b)) - (step_of(*a) > step_of(*b));
}

static rondo_status list(const char *run_folder, struct listing *listing)
{
    TRY(format_text(&listing->folder, "%s/checkpoints", run_folder));
    const int count = scandir(listing->folder, &listing->entries, is_checkpoint, newest_first);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return REFUSE("cannot list %s: %s", listing->folder, strerror(errno));
    listing->count = count < 0 ? 0 : count;
    return RONDO_OK;
}

static void free_listing(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    free(listing->folder);
}

rondo_status checkpoints_find(const char *run_folder, bool warn, char **found)
{
    *found = NULL;
    SCOPED_BY(free_listing) struct listing listing = {0};
    TRY(list(run_folder, &listing));
    for (int i = 0; i < listing.count; i++) {
        const struct path path = path_of(&listing, step_of(listing.entries[i]));
        const char *damage = NULL;
        if (checksum_verify(path.text, &damage) != RONDO_OK)
            return REFUSE("%s; remove it to resume from the one before", rondo_error_message());
        if (!damage)
            return format_text(found, "%s", path.text);
        if (warn)
            rondo_log(RONDO_LOG_WARNING, "skipping the damaged checkpoint %s, which %s", path.text,
                      damage);
    }
    return RONDO_OK;
}

rondo_status checkpoints_newest(const char *run_folder, int64_t *step)
{
    SCOPED_BY(free_listing) struct listing listing = {0};
    TRY(list(run_folder, &listing));
    *step = listing.count > 0 ? step_of(listing.entries[0]) : -1;
    return RONDO_OK;
}

rondo_status checkpoints_set_aside(const char *run_folder, int64_t step)
{
    SCOPED_BY(free_listing) struct listing listing = {0};
    TRY(list(run_folder, &listing));
    for (int i = 0; i < listing.count && step_of(listing.entries[i]) > step; i++)
        TRY(file_set_aside(path_of(&listing, step_of(listing.entries[i])).text, "damaged"));
    return RONDO_OK;
}

/* So that no crash keeps a later removal but loses an earlier rename. Not every file system can. */
static void sync_folder(const char *path)
{
    const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

static rondo_status add(const char *run_folder, const rondo_model *model,
                        const struct snapshot *snapshot, int64_t keep)
{
    SCOPED_BY(free_listing) struct listing older = {0};
    TRY(list(run_folder, &older));
    TRY(make_folders(older.folder));
    TRY(checkpoint_write(path_of(&older, snapshot->record.step).text, &model->parameters,
                         &model->info, snapshot));
    sync_folder(older.folder);
    for (int64_t i = keep - 1; i < older.count; i++)
        unlink(path_of(&older, step_of(older.entries[i])).text);
    return RONDO_OK;
}

rondo_status checkpoints_add(const char *run_folder, const rondo_model *model,
                             const struct snapshot *snapshot, int64_t keep)
{
    const rondo_status status = add(run_folder, model, snapshot, keep);
    return status == RONDO_ERROR_INPUT ? RONDO_ERROR_IO : status;
}
