/* Frozen tensors. Programs and updaters take note of them as they are made. */
#ifndef ENGINE_PROGRAM_FREEZE_H
#define ENGINE_PROGRAM_FREEZE_H

#include "engine/program/parameters.h"

/* Freezes the tensors whose names begin with one of the comma-separated `prefixes`, and thaws the
 * rest. NULL thaws all, and cannot fail. */
rondo_status parameters_freeze(struct parameters *parameters, const char *prefixes);

/* Runs a pass of a batch norm in training that normalises by its running statistics. `table` is
 * device memory for [2][channels]. */
rondo_status frozen_norm_run(const struct layer *layer, struct layer_call call, float *table,
                             bool backward);

#endif
