/* What the parts of rondo_trainer_run share. */
#ifndef ENGINE_RUN_RUN_H
#define ENGINE_RUN_RUN_H

#include "engine/run/examples.h"
#include "engine/run/live_report.h"
#include "engine/run/saver.h"

enum run_phase { PHASE_STARTING, PHASE_STEP, PHASE_EVALUATING, PHASE_SAVING };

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

struct run {
    rondo_trainer *trainer;
    const rondo_context *context;
    rondo_run_options options;
    struct run_record record;
    struct evaluator evaluator;
    struct examples examples;
    struct watchdog watchdog;
    int64_t reported_step;

    struct stop stop_request, stop; /* this rank's, and what the ranks have agreed on */
    double began_at, step_seconds, evaluation_seconds;

    /* Rank 0 alone. */
    struct run_folder folder;
    struct live_report report;
    struct saver saver;
    int64_t saved_step; /* of the newest checkpoint, or -1 */
    double saved_at;
    bool warned_of_examples;
    bool only_weights_left; /* of a finished run, whose checkpoints are gone */
};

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
