/* Entering a run folder: starting the run, or checking that it is the same one and going on. */
#include "core/random.h"
#include "core/scoped.h"
#include "engine/run/checkpoint_files.h"
#include "engine/run/failures.h"
#include "engine/run/run.h"

#include <inttypes.h>
#include <string.h>

static rondo_status describe_options(const rondo_trainer *trainer, struct run_record *record)
{
    SCOPED char *options = NULL;
    TRY(run_config_write(&trainer->options, &options));
    snprintf(record->options, sizeof record->options, "%s", options);
    const struct short_text objective = model_objective_text(trainer->model);
    snprintf(record->model, sizeof record->model, "%s", trainer->model->info.name);
    if (objective.text[0])
        snprintf(record->model, sizeof record->model, "%.47s%.80s", trainer->model->info.name,
                 objective.text);
    record->zero_init_residual = trainer->model->zero_init_residual;
    record->micro_batch = trainer->options.micro_batch;
    return RONDO_OK;
}

static rondo_status read_newest_record(const char *folder, struct run_record *record)
{
    SCOPED char *path = NULL;
    TRY(checkpoints_find(folder, false, &path));
    return path ? checkpoint_read_record(path, record) : RONDO_OK;
}

/* Collective. Without a checkpoint, the record stays as it is. */
static rondo_status fetch_record(const char *folder, rondo_group *group, struct run_record *record)
{
    TRY(rondo_group_agree(group, rondo_group_rank(group) == 0 ? read_newest_record(folder, record)
                                                              : RONDO_OK));
    return group_broadcast(group, record, sizeof *record, 0);
}

/* For a program that does not call rondo_run_preprocessing. */
static rondo_status keep_format_1(struct run *run)
{
    struct run_record before = {0};
    TRY(fetch_record(run->options.folder, run->context->group, &before));
    if (before.format != PREPROCESSING_FORMAT_1)
        return RONDO_OK;
    dataset_read_as_before(run->trainer->data, true);
    if (run->options.validation)
        dataset_read_as_before(run->options.validation, true);
    run->trainer->model->preprocessing = *dataset_preprocessing(run->trainer->data);
    return RONDO_OK;
}

static rondo_status describe_run(struct run *run)
{
    if (run->options.resume)
        TRY(keep_format_1(run));
    run->record.format = dataset_preprocessing(run->trainer->data)->format;
    TRY(context_agree(run->context,
                      rondo_dataset_preprocessing(run->trainer->data, &run->record.preprocessing)));
    TRY(dataset_fingerprint(run->trainer->prefetcher.options.data, &run->record.data));
    if (run->options.validation)
        TRY(dataset_fingerprint(run->options.validation, &run->record.validation));
    return context_agree(run->context, describe_options(run->trainer, &run->record));
}

/* In the order of a weights file, so that it does not depend on the flat array's layout. */
static void describe_initial_weights(const rondo_model *model, const float *values,
                                     struct run_record *record)
{
    uint64_t hash = 0;
    for (int i = 0; i < model->parameters.item_count; i++) {
        const struct parameter *parameter = &model->parameters.items[i];
        if (parameter->spec.role != PARAMETER_TRAINED)
            continue;
        for (int64_t j = 0; j < parameter_elements(&parameter->spec); j++) {
            uint32_t bits = 0;
            memcpy(&bits, &values[parameter_position(parameter, j)], sizeof bits);
            hash = random_mix(hash + bits);
        }
    }
    snprintf(record->init, sizeof record->init, "weights %016" PRIx64, hash);
}

static rondo_status compare_text(const char *flag, const char *before, const char *now)
{
    if (strcmp(before, now) == 0)
        return RONDO_OK;
    return REFUSE("it was started with %s%s%s%s, but this run has %s%s%s%s", *before ? "" : "no ",
                  flag, *before ? " " : "", before, *now ? "" : "no ", flag, *now ? " " : "", now);
}

