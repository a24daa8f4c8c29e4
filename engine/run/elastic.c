/* Going on in the same processes after ranks are lost.
 *
 * Every rank holds the whole state, and an update needs every rank's gradient. So the survivors are
 * at most one step apart, and none has to go back. Any exchange here may lose another rank, and
 * recovery then starts over: between two exchanges, each rank's state is that of its own step. */
#include "engine/run/run.h"

#include "core/scoped.h"
#include "engine/model/weights.h"
#include "engine/run/checkpoint_files.h"
#include "engine/run/failures.h"
#include "util/clock.h"
#include "util/numeric.h"

#include <math.h>

enum { MOST_FRUITLESS = 2 };

static bool is_elastic(const struct run *run)
{
    return run->context->group && run->context->group->elastic;
}

rondo_status elastic_begin(struct run *run)
{
    if (!is_elastic(run))
        return RONDO_OK;
    int64_t *count = &run->elastic.ranks_and_lost;
    *count = run->context->group->size + failures_lost_ranks(&run->folder);
    TRY(group_broadcast(run->context->group, count, sizeof *count, 0));
    return context_agree(run->context, updater_allow_cancel(&run->trainer->step.updater));
}

rondo_status elastic_keep_best(struct run *run)
{
    const int64_t step = run->trainer->progress.step;
    if (!is_elastic(run) || context_is_root(run->context) || step == 0 ||
        run->record.best_step != step)
        return RONDO_OK;
    return snapshot_take_weights(&run->elastic.best, &run->trainer->step.updater);
}

bool elastic_should_recover(struct run *run, rondo_status *status)
{
    struct elastic *elastic = &run->elastic;
    if (!is_elastic(run) || *status == RONDO_ERROR_LEFT_OUT)
        return false;
    struct kept_error error;
    error_keep(&error, *status);
    const double now = clock_seconds();
    const bool leaves = *status == RONDO_ERROR_DEVICE,
               broken = leaves || *status == RONDO_ERROR_COMM;
    if (broken)
        trainer_halt(run->trainer);
    const int all = group_agree_on_flags(run->context->group, (broken ? 0 : GROUP_INTACT) |
                                                                  (leaves ? GROUP_LEAVING : 0));
    error_restore(&error);
    if (leaves && !(all & GROUP_LEAVING))
        *status = RONDO_ERROR_LEFT_OUT;
    if (all & GROUP_INTACT || leaves || elastic->fruitless++ == MOST_FRUITLESS)
        return false;
    if (elastic->noticed_at == 0) {
        elastic->noticed_at = now;
        elastic->cause = error;
    }
    return true;
}

static rondo_status shrink(struct run *run)
{
    rondo_group *group = run->context->group;
    const int before = group->size;
    trainer_halt(run->trainer);
    TRY(group_shrink(group));
    if (group->size < before)
        run->elastic.fruitless = 0;
    if (run->options.shrunk)
        run->options.shrunk(run->options.user);
    return RONDO_OK;
}

/* Local. Back to the last step whose update this rank has applied. */
static rondo_status rewind_trainer(struct run *run)
{
    TRY(trainer_drain(run->trainer));
    do
        run_report_step(run);
    while (trainer_salvage_step(run->trainer));
    examples_close(&run->examples);
    evaluator_close(&run->evaluator);
    run->stop = (struct stop){""}; /* the requests stand, and are agreed on again */
    return trainer_rewind(run->trainer);
}

static rondo_status send_state(struct run *run, int64_t step)
{
    rondo_trainer *trainer = run->trainer;
    rondo_group *group = run->context->group;
    const struct updater *updater = &trainer->step.updater;
    const bool behind = trainer->progress.step < step;
    double root = behind ? INFINITY : (double)group->rank;
    TRY(group_all_reduce_min(group, &root, 1));
    SCOPED_BY(snapshot_free) struct snapshot snapshot = {.record = {step, trainer->progress.loss}};
    TRY(context_agree(run->context,
                      group->rank == (int)root ? snapshot_take(&snapshot, updater) : RONDO_OK));
    TRY(snapshot_broadcast(&snapshot, run->context, updater, (int)root));
    if (!behind)
        return RONDO_OK;
    trainer_count_step(trainer, snapshot.record.loss);
    TRY(snapshot_apply(&snapshot, updater));
    run_report_step(run);
    return trainer_rewind(trainer);
}

