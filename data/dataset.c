#include "data/dataset_state.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/quota.h"
#include "data/classes.h"
#include "data/image/photo.h"
#include "data/order.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CACHE_BYTES = 1 << 30 };

static rondo_status check_options(rondo_dataset_options *options, const rondo_group *group)
{
    if (!options->path || !options->path[0])
        return FAIL(RONDO_ERROR_INPUT, "the data's path is empty");
    if ((unsigned)options->layout > RONDO_LAYOUT_NCWH ||
        (unsigned)options->role > RONDO_DATA_VALIDATION)
        return FAIL(RONDO_ERROR_INPUT, "the data's layout or role is not one that rondo knows");
    if (options->label_base < -1 || options->label_base > 1)
        return FAIL(RONDO_ERROR_INPUT, "--label-base must be 0 or 1");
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
    char text[2 * MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "the data %.1500s\n--labels %.1500s\nrole %d\n--layout %d\n--shape %" PRId64
             "x%" PRId64 "x%" PRId64 "\n--label-base %" PRId64 "\n--size %" PRId64 "x%" PRId64
             "\nphotos of %" PRId64 "x%" PRId64 "x%" PRId64 "\n%s --stage",
             o->path, o->labels ? o->labels : "unset", o->role, o->layout, o->shape[0], o->shape[1],
             o->shape[2], o->label_base, o->height, o->width, o->photo_shape[0], o->photo_shape[1],
             o->photo_shape[2], o->stage ? "a" : "no");
    return rondo_group_check_same(group, text);
}

/* Height and width are 0 for photos of differing sizes. */
static struct image_shape stored_shape(const struct index *index)
{
    struct image_shape shape = index->shards[0].shape;
    for (int64_t i = 1; i < index->count; i++)
        shape = photo_common_shape(shape, index->shards[i].shape);
    return shape;
}

static rondo_status settle_shape(rondo_dataset *dataset, const rondo_dataset_options *options)
{
    const struct index *index = store_index(dataset->store);
    const struct image_shape stored = stored_shape(index);
    struct image_shape shape = stored;
    if (index->shards[0].photos) {
        const int64_t *wanted = options->photo_shape;
        shape.height = wanted[0] ? wanted[0] : stored.height ? stored.height : DEFAULT_PHOTO_SIDE;
        shape.width = wanted[1] ? wanted[1] : stored.width ? stored.width : DEFAULT_PHOTO_SIDE;
        shape.channels = wanted[2] ? wanted[2] : stored.channels;
        if (shape.channels != 1 && shape.channels != 3)
            return FAIL(RONDO_ERROR_INPUT,
                        "%s holds photos, which have 1 or 3 channels, not %" PRId64, options->path,
                        shape.channels);
    }
    if (options->height) {
        shape.height = options->height;
        shape.width = options->width;
    }
    dataset->resizes = !image_same_size(shape, stored);
    dataset->info.height = shape.height;
    dataset->info.width = shape.width;
    dataset->info.channels = shape.channels;
    dataset->info.pixel_type = shape.type;
    return image_check_shape(shape, options->path);
}

static void publish_texts(rondo_dataset *dataset)
{
    dataset->info.path = dataset->text[DATASET_PATH];
    dataset->info.layout = dataset->text[DATASET_LAYOUT];
    dataset->info.storage = dataset->text[DATASET_STORAGE];
    dataset->info.advice = dataset->text[DATASET_ADVICE];
}

/* Local. Takes over the index. */
static rondo_status assemble(struct index index, const rondo_dataset_options *options,
                             bool in_order, rondo_group *group, rondo_dataset **result)
{
    if (ALLOCATE(result, 1) != RONDO_OK) {
        index_free(&index);
        return RONDO_ERROR_MEMORY;
    }
    rondo_dataset *dataset = *result;
    dataset->group = group;
    dataset->in_order = in_order;
    dataset->info.samples = index.samples;
    dataset->info.files = index.files;
    dataset->info.unlabelled = options->unlabelled;
    for (int64_t i = 0; i < index.count; i++)
        dataset->info.file_bytes += index.shards[i].stamp.bytes;
    TRY(store_create(index, in_order ? 0 : options->cache_bytes, &dataset->store));
    TRY(format_text(&dataset->text[DATASET_PATH], "%s", options->path));
    TRY(settle_shape(dataset, options));
    TRY(dataset_settle_classes(dataset, options));
    TRY(dataset_count_classes(dataset));
    TRY(dataset_explain(dataset, options));
    publish_texts(dataset);
    return RONDO_OK;
}

rondo_status dataset_keep_unless_failed(rondo_status status, rondo_dataset **dataset)
{
    if (status != RONDO_OK) {
        rondo_dataset_close(*dataset);
        *dataset = NULL;
    }
    return status;
}

static rondo_status open_dataset(const rondo_dataset_options *given, bool in_order,
                                 rondo_group *group, rondo_dataset **dataset)
{
    *dataset = NULL;
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    rondo_status status = options_adopt(&options, given, "rondo_dataset_options");
    TRY(rondo_group_agree(group, status == RONDO_OK ? check_options(&options, group) : status));
    TRY(check_ranks_agree(&options, group));
    struct index index = {0};
    status = index_build(&options, group, &index);
    if (status == RONDO_OK && options.stage)
        status = index_stage(&index, options.stage, group);
    if (status != RONDO_OK) {
        index_free(&index);
        return status;
    }
    return dataset_keep_unless_failed(
        rondo_group_agree(group, assemble(index, &options, in_order, group, dataset)), dataset);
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
    return dataset_count_classes(dataset);
}

