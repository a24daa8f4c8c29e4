#include "data/pack/listing.h"

#include "data/image/encoded.h"
#include "util/file.h"
#include "util/numeric.h"
#include "util/text.h"

enum { SIZE_PROBES = 256 };

/* A file named as any kind of image is meant as one, and is reported if it cannot be read. */
bool path_is_photo(const char *path)
{
    struct sniffed found;
    return io_has_extension(path, PHOTO_EXTENSIONS) ||
           (sniff_file(path, &found) == RONDO_OK && file_is_photo(found.kind));
}

bool folder_is_litter(const char *name)
{
    return is_among(name,
                    (const char *const[]){"__MACOSX", "@eaDir", "__pycache__", "lost+found", NULL});
}

/* `inside` is empty, or ends in a slash. */
/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static rondo_status walk(const char *root, const char *inside, int depth, const char *left_out,
                         struct names *photos)
{
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    SCOPED char *folder = NULL;
    TRY(format_text(&folder, "%s%s%s", root, depth ? "/" : "", inside));
    if (depth > 0 && left_out && io_same_file(folder, left_out))
        return RONDO_OK;
    if (depth > MAX_NESTING)
        return REFUSE("%s is nested over %d deep; remove the link that loops", folder, MAX_NESTING);
    TRY(io_list(folder, &files, &folders));
    for (int64_t i = 0; i < files.count; i++) {
        if (path_is_photo(path_in(folder, files.items[i]).text))
            TRY(names_add(photos, "%s%s", inside, files.items[i]));
    }
    for (int64_t i = 0; i < folders.count; i++) {
        SCOPED char *deeper = NULL;
        TRY(format_text(&deeper, "%s%s/", inside, folders.items[i]));
        if (!folder_is_litter(folders.items[i]))
            TRY(walk(root, deeper, depth + 1, left_out, photos));
    }
    return RONDO_OK;
}

rondo_status photos_list(const char *root, const char *left_out, struct names *photos)
{
    return walk(root, "", 0, left_out, photos);
}

int64_t photos_typical_bytes(const char *root, const struct names *photos)
{
    const int64_t probes = min64(SIZE_PROBES, photos->count);
    int64_t total = 0;
    for (int64_t i = 0; i < probes; i++) {
        struct stat status;
        const char *photo = photos->items[share_begin(photos->count, probes, i)];
        if (stat(path_in(root, photo).text, &status) == 0)
            total += min64(status.st_size, ENCODED_MAX_BYTES);
    }
    return total / max64(1, probes);
}

rondo_status photo_file_read(const char *root, const char *path, struct photo_file *photo)
{
    const bool slashed = root[strlen(root) - 1] == '/';
    snprintf(photo->name, sizeof photo->name, "%s%s%s", root, slashed ? "" : "/", path);
    TRY(io_read_file(photo->name, ENCODED_MAX_BYTES, &photo->content, &photo->bytes.count));
    photo->bytes.bytes = photo->content.data;
    return RONDO_OK;
}

void photo_file_free(struct photo_file *photo)
{
    store_reader_free(&photo->reader);
    free(photo->content.data);
}
