/* Predictions for a data set. In each round every rank computes one batch, and rank 0 reports them
 * in order. */
#include "core/scoped.h"
#include "data/hdf5/output/logits.h"
#include "data/hdf5/output/predictions.h"
#include "engine/inference/predict_dense.h"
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
    float *values;        /* [classes], unless the task is classification */
    struct predictions file;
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

/* Fills in all that the task predicts from the logits. */
static rondo_prediction interpret(const struct predicting *job, int64_t sample, const float *logits)
{
    const rondo_model_info *info = &job->model->info;
    const int64_t top = job->options.top;
    if (job->values)
        outputs_to_units(info, logits, 1, job->values);
    for (int64_t k = 0; job->values && info->task == RONDO_TASK_MULTI_LABEL && k < info->classes;
         k++)
        job->values[k] = (float)(1 / (1 + exp(-(double)logits[k])));
    if (top > 0)
        rank_classes(logits, info->classes, top, job->classes);
    const double log_sum = job->values ? 0 : logits_log_sum(logits, info->classes);
    for (int64_t i = 0; i < top; i++)
        job->probabilities[i] = job->values ? job->values[job->classes[i]]
                                            : (float)exp(logits[job->classes[i]] - log_sum);
    return (rondo_prediction){
        .sample = sample, logits, top, job->classes, job->probabilities, job->values};
}

static rondo_status add_to_file(struct predicting *job, const rondo_prediction *prediction)
{
    struct predictions *file = &job->file;
    const int64_t sample = prediction->sample;
    if (prediction->values)
        memcpy((float *)file->values + sample * file->columns, prediction->values,
               (size_t)file->columns * sizeof(float));
    else
        ((int32_t *)file->values)[sample] =
            logits_top_class(prediction->logits, job->model->info.classes);
    int64_t number = 0;
    const char *name = NULL;
    TRY(rondo_dataset_identify(job->scan.data, sample, &number, &name));
    return name ? names_add(&file->names, "%s", name) : RONDO_OK;
}

static rondo_status report_sample(struct predicting *job, int64_t sample, const float *logits)
{
    const int64_t classes = job->model->info.classes;
    if (job->kept)
        memcpy(job->kept + sample * classes, logits, (size_t)classes * sizeof *logits);
    const rondo_prediction prediction = interpret(job, sample, logits);
    if (job->file.values)
        TRY(add_to_file(job, &prediction));
    return job->options.report ? job->options.report(&prediction, job->options.user) : RONDO_OK;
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
        TRY(group_all_gather(context->group, scan->outputs, bytes, (void **)&logits));
        /* Only the data's last batch is short, so a round's logits lie end to end. */
        const int64_t count = context_is_root(context) ? min64(round, scan->samples - first) : 0;
        for (int64_t i = 0; i < count && status == RONDO_OK; i++)
            status = report_sample(job, first + i, logits + i * job->model->info.classes);
    }
    if (status == RONDO_OK && job->kept)
        status = logits_write(job->options.logits_path, job->kept, scan->samples,
                              job->model->info.classes);
    if (status == RONDO_OK && job->file.values)
        status = predictions_write(job->options.predictions_path, &job->file);
    return context_agree(context, status);
}

static rondo_status open_files(struct predicting *job, int64_t samples)
{
    const rondo_predict_options *options = &job->options;
    const int64_t classes = job->model->info.classes;
    job->file = (struct predictions){.samples = samples, .columns = job->values ? classes : 0};
    if (options->predictions_path)
        TRY(predictions_open(options->predictions_path, &job->file));
    if (!options->logits_path)
        return RONDO_OK;
    if (job->model->info.task == RONDO_TASK_REGRESS)
        return REFUSE("a regression has no logits; give --out in place of --logits");
    if (options->predictions_path && strcmp(options->predictions_path, options->logits_path) == 0)
        return REFUSE("--out and --logits name the same file; give each its own");
    TRY(logits_check(options->logits_path, samples, classes));
    return ALLOCATE(&job->kept, samples * classes);
}

static rondo_status prepare(struct predicting *job, const rondo_predict_options *given,
                            int64_t samples)
{
    rondo_predict_options *options = &job->options;
    const int64_t classes = job->model->info.classes;
    TRY(options_adopt(options, given, "rondo_predict_options"));
    if (options->top < 0)
        return REFUSE("--top must be at least 0, not %" PRId64, options->top);
    options->top = job->model->info.task == RONDO_TASK_REGRESS ? 0 : min64(options->top, classes);
    if (!context_is_root(job->model->context) || model_is_dense(&job->model->info))
        return RONDO_OK;
    TRY(ALLOCATE(&job->classes, options->top));
    TRY(ALLOCATE(&job->probabilities, options->top));
    if (job->model->info.task != RONDO_TASK_CLASSIFY)
        TRY(ALLOCATE(&job->values, classes));
    return open_files(job, samples);
}

static rondo_status predict_samples(struct predicting *job, rondo_dataset *data)
{
    TRY(scan_open(job->model, data, job->options.batch, false, &job->scan));
    TRY(context_agree(job->model->context, scan_add_share(&job->scan, PARTITION_ROUND_ROBIN)));
    return predict_rounds(job);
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
        status = model_is_dense(&model->info) ? predict_dense(model, data, &job.options)
                                              : predict_samples(&job, data);
    scan_close(&job.scan);
    free(job.classes);
    free(job.probabilities);
    free(job.kept);
    free(job.values);
    predictions_free(&job.file);
    return status;
}
