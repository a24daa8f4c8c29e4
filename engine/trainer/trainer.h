#ifndef ENGINE_TRAINER_TRAINER_H
#define ENGINE_TRAINER_TRAINER_H

#include "engine/model/model.h"
#include "engine/program/prefetcher.h"
#include "engine/step/step.h"
#include "engine/trainer/balance.h"
#include "engine/trainer/batch_schedule.h"
#include "engine/trainer/denominator.h"
#include "engine/trainer/run_config.h"
#include "engine/trainer/time_split.h"
#include "optim/schedule.h"

/* What each rank adds to a step's last bucket, so that all of them learn the totals. */
struct status_flags {
    float failure; /* NaN from a rank that cannot go on, which blocks the update everywhere */
    float stop;    /* 1 from a rank that was asked to stop */
    struct shared_times times; /* of the step that last had this one's slot */
};
_Static_assert(sizeof(struct status_flags) <= STATUS_FLAG_FLOATS * sizeof(float), "make room");

/* What the device tells of a step, in staging memory. */
struct step_report {
    float accumulator[ACCUMULATOR_COUNT];
    int32_t found_inf;
};

/* What a step holds from when it is queued until it has finished. */
struct in_flight_step {
    struct status_flags *own, *total; /* in staging memory */
    float *loss_scale;                /* the same */
    struct step_report *report;
    struct event *reported;
    struct stopwatch watch;
    float progress_overhead; /* for `times`, which still has the step before's */
    bool profiled;
    struct step_times times; /* this rank's, once the step has finished */
};

enum { STEPS_IN_FLIGHT = 2 };

struct rondo_trainer {
    rondo_model *model;
    rondo_dataset *data;
    struct device *device;
    rondo_train_options options;
    char *freeze, *best; /* the options point at these copies */
    rondo_trainer_info info;
    struct batch_schedule batch_schedule;

    struct training_loss loss;
    struct denominator denominator;
    struct step step;
    struct balance balance; /* open if the batch schedule's shares can move */
    struct prefetcher prefetcher;
    struct batch_cursor cursor; /* the prefetcher's */
    struct batch *held;         /* [step.program_count], for --sync-bn */

    struct in_flight_step pending[STEPS_IN_FLIGHT]; /* step s has s % STEPS_IN_FLIGHT */
    struct profile *profile;                        /* or NULL */
    int64_t split_until;                            /* the latest step in progress.split */
    double *compute_seconds;                        /* [ranks] */

    int64_t started; /* steps; progress.step of them have finished */
    int64_t queued;  /* the latest step whose whole work the device was given */
    rondo_progress progress;
    bool stop_asked;  /* set at any time, on any rank; the next step to start carries it */
    bool stop_agreed; /* set on every rank, in the same call, once that step has finished */
    double busy_since;
    struct kept_error local_error; /* this rank's, until the ranks stop together */
    struct kept_error failure;     /* which ended the run */
};

static inline double trainer_lr(const rondo_trainer *trainer, int64_t step)
{
    return schedule_lr(&trainer->options, trainer->batch_schedule.steps_per_epoch, step);
}

static inline struct in_flight_step *trainer_pending(rondo_trainer *trainer, int64_t step)
{
    return &trainer->pending[step % STEPS_IN_FLIGHT];
}

/* The optimiser's options in a step. */
rondo_update_options trainer_update_options(const rondo_trainer *trainer, int64_t step);

/* Makes a trainer that has taken no step go on after `step`. The caller restores the parameters,
 * their count of steps, and the states. Progress counts images and seconds from here. */
rondo_status trainer_seek(rondo_trainer *trainer, int64_t step);

/* ---- Going on after the group has lost ranks, in this order. */

/* Before the group shrinks. No update that waits for an all-reduce will now be applied. An aborted
 * NCCL kernel may pass wrong sums to other ranks, so all of them halt before any aborts. */
void trainer_halt(rondo_trainer *trainer);

/* After it has. Ends the all-reduces under way, and waits for the device. */
rondo_status trainer_drain(rondo_trainer *trainer);

/* Counts the next step as finished, and returns true, if its update was applied all the same. */
bool trainer_salvage_step(rondo_trainer *trainer);

/* Counts the next step as finished, with this loss. */
void trainer_count_step(rondo_trainer *trainer, double loss);

/* Forgets the failure, and all that unfinished steps have left behind. */
rondo_status trainer_rewind(rondo_trainer *trainer);

/* Collective. Shares the micro-batches among the ranks that are left, and connects those. */
rondo_status trainer_reshare(rondo_trainer *trainer);

/* ---- */

/* Refuses, or warns of, micro-batches that give a batch norm one value a channel. */
rondo_status trainer_check_lone_values(const rondo_trainer *trainer);

/* Logs the warnings about a run that are the same for all ranks. */
void trainer_advise(const rondo_trainer *trainer);

/* Queues the whole of step number `trainer->started`. */
rondo_status trainer_queue_step(rondo_trainer *trainer);

#endif
