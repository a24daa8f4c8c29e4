/* A training step as docs/reference/training.md defines it, in double precision on the layers'
 * references: no fusion, no shared memory, one process. The engine is tested against it. */
#ifndef TESTS_ENGINE_ORACLE_H
#define TESTS_ENGINE_ORACLE_H

#include "engine/model/model.h"
#include "tests/data/shard_writer.h"

#include <rondo/train.h>

struct oracle {
    const rondo_model *model;
    const struct test_shard *data;    /* uint8 */
    double *values, *sums, *velocity; /* laid out like the model's flat arrays */
};

/* Starts from the model's present values. */
struct oracle oracle_open(const rondo_model *model, const struct test_shard *data);

/* One step of SGD on `count` samples from `first`. Returns the loss. */
double oracle_step(struct oracle *oracle, const rondo_train_options *options, int64_t first,
                   int64_t count);

rondo_scores oracle_score(struct oracle *oracle);

/* Fails the test unless each of the model's tensors is within `bound` of the oracle's. */
void oracle_check_values(const struct oracle *oracle, double bound);

void oracle_close(struct oracle *oracle);

#endif
