/* All that follows a step's gradients: the check that they are finite, the optimiser, the running
 * statistics, and the moving average of the weights. */
#ifndef ENGINE_STEP_UPDATER_H
#define ENGINE_STEP_UPDATER_H

#include "engine/program/parameters.h"
#include "optim/optimizer.h"

struct updater {
    struct parameters *parameters;
    struct optimizer optimizer;
    int32_t *blocked; /* on the device: set from the first step that is not finite */
    float *average;   /* on the device: of the trained values and the statistics; NULL if off */
};

static inline int64_t updater_averaged_floats(const struct parameters *parameters)
{
    return parameters->region[PARAMETER_STATISTIC + 1];
}

/* What an updater takes of the device's memory. */
int64_t updater_device_bytes(const struct parameters *parameters,
                             const rondo_train_options *options);

/* Reads the optimiser's options and `ema`. Both arguments must outlive the updater. Close it also
 * after a failure. */
rondo_status updater_open(struct parameters *parameters, const rondo_train_options *options,
                          struct updater *updater);

/* Queues update number `step`, counted from 1, from gradients over `samples` samples, and leaves
 * all gradients but the accumulators zero. The caller counts parameters->steps, once it has read
 * `blocked`. */
rondo_status updater_step(const struct updater *updater, int64_t step, double lr, int64_t samples);

/* Exchanges the values with their moving average, between steps. */
rondo_status updater_swap_average(const struct updater *updater);

void updater_close(struct updater *updater);

#endif
