/* Compiling a model's program within the device's memory. */
#ifndef ENGINE_MODEL_MEMORY_BUDGET_H
#define ENGINE_MODEL_MEMORY_BUDGET_H

#include "engine/model/model.h"
#include "engine/program/program.h"

struct memory_budget {
    rondo_model *model;
    const rondo_dataset *data;        /* that a prefetcher will bring; may be NULL */
    const struct training_loss *loss; /* NULL: inference, which ends at the logits */
    int64_t batch;
    int64_t other_bytes; /* that the caller will allocate besides the program and a prefetcher */
    const char *flag;    /* that sets the batch, for the refusal; NULL: shrink the batch instead */
    int collective_blocks;
};

/* Collective, and optional before budget_compile: the ranks share the program's autotuning. */
rondo_status budget_autotune(const struct memory_budget *budget);

/* Compiles and allocates the program, or fails with RONDO_ERROR_MEMORY and names a batch that fits.
 * Destroy the program also after a failure. */
rondo_status budget_compile(const struct memory_budget *budget, struct program *program);

#endif
