/* Choosing between the host's way and the GPU's by timing both on a run's first batches. They take
 * turns, so that drift falls on both, and the time includes what each costs the step. */
#ifndef ENGINE_PROGRAM_TRIAL_H
#define ENGINE_PROGRAM_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TRIAL_TURN = 16,    /* batches */
    TRIAL_SETTLING = 6, /* of those, the first are not timed, as read-ahead blurs them */
    TRIAL_TURNS = 6,
    TRIAL_BATCHES = TRIAL_TURN * TRIAL_TURNS,
};

/* Starts zeroed. */
struct trial {
    int64_t requested, delivered;
    double began;
    double seconds[2]; /* a batch in the fastest turn of the host, and of the GPU */
};

/* The GPU has to win clearly, since its time is the dearer. */
static inline bool trial_gpu_wins(const struct trial *trial)
{
    return trial->seconds[1] < 0.97 * trial->seconds[0];
}

/* Whether the GPU takes the next batch that is requested. */
static inline bool trial_request(struct trial *trial)
{
    const int64_t batch = trial->requested++;
    if (batch < TRIAL_BATCHES)
        return batch / TRIAL_TURN % 2;
    return trial->delivered >= TRIAL_BATCHES && trial_gpu_wins(trial);
}

/* Notes when the next batch was delivered. Returns true as the trial ends. */
static inline bool trial_deliver(struct trial *trial, double now)
{
    const int64_t batch = trial->delivered++, place = batch % TRIAL_TURN;
    if (batch >= TRIAL_BATCHES)
        return false;
    if (place == TRIAL_SETTLING - 1)
        trial->began = now;
    double *best = &trial->seconds[batch / TRIAL_TURN % 2];
    const double seconds = (now - trial->began) / (TRIAL_TURN - TRIAL_SETTLING);
    if (place == TRIAL_TURN - 1 && (*best == 0 || seconds < *best))
        *best = seconds;
    return trial->delivered == TRIAL_BATCHES;
}

#endif
