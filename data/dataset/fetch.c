#include "data/dataset/fetch.h"

#include "data/hdf5/hyperslab.h"
#include "data/shards/masks.h"
#include "data/shards/variable_read.h"

#include <inttypes.h>
#include <string.h>

static struct short_text name_row(const rondo_dataset *dataset, int64_t whole, bool of_targets)
{
    if (dataset->image_files.count > 0)
        return format_short("%s", dataset->image_files.items[whole]);
    if (!dataset->store)
        return format_short("sample %" PRId64 " of %s", whole, dataset->info.path);
    const struct place place = dataset_place(dataset, whole);
    const struct shard *shard = place.shard;
    if (shard->photos)
        return format_short("%s, row %" PRId64, shard->text[SHARD_PATH], place.row);
    const struct variable *variable = &shard->variables[of_targets ? shard->inputs : 0];
    const int64_t row = place.row + variable->lead;
    if (shard->file_per_sample)
        return format_short("%s:%s", store_index(dataset->store)->sample_files.items[row],
                            variable->path);
    const char *name = of_targets ? shard->text[SHARD_LABELS] : shard->text[SHARD_PATH];
    return variable_has_rows(variable) ? format_short("%s, row %" PRId64, name, row)
                                       : format_short("%s", name);
}

struct short_text fetch_target_name(const rondo_dataset *dataset, int64_t whole)
{
    return name_row(dataset, whole, true);
}

static rondo_status name_failure(const rondo_dataset *dataset, int64_t whole, rondo_status status)
{
    return status == RONDO_OK ? status
                              : rondo_fail(status, "%s: %s", name_row(dataset, whole, false).text,
                                           rondo_error_message());
}

rondo_status fetch_photo_header(const rondo_dataset *dataset, struct sample_reader *reader,
                                int64_t whole, struct region *stored)
{
    struct image_shape shape;
    if (dataset->store) {
        TRY(sample_begin_photo(dataset, reader, dataset_place(dataset, whole), &shape));
    } else {
        TRY(decode_file_header(dataset->image_files.items[whole], &reader->whole, &reader->decoder,
                               &shape));
    }
    const struct region found = region_sized(1, shape.height, shape.width);
    if (dataset->dense && !region_same_size(found, *stored))
        return REFUSE("%s: the photo is %s, where %s was expected; give --exif-rotation as it was "
                      "for rondo pack",
                      name_row(dataset, whole, false).text, region_text(found, 2).text,
                      region_text(*stored, 2).text);
    *stored = found;
    return RONDO_OK;
}

/* Of an array in memory that holds whole samples of `out`'s pixels. */
static void copy_box(const rondo_dataset *dataset, const void *array, int64_t whole,
                     struct region box, struct image out)
{
    const rondo_dataset_info *info = &dataset->info;
    const int64_t dims[] = {info->whole_samples, info->depth, info->height, info->width};
    const struct hyperslab slab = {4,
                                   {whole, box.start[0], box.start[1], box.start[2]},
                                   {1, box.size[0], box.size[1], box.size[2]}};
    hyperslab_copy(&slab, dims, image_pixel_bytes(out.shape), array, out.pixels);
}

static rondo_status fetch_variables(const rondo_dataset *dataset, struct sample_reader *reader,
                                    int64_t whole, struct region box,
                                    const struct transform *transform, bool resampled,
                                    struct image out)
{
    const struct place place = dataset_place(dataset, whole);
    const struct decoding decoding = shard_decoding(place.shard, dataset_applies_cf(dataset));
    const float white = sample_white(dataset, decoding);
    struct image decoded = out;
    if (sample_needs_converting(decoding, white, out.shape))
        TRY(image_in_buffer(&reader->whole, region_shape(box, decoding.shape), &decoded));
    TRY(variables_read(dataset->store, &reader->store, place.shard, false, place.row, box,
                       decoded));
    const bool masked = sample_is_masked(dataset, decoding);
    TRY(name_failure(dataset, whole, sample_check_values(dataset, transform, decoded, masked)));
    if (decoded.pixels != out.pixels)
        convert_pixels(decoded, white, out);
    reader->missing = masked ? sample_fill_missing(dataset, transform, resampled, out) : 0;
    return RONDO_OK;
}

rondo_status fetch_pixels(const rondo_dataset *dataset, struct sample_reader *reader, int64_t whole,
                          struct region box, const struct transform *transform, bool resampled,
                          struct image out)
{
    if (dataset->info.photos) {
        const struct box part = {(double)box.start[AXIS_HEIGHT], (double)box.start[AXIS_WIDTH],
                                 (double)box.size[AXIS_HEIGHT], (double)box.size[AXIS_WIDTH],
                                 false};
        return name_failure(dataset, whole, decode_resized(&reader->decoder, part, out));
    }
    if (dataset->store)
        return fetch_variables(dataset, reader, whole, box, transform, resampled, out);
    if (dataset->images)
        copy_box(dataset, dataset->images, whole, box, out);
    else
        synthesise_pixels(whole, out);
    return RONDO_OK;
}

static rondo_status fetch_stored_targets(const rondo_dataset *dataset, struct sample_reader *reader,
                                         int64_t whole, struct region box, struct image out)
{
    if (dataset->store) {
        const struct place place = dataset_place(dataset, whole);
        return place.shard->photos
                   ? mask_read(dataset->store, &reader->store, place.shard, place.row, box, out)
                   : variables_read(dataset->store, &reader->store, place.shard, true, place.row,
                                    box, out);
    }
    if (dataset->targets)
        copy_box(dataset, dataset->targets, whole, box, out);
    else
        synthesise_targets(&dataset->info, whole, out);
    return RONDO_OK;
}

rondo_status fetch_targets(const rondo_dataset *dataset, struct sample_reader *reader,
                           int64_t whole, struct region box, struct image out)
{
    TRY(fetch_stored_targets(dataset, reader, whole, box, out));
    if (dataset->preprocessing.ignores)
        targets_ignore((struct targets){out.pixels, image_values(out.shape), 1},
                       dataset->preprocessing.ignore_label);
    if (image_exceeds(out, -FLT_MAX, FLT_MAX))
        return REFUSE("%s: a target is infinite, or too large for float32; rescale it, or store "
                      "NaN to leave it out",
                      fetch_target_name(dataset, whole).text);
    return RONDO_OK;
}
