/* IDX, the format of MNIST: two zero bytes, a type, the number of axes, each axis's length, and
 * then the values, all big-endian. zlib reads the files whether or not they are compressed. */
#include "data/pack/source.h"

#include "data/classes.h"
#include "data/sniff.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum { MAX_READ = 1 << 30, MAX_INFLATION = 1032 };

struct idx_file {
    const char *path;
    gzFile stream;
    struct number_type number;
    int rank;
    int64_t dims[4];
};

struct idx_source {
    struct source base;
    struct idx_file images, labels;
    int32_t label_base;
    struct buffer stored;
};

/* Ask after every read: zlib meets a fault while reading ahead, and 1.3 forgets it at the next. */
static int latest_error(const struct idx_file *file)
{
    int error = Z_OK;
    gzerror(file->stream, &error);
    return error;
}

static rondo_status fail_to_read(const struct idx_file *file)
{
    const int error = latest_error(file);
    return REFUSE("%s is %s; copy or download it again", file->path,
                  error == Z_OK || error == Z_BUF_ERROR ? "cut off" : "damaged");
}

static rondo_status read_exactly(const struct idx_file *file, void *to, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += MAX_READ) {
        const int wanted = (int)min64(MAX_READ, bytes - done);
        if (gzread(file->stream, (uint8_t *)to + done, (unsigned)wanted) != wanted ||
            latest_error(file) != Z_OK)
            return fail_to_read(file);
    }
    return RONDO_OK;
}

static rondo_status read_header(struct idx_file *file)
{
    static const struct number_type types[] = {
        {NUMBER_UNSIGNED, 1, false}, {NUMBER_SIGNED, 1, false}, {NUMBER_SIGNED, 0, false},
        {NUMBER_SIGNED, 2, false},   {NUMBER_SIGNED, 4, false}, {NUMBER_FLOAT, 4, false},
        {NUMBER_FLOAT, 8, false},
    }; /* from the code 0x08 */
    uint8_t head[512];
    const int got = gzread(file->stream, head, sizeof head);
    if (got < 0 || latest_error(file) != Z_OK)
        return fail_to_read(file);
    const struct sniffed found = sniff_bytes(head, got);
    if (found.kind != FILE_IDX)
        return sniff_refuse(file->path, "an IDX file", found);
    file->number = types[head[2] - 0x08];
    file->number.swapped = file->number.bytes > 1 && !HOST_IS_BIG_ENDIAN;
    file->rank = head[3];
    if (file->number.bytes == 0)
        return REFUSE("%s has a type that IDX does not define", file->path);
    if (got < 4 + 4 * file->rank)
        return fail_to_read(file);
    const struct number_type length = {NUMBER_UNSIGNED, 4, !HOST_IS_BIG_ENDIAN};
    for (int axis = 0; axis < 4; axis++)
        file->dims[axis] = axis < file->rank ? (int64_t)stored_number(head, length, 1 + axis) : 1;
    return RONDO_OK;
}

/* Checks the header against the file's size first, so that a damaged one asks for no memory. */
static rondo_status open_file(const char *path, struct idx_file *file)
{
    file->path = path;
    int descriptor = -1;
    struct stat status;
    TRY(io_open(path, &descriptor, &status));
    file->stream = gzdopen(descriptor, "rb");
    if (!file->stream)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for reading %s", path);
    gzbuffer(file->stream, 1 << 17);
    TRY(read_header(file));
    double bytes = file->number.bytes;
    for (int axis = 0; axis < 4; axis++)
        bytes *= (double)file->dims[axis];
    if (bytes > (double)status.st_size * (gzdirect(file->stream) ? 1 : MAX_INFLATION))
        return fail_to_read(file);
    return RONDO_OK;
}

static rondo_status seek_row(const struct idx_file *file, int64_t row)
{
    const int64_t row_bytes = file->dims[1] * file->dims[2] * file->dims[3] * file->number.bytes;
    const int64_t offset = 4 + 4 * file->rank + row * row_bytes;
    return gzseek(file->stream, offset, SEEK_SET) == offset ? RONDO_OK : fail_to_read(file);
}

