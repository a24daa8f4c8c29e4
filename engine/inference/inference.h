/* A model's forward pass, from images on the device to logits on the host. Evaluation, prediction
 * and rondo_predictor all run this. */
#ifndef ENGINE_INFERENCE_INFERENCE_H
#define ENGINE_INFERENCE_INFERENCE_H

#include "engine/model/model.h"
#include "engine/program/program.h"

/* Batches that may be under way, so that a GPU computes one while the host reads the other. */
enum { INFERENCE_DEPTH = 2 };

struct inference {
    rondo_model *model;
    struct program program;
    struct {
        void *logits; /* in staging memory, in the activations' type */
        int64_t count;
        struct event *arrived;
    } slots[INFERENCE_DEPTH];
    int64_t started, finished; /* batches */
};

/* Compiles for `batch` images, or with 0 for a number that fits, but for no more than `most`.
 * Leaves room for a prefetcher of `data`, which may be NULL. Close it also after a failure. */
rondo_status inference_open(rondo_model *model, const rondo_dataset *data, int64_t batch,
                            int64_t most, struct inference *inference);

/* Queues a batch, and never waits. */
rondo_status inference_start(struct inference *inference, const struct batch *batch);

/* Waits for the oldest batch, and stores its logits, [count][outputs]. */
rondo_status inference_finish(struct inference *inference, float *logits);

/* Waits for the device first. */
void inference_close(struct inference *inference);

#endif
