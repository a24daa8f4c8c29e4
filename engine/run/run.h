/* What the parts of rondo_trainer_run share. */
#ifndef ENGINE_RUN_RUN_H
#define ENGINE_RUN_RUN_H

#include "engine/run/examples.h"
#include "engine/run/live_report.h"
#include "engine/run/saver.h"

enum run_phase { PHASE_STARTING, PHASE_STEP, PHASE_EVALUATING, PHASE_SAVING, PHASE_RECOVERING };

struct watchdog {
    struct ticker ticker;
    _Atomic enum run_phase phase;
    _Atomic int64_t step;
    int64_t heartbeat; /* as last seen */
    int still_ticks;
};

/* Why a run ends early. */
struct stop {
    char reason[64]; /* "" if it does not */
};

/* What every rank of an elastic group keeps, since any may have to take rank 0's place. */
struct elastic {
    rondo_progress recent[STEPS_IN_FLIGHT]; /* by step: those that rank 0 may not have logged */
    struct snapshot best;                   /* only the weights; rank 0 may not have written them */
    int64_t ranks_and_lost;      /* the group's size, and all that the run has lost in any job */
    double stood_at, noticed_at; /* when the run last got on, and when it then failed; else 0 */
    struct kept_error cause;     /* of that */
    int fruitless;               /* recoveries in a row, with no rank lost and no step taken */
};

struct run {
    rondo_trainer *trainer;
    const rondo_context *context;
    rondo_run_options options;
    struct run_record record;
    struct evaluator evaluator;
    struct examples examples;
    struct watchdog watchdog;
    int64_t reported_step;
    int64_t scored_step; /* the latest whose scores, if it has any, every rank has taken in */
    struct elastic elastic;

    struct stop stop_request, stop; /* this rank's, and what the ranks have agreed on */
    double began_at, step_seconds, evaluation_seconds;

    /* Rank 0 alone. */
    struct run_folder folder;
    struct live_report report;
    struct saver saver;
    int64_t saved_step; /* of the newest checkpoint, or -1 */
    double saved_at;
    bool owes_save; /* since the rank 0 before may have died in one */
    bool warned_of_examples;
    bool only_weights_left; /* of a finished run, whose checkpoints are gone */
};

/* run.c */

/* Logs and reports the latest finished step, unless that is done. */
void run_report_step(struct run *run);

/* Rank 0 alone. Adds a step to metrics.jsonl, if it is due there. */
void run_log_step(struct run *run, const rondo_progress *progress);

/* Collective. Opens the evaluator for these ranks, if there is data for it. */
rondo_status run_open_evaluation(struct run *run);

/* elastic.c. Without an elastic group, the first three do nothing. */

/* Collective, once the folder is open. */
rondo_status elastic_begin(struct run *run);

/* Keeps the weights, if they are the best so far. */
rondo_status elastic_keep_best(struct run *run);

/* Collective, whatever has failed. Whether the ranks should recover, given how this one's work has
 * ended. If not, they end with their statuses, which may have become RONDO_ERROR_LEFT_OUT. */
bool elastic_should_recover(struct run *run, rondo_status *status);

/* Collective over the ranks that are left. Brings them to the latest step that any has finished. */
rondo_status elastic_recover(struct run *run);

/* resume.c. Collective. Sets the record, leases the folder and, if it holds a checkpoint that
 * should be resumed, moves the trainer there. A refused run leaves the folder as it was. */
rondo_status run_enter_folder(struct run *run);

/* finished.c. Rank 0 alone. For a folder with no sound checkpoint: a run that has finished is taken
 * up from its weights, as if from its last checkpoint, and any other starts over. */
rondo_status run_enter_without_checkpoint(struct run *run);

/* checksum.c. Collective, with no step under way. Fails, naming the rank, if one's state differs.
 */
rondo_status run_compare_ranks(const struct run *run);

/* best.c */

const char *run_best_metric(const struct run *run);

/* Takes in the model's latest scores, and returns whether they are the best so far. */
bool run_note_scores(struct run *run);

/* Sets the record's out_of_patience, at a step whose evaluation, if it has one, is done. */
void run_check_patience(struct run *run);

void run_tell_of_early_stop(const struct run *run);

/* stop.c */

/* Whether this rank has been asked to stop, or would overrun its time by going on. */
bool run_requests_stop(struct run *run);

/* Collective. Sets run->stop to the request of the lowest rank that has one. */
rondo_status run_agree_on_stop(struct run *run);

/* watchdog.c: catches this rank itself stalling, which no other rank may be there to see. */

rondo_status watchdog_start(struct run *run);

/* Says what the training thread does from now on, which also counts as a sign of life. */
void watchdog_note(struct run *run, enum run_phase phase, int64_t step);

#endif
