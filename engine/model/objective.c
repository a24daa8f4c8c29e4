/* Settling what a model optimises: its task and loss, its targets' scale and its class weights. */
#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "engine/model/sources.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

static rondo_status choose_loss(rondo_model *model, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    const char *name =
        options->loss || options->for_training ? options->loss : sources->weights.info.loss;
    model->info.loss = name ? task_find_loss(model->task, name) : model->task->losses[0];
    if (model->info.loss)
        return RONDO_OK;
    struct short_text own = {""};
    for (const char *const *loss = model->task->losses; *loss; loss++)
        text_append(&own, "%s%s", own.text[0] ? ", " : "", *loss);
    return REFUSE("--loss %s does not suit the task %s, which takes %s; choose among those, or "
                  "give another --task",
                  name, rondo_task_name(model->info.task), own.text);
}

rondo_status model_choose_task(rondo_model *model, const struct sources *sources,
                               const rondo_dataset_info *data)
{
    const rondo_model_options *options = &sources->options;
    const rondo_task stored = options->for_training ? RONDO_TASK_AUTO : sources->weights.info.task;
    const rondo_task own = data->unlabelled ? RONDO_TASK_AUTO : data->task;
    TRY(task_check(options->task));
    const rondo_task task = stored          ? stored
                            : own           ? own
                            : options->task ? options->task
                                            : RONDO_TASK_CLASSIFY;
    if (options->task && options->task != task)
        return REFUSE("--task %s was given, but %s is for %s; leave it out",
                      rondo_task_name(options->task), stored ? options->weights : data->path,
                      rondo_task_name(task));
    model->info.task = task;
    model->task = task_find(task);
    return choose_loss(model, sources);
}

/* Over the values that are known, in the samples' order, so that every rank gets the same bits. A
 * constant column gets std 1. */
static rondo_status measure_targets(const rondo_dataset *data, float *mean, float *std)
{
    const rondo_dataset_info *info = rondo_dataset_describe(data);
    SCOPED struct moments {
        double count, mean, squares;
    } *columns = NULL;
    TRY(ALLOCATE(&columns, info->classes));
    for (int64_t sample = 0; sample < info->samples; sample++) {
        const float *row = dataset_row(data, sample);
        for (int64_t k = 0; k < info->classes; k++) {
            struct moments *m = &columns[k];
            if (isnan(row[k]))
                continue;
            const double gap = row[k] - m->mean;
            m->mean += gap / ++m->count;
            m->squares += gap * (row[k] - m->mean);
        }
    }
    for (int64_t k = 0; k < info->classes; k++) {
        const float spread = (float)sqrt(columns[k].squares / fmax(1, columns[k].count));
        mean[k] = (float)columns[k].mean;
        std[k] = isnormal(spread) ? spread : 1;
    }
    return RONDO_OK;
}

static rondo_status take_columns(const char *flag, const float *given, int64_t count,
                                 int64_t columns, float *values)
{
    if (given && count != 1 && count != columns)
        return REFUSE("%s has %" PRId64 " values, but a sample has %" PRId64
                      " target%s; give one value, or one a target",
                      flag, count, columns, plural(columns));
    for (int64_t k = 0; given && k < columns; k++)
        values[k] = given[k % count];
    return RONDO_OK;
}

static rondo_status find_target_scale(const struct sources *sources, int64_t columns, float *mean,
                                      float *std)
{
    const rondo_model_options *options = &sources->options;
    const rondo_model_info *stored = &sources->weights.info;
    if (options->for_training && task_is_dense(rondo_dataset_describe(options->data)->task)) {
        dataset_target_moments(options->data, mean, std);
        return RONDO_OK;
    }
    if (options->for_training)
        return measure_targets(options->data, mean, std);
    if (!stored->target_mean && !(options->target_mean && options->target_std))
        return REFUSE("%s does not say how its targets were standardised; pass --target-mean and "
                      "--target-std, which are 0 and 1 if they were not",
                      options->weights ? options->weights : "the model");
    TRY(take_columns("the weights' mean", stored->target_mean, stored->classes, columns, mean));
    return take_columns("the weights' std", stored->target_std, stored->classes, columns, std);
}

