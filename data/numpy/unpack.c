/* Making a plain copy of an array that cannot be read at random where it is. */
#include "data/numpy/numpy.h"

#include "util/file.h"
#include "util/numeric.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4 << 20, TILE_BYTES = 16 << 10 };

static const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static rondo_status fail_for_room(const char *name, int64_t bytes, int error)
{
    return FAIL(RONDO_ERROR_IO,
                "cannot unpack the %s of %s in %s: %s; set TMPDIR to a folder with room, or save "
                "the array uncompressed and in C order",
                format_bytes(bytes).text, name, scratch_folder(), strerror(error));
}

/* The room is reserved, since a full disk under a mapping would end the process. */
static rondo_status open_scratch(const char *name, int64_t bytes, int *descriptor)
{
    struct path path = path_in(scratch_folder(), "rondo-XXXXXX");
    *descriptor = mkostemp(path.text, O_CLOEXEC);
    if (*descriptor < 0)
        return fail_for_room(name, bytes, errno);
    unlink(path.text);
    const int error = posix_fallocate(*descriptor, 0, max64(1, bytes));
    return error ? fail_for_room(name, bytes, error) : RONDO_OK;
}

/* In place: no character is longer in UTF-8 than in UTF-32. */
static rondo_status recode(const struct numpy_array *array, const char *name, char *texts,
                           int64_t bytes)
{
    const size_t size = (size_t)array->item_bytes;
    SCOPED char *wide = NULL;
    TRY(ALLOCATE(&wide, array->item_bytes));
    iconv_t converter = iconv_open("UTF-8", array->big_endian ? "UTF-32BE" : "UTF-32LE");
    if ((intptr_t)converter == -1)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "iconv lacks UTF-32, which %s needs", name);
    bool sound = true;
    for (char *text = texts; sound && text < texts + bytes; text += size) {
        memcpy(wide, text, size);
        memset(text, 0, size);
        sound = iconv(converter, &(char *){wide}, &(size_t){size}, &(char *){text},
                      &(size_t){size}) != (size_t)-1;
    }
    iconv_close(converter);
    return sound ? RONDO_OK : REFUSE("%s holds text that is not Unicode; correct it", name);
}

static rondo_status copy_values(const struct numpy_array *array, struct numpy_stream *stream,
                                int descriptor)
{
    const int64_t step = max64(1, BLOCK_BYTES / array->item_bytes) * array->item_bytes;
    SCOPED char *block = NULL;
    TRY(ALLOCATE(&block, min64(step, array->bytes)));
    for (int64_t at = 0; at < array->bytes; at += step) {
        const int64_t bytes = min64(step, array->bytes - at);
        TRY(stream->read(stream, block, bytes));
        if (array->kind == 'U')
            TRY(recode(array, stream->name, block, bytes));
        errno = ENOSPC; /* the reason for a short write */
        if (pwrite(descriptor, block, (size_t)bytes, at) != bytes)
            return fail_for_room(stream->name, array->bytes, errno);
    }
    return RONDO_OK;
}

/* From Fortran order to C order, between two mapped files. Steps are in bytes. */
struct reordering {
    const struct numpy_array *array;
    char *from, *to;
    int64_t from_step[NUMPY_MAX_AXES], to_step[NUMPY_MAX_AXES];
    int64_t extent[NUMPY_MAX_AXES]; /* of the part in hand */
    int64_t resident;               /* bytes moved since the pages were last let go */
};

/* NOLINTBEGIN(misc-no-recursion): as deep as there are axes, or halvings of them */

static void move_tile(const struct reordering *r, int axis, const char *from, char *to)
{
    for (int64_t i = 0; i < r->extent[axis]; i++) {
        if (axis + 1 < r->array->rank)
            move_tile(r, axis + 1, from, to);
        else
            memcpy(to, from, (size_t)r->array->item_bytes);
        from += r->from_step[axis];
        to += r->to_step[axis];
    }
}

/* Halving the longest axis keeps both sides local, in the processor's caches and on the disk. */
static void move_part(struct reordering *r, int64_t from, int64_t to)
{
    int longest = 0;
    int64_t bytes = r->array->item_bytes;
    for (int axis = 0; axis < r->array->rank; axis++) {
        longest = r->extent[axis] > r->extent[longest] ? axis : longest;
        bytes *= r->extent[axis];
    }
    const int64_t whole = r->extent[longest], half = whole / 2;
    if (bytes > TILE_BYTES && half > 0) {
        r->extent[longest] = half;
        move_part(r, from, to);
        r->extent[longest] = whole - half;
        move_part(r, from + half * r->from_step[longest], to + half * r->to_step[longest]);
        r->extent[longest] = whole;
        return;
    }
    move_tile(r, 0, r->from + from, r->to + to);
    r->resident += bytes;
    if (r->resident > BLOCK_BYTES) {
        madvise(r->from, (size_t)r->array->bytes, MADV_DONTNEED);
        madvise(r->to, (size_t)r->array->bytes, MADV_DONTNEED);
        r->resident = 0;
    }
}

/* NOLINTEND(misc-no-recursion) */

static rondo_status reorder(const struct numpy_array *array, const char *name, int from, int to)
{
    const size_t bytes = (size_t)array->bytes;
    struct reordering r = {.array = array,
                           .from = mmap(NULL, bytes, PROT_READ, MAP_SHARED, from, 0),
                           .to = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, to, 0)};
    const int error = r.from == MAP_FAILED || r.to == MAP_FAILED ? errno : 0;
    for (int64_t axis = 0, step = array->item_bytes; axis < array->rank; axis++) {
        r.extent[axis] = array->dims[axis];
        r.from_step[axis] = step;
        step *= array->dims[axis];
        r.to_step[axis] = array->bytes / step * array->item_bytes;
    }
    if (!error)
        move_part(&r, 0, 0);
    if (r.from != MAP_FAILED)
        munmap(r.from, bytes);
    if (r.to != MAP_FAILED)
        munmap(r.to, bytes);
    return error ? fail_for_room(name, array->bytes, error) : RONDO_OK;
}

static void close_if_open(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}

static rondo_status unpack(const char *key, const struct numpy_array *array,
                           struct numpy_stream *stream, void *user)
{
    int *descriptor = user;
    TRY(open_scratch(stream->name, array->bytes, descriptor));
    if (array->bytes == 0)
        return RONDO_OK;
    if (!array->fortran_order)
        return copy_values(array, stream, *descriptor);
    SCOPED_BY(close_if_open) int stored = -1;
    TRY(open_scratch(stream->name, array->bytes, &stored));
    TRY(copy_values(array, stream, stored));
    return reorder(array, stream->name, stored, *descriptor);
}

rondo_status numpy_unpack(const char *path, const struct numpy_array *array, int *descriptor)
{
    *descriptor = -1;
    return array->entry < 0 ? npy_visit(path, unpack, descriptor)
                            : npz_visit(path, array->entry, unpack, descriptor);
}
