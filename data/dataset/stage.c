/* Copying shards to each host's own disk. The ranks of a host share the work. */
#include "data/shards/index.h"

#include "core/scoped.h"
#include "util/file.h"
#include "util/numeric.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COPY_BYTES = 4 << 20 };

struct original {
    const char *path;
    int descriptor;
    struct stat status;
};

/* The copy takes the original's time, by which a later run knows that it is current. */
static rondo_status write_copy(FILE *file, const void *content)
{
    const struct original *original = content;
    SCOPED uint8_t *block = NULL;
    TRY(ALLOCATE(&block, COPY_BYTES));
    const int64_t total = original->status.st_size;
    for (int64_t at = 0; at < total && !ferror(file); at += COPY_BYTES) {
        const int64_t bytes = min64(COPY_BYTES, total - at);
        TRY(io_read(original->descriptor, original->path, block, bytes, at));
        fwrite(block, 1, (size_t)bytes, file);
    }
    if (fflush(file) == 0)
        futimens(fileno(file), (struct timespec[]){{0, UTIME_NOW}, original->status.st_mtim});
    return io_check_unchanged(original->descriptor, original->path, io_stamp_of(&original->status));
}

static rondo_status copy_unless_current(const char *path, const char *copy)
{
    struct original original = {.path = path};
    TRY(io_open(path, &original.descriptor, &original.status));
    struct stat existing;
    const bool current = stat(copy, &existing) == 0 &&
                         existing.st_size == original.status.st_size &&
                         existing.st_mtim.tv_sec == original.status.st_mtim.tv_sec &&
                         existing.st_mtim.tv_nsec == original.status.st_mtim.tv_nsec;
    const rondo_status status = current ? RONDO_OK : file_replace(copy, write_copy, &original);
    close(original.descriptor);
    return status;
}

/* Copies are named for the original's whole path, so that data sets can share a folder. */
static rondo_status stage_file(char **path, const char *folder, bool mine)
{
    char *copy = NULL, real[PATH_MAX];
    if (!realpath(*path, real))
        return FAIL_TO_READ(*path);
    TRY(format_text(&copy, "%s/%016" PRIx64 "-%.200s", folder, hash_text(0, real),
                    io_base_name(real)));
    const rondo_status status = mine ? copy_unless_current(*path, copy) : RONDO_OK;
    free(*path);
    *path = copy;
    return status;
}

static rondo_status stage_shard(struct shard *shard, const char *folder, bool mine)
{
    shard->examined_here = false;
    for (int i = 0; i < shard->variable_count; i++) {
        shard->variables[i].examined_here = false;
        TRY(stage_file(&shard->variables[i].file, folder, mine));
    }
    return shard->inputs > 0 ? RONDO_OK : stage_file(&shard->text[SHARD_PIXEL_FILE], folder, mine);
}

static bool is_self_contained(const struct shard *shard)
{
    bool contained = shard->self_contained;
    for (int i = 0; i < shard->variable_count; i++)
        contained &= shard->variables[i].self_contained;
    return contained;
}

static rondo_status stage_own_shards(struct index *index, const char *folder,
                                     const rondo_group *group)
{
    for (int64_t i = 0; i < index->count; i++) {
        if (!is_self_contained(&index->shards[i]))
            return REFUSE("%s leaves its images in other files; make shards of it with rondo pack",
                          index->shards[i].text[SHARD_PATH]);
    }
    TRY(make_folders(folder));
    const int ranks = group_local_size(group), rank = group_local_rank(group);
    for (int64_t i = 0; i < index->sample_files.count; i++) {
        TRY(names_add(&index->staged_files, "%s", index->sample_files.items[i]));
        TRY(stage_file(&index->staged_files.items[i], folder, i % ranks == rank));
    }
    for (int64_t i = 0; i < index->count && index->sample_files.count == 0; i++)
        TRY(stage_shard(&index->shards[i], folder, i % ranks == rank));
    return RONDO_OK;
}

rondo_status index_stage(struct index *index, const char *folder, rondo_group *group)
{
    rondo_status status = stage_own_shards(index, folder, group);
    if (status != RONDO_OK)
        status = rondo_fail(status, "--stage: %s", rondo_error_message());
    return rondo_group_agree(group, status);
}
