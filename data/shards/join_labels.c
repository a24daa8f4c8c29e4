#include "data/shards/join_labels.h"

#include "data/classes.h"
#include "data/unicode.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static rondo_status add_texts(const struct shard *shard, struct names *names)
{
    json_auto_t *list = json_loads(shard->text[SHARD_LABEL_TEXTS], 0, NULL);
    if (!list)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for class names");
    for (size_t i = 0; i < json_array_size(list); i++) {
        SCOPED char *composed = NULL;
        TRY(unicode_compose(json_string_value(json_array_get(list, i)), &composed));
        TRY(names_add(names, "%s", composed));
    }
    return RONDO_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* `classes` is sorted, and has each of the shard's texts. */
static rondo_status renumber(struct shard *shard, const struct names *classes)
{
    SCOPED_BY(names_free) struct names own = {0};
    TRY(add_texts(shard, &own));
    for (int64_t row = 0; own.items && classes->items && row < shard->samples; row++) {
        char **found = bsearch(&own.items[shard->labels[row]], classes->items,
                               (size_t)classes->count, sizeof *found, compare_names);
        shard->labels[row] = (int32_t)(found - classes->items);
    }
    return RONDO_OK;
}

static rondo_status join_texts(struct index *index)
{
    names_free(&index->class_names); /* an empty shard may have had some */
    for (int64_t i = 0; i < index->count; i++)
        TRY(add_texts(&index->shards[i], &index->class_names));
    names_sort_unique(&index->class_names);
    if (index->class_names.count > MAX_CLASSES)
        return REFUSE("%s is past the limit of %d classes; name other labels with --labels",
                      index->shards[0].text[SHARD_LABELS], MAX_CLASSES);
    for (int64_t i = 0; i < index->count; i++)
        TRY(renumber(&index->shards[i], &index->class_names));
    return RONDO_OK;
}

/* -1 is a class only if the other labels are all +1, and there are some. */
static rondo_status join_signs(struct index *index)
{
    const struct shard *negative = NULL;
    int64_t first = 0, ones = 0, negatives = 0;
    for (const struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        for (int64_t row = 0; row < shard->samples; row++) {
            ones += shard->labels[row] == 1;
            if (shard->labels[row] == -1 && negatives++ == 0) {
                negative = shard;
                first = row;
            }
        }
    }
    if (!negative)
        return RONDO_OK;
    if (ones == 0 || ones + negatives < index->samples)
        return label_from_number(-1, negative->text[SHARD_LABELS], first, &(int32_t){0});
    for (struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        shard->coded = true;
        for (int64_t row = 0; row < shard->samples; row++)
            shard->labels[row] = shard->labels[row] > 0;
    }
    return RONDO_OK;
}

rondo_status index_join_labels(struct index *index)
{
    const struct shard *first = index->shards;
    for (const struct shard *shard = first; shard < first + index->count; shard++) {
        if (shard->targets && !first->coded) /* all will be read as targets */
            return RONDO_OK;
        if (shard->text_labels != first->text_labels || shard->renumbered != first->renumbered)
            return REFUSE("the labels %s and %s are not of one kind; store text, named codes or "
                          "class numbers in all shards",
                          first->text[SHARD_LABELS], shard->text[SHARD_LABELS]);
    }
    return first->text_labels ? join_texts(index) : join_signs(index);
}
