/* The one place where data flags become the library's options. */
#include "cli/job/session.h"

#include <string.h>

rondo_dataset_options session_data_options(const struct session *session)
{
    const struct settings *settings = session->settings;
    rondo_dataset_options options = settings->data;
    options.shape[0] = settings->shape.height;
    options.shape[1] = settings->shape.width;
    options.shape[2] = settings->shape.channels;
    options.height = settings->size.height;
    options.width = settings->size.width;
    options.shape_depth = settings->shape.depth;
    options.depth = settings->size.depth;
    options.crop[0] = settings->crop.depth;
    options.crop[1] = settings->crop.spatial_dims > 1 ? settings->crop.height : 0;
    options.crop[2] = settings->crop.width;
    options.fill = settings->filling.how;
    options.fill_value = settings->filling.value;
    options.mask_values = settings->mask_values.values;
    options.mask_value_count = settings->mask_values.count;
    options.ignores_label = settings->ignore_label != NO_LABEL;
    options.ignore_label = settings->ignore_label;
    options.unlabelled = session->ignores_labels;
    options.handles_sigbus = true;
    return options;
}

rondo_status session_refuse_flags(const struct session *session, const char *const *names,
                                  const char *reason)
{
    const struct settings *settings = session->settings;
    for (; *names; names++) {
        if (json_object_get(settings->flags, *names) && !settings->run.resume)
            return REFUSE("--%s has no effect %s; leave it out", *names, reason);
        if (json_object_get(settings->given, *names))
            rondo_log(RONDO_LOG_WARNING, "--%s has no effect %s", *names, reason);
    }
    return RONDO_OK;
}

rondo_status session_refuse_data_flags(const struct session *session)
{
    const rondo_dataset_info *data = rondo_dataset_describe(session->data);
    const rondo_dataset_info *validation =
        session->validation ? rondo_dataset_describe(session->validation) : data;
    if (data->photos && validation->photos)
        TRY(session_refuse_flags(session, FLAGS("layout", "shape", "cf-attributes", "lead"),
                                 "on photos"));
    if (!data->photos && !validation->photos)
        TRY(session_refuse_flags(session, FLAGS("exif-rotation"), "on arrays of pixels"));
    if (!data->photos)
        TRY(session_refuse_flags(session, FLAGS("cache-decoded"), "on arrays of pixels"));
    if (session->settings->shape.spatial_dims == 1 && data->spatial_dims != 1)
        return REFUSE(
            "--shape with two numbers is a signal's length and channels, and needs --layout nlc "
            "or ncl; for images, give height x width x channels");
    if (data->task != RONDO_TASK_SEGMENT)
        TRY(session_refuse_flags(session, FLAGS("mask-values"), "unless the task is segment"));
    if (data->task != RONDO_TASK_CLASSIFY)
        TRY(session_refuse_flags(session, FLAGS("label-base"), "unless the task is classify"));
    if (session->settings->data.label_base > data->label_base)
        TRY(session_refuse_flags(session, FLAGS("label-base"), "on one-hot labels"));
    return RONDO_OK;
}

static void warn_of_validation(const rondo_dataset_info *training,
                               const rondo_dataset_info *validation)
{
    if (strcmp(training->path, validation->path) == 0 &&
        strcmp(training->layout, validation->layout) == 0) {
        print_note("--val is the training data, so its scores say nothing of new images");
        return;
    }
    for (int64_t k = 0; validation->task == RONDO_TASK_CLASSIFY && k < validation->classes; k++) {
        if (validation->class_counts[k] == validation->samples)
            rondo_log(RONDO_LOG_WARNING,
                      "every sample of %s is in one class, so a model that always says that class "
                      "scores 100%%",
                      validation->path);
    }
}