/* What any rank has seen all ranks do, all have done. */
static rondo_status catch_up(struct run *run)
{
    enum { EARLIEST, LATEST, SCORED, FACTS };
    const double step = (double)run->trainer->progress.step;
    double least[FACTS] = {step, -step, -(double)run->scored_step};
    TRY(group_all_reduce_min(run->context->group, least, FACTS));
    run->scored_step = (int64_t)-least[SCORED];
    return least[EARLIEST] < -least[LATEST] ? send_state(run, (int64_t)-least[LATEST]) : RONDO_OK;
}

/* Scores that are to be taken again go, and the record of their step with them. */
static rondo_status inherit_records(struct run *run)
{
    const int64_t step = run->trainer->progress.step;
    TRY(run_folder_open(&run->folder, NULL, run->scored_step < step ? step - 1 : step));
    for (int64_t next = step - STEPS_IN_FLIGHT + 1; next <= step; next++) {
        const rondo_progress *progress = &run->elastic.recent[max64(next, 0) % STEPS_IN_FLIGHT];
        if (progress->step == next && next > run->folder.logged.step)
            run_log_step(run, progress);
    }
    return RONDO_OK;
}

static rondo_status inherit_folder(struct run *run)
{
    struct snapshot *best = &run->elastic.best;
    TRY(inherit_records(run));
    failures_recall(&run->folder);
    if (best->array_count > 0)
        TRY(weights_write(run->trainer->model, best->arrays[0].values, best->updates,
                          run->folder.best_path));
    snapshot_free(best);
    TRY(checkpoints_newest(run->folder.path, &run->saved_step));
    run->owes_save = true;
    live_report_start(&run->report, &run->folder);
    return RONDO_OK;
}

/* Ranks that are cut off from each other all think the others lost. The lease lets one side go on.
 */
static rondo_status claim_folder(struct run *run)
{
    rondo_status own = RONDO_OK;
    if (context_is_root(run->context))
        own = run->folder.path ? lease_check(&run->folder.lease)
                               : run_folder_inherit(run->options.folder,
                                                    run->trainer->progress.step, &run->folder);
    const rondo_status status = context_agree(run->context, own);
    if (status == RONDO_OK || status == RONDO_ERROR_COMM)
        return status;
    return FAIL(RONDO_ERROR_LEFT_OUT, "cut off from the ranks that go on with the run: %s",
                rondo_error_message());
}

/* Rank 0 alone. */
static rondo_status note_loss(struct run *run)
{
    const struct elastic *elastic = &run->elastic;
    const rondo_group *group = run->context->group;
    const double now = clock_seconds();
    const struct short_text lost = format_short("lost %s", group->lost.text);
    const struct rank_loss loss = {
        .step = run->trainer->progress.step,
        .lost = elastic->ranks_and_lost - group->size,
        .left = group->size,
        .seconds = now - elastic->stood_at,
        .recovery_seconds = now - elastic->noticed_at,
        .reason = group->lost.text[0] ? lost.text : elastic->cause.message,
    };
    TRY(saver_wait(&run->saver));
    TRY(failures_note_loss(&run->folder, loss));
    batch_schedule_warn_if_uneven(&run->trainer->batch_schedule);
    return RONDO_OK;
}

rondo_status elastic_recover(struct run *run)
{
    rondo_context *context = run->trainer->model->context;
    watchdog_note(run, PHASE_RECOVERING, run->trainer->progress.step);
    TRY(shrink(run));
    TRY(rewind_trainer(run));
    TRY(context_regroup(context));
    TRY(claim_folder(run));
    TRY(catch_up(run));
    const bool inherits = context_is_root(context) && !run->folder.metrics;
    TRY(context_agree(context, inherits ? inherit_folder(run) : RONDO_OK));
    TRY(trainer_reshare(run->trainer));
    TRY(run_open_evaluation(run));
    TRY(context_agree(context, context_is_root(context) ? note_loss(run) : RONDO_OK));
    run->elastic.noticed_at = 0;
    run->elastic.stood_at = clock_seconds();
    context->group->lost = (struct short_text){""};
    return RONDO_OK;
}
