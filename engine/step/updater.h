/* All that follows a step's gradients: the check that they are finite, the optimiser, the running
 * statistics, and the moving average of the weights. */
#ifndef ENGINE_STEP_UPDATER_H
#define ENGINE_STEP_UPDATER_H

#include "engine/program/parameters.h"
#include "optim/optimizer.h"

/* Neighbouring tensors in the flat arrays that are all frozen, or all not, and have one momentum.
 */
struct tensor_range {
    int64_t begin, end;
    bool frozen;
    double momentum; /* of statistics */
};

struct updater {
    struct parameters *parameters;
    struct optimizer optimizer;
    int32_t *found_inf; /* on the device: set from the first step that is not finite */
    float *cancelled;   /* in staging memory, or NULL: see updater_cancel */
    float *average;     /* on the device: the EMA of the trained values and statistics, or NULL */
    double ema;
    struct tensor_range *ranges; /* of the trained values and the statistics */
    int range_count;
    bool swapped; /* the parameters hold the average */
};

/* An array that training needs in order to go on. It is laid out like the first `floats` of the
 * parameters' values, so it has an entry for each parameter whose offset is less. */
struct state_array {
    const char *name; /* stored in checkpoints, so it never changes */
    float *values;
    int64_t floats;
};

enum { MAX_STATE_ARRAYS = 4 };

static inline int64_t updater_averaged_floats(const struct parameters *parameters)
{
    return parameters->region[PARAMETER_STATISTIC + 1];
}

/* What an updater takes of the device's memory. */
int64_t updater_device_bytes(const struct parameters *parameters, rondo_optimizer rule, double ema);

/* The parameters must outlive the updater. Close it also after a failure. */
rondo_status updater_open(struct parameters *parameters, double ema, struct updater *updater);

/* Starts the optimiser afresh. One is needed before the first update. */
rondo_status updater_set_optimizer(struct updater *updater, const rondo_update_options *options);

/* Lists the parameters' values, as "model", and the updater's own arrays. Returns how many. */
int updater_state(const struct updater *updater, struct state_array arrays[MAX_STATE_ARRAYS]);

/* Queues update number `step`, counted from 1, from gradients that are sums over `samples`, and
 * zeroes all but the accumulators. The caller counts parameters->steps, having read `found_inf`. */
rondo_status updater_step(const struct updater *updater, const rondo_update_options *options,
                          int64_t step, int64_t samples);

/* Makes updater_cancel possible, at the cost of a small kernel in each update. */
rondo_status updater_allow_cancel(struct updater *updater);

/* Blocks, as a gradient that is not finite would, each queued update that has not begun. The device
 * reads the request once for each, so an update happens wholly or not at all. */
void updater_cancel(const struct updater *updater);

/* With nothing queued: lets updates through again, after either cause. */
rondo_status updater_unblock(const struct updater *updater);

/* Exchanges the values with their moving average, between steps. */
rondo_status updater_swap_average(struct updater *updater);

void updater_close(struct updater *updater);

#endif
