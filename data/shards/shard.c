#include "data/shards/shard.h"

#include "core/scoped.h"
#include "data/hdf5/discover.h"
#include "data/hdf5/label_codes.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/virtual.h"
#include "data/image/encoded.h"
#include "data/shards/shard_targets.h"
#include "data/unicode.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rondo_status locate_pixels(const struct catalog *catalog, const struct array *array,
                                  hid_t dataset, struct shard *shard)
{
    char **file = &shard->text[SHARD_PIXEL_FILE];
    TRY(format_text(&shard->text[SHARD_PIXEL_ARRAY], "%s", array->path));
    TRY(h5_file_name(dataset, file));
    const bool plain = shard->storage.access == ACCESS_PLAIN;
    shard->self_contained =
        plain || (!shard->storage.is_virtual && strcmp(*file, catalog->file) == 0);
    TRY(io_stamp(-1, *file, &shard->stamp));
    if (!plain && strcmp(*file, catalog->file) != 0) { /* HDF5 follows the links again */
        struct reach *reach = &shard->storage.reach;
        reach->modified = max64(reach->modified, shard->stamp.modified);
        TRY(io_stamp(-1, catalog->file, &shard->stamp));
        free(*file);
        TRY(format_text(file, "%s", catalog->file));
    }
    if (plain &&
        shard->storage.offset + array->dims[0] * shard->storage.row_bytes > shard->stamp.bytes)
        return REFUSE("%s is cut off or damaged; copy or download it again", *file);
    return RONDO_OK;
}

static bool applies_cf(const struct search *search)
{
    return search->options->cf_attributes != RONDO_METADATA_IGNORE;
}

static rondo_status hash_class_names(const struct names *names, uint64_t *hash)
{
    for (int64_t i = 0; i < names->count; i++) {
        SCOPED char *composed = NULL;
        TRY(unicode_compose(names->items[i], &composed));
        *hash = hash_text(*hash, composed) | 1;
    }
    return RONDO_OK;
}

static rondo_status scan_text_labels(const struct search *search, struct shard *shard)
{
    if (task_has_rows(search->options->task))
        return REFUSE("%s holds text, but --task %s takes numbers", shard->text[SHARD_LABELS],
                      rondo_task_name(search->options->task));
    SCOPED_BY(names_free) struct names texts = {0};
    TRY(text_labels_read(search->labels_in, search->labels, shard->labels, &texts));
    json_auto_t *list = json_array();
    for (int64_t i = 0; i < texts.count; i++)
        json_array_append_new(list, json_string(texts.items[i]));
    shard->text_labels = shard->coded = true;
    shard->text[SHARD_LABEL_TEXTS] = json_dumps(list, JSON_COMPACT);
    if (!shard->text[SHARD_LABEL_TEXTS] || (int64_t)json_array_size(list) != texts.count)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for class names");
    return RONDO_OK;
}

/* A list of class names wins over those that the labels carry. */
static rondo_status scan_number_labels(const struct search *search, struct shard *shard,
                                       struct names *names)
{
    const struct catalog *catalog = search->labels_in;
    shard->matlab = search->labels->matlab;
    TRY(class_names_read(catalog, search->labels, shard->samples, names));
    if (names->count == 0 && search->images_in != catalog)
        TRY(class_names_read(search->images_in, search->images, shard->samples, names));
    if (names->count == 0 && applies_cf(search) && !task_has_rows(search->options->task)) {
        TRY(label_codes_read(catalog, search->labels, shard->samples, shard->labels, names,
                             &shard->renumbered));
        shard->coded = names->count > 0;
    }
    if (!shard->coded)
        TRY(shard_read_targets(search, names->count, shard));
    if (shard->targets && names->count != shard->columns) /* they name something else */
        names_free(names);
    return hash_class_names(names, &shard->class_names);
}

static rondo_status scan_labels(struct search *search, struct shard *shard, struct names *names)
{
    const struct catalog *catalog = search->labels_in;
    if (shard->samples > SHARD_MAX_SAMPLES)
        return REFUSE("%s is past the limit of %" PRId64 " samples in a file; split it",
                      search->images_in->file, SHARD_MAX_SAMPLES);
    const struct array *file_names = catalog_find(search->images_in, "/names");
    shard->named = file_names && text_count(file_names) == shard->samples;
    TRY(ALLOCATE(&shard->labels, shard->samples));
    if (search->options->unlabelled)
        return RONDO_OK;
    TRY(discover_labels(search));
    TRY(format_text(&shard->text[SHARD_LABELS], "%s:%s", catalog->file, search->labels->path));
    TRY(search->labels->kind == ARRAY_TEXT ? scan_text_labels(search, shard)
                                           : scan_number_labels(search, shard, names));
    if (shard->coded && search->options->ignores_label)
        return REFUSE("--ignore-label takes labels that are plain numbers, but %s names its own; "
                      "give that class the weight 0 with --class-weights",
                      shard->text[SHARD_LABELS]);
    return RONDO_OK;
}

