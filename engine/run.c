/* A whole run: steps, evaluation after each epoch, and the run folder. */
#include "engine/evaluator.h"
#include "engine/run_folder.h"
#include "engine/trainer.h"

#include <inttypes.h>

struct run {
    rondo_trainer *trainer;
    const rondo_context *context;
    rondo_run_options options;
    struct evaluator evaluator;
    struct run_folder folder; /* open on rank 0 alone */
    int64_t reported_step;
};

/* Only rank 0 sees a record fail. It stops the others as a rank that cannot read its data does. */
static void note_write(struct run *run, rondo_status status)
{
    if (status != RONDO_OK && run->trainer->local_error.status == RONDO_OK)
        error_keep(&run->trainer->local_error, status);
}

static void report_step(struct run *run)
{
    const rondo_progress *progress = &run->trainer->progress;
    if (progress->step == run->reported_step)
        return;
    run->reported_step = progress->step;
    const bool due = progress->step == 1 || progress->step % run->options.log_every == 0 ||
                     progress->step == run->trainer->options.steps;
    if (due && run->folder.metrics)
        note_write(run, run_folder_log_step(&run->folder, progress));
    if (run->options.report)
        run->options.report(progress, NULL, run->options.user);
}

/* Scores come first: weights that overflow on the validation data are not worth saving. */
static rondo_status end_epoch(struct run *run)
{
    rondo_trainer *trainer = run->trainer;
    TRY(rondo_trainer_wait(trainer));
    report_step(run);
    if (run->options.validation) {
        rondo_scores scores;
        const rondo_status status = evaluator_run(&run->evaluator, &scores);
        if (status != RONDO_OK)
            return rondo_fail(status, "after step %" PRId64 ": %s", trainer->progress.step,
                              rondo_error_message());
        if (run->folder.metrics)
            note_write(run, run_folder_log_scores(&run->folder, &trainer->progress, &scores));
        if (run->options.report)
            run->options.report(&trainer->progress, &scores, run->options.user);
    }
    TRY(rondo_model_save(trainer->model, run->folder.metrics ? run->folder.weights_path : ""));
    if (run->folder.metrics)
        note_write(run,
                   run_folder_set_state(&run->folder, "running", trainer->progress.step, NULL));
    return context_agree(run->context, error_restore(&trainer->local_error));
}

static rondo_status take_steps(struct run *run)
{
    rondo_trainer *trainer = run->trainer;
    while (trainer->started < trainer->options.steps) {
        TRY(rondo_trainer_step(trainer));
        report_step(run);
        if (trainer->started % trainer->timetable.steps_per_epoch == 0 ||
            trainer->started == trainer->options.steps)
            TRY(end_epoch(run));
    }
    return RONDO_OK;
}

static rondo_status adopt_options(struct run *run, const rondo_run_options *options)
{
    TRY(options_adopt(&run->options, options, "rondo_run_options"));
    if (!run->options.folder || !run->options.folder[0])
        return FAIL(RONDO_ERROR_INPUT, "a run needs a folder; pass --out");
    if (run->options.log_every < 1)
        return FAIL(RONDO_ERROR_INPUT, "--log-every must be at least 1, not %" PRId64,
                    run->options.log_every);
    return RONDO_OK;
}

static rondo_status open_folder(struct run *run)
{
    TRY(run_folder_open(run->options.folder, run->options.config_json, &run->folder));
    return run_folder_set_state(&run->folder, "running", run->reported_step, NULL);
}

/* The folder comes last, so that a refused run leaves it free for the corrected one. */
static rondo_status begin(struct run *run, const rondo_run_options *options)
{
    TRY(context_agree(run->context, adopt_options(run, options)));
    TRY(rondo_group_check_same(run->context->group,
                               run->options.validation ? "--val" : "no --val"));
    TRY(rondo_trainer_wait(run->trainer));
    run->reported_step = run->trainer->progress.step;
    if (run->options.validation)
        TRY(evaluator_open(run->trainer->model, run->options.validation, 0, &run->evaluator));
    return context_agree(run->context, context_is_root(run->context) ? open_folder(run) : RONDO_OK);
}

static rondo_status record_ending(struct run *run, rondo_status status)
{
    const int64_t step = run->trainer->progress.step;
    if (status == RONDO_OK)
        return context_agree(run->context,
                             run->folder.metrics
                                 ? run_folder_set_state(&run->folder, "done", step, NULL)
                                 : RONDO_OK);
    struct kept_error error;
    error_keep(&error, status);
    if (run->folder.metrics)
        run_folder_set_state(&run->folder, "failed", step, error.message);
    return error_restore(&error);
}

rondo_status rondo_trainer_run(rondo_trainer *trainer, const rondo_run_options *options)
{
    REQUIRE(trainer);
    struct run run = {
        .trainer = trainer, .context = trainer->model->context, .options = RONDO_RUN_OPTIONS_INIT};
    rondo_status status = begin(&run, options);
    if (status == RONDO_OK)
        status = take_steps(&run);
    status = record_ending(&run, status);
    if (trainer->buckets.broken) /* or closing would wait behind a stuck sum */
        buckets_close(&trainer->buckets);
    evaluator_close(&run.evaluator);
    run_folder_close(&run.folder);
    return status;
}
