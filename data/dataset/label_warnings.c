/* Labels that are valid, and yet can hardly be what the user meant. */
#include "data/dataset/state.h"
#include "data/hdf5/name_hints.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MANY_CLASSES = 12 };

struct census {
    int64_t present, single; /* classes with any samples, and with one */
    int64_t first;           /* of those that are present */
};

static struct census take_census(const rondo_dataset_info *info)
{
    struct census census = {0};
    for (int64_t k = info->classes - 1; k >= 0; k--) {
        census.present += info->class_counts[k] > 0;
        census.single += info->class_counts[k] == 1;
        census.first = info->class_counts[k] > 0 ? k : census.first;
    }
    return census;
}

/* Ages, counts and scores take many values, which leave gaps, are rare, or have such a name. */
static bool looks_measured(const rondo_dataset *dataset, struct census census)
{
    const char *array = strrchr(store_index(dataset->store)->shards[0].text[SHARD_LABELS], ':');
    const bool named_for_classes = !array || path_names_labels(array) || path_names_classes(array);
    const int64_t absent = dataset->info.classes - census.present;
    return census.present >= MANY_CLASSES &&
           (10 * absent >= dataset->info.classes || 4 * census.single >= census.present ||
            (!named_for_classes && census.present >= 3 * (int64_t)MANY_CLASSES));
}

void dataset_warn_of_labels(const rondo_dataset *dataset)
{
    if (dataset->info.task != RONDO_TASK_CLASSIFY)
        return;
    const rondo_dataset_info *info = &dataset->info;
    const struct census census = take_census(info);
    const int64_t absent = info->classes - census.present,
                  largest = info->classes - 1 + info->label_base;
    const char *labels = store_index(dataset->store)->shards[0].text[SHARD_LABELS];
    if (census.present == 1 && info->samples > 1)
        rondo_log(RONDO_LOG_WARNING,
                  "%s: every sample is in one class, so there is nothing to learn, and any model "
                  "scores 100%%; check the labels",
                  info->path);
    else if (info->class_names || store_index(dataset->store)->shards[0].one_hot)
        return;
    else if (looks_measured(dataset, census))
        rondo_log(RONDO_LOG_WARNING,
                  "%s: the values from %" PRId64 " to %" PRId64 " make %" PRId64
                  " classes, of which %" PRId64 " have no samples and %" PRId64
                  " have one; they look like measurements or identifiers, but each is trained as a "
                  "class of its own, in no order",
                  labels, census.first + info->label_base, largest, info->classes, absent,
                  census.single);
    else if (2 * absent > info->classes || census.first > 1)
        rondo_log(RONDO_LOG_WARNING,
                  "%s: the largest label, %" PRId64 ", makes %" PRId64 " classes, of which %" PRId64
                  " have no samples; check that these are class numbers, and that none is a mark "
                  "for \"no label\"",
                  info->path, largest, info->classes, absent);
}

/* Folders named 0 to 11 are numbered in byte order, so that "10" is class 2. Returns such a class,
 * or -1 unless all the names are numbers. */
static int64_t find_misplaced_number(const char *const *names, int64_t count)
{
    int64_t misplaced = -1;
    for (int64_t k = count - 1; k >= 0; k--) {
        if (!names[k][0] || names[k][strspn(names[k], "0123456789")])
            return -1;
        if (k > 0 && strtod(names[k], NULL) < strtod(names[k - 1], NULL))
            misplaced = k - 1;
    }
    return misplaced;
}

void dataset_warn_of_match(const rondo_dataset *dataset, int64_t classes, const char *const *names)
{
    const rondo_dataset_info *info = &dataset->info;
    if (!dataset->store || (names && info->class_names))
        return;
    const char *const *named = names ? names : info->class_names;
    const int64_t misplaced =
        named ? find_misplaced_number(named, names ? classes : info->classes) : -1;
    const char *remedy = info->class_names
                             ? "give the model's --class-names, so that they are matched by name"
                             : "if it numbers its classes otherwise, name them in /classes";
    if (info->classes != classes)
        rondo_log(RONDO_LOG_WARNING,
                  "%s has %" PRId64 " classes and the model has %" PRId64
                  ", and they are matched by number; %s",
                  info->path, info->classes, classes, remedy);
    else if (misplaced >= 0)
        rondo_log(RONDO_LOG_WARNING,
                  "the classes of %s and the model are matched by number, but the %s class %" PRId64
                  " is named \"%s\"; %s",
                  info->path, names ? "model's" : "data's", misplaced, named[misplaced], remedy);
}
