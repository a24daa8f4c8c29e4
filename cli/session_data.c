/* The one place where data flags become the library's options. */
#include "cli/session.h"

rondo_dataset_options session_data_options(const struct session *session)
{
    const struct settings *settings = session->settings;
    rondo_dataset_options options = settings->data;
    options.shape[0] = settings->shape.height;
    options.shape[1] = settings->shape.width;
    options.shape[2] = settings->shape.channels;
    options.height = settings->size.height;
    options.width = settings->size.width;
    options.unlabelled = session->ignores_labels;
    return options;
}

/* Validation data is read as the training data turned out to be. */
static rondo_status open_validation(struct session *session, rondo_dataset_options options)
{
    const rondo_dataset_info *training = rondo_dataset_describe(session->data);
    options.path = session->settings->validation.path;
    options.labels = session->settings->validation.labels;
    options.role = RONDO_DATA_VALIDATION;
    options.label_base = training->label_base;
    options.photo_shape[0] = training->height;
    options.photo_shape[1] = training->width;
    options.photo_shape[2] = training->channels;
    return rondo_dataset_open(&options, session->group, &session->validation);
}

/* Photos are decoded with the weights' channels, and for scoring, at the weights' size too. */
static rondo_status follow_weights(const char *weights, rondo_dataset_options *options)
{
    int64_t height = 0, width = 0, channels = 0;
    TRY(rondo_weights_input_size(weights, &height, &width, &channels));
    if (options->role != RONDO_DATA_TRAINING) {
        options->photo_shape[0] = height;
        options->photo_shape[1] = width;
    }
    if (!options->photo_shape[2])
        options->photo_shape[2] = channels;
    return RONDO_OK;
}

rondo_status session_open_data(struct session *session, rondo_data_role role)
{
    const struct settings *settings = session->settings;
    if (settings->validation.labels && !settings->validation.path)
        return REFUSE("--val-labels needs --val");
    rondo_dataset_options options = session_data_options(session);
    options.role = settings->val_split > 0 ? RONDO_DATA_TRAINING : role;
    if (settings->weights)
        TRY(rondo_group_agree(session->group, follow_weights(settings->weights, &options)));
    TRY(rondo_dataset_open(&options, session->group, &session->data));
    if (settings->val_split > 0)
        return rondo_dataset_split(session->data, settings->val_split, settings->train.seed,
                                   &session->validation);
    return settings->validation.path ? open_validation(session, options) : RONDO_OK;
}

rondo_status session_open_photos(struct session *session)
{
    const struct settings *settings = session->settings;
    rondo_dataset_options options = session_data_options(session);
    TRY(rondo_group_agree(session->group, follow_weights(settings->weights, &options)));
    const int64_t *shape = options.photo_shape;
    return rondo_dataset_open_photos(settings->operands, settings->operand_count,
                                     options.height ? options.height : shape[0],
                                     options.width ? options.width : shape[1],
                                     shape[2] ? shape[2] : 3, session->group, &session->data);
}

rondo_draw_options session_draw_options(const struct session *session)
{
    const rondo_train_options *train = &session->settings->train;
    rondo_draw_options options = RONDO_DRAW_OPTIONS_INIT;
    options.batch_size = train->batch_size;
    options.seed = train->seed;
    options.augment = train->augment;
    options.shuffle = train->shuffle;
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
