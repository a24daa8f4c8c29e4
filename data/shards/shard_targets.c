#include "data/shards/shard_targets.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/name_hints.h"

#include <math.h>
#include <string.h>

static bool unpacks(const struct search *search)
{
    return search->options->cf_attributes != RONDO_METADATA_IGNORE;
}

static rondo_status read_floats(const struct search *search, int64_t samples,
                                struct targets *targets)
{
    TRY(labels_read_floats(search->labels_in, search->labels, samples, unpacks(search), targets));
    if (search->options->ignores_label)
        targets_ignore(*targets, search->options->ignore_label);
    return RONDO_OK;
}

/* An ignored label need not be a class number, so a list of numbers is read as floats first. */
static rondo_status read_classes(const struct search *search, struct shard *shard)
{
    const rondo_dataset_options *options = search->options;
    SCOPED_BY(targets_free) struct targets numbers = {0};
    if (options->ignores_label)
        TRY(read_floats(search, shard->samples, &numbers));
    if (numbers.columns != 1)
        TRY(labels_read(search->labels_in, search->labels, shard->samples, unpacks(search),
                        shard->labels, &shard->one_hot));
    for (int64_t row = 0; options->ignores_label && row < shard->samples; row++) {
        if (numbers.columns == 1 ? isnan(numbers.values[row])
                                 : shard->labels[row] == options->ignore_label)
            shard->labels[row] = LABEL_IGNORED;
        else if (numbers.columns == 1)
            TRY(label_from_number(numbers.values[row], shard->text[SHARD_LABELS], row,
                                  &shard->labels[row]));
    }
    return RONDO_OK;
}

/* With AUTO, `failure` is why they are not classes, and stands unless the values settle a task. */
static rondo_status read_rows(const struct search *search, rondo_task task,
                              const struct kept_error *failure, struct shard *shard)
{
    SCOPED_BY(targets_free) struct targets targets = {0};
    TRY(read_floats(search, shard->samples, &targets));
    shard->task = task ? task : targets_infer_task(targets);
    if (!shard->task)
        return error_restore(failure);
    TRY(targets_check(targets, shard->task, shard->text[SHARD_LABELS]));
    memset(shard->labels, 0, (size_t)shard->samples * sizeof *shard->labels);
    shard->one_hot = false;
    shard->columns = targets.columns;
    shard->targets = targets.values;
    targets.values = NULL;
    return RONDO_OK;
}

rondo_status shard_read_targets(const struct search *search, int64_t names, struct shard *shard)
{
    rondo_task task = search->options->task;
    if (!task && shard->packed && search->labels_in == search->images_in)
        task = h5_integer_attribute(search->labels_in->root, "task", RONDO_TASK_AUTO);
    TRY(task_check(task));
    if (task_has_rows(task))
        return read_rows(search, task, NULL, shard);
    const rondo_status status = read_classes(search, shard);
    /* Floats that merely fit, such as times, are not taken for targets. */
    const bool meant = search->options->labels || path_names_labels(search->labels->path);
    if (status != RONDO_ERROR_INPUT || task || !meant)
        return status;
    struct kept_error failure;
    error_keep(&failure, status);
    TRY(read_rows(search, task, &failure, shard));
    /* Names that are not those of the columns show that classes were meant. */
    return names > 0 && names != shard->columns ? error_restore(&failure) : RONDO_OK;
}
