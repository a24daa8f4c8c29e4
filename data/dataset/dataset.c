#include "data/dataset/state.h"

#include "core/os/quota.h"
#include "core/scoped.h"
#include "data/classes.h"
#include "data/image/encoded.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_CACHE_BYTES = 1 << 30 };

static rondo_status check_options(rondo_dataset_options *options,
                                  const struct preprocessing *followed, const rondo_group *group)
{
    TRY(task_check(options->task));
    if (!options->task)
        options->task = followed->task;
    if (!options->ignores_label) {
        options->ignores_label = followed->ignores;
        options->ignore_label = followed->ignore_label;
    }
    if (!options->path || !options->path[0])
        return REFUSE("the data's path is empty");
    if (options->label_base < -1 || options->label_base > 1)
        return REFUSE("--label-base must be 0 or 1");
    if (options->unlabelled) {
        options->labels = NULL;
        options->label_base = 0;
    }
    const int64_t *shape = options->shape;
    if (shape[0] || shape[1] || shape[2])
        TRY(image_check_shape((struct image_shape){shape[0], shape[1], shape[2], 0}, "--shape"));
    if (options->height || options->width)
        TRY(image_check_shape((struct image_shape){options->height, options->width, 1, 0},
                              "--size"));
    if (options->cache_bytes < 0)
        options->cache_bytes =
            min64(DEFAULT_CACHE_BYTES, host_memory_share(group_local_size(group)) / 4);
    return RONDO_OK;
}

static rondo_status check_ranks_agree(const rondo_dataset_options *o, rondo_group *group)
{
    char text[3 * MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "the data %.1500s\n--labels %.1500s\nrole %d\n--layout %d\n--shape %" PRId64
             "x%" PRId64 "x%" PRId64 "\n--label-base %" PRId64 "\n--size %" PRId64 "x%" PRId64
             "\nphotos of %" PRId64 "x%" PRId64 "x%" PRId64 "\n%s --stage\n--channels %" PRId64
             "\nEXIF %d\nCF %d\n--task %s\n%s--ignore-label %" PRId64 "\nthe reading %.1023s",
             o->path, o->labels ? o->labels : "unset", o->role, o->layout, o->shape[0], o->shape[1],
             o->shape[2], o->label_base, o->height, o->width, o->photo_shape[0], o->photo_shape[1],
             o->photo_shape[2], o->stage ? "a" : "no", o->channels, o->exif_rotation,
             o->cf_attributes, rondo_task_name(o->task), o->ignores_label ? "" : "no ",
             o->ignore_label, o->preprocessing ? o->preprocessing->text : "");
    return rondo_group_check_same(group, text);
}

static void publish_texts(rondo_dataset *dataset)
{
    dataset->info.path = dataset->text[DATASET_PATH];
    dataset->info.layout = dataset->text[DATASET_LAYOUT];
    dataset->info.storage = dataset->text[DATASET_STORAGE];
    dataset->info.advice = dataset->text[DATASET_ADVICE];
}

/* Local. Takes over the index. */
static rondo_status assemble(struct index *index, const rondo_dataset_options *options,
                             const struct preprocessing *followed, bool in_order,
                             rondo_group *group, rondo_dataset **result)
{
    TRY(ALLOCATE(result, 1));
    rondo_dataset *dataset = *result;
    dataset->group = group;
    dataset->in_order = in_order;
    dataset->info.samples = index->samples;
    dataset->info.whole_samples = index->samples;
    dataset->info.depth = 1;
    dataset->info.spatial_dims = 2;
    dataset->info.files = index->files;
    dataset->info.unlabelled = options->unlabelled;
    dataset->info.photos = index->shards[0].photos ? index->samples : 0;
    for (int64_t i = 0; i < index->count; i++)
        dataset->info.file_bytes += index->shards[i].stamp.bytes;
    TRY(store_create(index, in_order ? 0 : options->cache_bytes, &dataset->store));
    TRY(format_text(&dataset->text[DATASET_PATH], "%s", options->path));
    publish_texts(dataset);
    TRY(dataset_settle_preprocessing(dataset, options, followed,
                                     dataset_stored_shape(dataset, true)));
    TRY(dataset_settle_classes(dataset, options, followed));
    TRY(dataset_count_classes(dataset));
    TRY(dataset_explain(dataset, options));
    publish_texts(dataset);
    return RONDO_OK;
}

