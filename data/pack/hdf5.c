/* Anything that training reads, as a source. Photos stay photos unless a size is asked for. */
#include "data/pack/source.h"

#include "data/inspect/check.h"
#include "data/loader/loader.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>

struct hdf5_source {
    struct source base;
    rondo_dataset *dataset;
    struct loader *loader;
};

static rondo_status read_pixels(struct source *source, int64_t first, int64_t count, void *pixels,
                                int32_t *labels)
{
    struct loader *loader = ((struct hdf5_source *)source)->loader;
    loader_submit(loader, (struct loader_request){0, first, count, pixels, labels, NULL, NULL});
    return loader_wait(loader);
}

/* The loader gives classes, and shards keep the masks' own values. */
static rondo_status read_dense(struct source *source, int64_t first, int64_t count, void *targets)
{
    const struct hdf5_source *hdf5 = (struct hdf5_source *)source;
    loader_submit(hdf5->loader,
                  (struct loader_request){0, first, count, NULL, NULL, targets, NULL});
    TRY(loader_wait(hdf5->loader));
    int32_t *classes = targets;
    const int64_t values = count * dense_target_values(&hdf5->dataset->info);
    for (int64_t i = 0; source->task == RONDO_TASK_SEGMENT && i < values; i++) {
        if (classes[i] != LABEL_IGNORED)
            classes[i] = dataset_mask_value(hdf5->dataset, classes[i]);
    }
    return RONDO_OK;
}

static rondo_status read_photo(const struct source *source, int64_t sample,
                               struct photo_file *photo)
{
    const rondo_dataset *dataset = ((const struct hdf5_source *)source)->dataset;
    const struct place place = dataset_place(dataset, sample);
    snprintf(photo->name, sizeof photo->name, "%s, row %" PRId64, place.shard->text[SHARD_PATH],
             place.row);
    photo->label = place.class;
    return store_read(dataset->store, &photo->reader, place.shard, place.row, NULL, &photo->bytes);
}

static rondo_status find_name(struct source *source, int64_t sample, const char **name)
{
    return rondo_dataset_identify(((struct hdf5_source *)source)->dataset, sample, &sample, name);
}

static void close_hdf5(struct source *source)
{
    struct hdf5_source *hdf5 = (struct hdf5_source *)source;
    loader_close(hdf5->loader);
    rondo_dataset_close(hdf5->dataset);
}

static rondo_status copy_targets(const rondo_dataset *dataset, struct source *source)
{
    const rondo_dataset_info *info = &dataset->info;
    source->task = info->task;
    source->targets = (struct targets){.rows = info->samples, .columns = info->classes};
    TRY(ALLOCATE(&source->targets.values, info->samples * info->classes));
    for (int64_t i = 0; i < info->samples; i++)
        dataset_targets(dataset, i, info->classes, source->targets.values + i * info->classes);
    return RONDO_OK;
}

static rondo_status prepare(struct hdf5_source *hdf5, const rondo_pack_options *options)
{
    struct source *source = &hdf5->base;
    const rondo_dataset_info *info = &hdf5->dataset->info;
    source->samples = info->samples;
    source->find_name = find_name;
    source->masked = dataset_is_masked(hdf5->dataset);
    source->upright = dataset_turns_upright(hdf5->dataset);
    for (int64_t k = 0; info->class_names && k < info->classes; k++)
        TRY(names_add(&source->class_names, "%s", info->class_names[k]));
    if (task_has_rows(info->task))
        TRY(copy_targets(hdf5->dataset, source));
    if (task_is_dense(info->task)) {
        source->task = info->task;
        source->targets.columns = dense_target_columns(info);
        source->read_dense = read_dense;
    }
    if (info->photos && !options->reading->height) {
        if (source->read_dense)
            return REFUSE("%s holds image files with masks, which are packed already; give --size "
                          "to make arrays of them, or pack their folders again",
                          info->path);
        source->read_photo = read_photo;
        source->sample_bytes = info->file_bytes / info->samples;
        return RONDO_OK;
    }
    source->read_pixels = read_pixels;
    source->shape = dataset_shape(hdf5->dataset);
    source->axes =
        (struct packed_axes){info->spatial_dims == 1, info->spatial_dims == 3 ? info->depth : 0};
    source->sample_bytes = image_bytes(source->shape);
    const struct loader_options loading = {.threads = (int)options->threads, .depth = 1};
    return loader_open(hdf5->dataset, &loading, &hdf5->loader);
}

rondo_status source_open_hdf5(const rondo_pack_options *options, rondo_group *group,
                              struct source **source)
{
    struct hdf5_source *hdf5 = NULL;
    const rondo_status allocated = ALLOCATE(&hdf5, 1);
    if (allocated != RONDO_OK)
        return rondo_group_agree(group, allocated);
    *source = &hdf5->base;
    hdf5->base.close = close_hdf5;
    TRY(rondo_group_agree(group, RONDO_OK));
    rondo_dataset_options reading = *options->reading;
    reading.path = options->inputs[0];
    TRY(dataset_open_in_order(&reading, group, &hdf5->dataset));
    if (rondo_group_rank(group) == 0 && !reading.unlabelled)
        dataset_warn_of_labels(hdf5->dataset);
    if (rondo_group_rank(group) == 0)
        check_unwritten_rows(hdf5->dataset);
    return rondo_group_agree(group, prepare(hdf5, options));
}
