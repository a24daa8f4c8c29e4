#include "cli/job/session.h"

#include "cli/output/class_names.h"
#include "cli/output/placement.h"
#include "util/memory.h"
#include "util/model_shape.h"

#include <stdlib.h>

rondo_status session_open_context(struct session *session)
{
    TRY(rondo_context_open(&session->settings->context, session->group, &session->context));
    const int ranks = rondo_group_size(session->group);
    rondo_placement *placements = NULL;
    TRY(ALLOCATE(&placements, ranks));
    for (int rank = 0; rank < ranks; rank++)
        placements[rank] = *rondo_context_placement(session->context, rank);
    print_placements(placements, ranks);
    free(placements);
    return RONDO_OK;
}

static rondo_status create_model(struct session *session, rondo_model_options options)
{
    const char *path = session->settings->class_names;
    struct class_names names = {0};
    rondo_status status =
        rondo_group_agree(session->group, path ? class_names_load(path, &names) : RONDO_OK);
    options.class_names = (const char *const *)names.items;
    options.class_name_count = names.count;
    if (status == RONDO_OK)
        status = rondo_model_create(session->context, &options, &session->model);
    class_names_release(&names);
    return status;
}

static struct numbers or_recalled(const struct session *session, struct numbers given,
                                  const float *recalled)
{
    return given.values || session->recalled.micro_batch == 0
               ? given
               : (struct numbers){recalled, rondo_dataset_describe(session->data)->channels};
}

static void set_objective(const struct settings *settings, rondo_model_options *options)
{
    options->task = settings->data.task;
    options->loss = settings->loss;
    options->target_mean = settings->target_mean.values;
    options->target_mean_count = settings->target_mean.count;
    options->target_std = settings->target_std.values;
    options->target_std_count = settings->target_std.count;
    options->class_weights = settings->class_weights.values;
    options->class_weight_count = settings->class_weights.count;
}

static struct short_text format_outputs(const rondo_model_info *model)
{
    if (model->task == RONDO_TASK_CLASSIFY)
        return format_short("%s classes", format_count(model->classes).text);
    if (model->task == RONDO_TASK_SEGMENT)
        return format_short("segment with %s classes and %s", format_count(model->classes).text,
                            model->loss);
    return format_short("%s with %s target%s and %s", rondo_task_name(model->task),
                        format_count(model->classes).text, plural(model->classes), model->loss);
}

rondo_status session_open_model(struct session *session, bool for_training)
{
    if (!session->context)
        TRY(session_open_context(session));
    const struct settings *settings = session->settings;
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.name = settings->model;
    options.encoder = settings->encoder;
    options.weights = settings->weights;
    options.seed = settings->train.seed;
    options.zero_init_residual = settings->zero_init_residual;
    options.data = session->data;
    options.for_training = for_training;
    const struct numbers mean = or_recalled(session, settings->mean, session->recalled.mean);
    const struct numbers std = or_recalled(session, settings->std, session->recalled.std);
    options.mean = mean.values;
    options.mean_count = mean.count;
    options.std = std.values;
    options.std_count = std.count;
    options.depth = settings->size.depth;
    options.height = settings->size.height;
    options.width = settings->size.width;
    set_objective(settings, &options);
    TRY(create_model(session, options));

    const rondo_model_info *model = rondo_model_describe(session->model);
    const rondo_precision precision = rondo_context_settings(session->context)->precision;
    print_note("%s: %s parameters, %s images, %s, %s", model->name,
               format_count(model->parameters).text, format_axes(model_input_axes(model), "x").text,
               format_outputs(model).text, rondo_precision_name(precision));
    return RONDO_OK;
}

rondo_status session_open_trainer(struct session *session, const rondo_train_options *options)
{
    TRY(rondo_trainer_create(session->model, session->data, options, &session->trainer));
    const rondo_trainer_info *trainer = rondo_trainer_describe(session->trainer);
    const bool alone = rondo_group_size(session->group) == 1;
    print_note("batch %s in micro-batches of %s, %s a rank%s%s",
               format_count(trainer->options->batch_size).text,
               format_count(trainer->options->micro_batch).text,
               format_bytes(trainer->memory_bytes).text, alone ? "" : ", gradients over ",
               alone ? "" : trainer->transport);
    return RONDO_OK;
}

json_t *metrics_to_json(const rondo_model *model, int64_t samples)
{
    json_t *result = json_pack("{sI}", "samples", (json_int_t)samples);
    const rondo_metric *metric;
    for (int i = 0; (metric = rondo_model_metric(model, i)); i++)
        json_object_set_new(result, metric->name, json_real(metric->value));
    return result;
}

void session_close(struct session *session)
{
    rondo_checkup_close(session->checkup);
    free(session->recalled.mean);
    free(session->recalled.std);
    rondo_trainer_destroy(session->trainer);
    rondo_model_destroy(session->model);
    rondo_context_close(session->context);
    rondo_dataset_close(session->data);
    rondo_dataset_close(session->validation);
    rondo_group_close(session->group);
}
