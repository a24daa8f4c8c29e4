/* A folder with one folder of photos for each class. Rank 0 lists it, and tells the others. */
#include "data/pack/listing.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "data/dataset/state.h"
#include "data/hdf5/name_hints.h"
#include "data/unicode.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct folder_source {
    struct source base;
    char *root;
    const char *out;     /* no class, even if it lies among them */
    struct names photos; /* paths from the root, each beginning with its class */
    int64_t strays;
    char first_stray[PATH_MAX];
};

static int compare_class(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

static rondo_status read_photo(const struct source *source, int64_t sample,
                               struct photo_file *photo)
{
    const struct folder_source *folder = (const struct folder_source *)source;
    const struct names *classes = &source->class_names;
    const char *path = folder->photos.items[sample];
    char own[NAME_MAX + 1], *composed = NULL;
    snprintf(own, sizeof own, "%.*s", (int)strcspn(path, "/"), path);
    TRY(unicode_compose(own, &composed));
    char *const *class = bsearch(composed, classes->items, (size_t)classes->count,
                                 sizeof *classes->items, compare_class);
    free(composed);
    photo->label = (int32_t)(class - classes->items);
    return photo_file_read(folder->root, path, photo);
}

static rondo_status find_name(struct source *source, int64_t sample, const char **name)
{
    *name = ((struct folder_source *)source)->photos.items[sample];
    return RONDO_OK;
}

/* In one Unicode form, so that the classes have the same names and order from any system. */
static rondo_status add_class(struct names *classes, const char *name)
{
    SCOPED char *composed = NULL;
    TRY(unicode_compose(name, &composed));
    return names_add(classes, "%s", composed);
}

static void close_folder(struct source *source)
{
    struct folder_source *folder = (struct folder_source *)source;
    names_free(&folder->photos);
    free(folder->root);
}

static rondo_status join(char path[PATH_MAX], const char *folder, const char *name)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return REFUSE("a path under %.200s is too long", folder);
    return RONDO_OK;
}

static rondo_status add_file(struct folder_source *folder, const char *path, int depth)
{
    if (depth > 0 && path_is_photo(path))
        return names_add(&folder->photos, "%s", path + strlen(folder->root) + 1);
    if (folder->strays++ == 0)
        snprintf(folder->first_stray, sizeof folder->first_stray, "%s", path);
    return RONDO_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static rondo_status walk(struct folder_source *folder, const char *parent, int depth)
{
    if (depth > MAX_NESTING)
        return REFUSE("%s is nested over %d deep; remove the link that loops", parent, MAX_NESTING);
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    TRY(io_list(parent, &files, &folders));
    if (depth == 1 && folders.count > 1 && path_is_only_split(parent))
        return REFUSE(
            "%s holds splits, not classes; pack each by itself, as in: rondo pack %s --out DIR",
            folder->root, parent);
    char path[PATH_MAX];
    for (int64_t i = 0; i < files.count; i++) {
        TRY(join(path, parent, files.items[i]));
        TRY(add_file(folder, path, depth));
    }
    for (int64_t i = 0; i < folders.count; i++) {
        const char *name = folders.items[i];
        TRY(join(path, parent, name));
        if (folder_is_litter(name) || io_same_file(path, folder->out))
            continue;
        if (depth == 0) {
            TRY(class_name_check(name, parent));
            TRY(add_class(&folder->base.class_names, name));
        }
        TRY(walk(folder, path, depth + 1));
    }
    return RONDO_OK;
}

static rondo_status add_classes(struct names *classes, const char *path)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = path;
    rondo_dataset *dataset = NULL;
    TRY(dataset_open_in_order(&options, NULL, &dataset));
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    rondo_status status = RONDO_OK;
    if (!info->class_names)
        status = REFUSE("--classes-from: %s names no classes", path);
    for (int64_t k = 0; k < info->classes && status == RONDO_OK; k++)
        status = add_class(classes, info->class_names[k]);
    rondo_dataset_close(dataset);
    names_sort_unique(classes);
    return status;
}

/* Downloads often keep their labels in a table, beside images/, or beside train/ and test/. */
static void warn_if_no_classes(const struct folder_source *folder)
{
    const char *first = folder->photos.items[0],
               *last = folder->photos.items[folder->photos.count - 1];
    const int length = (int)strcspn(first, "/");
    const struct names *classes = &folder->base.class_names;
    int64_t splits = 0;
    bool images = false;
    for (int64_t k = 0; k < classes->count; k++) {
        splits += path_is_only_split(classes->items[k]);
        images |= strcasecmp(classes->items[k], "images") == 0;
    }
    if (strncmp(first, last, (size_t)length + 1) == 0)
        rondo_log(RONDO_LOG_WARNING,
                  "all the photos of %s are in one class, \"%.*s\", so they serve only for "
                  "prediction; labels come "
                  "from the names of the folders in it, unless you give --labels FILE.csv or "
                  "--masks FOLDER",
                  folder->root, length, first);
    else if (splits > 1 || images)
        rondo_log(RONDO_LOG_WARNING,
                  "the folders in %s become its classes, but are named %s; labels come from those "
                  "names, unless you give --labels FILE.csv or --masks FOLDER",
                  folder->root, images ? "for their content, as \"images\" is" : "for splits");
}

static rondo_status list_photos(struct folder_source *folder, const rondo_pack_options *options)
{
    TRY(walk(folder, folder->root, 0));
    names_sort_unique(&folder->base.class_names);
    if (folder->photos.count == 0)
        return REFUSE("%s holds nothing to pack: it needs a folder of image files for each "
                      "class, or HDF5 files; for images with a table or masks, give --labels "
                      "FILE.csv or --masks FOLDER",
                      folder->root);
    if (folder->strays > 0)
        rondo_log(RONDO_LOG_WARNING,
                  "left out %" PRId64 " of the files, as not images in a class folder, such as %s",
                  folder->strays, folder->first_stray);
    warn_if_no_classes(folder);
    folder->base.sample_bytes = photos_typical_bytes(folder->root, &folder->photos);
    return options->classes_from ? add_classes(&folder->base.class_names, options->classes_from)
                                 : RONDO_OK;
}

static rondo_status create(const rondo_pack_options *options, bool lists, struct source **source)
{
    struct folder_source *folder = NULL;
    TRY(ALLOCATE(&folder, 1));
    *source = &folder->base;
    folder->base =
        (struct source){.upright = options->reading->exif_rotation != RONDO_METADATA_IGNORE,
                        .read_photo = read_photo,
                        .find_name = find_name,
                        .close = close_folder};
    folder->out = options->out;
    const char *root = options->inputs[0];
    int length = (int)strlen(root);
    while (length > 1 && root[length - 1] == '/')
        length--;
    TRY(format_text(&folder->root, "%.*s", length, root));
    return lists ? list_photos(folder, options) : RONDO_OK;
}

rondo_status source_open_folder(const rondo_pack_options *options, rondo_group *group,
                                struct source **source)
{
    TRY(rondo_group_agree(group, create(options, rondo_group_rank(group) == 0, source)));
    struct folder_source *folder = (struct folder_source *)*source;
    TRY(names_broadcast(&folder->photos, group, 0));
    TRY(names_broadcast(&folder->base.class_names, group, 0));
    folder->base.samples = folder->photos.count;
    return group_broadcast(group, &folder->base.sample_bytes, sizeof(int64_t), 0);
}
