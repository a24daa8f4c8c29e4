/* A data set's classes: how many, from which label, and which of a model's each one is. */
#include "data/dataset/state.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <string.h>

struct label_range {
    int64_t least, most;
    bool matlab, standard, one_hot, packed, coded; /* true of every shard */
};

static struct label_range find_range(const struct index *index)
{
    struct label_range range = {INT32_MAX, 0, true, true, true, true, true};
    for (const struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        range.matlab &= shard->matlab;
        range.standard &= shard->standard;
        range.one_hot &= shard->one_hot;
        range.coded &= shard->coded;
        range.packed &= shard->packed;
        for (int64_t row = 0; row < shard->samples; row++) {
            if (shard->labels[row] == LABEL_IGNORED)
                continue;
            range.least = min64(range.least, shard->labels[row]);
            range.most = max64(range.most, shard->labels[row]);
        }
    }
    return range;
}

static rondo_status infer_label_base(const rondo_dataset *dataset, struct label_range range,
                                     const char *path, int64_t *base)
{
    const int64_t named = store_index(dataset->store)->class_names.count;
    *base = range.least > 0 && range.matlab;
    if (*base || range.least != 1 || named > 0) /* against names, a wrong base shows as a range */
        return RONDO_OK;
    if (!range.standard)
        return REFUSE("the labels of %s run from 1 to %" PRId64
                      "; give --label-base 1 if they count "
                      "from 1, or --label-base 0 if class 0 merely has no samples",
                      path, range.most);
    if (rondo_group_rank(dataset->group) == 0)
        rondo_log(
            RONDO_LOG_WARNING,
            "no sample of %s has the label 0; if its labels count from 1, give --label-base 1",
            path);
    return RONDO_OK;
}

/* The first sample whose class is below 0, or not below `classes`, or that `map` gives as -1. */
static bool find_stray(const rondo_dataset *dataset, int64_t classes, const int32_t *map,
                       struct place *place)
{
    for (int64_t sample = 0; sample < dataset->info.samples; sample++) {
        *place = dataset_place(dataset, sample);
        if (place->class == LABEL_IGNORED)
            continue;
        if (place->class < 0 || place->class >= classes || (map && map[place->class] < 0))
            return true;
    }
    return false;
}

static rondo_status fail_for_label(const rondo_dataset *dataset, struct place place,
                                   int64_t classes, const char *owner, const char *remedy)
{
    const int64_t base = dataset->info.label_base;
    const bool from_one =
        base == 0 && place.class == classes && find_range(store_index(dataset->store)).least > 0;
    return REFUSE("%s, row %" PRId64 ": the label %d is not among %s %" PRId64 " classes, %" PRId64
                  " to %" PRId64 "; %s",
                  place.shard->text[SHARD_LABELS], place.row, place.shard->labels[place.row], owner,
                  classes, base, base + classes - 1,
                  place.class < 0 ? "leave out --label-base 1"
                  : from_one      ? "if the labels count from 1, give --label-base 1"
                                  : remedy);
}

rondo_status dataset_settle_classes(rondo_dataset *dataset, const rondo_dataset_options *options,
                                    const struct preprocessing *followed)
{
    const struct index *index = store_index(dataset->store);
    const struct label_range range = find_range(index);
    rondo_dataset_info *info = &dataset->info;
    info->class_names = (const char *const *)index->class_names.items;
    dataset->preprocessing.ignores = options->ignores_label;
    dataset->preprocessing.ignore_label = options->ignore_label;
    dataset->preprocessing.task = info->task == RONDO_TASK_CLASSIFY ? RONDO_TASK_AUTO : info->task;
    if (info->task != RONDO_TASK_CLASSIFY) { /* a mask's classes wait for the survey */
        info->classes = index->shards[0].columns;
        return RONDO_OK;
    }
    info->label_base = range.one_hot || range.coded ? 0 : options->label_base;
    if (info->label_base < 0 && !range.packed && followed->label_base >= 0 &&
        range.least >= followed->label_base)
        info->label_base = followed->label_base;
    if (info->label_base < 0)
        TRY(infer_label_base(dataset, range, options->path, &info->label_base));
    if (!options->unlabelled && (options->label_base >= 0 || (range.matlab && !range.one_hot)))
        dataset->preprocessing.label_base =
            options->label_base >= 0 ? options->label_base : info->label_base;
    if (range.coded && index->class_names.count == 0) /* so that data with only +1 is class 1 */
        dataset->preprocessing.label_base = 0;
    info->classes = index->class_names.count ? index->class_names.count
                                             : max64(1, range.most + 1 - info->label_base);
    struct place place;
    if ((range.least < info->label_base || range.most >= info->label_base + info->classes) &&
        find_stray(dataset, info->classes, NULL, &place))
        return fail_for_label(dataset, place, info->classes, "the data's",
                              "correct it, or name all the classes");
    return RONDO_OK;
}