static rondo_status describe_reading(const struct search *search, struct shard *shard)
{
    const bool apart = strcmp(search->images_in->file, search->labels_in->file) != 0;
    const bool assumed = search->images->rank == 2 && shard->shape.channels > 1 &&
                         !search->options->layout && !search->followed->layout;
    char scaling[96] = "";
    if (shard->cf.packs && packing_scales(&shard->cf.packing))
        snprintf(scaling, sizeof scaling, ", with scale_factor %g and add_offset %g",
                 shard->cf.packing.scale, shard->cf.packing.offset);
    return format_text(
        &shard->text[SHARD_READING],
        "images %s as %s, %" PRId64 "x%" PRId64 "x%" PRId64 "%s%s; %slabels %s%s%s",
        array_text(search->images).text, layout_name(shard->layout), shard->shape.height,
        shard->shape.width, shard->shape.channels, scaling,
        assumed ? " (if a row holds one channel after another, give --layout nchw)" : "",
        shard->one_hot ? "one-hot " : "", apart ? search->labels_in->file : "", apart ? ":" : "",
        search->labels ? array_text(search->labels).text : "not used");
}

static rondo_status scan_arrays(struct search *search, struct shard *shard, struct names *names)
{
    const struct catalog *catalog = search->images_in;
    TRY(discover_images(search));
    shard->samples = search->images->dims[0];
    hid_t dataset = H5I_INVALID_HID;
    TRY(h5_open_object(catalog->root, catalog->file, search->images->path, &dataset));
    TRY(scan_labels(search, shard, names));
    TRY(discover_layout(search, dataset, &shard->shape, &shard->layout));
    TRY(image_check_shape(shard->shape, catalog->file));
    TRY(storage_open(catalog, search->images, &dataset, &shard->storage));
    shard->shape.type = number_pixel_type(shard->storage.number);
    char name[MESSAGE_BYTES / 2];
    snprintf(name, sizeof name, "%s:%s", catalog->file, search->images->path);
    if (applies_cf(search))
        TRY(cf_read(dataset, shard->storage.number, name, &shard->cf));
    shard->standard = strcmp(search->images->path, "/images") == 0 && search->images->rank == 4 &&
                      (!search->labels || strcmp(search->labels->path, "/labels") == 0 ||
                       (shard->targets && strcmp(search->labels->path, "/targets") == 0)) &&
                      shard->layout == RONDO_LAYOUT_NHWC && !shard->one_hot;
    TRY(describe_reading(search, shard));
    return locate_pixels(catalog, search->images, dataset, shard);
}

static rondo_status read_offsets(const struct catalog *catalog, const struct array *array,
                                 int64_t total, struct shard *shard)
{
    hid_t dataset = H5I_INVALID_HID;
    struct storage storage;
    TRY(storage_open(catalog, array, &dataset, &storage));
    TRY(ALLOCATE(&shard->offsets, shard->samples + 1));
    TRY(values_read_once(dataset, catalog->file, H5T_NATIVE_INT64, NULL, NULL, shard->offsets));
    bool sound = shard->offsets[0] == 0 && shard->offsets[shard->samples] == total;
    for (int64_t i = 0; sound && i < shard->samples; i++)
        sound = shard->offsets[i] < shard->offsets[i + 1] &&
                shard->offsets[i + 1] - shard->offsets[i] <= ENCODED_MAX_BYTES;
    if (!sound)
        return REFUSE("%s:%s is damaged; copy or pack the data again", catalog->file, array->path);
    return RONDO_OK;
}

static rondo_status scan_photos(struct search *search, const struct array *bytes,
                                const struct array *offsets, struct shard *shard,
                                struct names *names)
{
    const struct catalog *catalog = search->images_in;
    search->images =
        &(struct array){.path = bytes->path, .rank = 1, .dims = {offsets->dims[0] - 1}};
    shard->samples = search->images->dims[0];
    const rondo_status labelled = scan_labels(search, shard, names);
    search->images = bytes;
    TRY(labelled);
    hid_t dataset = H5I_INVALID_HID;
    TRY(storage_open(catalog, bytes, &dataset, &shard->storage));
    shard->photos = shard->standard = true;
    shard->shape = (struct image_shape){
        h5_integer_attribute(dataset, "height", 0), h5_integer_attribute(dataset, "width", 0),
        h5_integer_attribute(dataset, "channels", 3),
        h5_integer_attribute(dataset, "deep", 0) ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8};
    if (h5_integer_attribute(catalog->root, "rondo_format", 0) < 2 && shard->shape.channels != 1)
        shard->shape.channels = 3;
    shard->upright = h5_integer_attribute(dataset, "exif_rotation", 0);
    if (shard->samples > 0 &&
        (shard->storage.access != ACCESS_PLAIN || shard->storage.row_bytes != 1))
        return REFUSE("%s:/photos is not contiguous uint8; restore that with h5repack -l CONTI",
                      catalog->file);
    TRY(read_offsets(catalog, offsets, bytes->dims[0], shard));
    TRY(format_text(&shard->text[SHARD_READING], "image files in /photos; labels %s",
                    search->labels ? search->labels->path : "not used"));
    return locate_pixels(catalog, bytes, dataset, shard);
}

