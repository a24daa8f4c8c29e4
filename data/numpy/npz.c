/* The zip archive around a .npz's arrays, through libzip. */
#include "data/numpy/numpy.h"

#include "util/file.h"

#include <unistd.h>
#include <zip.h>

enum { MOST_DEFLATE_RATIO = 1032 };

struct archive {
    const char *path;
    int64_t bytes;
    FILE *file; /* libzip's, which closes it */
    zip_t *zip;
};

struct member {
    struct numpy_stream base;
    zip_file_t *file;
    int64_t left;
};

static rondo_status fail_as_damaged(const char *name)
{
    return REFUSE("%s is damaged or cut off; copy or download it again", name);
}

/* Reading past a member's end checks its CRC. */
static rondo_status read_member(struct numpy_stream *stream, void *to, int64_t bytes)
{
    struct member *member = (struct member *)stream;
    member->left -= bytes;
    if (zip_fread(member->file, to, (zip_uint64_t)bytes) != bytes ||
        (member->left == 0 && zip_fread(member->file, &(char){0}, 1) != 0))
        return fail_as_damaged(stream->name);
    return RONDO_OK;
}

static rondo_status member_open(const struct archive *archive, const zip_stat_t *info,
                                struct member *member)
{
    const bool stored = info->comp_method == ZIP_CM_STORE;
    if (info->encryption_method != ZIP_EM_NONE || (!stored && info->comp_method != ZIP_CM_DEFLATE))
        return REFUSE("%s is encrypted, or compressed in a way that NumPy does not write; save it "
                      "again with numpy.savez",
                      member->base.name);
    member->file = zip_fopen_index(archive->zip, info->index, 0);
    if (!member->file || info->size > (uint64_t)archive->bytes * (stored ? 1 : MOST_DEFLATE_RATIO))
        return fail_as_damaged(member->base.name);
    member->left = member->base.bytes = (int64_t)info->size;
    return RONDO_OK;
}

static void member_close(struct member *member)
{
    if (member->file)
        zip_fclose(member->file);
}

/* libzip has no call for where a member lies, but its file stands there once the header is read.
 * The magic string confirms that. */
static int64_t locate_values(const struct archive *archive, const struct numpy_array *array)
{
    char magic[sizeof NUMPY_MAGIC] = "";
    const int64_t at = ftello(archive->file);
    const bool there =
        pread(fileno(archive->file), magic, sizeof magic - 1, at - array->header_bytes) > 0 &&
        strcmp(magic, NUMPY_MAGIC) == 0 && array->bytes <= archive->bytes - at;
    return there ? at : -1;
}

static rondo_status visit_member(const struct archive *archive, int64_t entry, numpy_visitor *visit,
                                 void *user)
{
    zip_stat_t info;
    if (zip_stat_index(archive->zip, (zip_uint64_t)entry, 0, &info) != 0)
        return fail_as_damaged(archive->path);
    if (!io_has_extension(info.name, ".npy") || io_base_name(info.name)[0] == '.')
        return RONDO_OK;
    SCOPED char *key = NULL, *name = NULL;
    TRY(format_text(&key, "%.*s", (int)(strlen(info.name) - strlen(".npy")), info.name));
    TRY(format_text(&name, "%s:/%s", archive->path, key));
    SCOPED_BY(member_close) struct member member = {.base = {.read = read_member, .name = name}};
    TRY(member_open(archive, &info, &member));
    struct numpy_array array = {.entry = entry};
    TRY(numpy_read_header(&member.base, &array));
    array.offset = info.comp_method == ZIP_CM_STORE ? locate_values(archive, &array) : -1;
    return visit(key, &array, &member.base, user);
}

static rondo_status archive_open(struct archive *archive)
{
    struct stamp stamp = {0};
    TRY(io_stamp(-1, archive->path, &stamp));
    archive->bytes = stamp.bytes;
    archive->file = fopen(archive->path, "re");
    if (!archive->file)
        return FAIL_TO_READ(archive->path);
    zip_source_t *source = zip_source_filep_create(archive->file, 0, stamp.bytes, NULL);
    if (!source) {
        fclose(archive->file);
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", archive->path);
    }
    archive->zip = zip_open_from_source(source, ZIP_RDONLY, NULL);
    if (archive->zip)
        return RONDO_OK;
    zip_source_free(source);
    return fail_as_damaged(archive->path);
}

static void archive_close(struct archive *archive)
{
    if (archive->zip)
        zip_discard(archive->zip);
}

rondo_status npz_visit(const char *path, int64_t entry, numpy_visitor *visit, void *user)
{
    SCOPED_BY(archive_close) struct archive archive = {.path = path};
    TRY(archive_open(&archive));
    if (entry >= 0)
        return visit_member(&archive, entry, visit, user);
    const int64_t count = zip_get_num_entries(archive.zip, 0);
    if (count > NUMPY_MAX_ARRAYS)
        return REFUSE("%s holds more than %d arrays; if each is one sample, save them as one, with "
                      "numpy.stack",
                      path, NUMPY_MAX_ARRAYS);
    for (int64_t i = 0; i < count; i++)
        TRY(visit_member(&archive, i, visit, user));
    return RONDO_OK;
}
