#include "data/shards/sample_files.h"

#include "data/classes.h"
#include "data/hdf5/labels.h"
#include "util/numeric.h"

#include <inttypes.h>

struct gathering {
    struct index *index;
    const rondo_dataset_options *options;
    rondo_group *group;
    int64_t columns;    /* of the targets in each file, or 0 */
    int64_t share;      /* files a rank */
    struct stamp total; /* the bytes of all, and the latest time */
    float *targets;     /* [share][columns] */
};

static rondo_status read_target(const struct gathering *g, const char *file, float *row)
{
    const char *path = g->index->shards->text[SHARD_LABELS];
    SCOPED_BY(catalog_free) struct catalog catalog = {0};
    TRY(catalog_open(file, &catalog));
    TRY(catalog_add(&catalog, path));
    const struct array *array = catalog_find(&catalog, path);
    if (!array || array->kind != ARRAY_NUMBERS || array->rank > 1 ||
        (array->rank ? array->dims[0] : 1) != g->columns)
        return REFUSE("%s:%s is not %" PRId64 " number%s, as it is in %s; store all samples alike",
                      file, path, g->columns, plural(g->columns), g->index->sample_files.items[0]);
    SCOPED_BY(targets_free) struct targets targets = {0};
    TRY(labels_read_floats(&catalog, array, g->columns,
                           g->options->cf_attributes != RONDO_METADATA_IGNORE, &targets));
    memcpy(row, targets.values, (size_t)g->columns * sizeof *row);
    return RONDO_OK;
}

static rondo_status read_own_files(struct gathering *g)
{
    const struct names *files = &g->index->sample_files;
    const int64_t first = g->share * rondo_group_rank(g->group);
    TRY(ALLOCATE(&g->targets, g->share * g->columns));
    for (int64_t i = first; i < min64(files->count, first + g->share); i++) {
        struct stamp stamp = {0};
        TRY(io_stamp(-1, files->items[i], &stamp));
        g->total =
            (struct stamp){g->total.bytes + stamp.bytes, max64(g->total.modified, stamp.modified)};
        if (g->columns > 0)
            TRY(H5_SCOPE(read_target(g, files->items[i], g->targets + (i - first) * g->columns)));
    }
    return RONDO_OK;
}

static rondo_status gather(struct gathering *g, struct shard *shard)
{
    TRY(rondo_group_agree(g->group, read_own_files(g)));
    SCOPED struct stamp *totals = NULL;
    TRY(group_all_gather(g->group, &g->total, sizeof g->total, (void **)&totals));
    shard->stamp = (struct stamp){0};
    for (int rank = 0; rank < rondo_group_size(g->group); rank++)
        shard->stamp = (struct stamp){shard->stamp.bytes + totals[rank].bytes,
                                      max64(shard->stamp.modified, totals[rank].modified)};
    if (g->columns == 0)
        return RONDO_OK;
    return group_all_gather(g->group, g->targets, g->share * g->columns * (int64_t)sizeof(float),
                            (void **)&shard->targets);
}

static rondo_status settle_rows(const struct gathering *g, struct shard *shard)
{
    const struct targets targets = {shard->targets, shard->samples, shard->columns};
    const char *name = shard->text[SHARD_LABELS];
    if (g->options->ignores_label)
        targets_ignore(targets, g->options->ignore_label);
    shard->task = shard->task ? shard->task : targets_infer_task(targets);
    if (!shard->task || (shard->task == RONDO_TASK_CLASSIFY && shard->columns > 1))
        return REFUSE("%s has %" PRId64 " whole number%s in each file; give --task regress, or "
                      "for one class in each, --task classify",
                      name, shard->columns, plural(shard->columns));
    if (task_has_rows(shard->task))
        return targets_check(targets, shard->task, name);
    for (int64_t row = 0; row < shard->samples; row++) {
        shard->labels[row] = LABEL_IGNORED;
        if (!isnan(targets.values[row]) || !g->options->ignores_label)
            TRY(label_from_number(targets.values[row], g->index->sample_files.items[row], row,
                                  &shard->labels[row]));
    }
    free(shard->targets);
    shard->targets = NULL;
    shard->columns = 0;
    return RONDO_OK;
}

static rondo_status settle(const struct gathering *g, struct shard *shard)
{
    const int64_t files = g->index->sample_files.count;
    shard->samples = files - shard->variables[shard->variable_count - 1].lead;
    if (shard->samples < 1)
        return REFUSE("%s has %" PRId64 " files, so none has another %" PRId64
                      " later; lower --lead",
                      g->options->path, files, g->options->lead);
    free(shard->labels);
    TRY(ALLOCATE(&shard->labels, shard->samples));
    if (g->columns == 0)
        return RONDO_OK;
    SCOPED char *path = shard->text[SHARD_LABELS];
    shard->text[SHARD_LABELS] = NULL;
    TRY(format_text(&shard->text[SHARD_LABELS], "%s in the files of %s", path, g->options->path));
    return settle_rows(g, shard);
}

rondo_status index_adopt_sample_files(struct index *index, const rondo_dataset_options *options,
                                      rondo_group *group)
{
    struct shard *shard = index->shards;
    struct gathering g = {.index = index,
                          .options = options,
                          .group = group,
                          .columns = task_is_dense(shard->task) ? 0 : shard->columns,
                          .share = ceil_div(index->sample_files.count, rondo_group_size(group))};
    const rondo_status status = gather(&g, shard);
    free(g.targets);
    TRY(status);
    return rondo_group_agree(group, settle(&g, shard));
}
