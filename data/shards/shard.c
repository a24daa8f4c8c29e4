#include "data/shards/shard.h"

#include "core/scoped.h"
#include "data/hdf5/discover.h"
#include "data/hdf5/label_codes.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/virtual.h"
#include "data/image/encoded.h"
#include "data/shards/masks.h"
#include "data/shards/shard_scan.h"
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
    struct variable pixels = {.storage = shard->storage};
    const rondo_status status = variable_locate(catalog, array, dataset, &pixels);
    shard->text[SHARD_PIXEL_FILE] = pixels.file;
    shard->text[SHARD_PIXEL_ARRAY] = pixels.path;
    shard->storage = pixels.storage;
    shard->stamp = pixels.stamp;
    shard->self_contained = pixels.self_contained;
    return status;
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

rondo_status shard_name_dense_classes(const struct search *search, const struct array *targets,
                                      struct shard *shard, struct names *names)
{
    if (names->count == 0)
        TRY(class_names_read(search->labels_in, targets, shard->samples, names));
    if (shard->task == RONDO_TASK_FIELD &&
        names->count != shard->columns) /* they name something else */
        names_free(names);
    return hash_class_names(names, &shard->class_names);
}

rondo_status shard_begin_rows(const struct search *search, struct shard *shard)
{
    if (shard->samples > SHARD_MAX_SAMPLES)
        return REFUSE("%s is past the limit of %" PRId64 " samples in a file; split it",
                      search->images_in->file, SHARD_MAX_SAMPLES);
    const struct array *file_names = catalog_find(search->images_in, "/names");
    shard->named = file_names && text_count(file_names) == shard->samples;
    return ALLOCATE(&shard->labels, shard->samples);
}

