/* Narrowing a file's arrays down by tests, and the tests that all searches share. */
#ifndef DATA_HDF5_NARROW_H
#define DATA_HDF5_NARROW_H

#include "core/scoped.h"
#include "data/hdf5/discover.h"
#include "data/hdf5/name_hints.h"

#include <string.h>

typedef bool (*array_test)(const struct search *search, const struct array *array);

static inline void free_selection(struct selection *selection)
{
    free(selection->items);
}

static inline void require(const struct search *search, struct selection *selection,
                           array_test test)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < selection->count; i++) {
        if (test(search, selection->items[i]))
            selection->items[kept++] = selection->items[i];
    }
    selection->count = kept;
}

/* Like require, but keeps all if none passes. */
static inline void prefer(const struct search *search, struct selection *selection, array_test test)
{
    const int64_t count = selection->count;
    if (count > 1)
        require(search, selection, test);
    if (selection->count == 0)
        selection->count = count;
}

static inline const struct array *find_any(const struct search *search,
                                           const struct catalog *catalog, array_test test)
{
    for (int64_t i = 0; i < catalog->count; i++) {
        if (test(search, &catalog->arrays[i]))
            return &catalog->arrays[i];
    }
    return NULL;
}

static inline bool is_the_images(const struct search *search, const struct array *array)
{
    return strcmp(search->images_in->file, search->labels_in->file) == 0 &&
           strcmp(array->path, search->images->path) == 0;
}

/* Not the images themselves, and not named for another split than they are. */
static inline bool may_go_with_images(const struct search *search, const struct array *array)
{
    const enum split theirs = path_split(search->images->path), own = path_split(array->path);
    return !is_the_images(search, array) &&
           (search->labels_in->count == 1 || !theirs || !own || theirs == own);
}

static inline bool has_wanted_split(const struct search *search, const struct array *array)
{
    const rondo_data_role role = search->options->role;
    return role != RONDO_DATA_ANY &&
           path_split(array->path) ==
               (role == RONDO_DATA_TRAINING ? SPLIT_TRAIN : SPLIT_VALIDATION);
}

static inline bool can_validate(const struct search *search, const struct array *array)
{
    return search->options->role == RONDO_DATA_VALIDATION && path_split(array->path) == SPLIT_TEST;
}

static inline bool has_shard_name(const struct search *search, const struct array *array)
{
    return strcmp(array->path, "/images") == 0;
}

static inline rondo_status fail_for_absence(const struct catalog *catalog, const char *what,
                                            const char *remedy)
{
    if (catalog->broken)
        return REFUSE("%s", catalog->broken);
    SCOPED_BY(free_selection) struct selection all = {0};
    TRY(select_all(catalog, &all));
    return REFUSE("%s has no %s: it holds %s; %s", catalog->file, what, selection_text(all).text,
                  remedy);
}

static inline bool is_shard_targets(const struct search *search, const struct array *array)
{
    return (path_ends_in(array->path, "labels") || path_ends_in(array->path, "targets")) &&
           paths_share_group(array->path, search->images->path);
}

#endif
