/* Tiny runs on the first few of the test's ranks, on the GPU if RONDO_TEST_DEVICE is set. */
#ifndef TESTS_RECIPES_TRIAL_H
#define TESTS_RECIPES_TRIAL_H

#include "engine/trainer/trainer.h"
#include "tests/support/test.h"

enum { SAMPLES = 61, HEIGHT = 6, WIDTH = 5, CHANNELS = 3, CLASSES = 7, MAX_STEPS_TRIED = 24 };
enum { PIXELS = HEIGHT * WIDTH * CHANNELS };

extern uint8_t trial_images[SAMPLES][PIXELS];
extern int32_t trial_labels[SAMPLES];

enum network { RESIDUAL, LINEAR, RESNET8 };

struct setup {
    int ranks; /* the simulator's NCCL takes all of the test's, so on GPUs either those or one */
    enum network network;
    bool zero_init_residual;
    rondo_context_options context;
    rondo_train_options train;
};

struct trial {
    rondo_group *group;
    rondo_context *context;
    rondo_dataset *data;
    rondo_model *model;
    rondo_trainer *trainer;
    double losses[MAX_STEPS_TRIED + 1]; /* by step */
};

/* What a run ends with. Rank 0 has all of it. */
struct outcome {
    double losses[MAX_STEPS_TRIED + 1];
    int64_t steps, floats;
    float *values, *states[MAX_STATE_ARRAYS]; /* all [floats] */
};

bool on_gpu(void);
bool is_first_rank(void);

/* On one rank and one thread, with pixels normalised by a mean of 0.5 and a std of 0.25. */
struct setup setup_for(int64_t steps, int64_t batch, int64_t micro_batch);

/* Collective over all the test's ranks. Returns whether this one takes part. The trainer is NULL
 * if it was refused, and *status says why. */
bool trial_try(const struct setup *setup, struct trial *trial, rondo_status *status);
bool trial_open(const struct setup *setup, struct trial *trial);

/* Starts one step, or takes steps until `step` has finished. */
void trial_step(struct trial *trial);
void trial_reach(struct trial *trial, int64_t step);

/* Goes on from another run's outcome, as a resume does. */
void trial_resume(struct trial *trial, struct outcome from);

/* Both may be given a trial in which this rank took no part. */
struct outcome trial_finish(struct trial *trial);
void trial_close(struct trial *trial);

struct outcome train(struct setup setup);

/* Rank 0 compares, and all release `got`. A bound of 0 asks for the same bits. */
void check_outcome(struct outcome got, struct outcome wanted, double bound);
void outcome_free(struct outcome outcome);

void add_formula_tests(Suite *suite);
void add_freezing_tests(Suite *suite);

#endif
