#include "engine/inference/evaluator.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static int64_t counted_classes(const rondo_model *model)
{
    return model->info.task == RONDO_TASK_CLASSIFY ? model->info.classes : 0;
}

static size_t totals_bytes(const rondo_model *model)
{
    return sizeof(struct totals) + (size_t)counted_classes(model) * sizeof(struct class_totals);
}

static int rank_count(const struct evaluator *evaluator)
{
    return rondo_group_size(evaluator->model->context->group);
}

static rondo_status allocate(struct evaluator *evaluator)
{
    const rondo_model *model = evaluator->model;
    const struct scan *scan = &evaluator->scan;
    const int64_t columns = evaluator->columns = model->task->score_columns(&model->info);
    TRY(ALLOCATE(&evaluator->truths, max64(1, scan->samples * columns)));
    for (int64_t i = 0; columns > 0 && i < scan->samples; i++)
        model->task->read_truth(model, scan->data, i, evaluator->truths + i * columns);
    if (columns > 0) {
        TRY(ALLOCATE(&evaluator->scores, scan_room(scan, rank_count(evaluator)) * columns));
        TRY(ALLOCATE(&evaluator->scratch, scan->samples));
    }
    return allocate_zeroed((void **)&evaluator->totals, 1, totals_bytes(model));
}

rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator)
{
    *evaluator = (struct evaluator){.model = model};
    TRY(model_accept_data(model, data));
    TRY(scan_open(model, data, batch, PARTITION_CONTIGUOUS, &evaluator->scan));
    return context_agree(model->context, allocate(evaluator));
}

static rondo_status score_sample(const struct evaluator *evaluator, int64_t sample,
                                 const float *outputs)
{
    const struct scan *scan = &evaluator->scan;
    const rondo_model *model = evaluator->model;
    const int64_t columns = evaluator->columns, index = sample - scan->first * scan->batch;
    float *truth = evaluator->truths + sample * columns;
    TRY(scan_check(scan, sample, outputs));
    if (columns > 0)
        model->task->score(&model->info, outputs, evaluator->scores + index * columns);
    else
        model->task->read_truth(model, scan->data, sample, truth);
    const double loss = model->task->add_to_totals(model, outputs, truth, evaluator->totals);
    /* Multiples of 2^-28 add up exactly, in any order, until the total passes 2^25. */
    evaluator->totals->loss += rint(loss * 0x1p28) * 0x1p-28;
    evaluator->totals->samples++;
    if (evaluator->observe)
        evaluator->observe(evaluator->user, index, outputs, model->info.classes);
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

static rondo_status score_own_batches(struct evaluator *evaluator)
{
    struct scan *scan = &evaluator->scan;
    struct sample_range range;
    do {
        TRY(scan_next(scan, &range));
        for (int64_t i = 0; i < range.count; i++)
            TRY(score_sample(evaluator, range.first + i,
                             scan->logits + i * evaluator->model->info.classes));
    } while (range.count > 0);
    scan_rewind(scan);
    return RONDO_OK;
}

rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores)
{
    rondo_model *model = evaluator->model;
    const rondo_context *context = model->context;
    memset(evaluator->totals, 0, totals_bytes(model));
    context->device->ops->range_begin("evaluation");
    const rondo_status status = score_own_batches(evaluator);
    context->device->ops->range_end();
    TRY(context_agree(context, status));
    TRY(group_all_reduce(context->group, (double *)evaluator->totals,
                         (int)(totals_bytes(model) / sizeof(double))));
    SCOPED float *gathered = NULL;
    if (evaluator->columns > 0)
        TRY(gather_scores(evaluator, &gathered));
    const struct outcomes outcomes = {
        evaluator->totals, counted_classes(model), evaluator->scan.samples, evaluator->columns,
        gathered,          evaluator->truths,      evaluator->scratch};
    model->scores = scores_of(model->task->metrics, &outcomes);
    const struct scores *all = &model->scores;
    *scores = (rondo_scores){all->samples, all->items[METRIC_LOSS].value,
                             scores_find(all, "top1").value, scores_find(all, "top5").value};
    return RONDO_OK;
}

void evaluator_close(struct evaluator *evaluator)
{
    scan_close(&evaluator->scan);
    free(evaluator->scores);
    free(evaluator->truths);
    free(evaluator->scratch);
    free(evaluator->totals);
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
