/* Counting dense targets: all of small data, and a fixed sample of large data. The sample is cut
 * into a fixed number of parts that are joined in order, so the ranks do not matter. */
#include "data/dataset/survey.h"

#include "data/dataset/fetch.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <string.h>

enum {
    PARTS = 32,
    MOST_VALUES = 1 << 27,
    MOST_SYNTHETIC_VALUES = 1 << 16,
    PIECE_VALUES = 1 << 20, /* that are in memory at a time */
    READ_COST = 1 << 10,    /* in values */
    OPENING_COST = 1 << 17, /* the same for a sample's own file */
};

struct running_moments {
    double count, mean, squares; /* of differences from the mean */
};

struct survey {
    rondo_dataset *dataset;
    struct sample_reader reader;
    struct region piece; /* the size in which samples are read, but for photos */
    int64_t pieces;      /* of a sample */
    int64_t picks;
    struct mask_census *census;
    struct running_moments *moments; /* [PARTS][columns] */
    struct {
        double missing, fractions;
    } totals;
};

static void free_survey(struct survey *survey)
{
    sample_reader_free(&survey->reader);
    free(survey->census);
    free(survey->moments);
}

/* Chan, Golub and LeVeque's update. */
static void join_moments(struct running_moments *into, struct running_moments other)
{
    if (other.count == 0)
        return;
    const double gap = other.mean - into->mean, share = other.count / (into->count + other.count);
    into->squares += other.squares + gap * gap * into->count * share;
    into->mean += gap * share;
    into->count += other.count;
}

static void add_field(struct survey *survey, struct image field, struct running_moments *moments)
{
    const float *values = field.pixels;
    const int64_t columns = field.shape.channels, count = image_values(field.shape);
    for (int64_t k = 0; k < columns; k++) {
        double known = 0, origin = 0, sum = 0, squares = 0;
        for (int64_t i = k; i < count; i += columns) {
            if (isnan(values[i]))
                continue;
            origin = known++ == 0 ? values[i] : origin;
            sum += values[i] - origin;
            squares += (values[i] - origin) * (values[i] - origin);
            if (survey->totals.fractions == 0)
                survey->totals.fractions = values[i] != floorf(values[i]);
        }
        survey->totals.missing += (double)(field.shape.height * field.shape.width) - known;
        if (known > 0)
            join_moments(&moments[k], (struct running_moments){known, origin + sum / known,
                                                               squares - sum * sum / known});
    }
}

static void add_value(struct mask_census *census, struct mask_value found)
{
    int64_t at = 0;
    for (int64_t end = census->count; at < end;) {
        const int64_t middle = (at + end) / 2;
        if (census->values[middle].value < found.value)
            at = middle + 1;
        else
            end = middle;
    }
    struct mask_value *entry = &census->values[at];
    if (at < census->count && entry->value == found.value) {
        entry->pixels += found.pixels;
        entry->first = min64(entry->first, found.first);
    } else if (census->count == MOST_MASK_CLASSES) {
        census->overflowed = true;
    } else {
        memmove(entry + 1, entry, (size_t)(census->count++ - at) * sizeof *entry);
        *entry = found;
    }
}

/* Once the classes are settled they are counted as such, and so may be any number. */
static rondo_status add_run(struct survey *survey, int64_t whole, float value, int64_t pixels)
{
    rondo_dataset *dataset = survey->dataset;
    int32_t class = 0;
    if (isnan(value)) {
        survey->totals.missing += (double)pixels;
    } else if (!survey->census) {
        TRY(dataset_mask_class(dataset, whole, value, &class));
        survey->moments[class].count += (double)pixels;
    } else if (value == floorf(value) && fabsf(value) <= LARGEST_MASK_VALUE) {
        add_value(survey->census, (struct mask_value){(int32_t)value, pixels, whole});
    } else {
        return REFUSE("%s: the mask value %g is not a whole number up to %d; if the targets are "
                      "measurements, give --task field, and otherwise number the classes from 0",
                      fetch_target_name(dataset, whole).text, value, LARGEST_MASK_VALUE);
    }
    return RONDO_OK;
}

