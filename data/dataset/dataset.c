#include "data/dataset/state.h"

#include "core/os/quota.h"
#include "core/scoped.h"
#include "data/classes.h"
#include "data/image/encoded.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CACHE_BYTES = 1 << 30 };

static rondo_status check_options(rondo_dataset_options *options, const rondo_group *group)
{
    if (!options->path || !options->path[0])
        return REFUSE("the data's path is empty");
    if (options->label_base < -1 || options->label_base > 1)
        return REFUSE("--label-base must be 0 or 1");
    if (options->unlabelled) {
        options->labels = NULL;
        options->label_base = 0;
    }
    const int64_t *shape = options->shape;
    if (shape[0] || shape[1] || shape[2] || options->shape_depth)
        TRY(region_check(
            region_sized(options->shape_depth ? options->shape_depth : 1, shape[0], shape[1]),
            shape[2], "--shape"));
    const bool signals = axes_spatial_dims(layout_axes(options->layout).letters) == 1;
    if (options->height || options->width || options->depth)
        TRY(region_check(region_sized(options->depth ? options->depth : 1,
                                      signals ? 1 : options->height, options->width),
                         1, "--size"));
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
    TRY(rondo_group_check_same(group, text));
    struct short_text more = format_short(
        "--size's depth %" PRId64 "\n--shape's depth %" PRId64 "\n--crop %s\n--lead %" PRId64
        "\n--fill-missing %d %g\n--cache-decoded %" PRId64 "\n--mask-values ",
        o->depth, o->shape_depth,
        region_text(region_sized(o->crop[0], o->crop[1], o->crop[2]), 3).text, o->lead, o->fill,
        o->fill_value, o->decoded_cache_bytes);
    for (int64_t k = 0; k < o->mask_value_count; k++)
        text_append(&more, "%.9g,", o->mask_values[k]);
    return rondo_group_check_same(group, more.text);
}

static void publish_texts(rondo_dataset *dataset)
{
    dataset->info.path = dataset->text[DATASET_PATH];
    dataset->info.layout = dataset->text[DATASET_LAYOUT];
    dataset->info.storage = dataset->text[DATASET_STORAGE];
    dataset->info.advice = dataset->text[DATASET_ADVICE];
}

/* With dense targets that are in a file of their own. */
static int64_t count_bytes(const struct shard *shard)
{
    const bool apart = shard->inputs > 0 && shard->variable_count > shard->inputs &&
                       strcmp(shard->variables->file, shard->variables[shard->inputs].file) != 0;
    return shard->stamp.bytes + (apart ? shard->variables[shard->inputs].stamp.bytes : 0);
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
    dataset->info.spatial_dims = shard_spatial_dims(index->shards);
    dataset->info.task = index->shards[0].task;
    dataset->dense = task_is_dense(options->unlabelled ? options->task : dataset->info.task);
    dataset->by_region =
        dataset->dense || index->shards[0].inputs > 0 || options_read_by_region(options, followed);
    dataset->info.files = index->files;
    dataset->info.unlabelled = options->unlabelled;
    dataset->info.photos = index->shards[0].photos ? index->samples : 0;
    for (int64_t i = 0; i < index->count; i++)
        dataset->info.file_bytes += count_bytes(&index->shards[i]);
    TRY(store_create(index, in_order ? 0 : options->cache_bytes, &dataset->store));
    if (options->handles_sigbus)
        store_map_small_rows(dataset->store);
    TRY(format_text(&dataset->text[DATASET_PATH], "%s", options->path));
    publish_texts(dataset);
    TRY(dataset_settle_preprocessing(dataset, options, followed,
                                     dataset_stored_shape(dataset, true)));
    TRY(dataset_settle_classes(dataset, options, followed));
    TRY(dataset_lay_tiles(dataset));
    return task_is_dense(dataset->info.task) ? RONDO_OK : dataset_count_classes(dataset);
}

static rondo_status finish(rondo_dataset *dataset, const rondo_dataset_options *options)
{
    if (dataset->info.photos && options->decoded_cache_bytes > 0)
        TRY(store_cache_decoded(dataset->store, dataset->group, options->decoded_cache_bytes));
    if (task_is_dense(dataset->info.task))
        TRY(dataset_survey_targets(dataset, options));
    TRY(rondo_group_agree(dataset->group, dataset_explain(dataset, options)));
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
    TRY(rondo_group_agree(group, status == RONDO_OK ? check_options(&options, group) : status));
    TRY(check_ranks_agree(&options, group));
    SCOPED_BY(index_free) struct index index = {0};
    TRY(build_for_one_task(&options, &followed, group, &index));
    if (options.stage)
        TRY(index_stage(&index, options.stage, group));
    TRY_OR_DESTROY(
        rondo_group_agree(group, assemble(&index, &options, &followed, in_order, group, dataset)),
        rondo_dataset_close, dataset);
    TRY_OR_DESTROY(finish(*dataset, &options), rondo_dataset_close, dataset);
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
    if (!dataset->info.task)
        dataset->info.task = RONDO_TASK_CLASSIFY;
    if (!dataset->preprocessing.format)
        dataset->preprocessing = PREPROCESSING_OPEN;
    dataset->dense |= task_is_dense(dataset->info.task);
    dataset->by_region |= dataset->dense || dataset->info.spatial_dims != 2;
    if (dataset->by_region) {
        dataset->preprocessing.spatial_dims = dataset->info.spatial_dims;
        dataset->preprocessing.depth = dataset->info.depth;
    }
    if (dataset->info.task == RONDO_TASK_SEGMENT)
        dataset->preprocessing.classes = dataset->info.classes;
    TRY(dataset_lay_tiles(dataset));
    return dataset_count_classes(dataset);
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
                            .held_out = true,
                            .by_region = dataset->by_region,
                            .dense = dataset->dense,
                            .resized = dataset->resized,
                            .frame = dataset->frame};
    for (int i = 0; i < DATASET_TEXTS; i++)
        TRY(format_text(&part->text[i], "%s", dataset->text[i]));
    publish_texts(part);
    return dataset_settle_fill(part);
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
    if (dataset->dense)
        return 0;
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

rondo_status dataset_name(rondo_dataset *dataset, int64_t whole, const char **name)
{
    *name = dataset->image_files.count > 0 ? dataset->image_files.items[whole] : NULL;
    if (!dataset->store)
        return RONDO_OK;
    const struct place place = dataset_place(dataset, whole);
    if (place.shard->file_per_sample)
        *name = io_base_name(store_index(dataset->store)->sample_files.items[place.row]);
    if (!place.shard->named || place.shard->file_per_sample)
        return RONDO_OK;
    if (dataset->named_shard != place.shard)
        TRY(load_names(dataset, place.shard));
    *name = dataset->file_names.items[place.row];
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
    const int64_t whole = dataset_tile(dataset, sample).whole;
    *number = dataset->members ? dataset->members[whole] : whole;
    return dataset_name(dataset, whole, name);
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
    free(dataset->fill);
    free(dataset->file_sizes);
    free(dataset->first_tiles);
    free(dataset->target_moments);
    free(dataset->class_counts);
    free(dataset->model_classes);
    free(dataset);
}