/* Reading past the end also makes zlib compare its checksum. */
static rondo_status check_end(const struct idx_file *file)
{
    if (gzgetc(file->stream) >= 0)
        return REFUSE("%s is longer than its header says, so one of the two is damaged; copy or "
                      "download it again",
                      file->path);
    return latest_error(file) == Z_OK ? RONDO_OK : fail_to_read(file);
}

static rondo_status read_label(const struct idx_source *idx, int64_t row, int32_t *label)
{
    uint8_t stored[8];
    TRY(read_exactly(&idx->labels, stored, idx->labels.number.bytes));
    TRY(label_from_number(stored_number(stored, idx->labels.number, 0), idx->labels.path, row,
                          label));
    if (*label < idx->label_base)
        return REFUSE("%s, row %" PRId64 ": the label is 0; leave out --label-base 1",
                      idx->labels.path, row);
    *label -= idx->label_base;
    return RONDO_OK;
}

static rondo_status read_pixels(struct source *source, int64_t first, int64_t count, void *pixels,
                                int32_t *labels)
{
    struct idx_source *idx = (struct idx_source *)source;
    const int64_t stored_bytes = image_values(source->shape) * idx->images.number.bytes;
    TRY(buffer_reserve(&idx->stored, stored_bytes));
    TRY(seek_row(&idx->images, first));
    TRY(seek_row(&idx->labels, first));
    for (int64_t i = 0; i < count; i++) {
        const struct image image = {source->shape, (uint8_t *)pixels + i * source->sample_bytes};
        TRY(read_exactly(&idx->images, idx->stored.data, stored_bytes));
        convert_image(idx->stored.data, idx->images.number, NULL, RONDO_LAYOUT_NHWC, image);
        TRY(read_label(idx, first + i, &labels[i]));
    }
    if (first + count < source->samples)
        return RONDO_OK;
    TRY(check_end(&idx->images));
    return check_end(&idx->labels);
}

static void close_idx(struct source *source)
{
    struct idx_source *idx = (struct idx_source *)source;
    gzclose(idx->images.stream);
    gzclose(idx->labels.stream);
    free(idx->stored.data);
}

static rondo_status check_pair(const struct idx_file *images, const struct idx_file *labels)
{
    if (images->rank == 1 && labels->rank >= 3)
        return REFUSE("%s holds labels and %s images; give the images first", images->path,
                      labels->path);
    if (images->rank < 3 || labels->rank != 1)
        return REFUSE("%s has %d axes and %s has %d, but images have 3 or 4, and labels 1",
                      images->path, images->rank, labels->path, labels->rank);
    if (images->dims[0] != labels->dims[0])
        return REFUSE("%s has %" PRId64 " images, but %s has %" PRId64
                      " labels; give two files that belong together",
                      images->path, images->dims[0], labels->path, labels->dims[0]);
    return RONDO_OK;
}

static rondo_status open_idx(const rondo_pack_options *options, struct source **source)
{
    struct idx_source *idx = NULL;
    TRY(ALLOCATE(&idx, 1));
    *source = &idx->base;
    idx->base = (struct source){.read_pixels = read_pixels, .close = close_idx};
    idx->label_base = options->reading->label_base == 1;
    TRY(open_file(options->inputs[0], &idx->images));
    if (options->input_count != 2)
        return REFUSE(
            "%s is an IDX file, and those come in pairs: rondo pack IMAGES LABELS --out DIR",
            options->inputs[0]);
    TRY(open_file(options->inputs[1], &idx->labels));
    TRY(check_pair(&idx->images, &idx->labels));
    const int64_t *dims = idx->images.dims;
    idx->base.samples = dims[0];
    idx->base.shape =
        (struct image_shape){dims[1], dims[2], dims[3], number_pixel_type(idx->images.number)};
    TRY(image_check_shape(idx->base.shape, idx->images.path));
    idx->base.sample_bytes = image_bytes(idx->base.shape);
    return RONDO_OK;
}

rondo_status source_open_idx(const rondo_pack_options *options, rondo_group *group,
                             struct source **source)
{
    return rondo_group_agree(group, open_idx(options, source));
}