static rondo_status add_mask(struct survey *survey, int64_t whole, struct image mask)
{
    const float *values = mask.pixels;
    const int64_t count = image_values(mask.shape);
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && values[end] == values[begin])
            end++;
        TRY(add_run(survey, whole, values[begin], end - begin));
    }
    return RONDO_OK;
}

static struct region piece_of(const struct survey *survey, int64_t whole, int64_t index)
{
    struct region box = dataset_stored_frame(survey->dataset, whole);
    for (int axis = AXES - 1; axis >= 0 && survey->pieces > 1; axis--) {
        const int64_t side = survey->piece.size[axis], count = ceil_div(box.size[axis], side);
        box.start[axis] += index % count * side;
        box.size[axis] = min64(side, box.size[axis] - index % count * side);
        index /= count;
    }
    return box;
}

static void plan(struct survey *survey)
{
    const rondo_dataset *dataset = survey->dataset;
    const rondo_dataset_info *info = &dataset->info;
    const struct region whole = dataset_stored_frame(dataset, 0);
    survey->piece = whole;
    survey->pieces = 1;
    int64_t room = max64(1, PIECE_VALUES / dense_target_columns(info));
    for (int axis = AXES - 1; axis >= 0 && !info->photos; axis--) {
        survey->piece.size[axis] = min64(room, whole.size[axis]);
        survey->pieces *= ceil_div(whole.size[axis], survey->piece.size[axis]);
        room /= survey->piece.size[axis];
    }
    const bool opens = dataset->store && store_index(dataset->store)->shards[0].file_per_sample;
    const int64_t cost = region_pixels(survey->piece) * dense_target_columns(info) +
                         (opens ? OPENING_COST : READ_COST);
    const int64_t budget = dataset->store ? MOST_VALUES : MOST_SYNTHETIC_VALUES;
    const int64_t most = dataset->targets ? INT64_MAX : max64(1, budget / cost);
    survey->picks =
        info->whole_samples > most / survey->pieces ? most : info->whole_samples * survey->pieces;
}

static rondo_status add_pick(struct survey *survey, int64_t pick, int64_t part)
{
    const rondo_dataset *dataset = survey->dataset;
    const int64_t wholes = min64(dataset->info.whole_samples, INT64_MAX / 4 / survey->pieces);
    const int64_t at = sample_pick(wholes * survey->pieces, survey->picks, pick);
    const int64_t whole = at / survey->pieces;
    const struct region box = piece_of(survey, whole, at % survey->pieces);
    struct image targets;
    TRY(image_in_buffer(&survey->reader.fetched, dataset_target_shape(dataset, box), &targets));
    TRY(fetch_targets(dataset, &survey->reader, whole, box, targets));
    if (dataset->info.task == RONDO_TASK_SEGMENT)
        return add_mask(survey, whole, targets);
    add_field(survey, targets, survey->moments + part * targets.shape.channels);
    return RONDO_OK;
}

/* A mask's counts are whole numbers, which add up alike in any order, so they need no parts. */
static int64_t moment_count(const rondo_dataset_info *info)
{
    return info->classes * (info->task == RONDO_TASK_FIELD ? PARTS : 1);
}

static rondo_status survey_own_parts(struct survey *survey, bool settles)
{
    const rondo_group *group = survey->dataset->group;
    TRY(ALLOCATE(&survey->moments, moment_count(&survey->dataset->info)));
    if (settles)
        TRY(ALLOCATE(&survey->census, 1));
    plan(survey);
    /* In order of rank, so that the earliest fault is the one that is reported. */
    const int ranks = rondo_group_size(group), rank = rondo_group_rank(group);
    for (int64_t part = share_begin(PARTS, ranks, rank); part < share_begin(PARTS, ranks, rank + 1);
         part++) {
        const int64_t end = share_begin(survey->picks, PARTS, part + 1);
        for (int64_t pick = share_begin(survey->picks, PARTS, part); pick < end; pick++)
            TRY(add_pick(survey, pick, part));
    }
    return RONDO_OK;
}

/* Only the first PARTS ranks have looked at anything. */
static rondo_status join_censuses(struct survey *survey)
{
    rondo_group *group = survey->dataset->group;
    struct mask_census own = *survey->census, other;
    *survey->census = (struct mask_census){0};
    for (int rank = 0; rank < min64(PARTS, rondo_group_size(group)); rank++) {
        other = own;
        TRY(group_broadcast(group, &other, sizeof other, rank));
        survey->census->overflowed |= other.overflowed;
        for (int64_t i = 0; i < other.count; i++)
            add_value(survey->census, other.values[i]);
    }
    return RONDO_OK;
}

