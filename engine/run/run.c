/* A whole run: steps, and the pauses between them in which it is scored, saved or stopped. */
#include "engine/run/run.h"

#include "util/clock.h"
#include "util/file.h"
#include "util/metrics_text.h"

#include <inttypes.h>
#include <math.h>

/* Only rank 0 sees a file fail. It stops the others as a rank that cannot read its data does. */
static void note_write(struct run *run, rondo_status status)
{
    if (status != RONDO_OK && run->trainer->local_error.status == RONDO_OK)
        error_keep(&run->trainer->local_error, status);
}

void run_log_step(struct run *run, const rondo_progress *progress)
{
    if (progress->step == 1 || progress->step % run->options.log_every == 0 ||
        progress->step == run->trainer->options.steps)
        note_write(run,
                   run_folder_log_step(&run->folder, progress, run->trainer->batch_schedule.ranks));
}

void run_report_step(struct run *run)
{
    const rondo_progress *progress = &run->trainer->progress;
    if (progress->step == run->reported_step)
        return;
    run->reported_step = progress->step;
    run->elastic.recent[progress->step % STEPS_IN_FLIGHT] = *progress;
    if (run->folder.metrics)
        run_log_step(run, progress);
    if (run->options.report)
        run->options.report(progress, NULL, run->options.user);
}

static bool ends_epoch(const struct run *run, int64_t step)
{
    return step % run->trainer->batch_schedule.steps_per_epoch == 0 ||
           step == run->trainer->options.steps;
}

static bool ends_job(const struct run *run, int64_t step)
{
    return step == run->trainer->options.steps || run->record.out_of_patience ||
           run->stop.reason[0] || (run->options.stop_after > 0 && step >= run->options.stop_after);
}

static bool checkpoint_is_due_at(const struct run *run, int64_t step)
{
    const int64_t every = run->options.checkpoint_every;
    return ends_job(run, step) || (every > 0 ? step % every == 0 : ends_epoch(run, step));
}

static bool checkpoint_is_overdue(const struct run *run)
{
    return run->folder.metrics && run->options.checkpoint_every == 0 &&
           clock_seconds() - run->saved_at >= run->options.checkpoint_seconds;
}

static rondo_status score_average(struct run *run, rondo_scores *scores)
{
    TRY(rondo_trainer_swap_average(run->trainer));
    const rondo_status status = evaluator_run(&run->evaluator, scores);
    TRY(rondo_trainer_swap_average(run->trainer));
    return status;
}

static void save_examples(struct run *run)
{
    const struct path path = path_in(run->folder.path, "evaluation.json");
    if (lease_check(&run->folder.lease) != RONDO_OK ||
        examples_write(&run->examples, &run->evaluator.tally.totals, &run->trainer->progress,
                       path.text) == RONDO_OK ||
        run->warned_of_examples)
        return;
    rondo_log(RONDO_LOG_WARNING, "%s; only the report needs evaluation.json",
              rondo_error_message());
    run->warned_of_examples = true;
}

static rondo_status evaluate(struct run *run)
{
    const rondo_progress *progress = &run->trainer->progress;
    watchdog_note(run, PHASE_EVALUATING, progress->step);
    const double start = clock_seconds();
    const bool averages = run->trainer->options.ema > 0;
    const rondo_model *model = run->trainer->model;
    rondo_scores scores;
    if (averages) /* first, so that the model is left with the metrics of its own weights */
        TRY(score_average(run, &scores));
    const struct scores averaged = model->scores;
    const struct short_text averaged_text = format_metrics(model);
    TRY(examples_evaluate(&run->examples, &run->evaluator, &scores));
    if (run->folder.metrics)
        save_examples(run);
    const char *best = run_note_scores(run) ? run_best_metric(run) : NULL;
    if (run->folder.metrics && run->folder.scored_step < progress->step)
        note_write(run, run_folder_log_scores(&run->folder, progress, &model->scores,
                                              averages ? &averaged : NULL, best));
    if (run->options.report)
        run->options.report(progress, &scores, run->options.user);
    if (averages && context_is_root(run->context))
        rondo_log(RONDO_LOG_INFO, "the moving average has %s", averaged_text.text);
    run->evaluation_seconds = fmax(run->evaluation_seconds, clock_seconds() - start);
    return RONDO_OK;
}