static rondo_status choose_target_scale(rondo_model_info *info, const struct sources *sources)
{
    const rondo_model_options *options = &sources->options;
    if (!model_regresses(info))
        return options->target_mean || options->target_std
                   ? REFUSE("--target-mean and --target-std are only for --task regress and field, "
                            "and this is %s",
                            rondo_task_name(info->task))
                   : RONDO_OK;
    TRY(ALLOCATE((float **)&info->target_mean, info->classes));
    TRY(ALLOCATE((float **)&info->target_std, info->classes));
    float *mean = (float *)info->target_mean, *std = (float *)info->target_std;
    TRY(find_target_scale(sources, info->classes, mean, std));
    TRY(take_columns("--target-mean", options->target_mean, options->target_mean_count,
                     info->classes, mean));
    TRY(take_columns("--target-std", options->target_std, options->target_std_count, info->classes,
                     std));
    for (int64_t k = 0; k < info->classes; k++) {
        if (!isfinite(mean[k]) || !isnormal(std[k]) || std[k] < 0)
            return REFUSE(
                "--target-mean must be finite and --target-std above 0, but target %" PRId64
                " has mean %g and std %g",
                k, mean[k], std[k]);
    }
    return RONDO_OK;
}

/* scikit-learn's known labels / (classes x count), or for each label its zeros / its ones. */
static float balanced_weight(const rondo_dataset *data, double known, int64_t class)
{
    const rondo_dataset_info *info = rondo_dataset_describe(data);
    const double count = (double)info->class_counts[class];
    if (count == 0)
        return 1;
    if (info->task != RONDO_TASK_MULTI_LABEL)
        return (float)(known / ((double)info->classes * count));
    double zeros = 0;
    for (int64_t sample = 0; sample < info->samples; sample++)
        zeros += dataset_row(data, sample)[class] == 0;
    return zeros > 0 ? (float)(zeros / count) : 1;
}

static rondo_status choose_class_weights(rondo_model *model, const rondo_model_options *options)
{
    const int64_t classes = model->info.classes;
    const bool balanced = options->class_weight_count == RONDO_BALANCED;
    if (!balanced && !options->class_weights)
        return RONDO_OK;
    if (model_regresses(&model->info) || !options->for_training)
        return REFUSE("--class-weights is only for training with --task classify, multi-label or "
                      "segment");
    if (!balanced && options->class_weight_count != classes)
        return REFUSE("--class-weights has %" PRId64 " values, but there are %" PRId64
                      " classes; give one a class, or balanced",
                      options->class_weight_count, classes);
    TRY(ALLOCATE(&model->class_weights, classes));
    double known = 0, sum = 0;
    for (int64_t k = 0; k < classes; k++)
        known += (double)rondo_dataset_describe(options->data)->class_counts[k];
    for (int64_t k = 0; k < classes; k++) {
        const float weight =
            balanced ? balanced_weight(options->data, known, k) : options->class_weights[k];
        model->class_weights[k] = weight;
        sum += weight >= 0 ? weight : NAN;
    }
    return isfinite(sum) && sum > 0
               ? RONDO_OK
               : REFUSE("--class-weights must be finite, at least 0, and not all 0");
}

rondo_status model_choose_weighting(rondo_model *model, const struct sources *sources)
{
    TRY(choose_target_scale(&model->info, sources));
    return choose_class_weights(model, &sources->options);
}

static uLong add_floats(uLong checksum, const float *values, int64_t count)
{
    return values ? crc32_z(checksum, (const Bytef *)values, (size_t)count * sizeof *values)
                  : checksum;
}

struct short_text model_objective_text(const rondo_model *model)
{
    const rondo_model_info *info = &model->info;
    struct short_text text = {""};
    if (model->graph_checksum)
        text_append(&text, " of checksum %08lx", model->graph_checksum);
    if (info->task != RONDO_TASK_CLASSIFY)
        text_append(&text, " --loss %s", info->loss);
    if (info->target_mean)
        text_append(&text, " and --target-mean, --target-std of checksum %08lx",
                    add_floats(add_floats(0, info->target_mean, info->classes), info->target_std,
                               info->classes));
    if (model->class_weights)
        text_append(&text, " and --class-weights of checksum %08lx",
                    add_floats(0, model->class_weights, info->classes));
    return text;
}
