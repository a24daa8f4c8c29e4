#include "engine/inference/evaluator.h"

#include "data/dataset/dataset.h"

#include <math.h>

enum { SUM_LOSS, SUM_TOP1, SUM_TOP5, SUM_COUNT };

rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator)
{
    *evaluator = (struct evaluator){.model = model};
    TRY(model_accept_data(model, data));
    return scan_open(model, data, batch, DEAL_IN_BLOCKS, &evaluator->scan);
}

static rondo_status score_sample(const struct evaluator *evaluator, int64_t sample,
                                 const float *logits, double sums[SUM_COUNT])
{
    const struct scan *scan = &evaluator->scan;
    const int64_t classes = evaluator->model->info.classes,
                  label = dataset_label(scan->data, sample);
    const double loss = logits_log_sum(logits, classes) - logits[label];
    if (!isfinite(loss))
        return scan_refuse(scan, sample);
    int64_t place = 0, best = 0;
    for (int64_t k = 0; k < classes; k++) {
        place += logits_prefer(logits, k, label);
        best = logits_prefer(logits, k, best) ? k : best;
    }
    /* Multiples of 2^-28 add up exactly, in any order, until the total passes 2^25. */
    sums[SUM_LOSS] += rint(loss * 0x1p28) * 0x1p-28;
    sums[SUM_TOP1] += place < 1;
    sums[SUM_TOP5] += place < 5;
    if (evaluator->guesses)
        evaluator->guesses[sample - scan->first * scan->batch] = (int32_t)best;
    return RONDO_OK;
}

static rondo_status score_own_batches(struct evaluator *evaluator, double sums[SUM_COUNT])
{
    struct scan *scan = &evaluator->scan;
    struct stretch stretch;
    do {
        TRY(scan_next(scan, &stretch));
        for (int64_t i = 0; i < stretch.count; i++)
            TRY(score_sample(evaluator, stretch.first + i,
                             scan->logits + i * evaluator->model->info.classes, sums));
    } while (stretch.count > 0);
    scan_rewind(scan);
    return RONDO_OK;
}

rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores)
{
    const rondo_context *context = evaluator->model->context;
    double sums[SUM_COUNT] = {0};
    context->device->ops->range_begin("evaluation");
    const rondo_status status = score_own_batches(evaluator, sums);
    context->device->ops->range_end();
    TRY(context_agree(context, status));
    TRY(group_all_reduce(context->group, sums, SUM_COUNT));
    const double samples = (double)evaluator->scan.samples;
    *scores = (rondo_scores){evaluator->scan.samples, sums[SUM_LOSS] / samples,
                             sums[SUM_TOP1] / samples, sums[SUM_TOP5] / samples};
    return RONDO_OK;
}

void evaluator_close(struct evaluator *evaluator)
{
    scan_close(&evaluator->scan);
    *evaluator = (struct evaluator){0};
}

rondo_status rondo_evaluate(rondo_model *model, rondo_dataset *data, int64_t batch,
                            rondo_scores *scores)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(scores);
    struct evaluator evaluator;
    rondo_status status = evaluator_open(model, data, batch, &evaluator);
    if (status == RONDO_OK)
        status = evaluator_run(&evaluator, scores);
    evaluator_close(&evaluator);
    return status;
}