/* Rank 0 alone. Training waits for the copy of the state, and only its last step for the files. */
static rondo_status save(struct run *run)
{
    const rondo_progress *progress = &run->trainer->progress;
    const int64_t step = progress->step;
    TRY(error_restore(&run->trainer->local_error)); /* a checkpoint vouches for the records */
    unsigned files = step > 0 && run->record.best_step == step ? SAVE_BEST : 0;
    files |= run->owes_save ? SAVE_WEIGHTS : 0;
    if (step != run->saved_step &&
        (run->owes_save || checkpoint_is_due_at(run, step) || checkpoint_is_overdue(run))) {
        files |= SAVE_CHECKPOINT | SAVE_WEIGHTS;
        run->saved_step = step;
        run->saved_at = clock_seconds();
    }
    run->owes_save = false;
    run->record.step = step;
    run->record.loss = progress->loss;
    if (files)
        TRY(saver_start(&run->saver, &run->record, files));
    return ends_job(run, step) ? saver_wait(&run->saver) : RONDO_OK;
}

static rondo_status save_together(struct run *run)
{
    watchdog_note(run, PHASE_SAVING, run->trainer->progress.step);
    const rondo_status status = elastic_keep_best(run);
    return context_agree(run->context,
                         status == RONDO_OK && context_is_root(run->context) ? save(run) : status);
}

/* Scores come first: weights that overflow on the validation data are not worth saving, and a run
 * that resumes from here need not score them again. */
static rondo_status score_and_save(struct run *run)
{
    const int64_t step = run->trainer->progress.step;
    if (run->options.validation && ends_epoch(run, step) && run->scored_step < step)
        TRY(evaluate(run));
    TRY(run_agree_on_stop(run));
    run->scored_step = step;
    run->elastic.stood_at = clock_seconds();
    TRY(run_compare_ranks(run));
    return save_together(run);
}

static rondo_status pause_run(struct run *run)
{
    rondo_trainer *trainer = run->trainer;
    TRY(rondo_trainer_wait(trainer));
    run_report_step(run);
    trainer->stop_agreed = false;
    const rondo_status status = score_and_save(run);
    return status == RONDO_OK ? status
                              : FAIL(status, "after step %" PRId64 ": %s", trainer->progress.step,
                                     rondo_error_message());
}

/* A pause that no rank can foresee is asked for through the gradients' own all-reduce. */
static rondo_status take_step(struct run *run)
{
    rondo_trainer *trainer = run->trainer;
    const double start = clock_seconds();
    watchdog_note(run, PHASE_STEP, trainer->started + 1);
    note_write(run, saver_poll(&run->saver));
    trainer->stop_asked = run_requests_stop(run) || checkpoint_is_overdue(run);
    TRY(rondo_trainer_step(trainer));
    run_report_step(run);
    run->elastic.stood_at = clock_seconds();
    run->elastic.fruitless = 0;
    run->step_seconds = fmax(0.9 * run->step_seconds, run->elastic.stood_at - start);
    const bool pauses = trainer->stop_agreed || ends_epoch(run, trainer->started) ||
                        checkpoint_is_due_at(run, trainer->started);
    return pauses ? pause_run(run) : RONDO_OK;
}

static rondo_status take_remaining_steps(struct run *run)
{
    while (!ends_job(run, run->trainer->started))
        TRY(take_step(run));
    return RONDO_OK;
}

static rondo_status take_steps(struct run *run)
{
    TRY(run_agree_on_stop(run));
    if (ends_job(run, run->trainer->started))
        return save_together(run);
    return take_remaining_steps(run);
}

/* The loss may have broken a pause, and a new rank 0 has files to write, so one comes first. */
static rondo_status recover_and_take_steps(struct run *run)
{
    TRY(elastic_recover(run));
    TRY(pause_run(run));
    return take_remaining_steps(run);
}

static rondo_status adopt_options(struct run *run, const rondo_run_options *given)
{
    const rondo_run_options *options = &run->options;
    TRY(options_adopt(&run->options, given, "rondo_run_options"));
    if (!options->folder || !options->folder[0])
        return REFUSE("a run needs a folder; pass --out");
    if (options->log_every < 1)
        return REFUSE("--log-every must be at least 1, not %" PRId64, options->log_every);
    if (options->keep_checkpoints < 2)
        return REFUSE("--keep-checkpoints must be at least 2, not %" PRId64,
                      options->keep_checkpoints);
    if (options->checkpoint_every < 0 || options->stop_after < 0 || !(options->max_seconds >= 0) ||
        !(options->checkpoint_seconds >= 0))
        return REFUSE("--checkpoint-every, --stop-after and the run's times cannot be negative");
    if (!options->validation && (run->trainer->best || run->trainer->options.patience))
        return REFUSE("--%s needs validation data; give --val or --val-split",
                      run->trainer->best ? "best" : "patience");
    run->saver =
        (struct saver){.trainer = run->trainer, .folder = &run->folder, .options = options};
    return watchdog_start(run);
}

static rondo_status check_ranks_agree(const struct run *run)
{
    char text[128];
    snprintf(text, sizeof text, "%s--val\n--checkpoint-every %" PRId64 "\n--stop-after %" PRId64,
             run->options.validation ? "" : "no ", run->options.checkpoint_every,
             run->options.stop_after);
    return rondo_group_check_same(run->context->group, text);
}

