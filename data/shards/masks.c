#include "data/shards/masks.h"

#include "data/hdf5/labels.h"
#include "data/hdf5/virtual.h"
#include "data/image/encoded.h"
#include "data/shards/shard_scan.h"

#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

static rondo_status fail_as_damaged(const char *file, const char *path)
{
    return REFUSE("%s:%s is missing or damaged; copy or pack the data again", file, path);
}

rondo_status masks_scan(const struct search *search, struct shard *shard, struct names *class_names)
{
    const struct catalog *catalog = search->images_in;
    const struct array *masks = catalog_find(catalog, "/masks"),
                       *offsets = catalog_find(catalog, "/mask_offsets");
    if (masks->rank != 1 || !offsets || offsets->rank != 1 ||
        offsets->dims[0] != shard->samples + 1)
        return fail_as_damaged(catalog->file, "/mask_offsets");
    TRY(shard_read_offsets(catalog, offsets, masks->dims[0], shard->samples, &shard->mask_offsets));
    TRY(ALLOCATE(&shard->variables, 1));
    shard->variable_count = 1;
    TRY(variable_open(catalog, masks, false, shard->variables));
    hid_t dataset = H5I_INVALID_HID;
    TRY(h5_open_object(catalog->root, catalog->file, masks->path, &dataset));
    shard->columns = h5_integer_attribute(dataset, "columns", 1);
    shard->task = h5_integer_attribute(catalog->root, "task", RONDO_TASK_SEGMENT);
    if (!task_is_dense(shard->task) || shard->variables->storage.row_bytes != 1 ||
        shard->columns < 1 || (shard->task == RONDO_TASK_SEGMENT && shard->columns != 1))
        return fail_as_damaged(catalog->file, masks->path);
    if (search->options->task && search->options->task != shard->task)
        return REFUSE("%s was packed for --task %s, not %s; pack it again for that", catalog->file,
                      rondo_task_name(shard->task), rondo_task_name(search->options->task));
    TRY(format_text(&shard->text[SHARD_LABELS], "%s:%s", catalog->file, masks->path));
    return shard_name_dense_classes(search, masks, shard, class_names);
}

static rondo_status read_headers(const struct search *search, int descriptor, struct shard *shard)
{
    const rondo_metadata_use rotation = search->options->exif_rotation;
    SCOPED_BY(buffer_free) struct buffer file = {0};
    SCOPED_BY(image_decoder_free) struct image_decoder decoder = {0};
    decoder.style.upright = rotation ? rotation == RONDO_METADATA_APPLY : shard->upright;
    const char *path = shard->text[SHARD_PIXEL_FILE];
    for (int64_t row = 0; row < shard->samples; row++) {
        const int64_t bytes = shard->offsets[row + 1] - shard->offsets[row];
        struct image_shape shape;
        TRY(buffer_reserve(&file, bytes));
        TRY(io_read(descriptor, path, file.data, bytes,
                    shard->storage.offset + shard->offsets[row]));
        const rondo_status status = decode_header(&decoder, file.data, bytes, &shape);
        if (status != RONDO_OK)
            return rondo_fail(status, "%s, row %" PRId64 ": %s", path, row, rondo_error_message());
        shard->sizes[2 * row] = (int32_t)shape.height;
        shard->sizes[2 * row + 1] = (int32_t)shape.width;
    }
    return RONDO_OK;
}

static rondo_status read_sizes(const struct catalog *catalog, struct shard *shard)
{
    const struct array *sizes = catalog_find(catalog, "/sizes");
    if (!sizes || sizes->rank != 2 || sizes->dims[0] != shard->samples || sizes->dims[1] != 2)
        return fail_as_damaged(catalog->file, "/sizes");
    hid_t dataset = H5I_INVALID_HID;
    struct storage storage;
    TRY(storage_open(catalog, sizes, &dataset, &storage));
    TRY(values_read_once(dataset, catalog->file, H5T_NATIVE_INT32, NULL, NULL, shard->sizes));
    for (const int32_t *size = shard->sizes; size < shard->sizes + 2 * shard->samples; size += 2)
        TRY(region_check(region_sized(1, size[0], size[1]), shard->columns ? shard->columns : 1,
                         catalog->file));
    return RONDO_OK;
}

rondo_status photo_sizes_scan(const struct search *search, struct shard *shard)
{
    TRY(ALLOCATE(&shard->sizes, 2 * shard->samples));
    if (shard->mask_offsets || catalog_find(search->images_in, "/sizes"))
        return read_sizes(search->images_in, shard);
    int descriptor = -1;
    struct stat file;
    TRY(io_open(shard->text[SHARD_PIXEL_FILE], &descriptor, &file));
    const rondo_status status = read_headers(search, descriptor, shard);
    close(descriptor);
    return status;
}

rondo_status mask_read(struct store *store, struct store_reader *reader, const struct shard *shard,
                       int64_t row, struct region box, struct image out)
{
    const int64_t *offset = shard->mask_offsets + row, columns = shard->columns;
    const struct hyperslab stream = {1, {offset[0]}, {offset[1] - offset[0]}};
    const int64_t width = shard->sizes[2 * row + 1];
    const int64_t values = shard->sizes[2 * row] * width * columns;
    const bool field = shard->task == RONDO_TASK_FIELD;
    uLongf bytes = (uLongf)values * (field ? sizeof(float) : sizeof(uint16_t));
    TRY(buffer_reserve(&reader->box, stream.size[0] + (int64_t)bytes));
    uint8_t *mask = reader->box.data + stream.size[0];
    TRY(store_read_box(store, reader, shard, 0, &stream, reader->box.data));
    const uLongf room = bytes;
    if (uncompress(mask, &bytes, reader->box.data, (uLong)stream.size[0]) != Z_OK ||
        (bytes != room && (field || bytes != (uLongf)values)))
        return REFUSE("%s, row %" PRId64 " is damaged; copy or pack the data again",
                      shard->text[SHARD_LABELS], row);
    const struct number_type number = {field ? NUMBER_FLOAT : NUMBER_UNSIGNED,
                                       (int)((int64_t)bytes / values), HOST_IS_BIG_ENDIAN};
    const int64_t run = box.size[AXIS_WIDTH] * columns;
    for (int64_t y = 0; y < box.size[AXIS_HEIGHT]; y++) {
        const int64_t first =
            ((box.start[AXIS_HEIGHT] + y) * width + box.start[AXIS_WIDTH]) * columns;
        convert_run(mask + first * number.bytes, number, &as_floats, 1, out.pixels, y * run, 1,
                    run);
    }
    return RONDO_OK;
}
