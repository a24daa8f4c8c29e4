#include "engine/inference/evaluator.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static int rank_count(const struct evaluator *evaluator)
{
    return rondo_group_size(evaluator->model->context->group);
}

static rondo_status open_tally(const rondo_model_info *model, struct tally *tally)
{
    const int64_t columns = model_regresses(model) ? model->classes : 0;
    if (model->task == RONDO_TASK_SEGMENT) {
        TRY(ALLOCATE(&tally->scratch, model->classes * (1 + DICE_SUMS)));
        if (segmentation_loss_of(model).dice)
            TRY(ALLOCATE(&tally->dice, model->classes));
    }
    return totals_create(model->classes - columns, columns, &tally->totals);
}

/* For the metrics that rank the samples. */
static rondo_status keep_truths(struct evaluator *evaluator)
{
    const rondo_model_info *model = &evaluator->model->info;
    const struct scan *scan = &evaluator->scan;
    const int64_t columns = evaluator->columns;
    TRY(ALLOCATE(&evaluator->scores, scan_room(scan, rank_count(evaluator)) * columns));
    TRY(ALLOCATE(&evaluator->scratch, scan->samples));
    TRY(ALLOCATE(&evaluator->truths, scan->samples * columns));
    for (int64_t i = 0; i < scan->samples; i++) {
        if (model->task == RONDO_TASK_MULTI_LABEL) {
            task_read_targets(model, scan->data, i, evaluator->truths + i * columns);
            continue;
        }
        const int32_t label = dataset_label(scan->data, i);
        evaluator->truths[i] = label == LABEL_IGNORED ? NAN : (float)label;
    }
    return RONDO_OK;
}

static rondo_status prepare(struct evaluator *evaluator)
{
    const rondo_model *model = evaluator->model;
    TRY(open_tally(&model->info, &evaluator->tally));
    if (model_is_dense(&model->info))
        return tiler_open(&evaluator->scan, TILE_RING_BYTES, &evaluator->tiler);
    TRY(scan_add_share(&evaluator->scan, PARTITION_CONTIGUOUS));
    TRY(allocate_zeroed(&evaluator->targets, 1, (size_t)model_target_bytes(model)));
    evaluator->columns = task_ranked_columns(&model->info);
    return evaluator->columns > 0 ? keep_truths(evaluator) : RONDO_OK;
}

rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator)
{
    *evaluator = (struct evaluator){.model = model};
    TRY(model_accept_data(model, data));
    TRY(scan_open(model, data, batch, true, &evaluator->scan));
    return context_agree(model->context, prepare(evaluator));
}

static void keep_scores(const struct evaluator *evaluator, const struct scanned *sample)
{
    const int64_t index = sample->sample - evaluator->scan.ranges[0].first;
    float *scores = evaluator->scores + index * evaluator->columns;
    if (evaluator->model->info.task == RONDO_TASK_CLASSIFY)
        *scores = sample->outputs[1] - sample->outputs[0];
    else
        memcpy(scores, sample->outputs, (size_t)evaluator->columns * sizeof *scores);
}

static rondo_status add_sample(const struct evaluator *evaluator, struct scanned sample)
{
    const rondo_model *model = evaluator->model;
    if (evaluator->targets) {
        task_read_targets(&model->info, evaluator->scan.data, sample.sample, evaluator->targets);
        sample.targets = evaluator->targets;
    }
    if (evaluator->columns > 0)
        keep_scores(evaluator, &sample);
    const double loss =
        model->task->add_to_tally(&model->info, sample.outputs, sample.targets, &evaluator->tally);
    exact_add(&evaluator->tally.totals.overall->loss, loss);
    return evaluator->observe ? evaluator->observe(evaluator->user, &sample, loss) : RONDO_OK;
}

static rondo_status add_own_samples(struct evaluator *evaluator)
{
    struct scan *scan = &evaluator->scan;
    for (int64_t whole = -1;;) {
        struct scanned next;
        TRY(evaluator->tiler.scan ? tiler_next(&evaluator->tiler, &next)
                                  : scan_next_sample(scan, &next));
        if (evaluator->tally.dice && evaluator->tiler.sharers == 1) {
            const int64_t now = next.sample < 0 ? -1 : dataset_tile(scan->data, next.sample).whole;
            if (now != whole)
                tally_finish_dice(&evaluator->tally); /* of no pixels, it is 0 */
            whole = now;
        }
        if (next.sample < 0)
            break;
        TRY(add_sample(evaluator, next));
    }
    scan_rewind(scan);
    return RONDO_OK;
}