/* One shard's rows may all be one-hot, or its values whole, by chance. Then all are read again for
 * the most general task among them. */
static rondo_status build_for_one_task(rondo_dataset_options *options,
                                       const struct preprocessing *followed, rondo_group *group,
                                       struct index *index)
{
    TRY(index_build(options, followed, group, index));
    bool mixed = false;
    rondo_task task = RONDO_TASK_AUTO;
    for (int64_t i = 0; i < index->count; i++) {
        mixed |= index->shards[i].task != index->shards[0].task;
        task = index->shards[i].task > task ? index->shards[i].task : task;
    }
    if (!mixed)
        return RONDO_OK;
    index_free(index);
    *index = (struct index){0};
    options->task = task;
    return index_build(options, followed, group, index);
}

static rondo_status open_dataset(const rondo_dataset_options *given, bool in_order,
                                 rondo_group *group, rondo_dataset **dataset)
{
    *dataset = NULL;
    rondo_dataset_options options;
    struct preprocessing followed = PREPROCESSING_OPEN;
    const rondo_status status = dataset_adopt_options(given, &options, &followed);
    TRY(rondo_group_agree(group,
                          status == RONDO_OK ? check_options(&options, &followed, group) : status));
    TRY(check_ranks_agree(&options, group));
    SCOPED_BY(index_free) struct index index = {0};
    TRY(build_for_one_task(&options, &followed, group, &index));
    if (options.stage)
        TRY(index_stage(&index, options.stage, group));
    TRY_OR_DESTROY(
        rondo_group_agree(group, assemble(&index, &options, &followed, in_order, group, dataset)),
        rondo_dataset_close, dataset);
    return RONDO_OK;
}

rondo_status rondo_dataset_open(const rondo_dataset_options *options, rondo_group *group,
                                rondo_dataset **dataset)
{
    REQUIRE(dataset);
    return open_dataset(options, false, group, dataset);
}

rondo_status dataset_open_in_order(const rondo_dataset_options *options, rondo_group *group,
                                   rondo_dataset **dataset)
{
    return open_dataset(options, true, group, dataset);
}

rondo_status dataset_describe_as(rondo_dataset *dataset, const char *words)
{
    for (int i = 0; i < DATASET_TEXTS; i++)
        TRY(format_text(&dataset->text[i], "%s", i == DATASET_ADVICE ? "" : words));
    publish_texts(dataset);
    dataset->info.whole_samples = dataset->info.samples;
    dataset->info.depth = 1;
    dataset->info.spatial_dims = 2;
    if (!dataset->info.task)
        dataset->info.task = RONDO_TASK_CLASSIFY;
    if (!dataset->preprocessing.format)
        dataset->preprocessing = PREPROCESSING_OPEN;
    return dataset_count_classes(dataset);
}

rondo_status rondo_dataset_synthetic(int64_t samples, int64_t height, int64_t width,
                                     int64_t channels, int64_t classes, rondo_dataset **dataset)
{
    REQUIRE(dataset);
    *dataset = NULL;
    TRY(image_check_shape((struct image_shape){height, width, channels, 0}, "--shape"));
    if (samples < 1 || samples > INT64_MAX / 2 || classes < 1 || classes > MAX_CLASSES)
        return REFUSE("synthetic data needs a sample, and --classes from 1 to %d", MAX_CLASSES);
    const rondo_dataset_info info = {.samples = samples,
                                     .height = height,
                                     .width = width,
                                     .channels = channels,
                                     .classes = classes};
    TRY(ALLOCATE(dataset, 1));
    (*dataset)->info = info;
    TRY_OR_DESTROY(dataset_describe_as(*dataset, "synthetic data"), rondo_dataset_close, dataset);
    return RONDO_OK;
}