rondo_status run_open_evaluation(struct run *run)
{
    rondo_model *model = run->trainer->model;
    if (!run->options.validation)
        return RONDO_OK;
    TRY(evaluator_open(model, run->options.validation, 0, &run->evaluator));
    return context_agree(run->context,
                         examples_open(model, run->options.validation, &run->examples));
}

/* The folder comes last, so that a refused run leaves it free for the corrected one. */
static rondo_status begin(struct run *run, const rondo_run_options *options)
{
    TRY(context_agree(run->context, adopt_options(run, options)));
    TRY(check_ranks_agree(run));
    TRY(rondo_trainer_wait(run->trainer));
    TRY(run_open_evaluation(run));
    TRY(run_enter_folder(run));
    TRY(elastic_begin(run));
    if (run->folder.metrics)
        live_report_start(&run->report, &run->folder);
    if (run->folder.metrics && run->options.saved)
        run->options.saved(run->trainer->progress.step, run->options.user);
    run->reported_step = run->scored_step = run->trainer->progress.step;
    run->saved_at = run->elastic.stood_at = clock_seconds();
    return RONDO_OK;
}

static rondo_status record_success(struct run *run)
{
    const int64_t step = run->trainer->progress.step;
    const bool early = run->record.out_of_patience;
    const bool done = early || step == run->trainer->options.steps;
    const bool as_planned =
        done || (run->options.stop_after > 0 && step >= run->options.stop_after);
    const char *reason = early        ? "--patience"
                         : done       ? NULL
                         : as_planned ? "--stop-after"
                                      : run->stop.reason;
    if (early)
        run_tell_of_early_stop(run);
    TRY(context_agree(run->context, run->folder.metrics
                                        ? run_folder_set_state(
                                              &run->folder, done ? "done" : "stopped", step, reason)
                                        : RONDO_OK));
    return as_planned ? RONDO_OK
                      : FAIL(RONDO_INTERRUPTED,
                             "stopped by %s after step %" PRId64 " of %" PRId64
                             ", with a checkpoint; --resume continues the run",
                             reason, step, run->trainer->options.steps);
}

/* One rank's flipped bit can look like divergence, which a resume would not cure. */
static rondo_status explain_divergence(const struct run *run)
{
    struct kept_error error;
    error_keep(&error, RONDO_ERROR_DIVERGED);
    const rondo_status status = run_compare_ranks(run);
    return status == RONDO_ERROR_CORRUPT ? status : error_restore(&error);
}

static rondo_status conclude(struct run *run, rondo_status status)
{
    if (status == RONDO_ERROR_DIVERGED)
        return explain_divergence(run);
    return status == RONDO_OK ? record_success(run) : status;
}

static rondo_status run_to_end(struct run *run)
{
    rondo_status status = conclude(run, take_steps(run));
    while (elastic_should_recover(run, &status))
        status = conclude(run, recover_and_take_steps(run));
    return status;
}

/* A save that is under way is of a sound step, so it may finish. */
static rondo_status record_failure(struct run *run, rondo_status status)
{
    struct kept_error error;
    error_keep(&error, status);
    saver_wait(&run->saver);
    if (run->folder.metrics)
        run_folder_set_state(&run->folder, "failed", run->trainer->progress.step, error.message);
    return error_restore(&error);
}

rondo_status rondo_trainer_run(rondo_trainer *trainer, const rondo_run_options *options)
{
    REQUIRE(trainer);
    struct run run = {.trainer = trainer,
                      .context = trainer->model->context,
                      .options = RONDO_RUN_OPTIONS_INIT,
                      .began_at = clock_seconds(),
                      .saved_step = -1};
    rondo_group *group = run.context->group;
    const double timeout_before = group ? group->timeout : INFINITY;
    rondo_group_set_timeout(group, trainer->options.timeout);

    rondo_status status = begin(&run, options);
    if (status == RONDO_OK)
        status = run_to_end(&run);
    if (status != RONDO_OK && status != RONDO_INTERRUPTED)
        status = record_failure(&run, status);

    trainer->stop_asked = false;
    trainer->step.buckets.broken |= status == RONDO_ERROR_COMM || status == RONDO_ERROR_LEFT_OUT;
    step_abandon(&trainer->step); /* or closing would wait behind a stuck all-reduce */
    examples_close(&run.examples);
    evaluator_close(&run.evaluator);
    saver_close(&run.saver);
    snapshot_free(&run.elastic.best);
    ticker_stop(&run.watchdog.ticker);
    live_report_finish(&run.report);
    run_folder_close(&run.folder);
    rondo_group_set_timeout(group, timeout_before);
    return status;
}