/* Validation data is read as the training data turned out to be. */
static rondo_status open_validation(struct session *session, rondo_dataset_options options)
{
    const struct settings *settings = session->settings;
    const rondo_dataset_info *training = rondo_dataset_describe(session->data);
    rondo_preprocessing preprocessing;
    TRY(rondo_group_agree(session->group,
                          rondo_dataset_preprocessing(session->data, &preprocessing)));
    options.path = settings->validation.path;
    options.labels = settings->validation.labels;
    options.role = RONDO_DATA_VALIDATION;
    options.decoded_cache_bytes = 0;
    options.task = training->task;
    if (training->label_base ==
        0) /* a base of 1 is in the preprocessing, and spares rondo's shards */
        options.label_base = 0;
    options.preprocessing = &preprocessing;
    TRY(rondo_dataset_open(&options, session->group, &session->validation));
    warn_of_validation(training, rondo_dataset_describe(session->validation));
    return RONDO_OK;
}

static rondo_status find_reading(const struct session *session, bool for_training,
                                 rondo_preprocessing *preprocessing)
{
    const struct settings *settings = session->settings;
    *preprocessing = (rondo_preprocessing){""};
    if (settings->weights)
        TRY(rondo_group_agree(session->group, rondo_weights_preprocessing(
                                                  settings->weights, for_training, preprocessing)));
    return settings->run.resume
               ? rondo_run_preprocessing(settings->out, session->group, preprocessing)
               : RONDO_OK;
}

static rondo_status take_subset(struct session *session)
{
    rondo_dataset *whole = session->data;
    TRY(rondo_dataset_split_as(whole, session->settings->split, &session->validation));
    if (session->settings->subset == SUBSET_VALIDATION) {
        session->data = session->validation;
        session->validation = whole;
    }
    return RONDO_OK;
}

rondo_status session_open_data(struct session *session, rondo_data_role role)
{
    const struct settings *settings = session->settings;
    if (settings->validation.labels && !settings->validation.path)
        return REFUSE("--val-labels needs --val");
    if (!settings->split)
        TRY(session_refuse_flags(session, FLAGS("subset"), "without --split"));
    rondo_preprocessing preprocessing;
    TRY(find_reading(session, role == RONDO_DATA_TRAINING, &preprocessing));
    rondo_dataset_options options = session_data_options(session);
    options.role = settings->split ? RONDO_DATA_TRAINING : role;
    options.preprocessing = &preprocessing;
    TRY(rondo_dataset_open(&options, session->group, &session->data));
    if (settings->split)
        TRY(take_subset(session));
    else if (settings->val_split > 0)
        TRY(rondo_dataset_split_stratified(session->data, settings->val_split, settings->train.seed,
                                           &session->validation));
    else if (settings->validation.path)
        TRY(open_validation(session, options));
    return session_refuse_data_flags(session);
}

rondo_status session_open_image_files(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(session_refuse_flags(
        session, FLAGS("layout", "shape", "cf-attributes", "cache", "stage", "split", "subset"),
        "on image files"));
    rondo_preprocessing preprocessing;
    TRY(find_reading(session, false, &preprocessing));
    rondo_dataset_options options = session_data_options(session);
    options.preprocessing = &preprocessing;
    return rondo_dataset_open_photos_as(settings->operands, settings->operand_count, &options,
                                        session->group, &session->data);
}

rondo_draw_options session_draw_options(const struct session *session)
{
    const rondo_train_options *train = &session->settings->train;
    rondo_draw_options options = RONDO_DRAW_OPTIONS_INIT;
    options.batch_size = train->batch_size;
    options.seed = train->seed;
    options.augment = train->augment;
    options.shuffle = train->shuffle;
    options.erase_probability = train->erase_probability;
    options.jitter = train->jitter;
    options.hue_jitter = train->hue_jitter;
    options.input_device = train->input_device;
    if (session->settings->samples)
        options.samples = session->settings->samples;
    return options;
}

rondo_status session_count_threads(const struct session *session, int64_t *threads)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = RONDO_DEVICE_CPU;
    options.threads = session->settings->context.threads;
    rondo_context *context = NULL;
    TRY(rondo_context_open(&options, session->group, &context));
    *threads = rondo_context_settings(context)->threads;
    rondo_context_close(context);
    return RONDO_OK;
}