/* h5py makes [0] of an empty list, whatever the images would have been. */
static bool is_empty_shard(const struct catalog *catalog)
{
    const struct array *images = catalog_find(catalog, "/images");
    const struct array *labels = catalog_find(catalog, "/labels");
    return images && labels && images->dims[0] == 0 && labels->dims[0] == 0 && images->rank > 0;
}

static rondo_status scan_catalogs(struct search *search, struct shard *shard, struct names *names)
{
    const struct catalog *catalog = search->images_in;
    const int64_t format = h5_integer_attribute(catalog->root, "rondo_format", 0);
    if (format > SHARD_FORMAT)
        return REFUSE("%s has shard format %" PRId64
                      ", and this rondo reads up to %d; upgrade rondo",
                      catalog->file, format, SHARD_FORMAT);
    shard->packed = format > 0;
    if (is_empty_shard(catalog))
        return RONDO_OK;
    const struct array *bytes = catalog_find(catalog, "/photos");
    const struct array *offsets = catalog_find(catalog, "/offsets");
    if (bytes && offsets && bytes->rank == 1 && offsets->rank == 1 && offsets->dims[0] > 0)
        return scan_photos(search, bytes, offsets, shard, names);
    TRY(scan_arrays(search, shard, names));
    if (catalog->broken && !shard->standard)
        rondo_log(RONDO_LOG_WARNING, "%s", catalog->broken);
    return RONDO_OK;
}

static rondo_status list_arrays(const char *file, const char *inside, struct catalog *catalog)
{
    TRY(catalog_open(file, catalog));
    return catalog_add(catalog, inside);
}

static rondo_status scan_file(struct location images, const struct location *labels,
                              const rondo_dataset_options *options,
                              const struct preprocessing *followed, struct shard *shard,
                              struct names *class_names)
{
    SCOPED_BY(catalog_free) struct catalog images_in = {0}, labels_in = {0};
    struct search search = {
        .options = options, .followed = followed, .images_in = &images_in, .labels_in = &images_in};
    TRY(list_arrays(images.file, images.inside, &images_in));
    if (labels || images.inside[1]) {
        search.labels_in = &labels_in;
        TRY(labels ? list_arrays(labels->file, labels->inside, &labels_in)
                   : list_arrays(images.file, "/", &labels_in));
    }
    return scan_catalogs(&search, shard, class_names);
}

rondo_status shard_scan(struct location images, const struct location *labels,
                        const rondo_dataset_options *options, const struct preprocessing *followed,
                        struct shard *shard, struct names *class_names)
{
    *shard = (struct shard){.examined_here = true, .task = RONDO_TASK_CLASSIFY};
    struct stamp before = {0};
    TRY(io_stamp(-1, images.file, &before));
    TRY(H5_SCOPE(scan_file(images, labels, options, followed, shard, class_names)));
    TRY(io_check_unchanged(-1, images.file, before));
    for (int i = 0; i < SHARD_TEXTS; i++) {
        if (!shard->text[i])
            TRY(format_text(&shard->text[i], "%s", images.file));
    }
    return RONDO_OK;
}

static rondo_status read_names(const struct shard *shard, struct names *names)
{
    SCOPED_BY(catalog_free) struct catalog catalog = {0};
    TRY(list_arrays(shard->text[SHARD_PATH], "/names", &catalog));
    const struct array *array = catalog_find(&catalog, "/names");
    if (!array || text_count(array) != shard->samples)
        return io_fail_as_changed(catalog.file, false);
    return texts_read(&catalog, array, names);
}

rondo_status shard_read_names(const struct shard *shard, struct names *names)
{
    return H5_SCOPE(read_names(shard, names));
}

struct decoding shard_decoding(const struct shard *shard, bool cf_attributes)
{
    struct decoding decoding = {shard->storage.number, NULL, shard->shape, false};
    if (cf_attributes && shard->cf.is_unsigned)
        decoding.number.kind = NUMBER_UNSIGNED;
    if (cf_attributes && shard->cf.packs)
        decoding.packing = &shard->cf.packing;
    const rondo_pixel_type stored = number_pixel_type(decoding.number);
    decoding.shape.type = decoding.packing ? RONDO_PIXEL_FLOAT : stored;
    decoding.bytes =
        stored == RONDO_PIXEL_UINT8 && !(decoding.packing && packing_scales(decoding.packing));
    return decoding;
}

void shard_free(struct shard *shard)
{
    for (int i = 0; i < SHARD_TEXTS; i++)
        free(shard->text[i]);
    free(shard->labels);
    free(shard->targets);
    free(shard->offsets);
}