static rondo_status compare_channels(const char *flag, const float *before, const float *now,
                                     int64_t channels)
{
    for (int64_t c = 0; c < channels; c++) {
        if (before[c] != now[c])
            return REFUSE("it was started with %s %.9g in channel %" PRId64
                          ", but this run has %.9g",
                          flag, before[c], c, now[c]);
    }
    return RONDO_OK;
}

static rondo_status compare_normalization(const char *path, const rondo_model_info *info)
{
    SCOPED float *mean = NULL;
    TRY(ALLOCATE(&mean, 2 * info->channels));
    float *std = mean + info->channels;
    TRY(checkpoint_read_normalization(path, info->channels, mean, std));
    TRY(compare_channels("--mean", mean, info->mean, info->channels));
    return compare_channels("--std", std, info->std, info->channels);
}

/* The number of samples changes the length of an epoch, and --seed changes what --val-split holds
 * out, so either kind of difference can cause the other. Both are told. */
static rondo_status compare_data_and_options(const struct run *run, const struct run_record *before)
{
    struct kept_error data;
    rondo_status status = compare_text("--data of", before->data.text, run->record.data.text);
    if (status == RONDO_OK)
        status = compare_text("--val or --val-split of", before->validation.text,
                              run->record.validation.text);
    error_keep(&data, status);
    status = run_config_compare(&run->trainer->options, before->options);
    if (data.status != RONDO_OK && status != RONDO_OK)
        return FAIL(status, "%s; and %s", data.message, rondo_error_message());
    return status == RONDO_OK ? error_restore(&data) : status;
}

static rondo_status compare(const struct run *run, const char *path,
                            const struct run_record *before)
{
    TRY(compare_text("--model", before->model, run->record.model));
    TRY(compare_data_and_options(run, before));
    if (before->zero_init_residual != run->record.zero_init_residual)
        return REFUSE("it was started with%s --zero-init-residual, unlike this run",
                      before->zero_init_residual ? "" : "out");
    if (run->record.init[0]) /* a resume needs no initial weights, so they may be left out */
        TRY(compare_text("--init", before->init, run->record.init));
    return compare_normalization(path, &run->trainer->model->info);
}

static rondo_status load(struct run *run, const char *path)
{
    struct snapshot *snapshot = &run->saver.snapshot;
    TRY(checkpoint_read_record(path, &snapshot->record));
    const rondo_status status = compare(run, path, &snapshot->record);
    if (status != RONDO_OK)
        return FAIL(status,
                    "cannot resume %s: %s; undo that change, or start a new run with another --out",
                    run->folder.path, rondo_error_message());
    TRY(checkpoint_read_tensors(path, &run->trainer->model->parameters, snapshot));
    run->saved_step = snapshot->record.step;
    if (run->saved_step == run->trainer->options.steps)
        rondo_log(RONDO_LOG_INFO, "the run in %s has already finished", run->folder.path);
    else
        rondo_log(RONDO_LOG_INFO, "resuming after step %" PRId64 ", from %s", run->saved_step,
                  path);
    return RONDO_OK;
}

/* Rank 0's part. It leaves what it finds in the saver's snapshot. */
static rondo_status lease_and_load(struct run *run)
{
    const rondo_model *model = run->trainer->model;
    TRY(run_folder_lease(run->options.folder, run->options.resume, &run->folder));
    TRY(snapshot_take(&run->saver.snapshot, &run->trainer->step.updater));
    if (model->has_given_weights)
        describe_initial_weights(model, run->saver.snapshot.arrays[0].values, &run->record);
    SCOPED char *path = NULL;
    TRY(checkpoints_find(run->folder.path, true, &path));
    return path ? load(run, path) : run_enter_without_checkpoint(run);
}

static rondo_status restore(struct run *run)
{
    TRY(context_agree(run->context, trainer_seek(run->trainer, run->saved_step)));
    TRY(snapshot_restore(&run->saver.snapshot, run->context, &run->trainer->step.updater));
    run->record = run->saver.snapshot.record;
    run_check_patience(run);
    run->trainer->progress.loss = run->record.loss;
    if (!context_is_root(run->context))
        snapshot_free(&run->saver.snapshot);
    return RONDO_OK;
}

