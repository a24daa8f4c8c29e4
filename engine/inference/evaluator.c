#include "engine/inference/evaluator.h"

#include "core/scoped.h"

#include <math.h>
#include <stdlib.h>

static size_t totals_bytes(const rondo_model *model)
{
    return sizeof(struct totals) + (size_t)model->info.classes * sizeof(struct class_totals);
}

static rondo_status allocate(struct evaluator *evaluator)
{
    TRY(allocate_zeroed(&evaluator->target, model_target_bytes(evaluator->model), 1));
    return allocate_zeroed((void **)&evaluator->totals, 1, totals_bytes(evaluator->model));
}

rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator)
{
    *evaluator = (struct evaluator){.model = model};
    TRY(model_accept_data(model, data));
    TRY(context_agree(model->context, allocate(evaluator)));
    return scan_open(model, data, batch, PARTITION_CONTIGUOUS, &evaluator->scan);
}

static rondo_status score_sample(const struct evaluator *evaluator, int64_t sample,
                                 const float *outputs)
{
    const struct scan *scan = &evaluator->scan;
    const struct task *task = evaluator->model->task;
    const int64_t count = evaluator->model->info.classes;
    task->read_target(scan->data, sample, evaluator->target);
    const double loss = task->loss->value(outputs, count, evaluator->target);
    if (!isfinite(loss))
        return scan_refuse(scan, sample);
    /* Multiples of 2^-28 add up exactly, in any order, until the total passes 2^25. */
    evaluator->totals->loss += rint(loss * 0x1p28) * 0x1p-28;
    evaluator->totals->samples++;
    task->add_to_totals(outputs, count, evaluator->target, evaluator->totals);
    if (evaluator->observe)
        evaluator->observe(evaluator->user, sample - scan->first * scan->batch, outputs, count);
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
    model->scores =
        scores_from_totals(model->task->metrics, evaluator->totals, model->info.classes);
    const struct scores *all = &model->scores;
    *scores = (rondo_scores){all->samples, all->items[METRIC_LOSS].value,
                             scores_find(all, "top1").value, scores_find(all, "top5").value};
    return RONDO_OK;
}

void evaluator_close(struct evaluator *evaluator)
{
    scan_close(&evaluator->scan);
    free(evaluator->target);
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
