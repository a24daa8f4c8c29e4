/* Predictions for a data set. In each round every rank computes one batch, and rank 0 reports them
 * in order. */
#include "core/scoped.h"
#include "data/hdf5/logits.h"
#include "engine/inference/scan.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <rondo/predict.h>

struct predicting {
    rondo_model *model;
    rondo_predict_options options;
    struct scan scan;
    /* Only on rank 0. */
    int32_t *classes;     /* [top] */
    float *probabilities; /* [top] */
    float *kept;          /* [samples][classes], if there is a file to write */
};

/* An insertion sort that keeps only the first `top`. */
static void rank_classes(const float *logits, int64_t classes, int64_t top, int32_t *best)
{
    for (int64_t k = 0; k < classes; k++) {
        int64_t place = min64(k, top);
        for (; place > 0 && logits_prefer(logits, k, best[place - 1]); place--) {
            if (place < top)
                best[place] = best[place - 1];
        }
        if (place < top)
            best[place] = (int32_t)k;
    }
}

static rondo_status report_sample(const struct predicting *job, int64_t sample, const float *logits)
{
    const int64_t classes = job->model->info.classes, top = job->options.top;
    const double log_sum = logits_log_sum(logits, classes);
    if (!isfinite(log_sum))
        return scan_refuse(&job->scan, sample);
    if (job->kept)
        memcpy(job->kept + sample * classes, logits, (size_t)classes * sizeof *logits);
    if (!job->options.report)
        return RONDO_OK;
    rank_classes(logits, classes, top, job->classes);
    for (int64_t i = 0; i < top; i++)
        job->probabilities[i] = (float)exp(logits[job->classes[i]] - log_sum);
    const rondo_prediction prediction = {sample, logits, top, job->classes, job->probabilities};
    return job->options.report(&prediction, job->options.user);
}

static rondo_status predict_rounds(struct predicting *job)
{
    const rondo_context *context = job->model->context;
    struct scan *scan = &job->scan;
    const int64_t round = rondo_group_size(context->group) * scan->batch;
    const int64_t bytes = scan->batch * job->model->info.classes * (int64_t)sizeof(float);
    rondo_status status = RONDO_OK; /* rank 0's, of the round before, so that none waits for it */
    for (int64_t first = 0; first < scan->samples; first += round) {
        struct sample_range own;
        TRY(context_agree(context, status == RONDO_OK ? scan_next(scan, &own) : status));
        SCOPED float *logits = NULL;
        TRY(group_all_gather(context->group, scan->logits, bytes, (void **)&logits));
        /* Only the data's last batch is short, so a round's logits lie end to end. */
        const int64_t count = context_is_root(context) ? min64(round, scan->samples - first) : 0;
        for (int64_t i = 0; i < count && status == RONDO_OK; i++)
            status = report_sample(job, first + i, logits + i * job->model->info.classes);
    }
    if (status == RONDO_OK && job->kept)
        status = logits_write(job->options.logits_path, job->kept, scan->samples,
                              job->model->info.classes);
    return context_agree(context, status);
}

static rondo_status prepare(struct predicting *job, const rondo_predict_options *given,
                            int64_t samples)
{
    rondo_predict_options *options = &job->options;
    const int64_t classes = job->model->info.classes;
    TRY(options_adopt(options, given, "rondo_predict_options"));
    if (options->top < 0)
        return REFUSE("--top must be at least 0, not %" PRId64, options->top);
    options->top = min64(options->top, classes);
    if (!context_is_root(job->model->context))
        return RONDO_OK;
    TRY(ALLOCATE(&job->classes, options->top));
    TRY(ALLOCATE(&job->probabilities, options->top));
    if (!options->logits_path)
        return RONDO_OK;
    TRY(logits_check(options->logits_path, samples, classes));
    return ALLOCATE(&job->kept, samples * classes);
}

rondo_status rondo_predict(rondo_model *model, rondo_dataset *data,
                           const rondo_predict_options *options)
{
    REQUIRE(model);
    REQUIRE(data);
    struct predicting job = {.model = model, .options = RONDO_PREDICT_OPTIONS_INIT};
    rondo_status status = context_agree(
        model->context, prepare(&job, options, rondo_dataset_describe(data)->samples));
    if (status == RONDO_OK)
        status = scan_open(model, data, job.options.batch, PARTITION_ROUND_ROBIN, &job.scan);
    if (status == RONDO_OK)
        status = predict_rounds(&job);
    scan_close(&job.scan);
    free(job.classes);
    free(job.probabilities);
    free(job.kept);
    return status;
}
