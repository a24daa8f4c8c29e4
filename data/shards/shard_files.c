/* From what the user typed to the files that hold the data. */
#include "data/shards/shard.h"

#include "core/scoped.h"
#include "data/hdf5/name_hints.h"
#include "data/sniff.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One slash in front, none doubled and none behind, as a catalog spells paths. */
static rondo_status tidy_inside(const char *inside, char **tidy)
{
    TRY(format_text(tidy, "/%s", inside));
    char *out = *tidy + 1;
    for (const char *in = out; *in; in++) {
        if (*in != '/' || (out[-1] != '/' && in[strspn(in, "/")]))
            *out++ = *in;
    }
    *out = '\0';
    return RONDO_OK;
}

rondo_status location_parse(const char *text, struct location *location)
{
    *location = (struct location){0};
    TRY(format_text(&location->file, "%s", text));
    /* A file's own name may hold colons, so the longest name that exists wins. */
    const char *inside = "";
    while (access(location->file, F_OK) != 0) {
        char *colon = strrchr(location->file, ':');
        if (!colon) {
            const char *mark = strstr(text, ":/");
            return REFUSE("cannot read %.*s: %s",
                          (int)(mark ? (size_t)(mark - text) : strlen(text)), text,
                          strerror(errno));
        }
        *colon = '\0';
        inside = text + (colon - location->file) + 1;
    }
    for (char *last = location->file + strlen(location->file) - 1;
         last > location->file && *last == '/'; last--)
        *last = '\0';
    return tidy_inside(inside, &location->inside);
}

void location_free(struct location *location)
{
    free(location->file);
    free(location->inside);
}

bool shard_has_hdf5_name(const char *name)
{
    return io_has_extension(name, ".h5 .hdf5 .hdf .he5");
}

struct shard_name shard_name(int64_t index, int64_t count)
{
    struct shard_name name;
    const int digits = count <= 100000 ? 5 : 10; /* so that name order is their order */
    snprintf(name.text, sizeof name.text, "shard-%0*" PRId64 "-of-%0*" PRId64 ".h5", digits, index,
             digits, count);
    return name;
}

bool shard_name_parse(const char *name, int64_t *index, int64_t *count)
{
    const char *of = strstr(name, "-of-");
    if (strncmp(name, "shard-", strlen("shard-")) != 0 || !of)
        return false;
    *index = strtoll(name + strlen("shard-"), NULL, 10);
    *count = strtoll(of + strlen("-of-"), NULL, 10);
    return *index >= 0 && *index < *count && strcmp(name, shard_name(*index, *count).text) == 0;
}

static rondo_status check_pack_is_whole(const char *folder, const struct names *files)
{
    int64_t expected = 0, total = 0, index = 0, count = 0;
    for (int64_t i = 0; i < files->count; i++) {
        if (!shard_name_parse(files->items[i], &index, &count))
            continue;
        if (total && count != total)
            return REFUSE("%s holds shards of two packs, such as %s and %s; remove one pack",
                          folder, shard_name(0, total).text, files->items[i]);
        total = count;
        expected += index == expected;
    }
    if (expected < total)
        return REFUSE(
            "%s/%s is missing; copy or pack the data again, or rename the other shards to "
            "use them alone",
            folder, shard_name(expected, total).text);
    return RONDO_OK;
}

/* Files named as HDF5 are shards, whatever they hold. Others count only where there are none of
 * those, since beside them they are more likely backups or unfinished copies. */
static rondo_status consider_file(const char *path, bool any_named, struct names *paths)
{
    struct sniffed found;
    if (shard_has_hdf5_name(path) || (!any_named && io_has_extension(path, ".nc .nc4")))
        return names_add(paths, "%s", path);
    if (io_has_extension(path, ".jpg .jpeg .png .tif .tiff .webp .bmp") ||
        sniff_file(path, &found) != RONDO_OK)
        return RONDO_OK;
    if ((found.kind == FILE_HDF5 || found.kind == FILE_NPZ) && !any_named)
        return names_add(paths, "%s", path);
    if (found.kind == FILE_HDF5 || strcasestr(io_base_name(path), ".h5."))
        rondo_log(RONDO_LOG_WARNING, "left out %s, whose name does not end in .h5 or .hdf5", path);
    return RONDO_OK;
}

static rondo_status choose_files(const char *folder, const struct names *files, struct names *paths)
{
    TRY(check_pack_is_whole(folder, files));
    bool any_named = false;
    for (int64_t i = 0; i < files->count; i++)
        any_named |= shard_has_hdf5_name(files->items[i]);
    for (int64_t i = 0; i < files->count; i++) {
        SCOPED char *path = NULL;
        TRY(format_text(&path, "%s/%s", folder, files->items[i]));
        TRY(consider_file(path, any_named, paths));
    }
    return RONDO_OK;
}

static void warn_of_mixed_splits(const struct names *paths)
{
    const char *training = NULL, *other = NULL;
    for (int64_t i = 0; i < paths->count; i++) {
        const enum split split = path_split(io_base_name(paths->items[i]));
        if (split != SPLIT_NONE)
            *(split == SPLIT_TRAIN ? &training : &other) = paths->items[i];
    }
    if (training && other)
        rondo_log(RONDO_LOG_WARNING,
                  "%s and %s are read as one data set; to keep them apart, name one file", training,
                  other);
}

rondo_status shards_list(const char *folder, struct names *paths)
{
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    TRY(io_list(folder, &files, &folders));
    TRY(choose_files(folder, &files, paths));
    if (paths->count == 0 && folders.count > 0)
        return REFUSE("%s holds no HDF5 files, only folders such as %s; name the folder of the "
                      "shards, or make shards of class folders with: rondo pack %s --out DIR",
                      folder, folders.items[0], folder);
    warn_of_mixed_splits(paths);
    return paths->count ? RONDO_OK
                        : REFUSE("%s holds no HDF5 files; rondo pack makes them", folder);
}