rondo_status dataset_count_classes(rondo_dataset *dataset)
{
    const int64_t classes = dataset->info.classes, samples = dataset->info.samples;
    if (!dataset->class_counts)
        TRY(ALLOCATE(&dataset->class_counts, classes));
    if (!dataset->model_classes)
        TRY(ALLOCATE(&dataset->model_classes, classes));
    int64_t *counts = dataset->class_counts;
    dataset->info.class_counts = counts;
    for (int64_t k = 0; k < classes; k++) {
        dataset->model_classes[k] = (int32_t)k;
        counts[k] = dataset->store || dataset->images || dataset->info.task != RONDO_TASK_CLASSIFY
                        ? 0
                        : samples / classes + (k < samples % classes);
    }
    dataset->info.missing = 0;
    if (task_has_rows(dataset->info.task))
        dataset_count_columns(dataset);
    if (dataset->info.task != RONDO_TASK_CLASSIFY)
        return RONDO_OK;
    for (int64_t sample = 0; (dataset->store || dataset->labels) && sample < samples; sample++) {
        const int32_t label = dataset_label(dataset, sample);
        ++*(label == LABEL_IGNORED ? &dataset->info.missing : &counts[label]);
    }
    return RONDO_OK;
}

static rondo_status check_mapped(const rondo_dataset *dataset, int64_t classes, bool by_name,
                                 const int32_t *map)
{
    const rondo_dataset_info *info = &dataset->info;
    bool stray = false;
    for (int64_t k = 0; k < info->classes; k++)
        stray |= map[k] < 0 && info->class_counts[k] > 0;
    struct place place;
    if (!stray)
        return RONDO_OK;
    if (!dataset->store || !find_stray(dataset, info->classes, map, &place))
        return REFUSE("%s has %" PRId64 " classes, but the model has %" PRId64, info->path,
                      info->classes, classes);
    if (!by_name)
        return fail_for_label(dataset, place, classes, "the model's",
                              "correct it, or use data of the model's classes");
    return REFUSE("%s, row %" PRId64
                  ": the model has no class \"%s\" (the label %d here); leave that "
                  "class out, or pack the training data with --classes-from %s",
                  place.shard->text[SHARD_LABELS], place.row, info->class_names[place.class],
                  place.shard->labels[place.row], info->path);
}

static bool has_known_targets(const rondo_dataset_info *info)
{
    if (!task_is_dense(info->task))
        return info->missing / (task_has_rows(info->task) ? info->classes : 1) < info->samples;
    int64_t known = 0;
    for (int64_t k = 0; k < info->classes; k++)
        known += info->class_counts[k];
    return known > 0;
}

static rondo_status match_classes(rondo_dataset *dataset, int64_t classes, const char *const *names)
{
    const rondo_dataset_info *info = &dataset->info;
    if (info->unlabelled)
        return REFUSE("%s: data without labels serves only for prediction", info->path);
    if (dataset->store && store_index(dataset->store)->shards[0].renumbered &&
        !dataset_applies_cf(dataset))
        return REFUSE("the labels of %s were numbered by their names, which the model's were not; "
                      "open it with the preprocessing of the weights or the run",
                      info->path);
    const bool by_name = names && info->class_names;
    SCOPED int32_t *map = NULL;
    TRY(ALLOCATE(&map, info->classes));
    for (int64_t k = 0; k < info->classes; k++)
        map[k] = k < classes ? (int32_t)k : -1;
    if (by_name)
        TRY(class_names_match(info->class_names, info->classes, names, classes, map));
    if (!has_known_targets(info))
        return REFUSE("every target of %s is NaN or ignored", info->path);
    TRY((info->task == RONDO_TASK_CLASSIFY  ? check_mapped
         : info->task == RONDO_TASK_SEGMENT ? dataset_check_mask_classes
         : info->task == RONDO_TASK_FIELD   ? dataset_check_field_columns
                                          : dataset_check_columns)(dataset, classes, by_name, map));
    if (info->task == RONDO_TASK_CLASSIFY && !dataset->warned &&
        rondo_group_rank(dataset->group) == 0)
        dataset_warn_of_match(dataset, classes, names);
    dataset->warned = true;
    /* Matching the same model again writes nothing, since a loader may be reading. */
    const size_t bytes = (size_t)info->classes * sizeof *map;
    if (memcmp(dataset->model_classes, map, bytes) != 0)
        memcpy(dataset->model_classes, map, bytes);
    return RONDO_OK;
}

rondo_status dataset_match_classes(rondo_dataset *dataset, int64_t classes,
                                   const char *const *names)
{
    return rondo_group_agree(dataset->group, match_classes(dataset, classes, names));
}
