/* Which evaluation is a run's best, and when it has waited too long for a better one. */
#include "engine/run/run.h"

#include <inttypes.h>
#include <math.h>

const char *run_best_metric(const struct run *run)
{
    return run->trainer->best ? run->trainer->best : run->trainer->model->task->best;
}

/* A tie goes to the lower loss, and any number beats a metric that is undefined. */
static bool is_better(const struct run_record *record, rondo_metric score, double loss)
{
    if (record->best_step == 0)
        return true;
    if (isnan(record->best_score))
        return !isnan(score.value) || loss < record->best_loss;
    const double gain = (score.value - record->best_score) * (score.higher_is_better ? 1 : -1);
    return gain > 0 || (gain == 0 && loss < record->best_loss);
}

bool run_note_scores(struct run *run)
{
    const struct scores *scores = &run->trainer->model->scores;
    const rondo_metric score = scores_find(scores, run_best_metric(run));
    const double loss = scores->items[METRIC_LOSS].value;
    struct run_record *record = &run->record;
    /* An elastic run may score a step again. */
    const bool better =
        is_better(record, score, loss) || record->best_step == run->trainer->progress.step;
    if (better) {
        record->best_step = run->trainer->progress.step;
        record->best_score = score.value;
        record->best_loss = loss;
    }
    run_check_patience(run);
    return better;
}

/* Each epoch ends in one evaluation, so the best step is all that a checkpoint needs to hold. */
void run_check_patience(struct run *run)
{
    const rondo_trainer *trainer = run->trainer;
    const int64_t step = trainer->progress.step, best = run->record.best_step;
    const int64_t waited = (step - best) / trainer->batch_schedule.steps_per_epoch;
    run->record.out_of_patience |= trainer->options.patience > 0 && best > 0 &&
                                   waited >= trainer->options.patience &&
                                   step < trainer->options.steps;
}

void run_tell_of_early_stop(const struct run *run)
{
    if (run->record.best_step > 0 && context_is_root(run->context))
        rondo_log(RONDO_LOG_INFO,
                  "stopped early by --patience %" PRId64
                  ": the best %s was %.4g, after epoch %" PRId64 ", and %s has those weights",
                  run->trainer->options.patience, run_best_metric(run), run->record.best_score,
                  run->record.best_step / run->trainer->batch_schedule.steps_per_epoch,
                  run->folder.best_path);
}