rondo_status shard_scan_labels(struct search *search, struct shard *shard, struct names *names)
{
    const struct catalog *catalog = search->labels_in;
    TRY(shard_begin_rows(search, shard));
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
    TRY(shard_scan_labels(search, shard, names));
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

rondo_status shard_read_offsets(const struct catalog *catalog, const struct array *array,
                                int64_t total, int64_t samples, int64_t **offsets)
{
    hid_t dataset = H5I_INVALID_HID;
    struct storage storage;
    TRY(storage_open(catalog, array, &dataset, &storage));
    TRY(ALLOCATE(offsets, samples + 1));
    int64_t *at = *offsets;
    TRY(values_read_once(dataset, catalog->file, H5T_NATIVE_INT64, NULL, NULL, at));
    bool sound = at[0] == 0 && at[samples] == total;
    for (int64_t i = 0; sound && i < samples; i++)
        sound = at[i] < at[i + 1] && at[i + 1] - at[i] <= ENCODED_MAX_BYTES;
    if (!sound)
        return REFUSE("%s:%s is damaged; copy or pack the data again", catalog->file, array->path);
    return RONDO_OK;
}

static rondo_status scan_photo_targets(struct search *search, struct shard *shard,
                                       struct names *names)
{
    const struct catalog *catalog = search->images_in;
    const rondo_dataset_options *options = search->options;
    const struct array *masks = shard->packed ? catalog_find(catalog, "/masks") : NULL;
    if (options->unlabelled || (!masks && !task_is_dense(options->task)))
        return shard_scan_labels(search, shard, names);
    if (!masks)
        return REFUSE("%s has photos without masks; for --task %s, pack them with --masks FOLDER",
                      catalog->file, rondo_task_name(options->task));
    search->labels = masks;
    TRY(shard_begin_rows(search, shard));
    return masks_scan(search, shard, names);
}

static rondo_status scan_photos(struct search *search, const struct array *bytes,
                                const struct array *offsets, struct shard *shard,
                                struct names *names)
{
    const struct catalog *catalog = search->images_in;
    search->images =
        &(struct array){.path = bytes->path, .rank = 1, .dims = {offsets->dims[0] - 1}};
    shard->samples = search->images->dims[0];
    const rondo_status labelled = scan_photo_targets(search, shard, names);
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
    TRY(shard_read_offsets(catalog, offsets, bytes->dims[0], shard->samples, &shard->offsets));
    TRY(format_text(&shard->text[SHARD_READING], "image files in /photos; labels %s",
                    search->labels ? search->labels->path : "not used"));
    TRY(locate_pixels(catalog, bytes, dataset, shard));
    const bool tiled = task_is_dense(search->options->task) && shard->shape.height == 0;
    return shard->mask_offsets || tiled ? photo_sizes_scan(search, shard) : RONDO_OK;
}

/* Whatever can be read as rows of images, each with a class, is read so. */
static rondo_status scan_any_arrays(struct search *search, struct shard *shard, struct names *names)
{
    if (variables_are_asked_for(search))
        return shard_scan_variables(search, shard, names);
    const struct shard fresh = *shard;
    struct kept_error as_rows;
    error_keep(&as_rows, scan_arrays(search, shard, names));
    const bool doubtful =
        as_rows.status == RONDO_OK
            ? shard->targets && search->in_folder && !shard->standard && !search->options->task
            : as_rows.status == RONDO_ERROR_INPUT;
    if (!doubtful || !variables_are_likely(search))
        return error_restore(&as_rows);
    shard_free(shard);
    *shard = fresh;
    names_free(names);
    return shard_scan_variables(search, shard, names);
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
    TRY(scan_any_arrays(search, shard, names));
    if (catalog->broken && !shard->standard)
        rondo_log(RONDO_LOG_WARNING, "%s", catalog->broken);
    return RONDO_OK;
}

static rondo_status list_arrays(const char *file, const char *inside, struct catalog *catalog)
{
    TRY(catalog_open(file, catalog));
    const rondo_status status = catalog_add(catalog, inside); /* a name may hold a comma */
    if (status != RONDO_ERROR_INPUT || !strchr(inside, ','))
        return status;
    catalog->listed = true;
    for (const char *at = inside; *at; at += strcspn(at, ","), at += strspn(at, ", ")) {
        SCOPED char *path = NULL;
        at += strspn(at, "/");
        TRY(format_text(&path, "/%.*s", (int)strcspn(at, ","), at));
        TRY(catalog_add(catalog, path));
    }
    return RONDO_OK;
}

static rondo_status scan_file(struct location images, const struct location *labels,
                              const rondo_dataset_options *options,
                              const struct preprocessing *followed, struct shard *shard,
                              struct names *class_names)
{
    SCOPED_BY(catalog_free) struct catalog images_in = {0}, labels_in = {0};
    struct search search = {.options = options,
                            .followed = followed,
                            .images_in = &images_in,
                            .labels_in = &images_in,
                            .in_folder = images.in_folder};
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

/* Of several variables, only whether there is a packing counts, and the widest kind of number. */
static struct decoding decode_variables(const struct shard *shard)
{
    struct decoding decoding = {UINT8_NUMBERS, NULL, shard->shape, true};
    for (const struct variable *v = shard->variables; v < shard->variables + shard->inputs; v++) {
        const struct number_type number = variable_number(v);
        decoding.packing = v->cf.packs ? &v->cf.packing : decoding.packing;
        decoding.number = number.kind >= decoding.number.kind ? number : decoding.number;
        decoding.bytes &= number_pixel_type(number) == RONDO_PIXEL_UINT8 &&
                          !(v->cf.packs && packing_scales(&v->cf.packing));
    }
    decoding.shape.type =
        decoding.bytes && !decoding.packing ? RONDO_PIXEL_UINT8 : RONDO_PIXEL_FLOAT;
    return decoding;
}

struct decoding shard_decoding(const struct shard *shard, bool cf_attributes)
{
    if (shard->inputs > 0)
        return decode_variables(shard);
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
    free(shard->mask_offsets);
    free(shard->sizes);
    for (int i = 0; shard->variables && i < shard->variable_count; i++)
        variable_free(&shard->variables[i]);
    free(shard->variables);
}