rondo_status dataset_create_part(const rondo_dataset *dataset, rondo_dataset **result)
{
    TRY(ALLOCATE(result, 1));
    rondo_dataset *part = *result;
    *part = (rondo_dataset){.info = dataset->info,
                            .group = dataset->group,
                            .store = store_retain(dataset->store),
                            .resizes = dataset->resizes,
                            .preprocessing = dataset->preprocessing,
                            .follows = dataset->follows,
                            .unscaled = dataset->unscaled,
                            .held_out = true};
    for (int i = 0; i < DATASET_TEXTS; i++)
        TRY(format_text(&part->text[i], "%s", dataset->text[i]));
    publish_texts(part);
    return RONDO_OK;
}

struct place dataset_place(const rondo_dataset *dataset, int64_t sample)
{
    const int64_t member = dataset->members ? dataset->members[sample] : sample;
    const struct shard *shard = index_find(store_index(dataset->store), member);
    const int64_t row = member - shard->first;
    const int32_t label = shard->labels[row];
    return (struct place){
        shard, row, label == LABEL_IGNORED ? label : label - (int32_t)dataset->info.label_base};
}

int32_t dataset_label(const rondo_dataset *dataset, int64_t sample)
{
    const int64_t class = dataset->labels  ? dataset->labels[sample]
                          : dataset->store ? dataset_place(dataset, sample).class
                                           : sample % dataset->info.classes;
    return class == LABEL_IGNORED ? LABEL_IGNORED : dataset->model_classes[class];
}

static rondo_status load_names(rondo_dataset *dataset, const struct shard *shard)
{
    names_free(&dataset->file_names);
    dataset->named_shard = NULL;
    struct stamp stamp = {0};
    TRY(shard_read_names(shard, &dataset->file_names));
    TRY(io_stamp(-1, shard->text[SHARD_PATH], &stamp));
    if (stamp.modified > max64(shard->stamp.modified, store_index(dataset->store)->began))
        return io_fail_as_changed(shard->text[SHARD_PATH], false);
    dataset->named_shard = shard;
    return RONDO_OK;
}

rondo_status rondo_dataset_identify(rondo_dataset *dataset, int64_t sample, int64_t *number,
                                    const char **name)
{
    REQUIRE(dataset);
    REQUIRE(number);
    REQUIRE(name);
    if (sample < 0 || sample >= dataset->info.samples)
        return REFUSE("%s has no sample %" PRId64, dataset->info.path, sample);
    *number = dataset->members ? dataset->members[sample] : sample;
    *name = dataset->image_files.count > 0 ? dataset->image_files.items[sample] : NULL;
    if (!dataset->store)
        return RONDO_OK;
    const struct place place = dataset_place(dataset, sample);
    if (!place.shard->named)
        return RONDO_OK;
    if (dataset->named_shard != place.shard)
        TRY(load_names(dataset, place.shard));
    *name = dataset->file_names.items[place.row];
    return RONDO_OK;
}

const rondo_dataset_info *rondo_dataset_describe(const rondo_dataset *dataset)
{
    return dataset ? &dataset->info : NULL;
}

rondo_dataset *dataset_retain(rondo_dataset *dataset)
{
    dataset->users++;
    return dataset;
}

void rondo_dataset_close(rondo_dataset *dataset)
{
    if (!dataset || dataset->users-- > 0)
        return;
    store_release(dataset->store);
    for (int i = 0; i < DATASET_TEXTS; i++)
        free(dataset->text[i]);
    names_free(&dataset->image_files);
    names_free(&dataset->file_names);
    free(dataset->images);
    free(dataset->labels);
    free(dataset->targets);
    free(dataset->members);
    free(dataset->class_counts);
    free(dataset->model_classes);
    free(dataset);
}