/* Collective. The first of the ranks that share a sample takes all their sums. */
static rondo_status finish_shared_dice(const struct evaluator *evaluator)
{
    rondo_group *group = evaluator->model->context->group;
    const int64_t bytes = evaluator->model->info.classes * (int64_t)sizeof *evaluator->tally.dice;
    const int64_t count = bytes / (int64_t)sizeof(double), sharers = evaluator->tiler.sharers;
    const int64_t rank = rondo_group_rank(group),
                  end = min64(rank + sharers, rank_count(evaluator));
    double *own = (double *)evaluator->tally.dice;
    SCOPED double *all = NULL;
    TRY(group_all_gather(group, own, bytes, (void **)&all));
    memset(own, 0, (size_t)bytes);
    for (int64_t i = rank * count; rank % sharers == 0 && i < end * count; i++)
        own[i % count] += all[i];
    tally_finish_dice(&evaluator->tally);
    return RONDO_OK;
}

/* Collective. Points *scores at a new array of every sample's, in the data's order. */
static rondo_status gather_scores(const struct evaluator *evaluator, float **scores)
{
    const int ranks = rank_count(evaluator);
    const int64_t columns = evaluator->columns, room = scan_room(&evaluator->scan, ranks) * columns;
    TRY(group_all_gather(evaluator->model->context->group, evaluator->scores,
                         room * (int64_t)sizeof(float), (void **)scores));
    for (int rank = 1; rank < ranks; rank++) {
        const struct sample_range share = scan_share(&evaluator->scan, ranks, rank);
        memmove(*scores + share.first * columns, *scores + rank * room,
                (size_t)(share.count * columns) * sizeof(float));
    }
    return RONDO_OK;
}

static rondo_status keep_class_counts(rondo_model *model, const struct totals *totals)
{
    if (!model->class_counts && totals->class_count > 0)
        TRY(ALLOCATE(&model->class_counts, totals->class_count));
    for (int64_t k = 0; k < totals->class_count; k++) {
        const struct class_totals *own = &totals->classes[k];
        model->class_counts[k] = (rondo_class_counts){
            (int64_t)own->labelled, (int64_t)own->predicted, (int64_t)own->correct};
    }
    return RONDO_OK;
}

rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores)
{
    rondo_model *model = evaluator->model;
    const rondo_context *context = model->context;
    const rondo_dataset_info *data = rondo_dataset_describe(evaluator->scan.data);
    const struct totals *totals = &evaluator->tally.totals;
    memset(totals->overall, 0, (size_t)totals->doubles * sizeof(double));
    TRY(context_agree(context,
                      IN_RANGE(context->device, "evaluation", add_own_samples(evaluator))));
    if (evaluator->tally.dice && evaluator->tiler.sharers > 1)
        TRY(finish_shared_dice(evaluator));
    TRY(group_all_reduce(context->group, (double *)totals->overall, (int)totals->doubles));
    if (totals->overall->terms == 0)
        return REFUSE("every target in %s is NaN or ignored, so there is nothing to score; check "
                      "--ignore-label, or choose other data",
                      data->path);
    SCOPED float *gathered = NULL;
    if (evaluator->columns > 0)
        TRY(gather_scores(evaluator, &gathered));
    const struct outcomes outcomes = {
        totals,   data->whole_samples, evaluator->scan.samples, evaluator->columns,
        gathered, evaluator->truths,   evaluator->scratch};
    model->scores = scores_of(model->task->metrics, &outcomes);
    const struct scores *all = &model->scores;
    *scores = (rondo_scores){all->samples, all->items[METRIC_LOSS].value,
                             scores_find(all, "top1").value, scores_find(all, "top5").value};
    return context_agree(context, keep_class_counts(model, totals));
}

void evaluator_close(struct evaluator *evaluator)
{
    tiler_close(&evaluator->tiler);
    scan_close(&evaluator->scan);
    free(evaluator->targets);
    free(evaluator->scores);
    free(evaluator->truths);
    free(evaluator->scratch);
    free(evaluator->tally.totals.overall);
    free(evaluator->tally.dice);
    free(evaluator->tally.scratch);
    *evaluator = (struct evaluator){0};
}

rondo_status rondo_evaluate(rondo_model *model, rondo_dataset *data, int64_t batch,
                            rondo_scores *scores)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(scores);
    SCOPED_BY(evaluator_close) struct evaluator evaluator = {0};
    TRY(evaluator_open(model, data, batch, &evaluator));
    return evaluator_run(&evaluator, scores);
}
