/* What passes between rank 0 and one worker. A worker never touches a request's own memory, so one
 * that stalls can be given up on. */
#ifndef SERVE_WORKERS_BATCH_H
#define SERVE_WORKERS_BATCH_H

#include "serve/base.h"

#include <stdlib.h>

#include <rondo/predict.h>

struct batch {
    int64_t capacity, image_bytes, logit_bytes; /* the bytes are of one image */
    char *images;
    int64_t count; /* 0 tells the worker to end */
    bool failed;
    void *answer; /* the logits, or if it failed the message */
};

int64_t model_image_bytes(const rondo_model_info *model);

/* Close it also after a failure. */
rondo_status batch_open(struct batch *batch, const rondo_model_info *model, int64_t capacity);
void batch_close(struct batch *batch);

/* The room in `answer` for a batch of this size. */
int64_t batch_answer_limit(const struct batch *batch, int64_t count);

/* Sets `answer` and `failed`. */
rondo_status batch_compute(struct batch *batch, rondo_predictor *predictor);

#endif