static rondo_status write_split(const struct run *run)
{
    SCOPED char *path = NULL;
    TRY(format_text(&path, "%s/split.json", run->folder.path));
    return dataset_write_split(run->options.validation, path);
}

/* The last job may have died between its checkpoint and the weights that go with it. */
static rondo_status open_folder(struct run *run)
{
    const int64_t step = run->trainer->progress.step;
    const bool finished = run->record.out_of_patience || step == run->trainer->options.steps;
    TRY(checkpoints_set_aside(run->folder.path, run->saved_step));
    TRY(run_folder_open(&run->folder, finished ? NULL : run->options.config_json, step));
    failures_recall(&run->folder);
    TRY(failures_note_restart(&run->folder, &run->options, step));
    if (run->only_weights_left)
        return RONDO_OK;
    if (run->options.validation)
        TRY(write_split(run));
    if (run->saved_step >= 0)
        return saver_start(&run->saver, &run->record, SAVE_WEIGHTS);
    return run_folder_set_state(&run->folder, "running", step, NULL);
}

rondo_status run_enter_folder(struct run *run)
{
    const rondo_context *context = run->context;
    const bool root = context_is_root(context);
    TRY(describe_run(run));
    TRY(context_agree(context, root ? lease_and_load(run) : RONDO_OK));
    TRY(group_broadcast(context->group, &run->saved_step, sizeof run->saved_step, 0));
    if (run->saved_step >= 0)
        TRY(restore(run));
    return context_agree(context, root ? open_folder(run) : RONDO_OK);
}

static rondo_status recall(const char *folder, int64_t channels, float *mean, float *std,
                           int64_t *micro_batch)
{
    SCOPED char *path = NULL;
    struct run_record record = {0};
    TRY(checkpoints_find(folder, false, &path));
    TRY(path ? checkpoint_read_record(path, &record) : RONDO_OK);
    /* Other channels mean other data, which the resume itself will explain. */
    if (path && checkpoint_read_normalization(path, channels, mean, std) == RONDO_OK)
        *micro_batch = record.micro_batch;
    return RONDO_OK;
}

rondo_status rondo_run_recall(const char *folder, rondo_group *group, int64_t channels, float *mean,
                              float *std, int64_t *micro_batch)
{
    REQUIRE(folder);
    REQUIRE(mean);
    REQUIRE(std);
    REQUIRE(micro_batch);
    *micro_batch = 0;
    TRY(rondo_group_agree(group, rondo_group_rank(group) == 0
                                     ? recall(folder, channels, mean, std, micro_batch)
                                     : RONDO_OK));
    TRY(group_broadcast(group, micro_batch, sizeof *micro_batch, 0));
    if (*micro_batch == 0)
        return RONDO_OK;
    TRY(group_broadcast(group, mean, channels * (int64_t)sizeof *mean, 0));
    return group_broadcast(group, std, channels * (int64_t)sizeof *std, 0);
}

rondo_status rondo_run_preprocessing(const char *folder, rondo_group *group,
                                     rondo_preprocessing *preprocessing)
{
    REQUIRE(folder);
    REQUIRE(preprocessing);
    struct run_record record = {0};
    TRY(fetch_record(folder, group, &record));
    if (record.format > PREPROCESSING_FORMAT_1)
        *preprocessing = record.preprocessing;
    if (record.format != PREPROCESSING_FORMAT_1)
        return RONDO_OK;
    /* Of its initial weights, such a run followed only the channels, and only for photos. */
    struct preprocessing weights = PREPROCESSING_OPEN, old = PREPROCESSING_OPEN;
    TRY(rondo_group_agree(group, preprocessing_parse(preprocessing->text, &weights)));
    old.format = PREPROCESSING_FORMAT_1;
    old.channels = weights.channels;
    old.exif_rotation = old.cf_attributes = RONDO_METADATA_IGNORE;
    return rondo_group_agree(group, preprocessing_write(&old, preprocessing));
}