rondo_status rondo_dataset_synthetic(int64_t samples, int64_t height, int64_t width,
                                     int64_t channels, int64_t classes, rondo_dataset **dataset)
{
    REQUIRE(dataset);
    *dataset = NULL;
    TRY(image_check_shape((struct image_shape){height, width, channels, 0}, "--shape"));
    if (samples < 1 || samples > INT64_MAX / 2 || classes < 1 || classes > MAX_CLASSES)
        return FAIL(RONDO_ERROR_INPUT, "synthetic data needs a sample, and --classes from 1 to %d",
                    MAX_CLASSES);
    const rondo_dataset_info info = {.samples = samples,
                                     .height = height,
                                     .width = width,
                                     .channels = channels,
                                     .classes = classes};
    TRY(ALLOCATE(dataset, 1));
    (*dataset)->info = info;
    return dataset_keep_unless_failed(dataset_describe_as(*dataset, "synthetic data"), dataset);
}

static rondo_status deal_members(rondo_dataset *dataset, uint64_t seed, rondo_dataset *part)
{
    const int64_t total = dataset->info.samples, held = part->info.samples;
    int64_t *kept = NULL;
    TRY(ALLOCATE(&part->members, held));
    TRY(ALLOCATE(&kept, total - held));
    const struct order order = order_make(total, random_stream(seed, RANDOM_SPLIT, 0, 0));
    for (int64_t i = 0, taken = 0; i < total; i++) {
        const int64_t member = dataset->members ? dataset->members[i] : i;
        if (order_at(&order, i) < held)
            part->members[taken++] = member;
        else
            kept[i - taken] = member;
    }
    free(dataset->members);
    dataset->members = kept;
    dataset->info.samples = total - held;
    return RONDO_OK;
}

static rondo_status split(rondo_dataset *dataset, double fraction, uint64_t seed,
                          rondo_dataset **result)
{
    const int64_t total = dataset->info.samples;
    const int64_t held = fraction > 0 && fraction < 1 ? llround(fraction * (double)total) : 0;
    if (!dataset->store)
        return FAIL(RONDO_ERROR_INPUT, "only data in files can be split, not %s",
                    dataset->info.path);
    if (held < 1 || held >= total)
        return FAIL(RONDO_ERROR_INPUT,
                    "--val-split %g leaves one side of the %" PRId64
                    " samples of %s empty; give a fraction between 0 and 1, such as 0.1",
                    fraction, total, dataset->info.path);
    TRY(ALLOCATE(result, 1));
    rondo_dataset *part = *result;
    *part = (rondo_dataset){.info = dataset->info,
                            .group = dataset->group,
                            .store = store_share(dataset->store),
                            .resizes = dataset->resizes};
    part->info.samples = held;
    for (int i = 0; i < DATASET_TEXTS; i++)
        TRY(format_text(&part->text[i], "%s", dataset->text[i]));
    publish_texts(part);
    TRY(deal_members(dataset, seed, part));
    TRY(dataset_count_classes(dataset));
    return dataset_count_classes(part);
}

rondo_status rondo_dataset_split(rondo_dataset *dataset, double fraction, uint64_t seed,
                                 rondo_dataset **held_out)
{
    REQUIRE(dataset);
    REQUIRE(held_out);
    *held_out = NULL;
    char text[96];
    snprintf(text, sizeof text, "--val-split %.17g\n--seed %" PRIu64, fraction, seed);
    TRY(rondo_group_check_same(dataset->group, text));
    return dataset_keep_unless_failed(
        rondo_group_agree(dataset->group, split(dataset, fraction, seed, held_out)), held_out);
}

struct place dataset_place(const rondo_dataset *dataset, int64_t sample)
{
    const int64_t member = dataset->members ? dataset->members[sample] : sample;
    const struct shard *shard = index_find(store_index(dataset->store), member);
    const int64_t row = member - shard->first;
    return (struct place){shard, row, shard->labels[row] - (int32_t)dataset->info.label_base};
}

int32_t dataset_label(const rondo_dataset *dataset, int64_t sample)
{
    if (dataset->labels)
        return dataset->model_classes[dataset->labels[sample]];
    return dataset->model_classes
        [dataset->store ? dataset_place(dataset, sample).class : sample % dataset->info.classes];
}

const rondo_dataset_info *rondo_dataset_describe(const rondo_dataset *dataset)
{
    return dataset ? &dataset->info : NULL;
}

rondo_dataset *dataset_share(rondo_dataset *dataset)
{
    dataset->sharers++;
    return dataset;
}

void rondo_dataset_close(rondo_dataset *dataset)
{
    if (!dataset || dataset->sharers-- > 0)
        return;
    store_release(dataset->store);
    for (int i = 0; i < DATASET_TEXTS; i++)
        free(dataset->text[i]);
    names_free(&dataset->photo_files);
    free(dataset->images);
    free(dataset->labels);
    free(dataset->members);
    free(dataset->class_counts);
    free(dataset->model_classes);
    free(dataset);
}