static rondo_status publish_census(struct survey *survey, const rondo_dataset_options *options)
{
    rondo_dataset *dataset = survey->dataset;
    TRY(dataset_settle_mask_classes(dataset, options, survey->census));
    TRY(dataset_count_classes(dataset));
    for (int64_t i = 0; i < survey->census->count; i++) {
        const struct mask_value found = survey->census->values[i];
        int32_t class = 0;
        TRY(dataset_mask_class(dataset, found.first, (float)found.value, &class));
        dataset->class_counts[class] = found.pixels;
    }
    return RONDO_OK;
}

static rondo_status publish_moments(const struct survey *survey)
{
    rondo_dataset *dataset = survey->dataset;
    const int64_t columns = dataset->info.classes;
    TRY(dataset_count_classes(dataset));
    if (!dataset->target_moments)
        TRY(ALLOCATE(&dataset->target_moments, 2 * columns));
    for (int64_t k = 0; k < columns; k++) {
        struct running_moments all = {0};
        for (int64_t i = k; i < moment_count(&dataset->info); i += columns)
            join_moments(&all, survey->moments[i]);
        const float std = (float)sqrt(all.squares / all.count);
        dataset->class_counts[k] = (int64_t)all.count;
        dataset->target_moments[k] = (float)all.mean;
        dataset->target_moments[columns + k] = std > 0 ? std : 1;
    }
    return RONDO_OK;
}

static rondo_status check_is_field(const struct survey *survey)
{
    const rondo_dataset *dataset = survey->dataset;
    const struct shard *shard = dataset->store ? store_index(dataset->store)->shards : NULL;
    if (!shard || !shard->may_be_masks || survey->totals.fractions > 0)
        return RONDO_OK;
    return REFUSE("%s holds floats that are all whole numbers, which could be classes or "
                  "measurements; give --task segment or --task field",
                  shard->text[SHARD_LABELS]);
}

rondo_status dataset_survey_targets(rondo_dataset *dataset, const rondo_dataset_options *options)
{
    rondo_group *group = dataset->group;
    rondo_dataset_info *info = &dataset->info;
    const bool settles = options && info->task == RONDO_TASK_SEGMENT;
    SCOPED_BY(free_survey) struct survey survey = {.dataset = dataset};
    TRY(rondo_group_agree(group, survey_own_parts(&survey, settles)));
    double totals[] = {survey.totals.missing, survey.totals.fractions};
    TRY(group_all_reduce(group, totals, COUNT_OF(totals)));
    survey.totals.fractions = totals[1];
    if (options)
        TRY(check_is_field(&survey));
    TRY(settles ? join_censuses(&survey)
                : group_all_reduce(group, (double *)survey.moments, (int)(3 * moment_count(info))));
    TRY(rondo_group_agree(group,
                          settles ? publish_census(&survey, options) : publish_moments(&survey)));
    info->missing = (int64_t)totals[0];
    dataset->surveyed_all = survey.picks / survey.pieces == info->whole_samples;
    return RONDO_OK;
}

void dataset_target_moments(const rondo_dataset *dataset, float *mean, float *std)
{
    const int64_t columns = dataset->info.classes;
    memcpy(mean, dataset->target_moments, (size_t)columns * sizeof *mean);
    memcpy(std, dataset->target_moments + columns, (size_t)columns * sizeof *std);
}

bool dataset_may_miss_targets(const rondo_dataset *dataset, unsigned augment)
{
    if (dataset->info.missing > 0 || dataset->preprocessing.crops || augment & RONDO_AUGMENT_CROP)
        return true;
    if (dataset->surveyed_all || !dataset->store)
        return false;
    const struct index *index = store_index(dataset->store);
    bool may = dataset->preprocessing.ignores || index->shards[0].file_per_sample;
    for (const struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        for (int i = shard->inputs; i < shard->variable_count; i++)
            may |= shard->variables[i].cf.packs ||
                   shard->variables[i].storage.number.kind == NUMBER_FLOAT;
    }
    return may;
}
