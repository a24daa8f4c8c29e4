#include "engine/step/updater.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>

enum { CANCEL_FLOATS = TENSOR_ALIGNMENT / sizeof(float) }; /* the least that kernels take */

int64_t updater_device_bytes(const struct parameters *parameters, rondo_optimizer rule, double ema)
{
    return (int64_t)sizeof(float) *
           (optimizer_state_arrays(rule) * parameters_trained_floats(parameters) +
            (ema > 0 ? updater_averaged_floats(parameters) : 0));
}

rondo_status updater_set_optimizer(struct updater *updater, const rondo_update_options *options)
{
    optimizer_close(&updater->optimizer);
    const struct parameters *parameters = updater->parameters;
    SCOPED struct trained_tensor *tensors = NULL;
    TRY(ALLOCATE(&tensors, parameters->item_count));
    struct optimizer_subject subject = {.values = parameters->values,
                                        .gradients = parameters->gradients,
                                        .floats = parameters_trained_floats(parameters),
                                        .found_inf = updater->found_inf,
                                        .tensors = tensors,
                                        .bf16_copy = parameters->bf16_copy};
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        if (item->spec.role == PARAMETER_TRAINED && !item->frozen)
            tensors[subject.tensor_count++] = (struct trained_tensor){
                item->offset, parameter_elements(&item->spec), item->spec.rank <= 1};
    }
    const rondo_status status =
        optimizer_open(parameters->device, options, &subject, &updater->optimizer);
    if (status != RONDO_OK)
        optimizer_close(&updater->optimizer);
    return status;
}

/* Within a role, the last parameter lies first. */
static rondo_status find_ranges(struct updater *updater)
{
    const struct parameters *parameters = updater->parameters;
    TRY(ALLOCATE(&updater->ranges, parameters->item_count));
    struct tensor_range *range = NULL;
    for (enum parameter_role role = PARAMETER_TRAINED; role <= PARAMETER_STATISTIC; role++) {
        for (int i = parameters->item_count - 1; i >= 0; i--) {
            const struct parameter *item = &parameters->items[i];
            if (item->spec.role != role ||
                (range && range->frozen == item->frozen && range->momentum == item->spec.momentum))
                continue;
            if (range)
                range->end = item->offset;
            range = &updater->ranges[updater->range_count++];
            *range = (struct tensor_range){item->offset, updater_averaged_floats(parameters),
                                           item->frozen, item->spec.momentum};
        }
    }
    return RONDO_OK;
}

rondo_status updater_open(struct parameters *parameters, double ema, struct updater *updater)
{
    struct device *device = parameters->device;
    *updater = (struct updater){.parameters = parameters, .ema = ema};
    TRY(find_ranges(updater));
    TRY(DEVICE_ALLOCATE(device, &updater->found_inf, 1));
    if (ema == 0)
        return RONDO_OK;
    const int64_t floats = updater_averaged_floats(parameters);
    TRY(DEVICE_ALLOCATE(device, &updater->average, floats));
    return device_copy_now(device, updater->average, parameters->values,
                           floats * (int64_t)sizeof(float));
}

int updater_state(const struct updater *updater, struct state_array arrays[MAX_STATE_ARRAYS])
{
    const struct parameters *parameters = updater->parameters;
    const struct optimizer_arrays *own = &updater->optimizer.arrays;
    const struct state_array all[MAX_STATE_ARRAYS] = {
        {"model", parameters->values, parameters_floats(parameters)},
        {own->second ? "first_moment" : "velocity", own->first, own->floats},
        {"second_moment", own->second, own->floats},
        {"ema", updater->average, updater_averaged_floats(parameters)},
    };
    int count = 0;
    for (int i = 0; i < MAX_STATE_ARRAYS; i++) {
        if (all[i].values)
            arrays[count++] = all[i];
    }
    return count;
}

/* Does `job`, whose arrays begin where the flat ones do, for all that is not frozen; or only
 * for such `statistics`, each with its momentum as the weight. */
static rondo_status average_unfrozen(const struct updater *updater, bool statistics,
                                     struct average job)
{
    const int64_t first = statistics ? updater->parameters->region[PARAMETER_STATISTIC] : 0;
    for (int i = 0; i < updater->range_count; i++) {
        const struct tensor_range *range = &updater->ranges[i];
        const int64_t begin = max64(first, range->begin);
        job.weight = statistics ? (float)range->momentum : job.weight;
        if (!range->frozen && begin < range->end)
            TRY(updater->optimizer.kernels->average(
                updater->parameters->device,
                (struct average){job.values + begin, job.sources + begin, range->end - begin,
                                 job.scale, job.weight, updater->found_inf}));
    }
    return RONDO_OK;
}

/* A frozen layer that passes a gradient back adds to its own too, and nothing else clears those. */
static rondo_status drop_frozen_gradients(const struct updater *updater)
{
    struct device *device = updater->parameters->device;
    for (int i = 0; i < updater->range_count; i++) {
        const struct tensor_range *range = &updater->ranges[i];
        if (range->frozen)
            TRY(device->ops->zero(device, STREAM_COMPUTE,
                                  updater->parameters->gradients + range->begin,
                                  (range->end - range->begin) * (int64_t)sizeof(float)));
    }
    return RONDO_OK;
}

static rondo_status move_statistics(const struct updater *updater, int64_t samples)
{
    const struct parameters *parameters = updater->parameters;
    struct device *device = parameters->device;
    const int64_t begin = parameters->region[PARAMETER_STATISTIC];
    const int64_t count = parameters->region[PARAMETER_STATISTIC + 1] - begin;
    if (count == 0)
        return RONDO_OK;
    TRY(average_unfrozen(
        updater, true,
        (struct average){parameters->values, parameters->gradients, .scale = 1 / (float)samples}));
    return device->ops->zero(device, STREAM_COMPUTE, parameters->gradients + begin,
                             count * (int64_t)sizeof(float));
}

/* As in PyTorch's AveragedModel, it starts from the values after the first update. */
static rondo_status move_average(const struct updater *updater, int64_t step)
{
    const struct parameters *parameters = updater->parameters;
    const float weight = step == 1 ? 1 : (float)(1 - updater->ema);
    return average_unfrozen(
        updater, false,
        (struct average){updater->average, parameters->values, .scale = 1, .weight = weight});
}

/* No value may change until every gradient is known to be finite, so this cannot be part of the
 * update. It leaves the gradients to the optimiser's pass over their norms, where there is one. */
static rondo_status check_gradients(const struct updater *updater,
                                    const rondo_update_options *options)
{
    const struct parameters *parameters = updater->parameters;
    const int64_t begin =
        optimizer_takes_norms(options) ? parameters_trained_floats(parameters) : 0;
    if (updater->cancelled)
        TRY(updater->optimizer.kernels->check_finite(parameters->device, updater->cancelled,
                                                     CANCEL_FLOATS, updater->found_inf));
    return updater->optimizer.kernels->check_finite(
        parameters->device, parameters->gradients + begin,
        parameters->region[PARAMETER_CONSTANT] - begin, updater->found_inf);
}

rondo_status updater_step(const struct updater *updater, const rondo_update_options *options,
                          int64_t step, int64_t samples)
{
    struct parameters *parameters = updater->parameters;
    /* An update writes the bf16 copy too. A blocked one does not, so a stale copy stays stale. */
    if (parameters->bf16_version == parameters->version)
        parameters->bf16_version++;
    parameters->version++;
    TRY(drop_frozen_gradients(updater));
    TRY(check_gradients(updater, options));
    TRY(optimizer_step(&updater->optimizer, options, step, samples));
    TRY(move_statistics(updater, samples));
    return updater->average ? move_average(updater, step) : RONDO_OK;
}

rondo_status updater_allow_cancel(struct updater *updater)
{
    struct device *device = updater->parameters->device;
    if (updater->cancelled)
        return RONDO_OK;
    TRY(device->ops->allocate(device, MEMORY_STAGING, TENSOR_ALIGNMENT,
                              (void **)&updater->cancelled));
    memset(updater->cancelled, 0, TENSOR_ALIGNMENT);
    return RONDO_OK;
}

void updater_cancel(const struct updater *updater)
{
    if (updater->cancelled)
        __atomic_store(updater->cancelled, &(float){NAN}, __ATOMIC_SEQ_CST);
}

rondo_status updater_unblock(const struct updater *updater)
{
    struct device *device = updater->parameters->device;
    if (updater->cancelled)
        *updater->cancelled = 0;
    return device->ops->zero(device, STREAM_COMPUTE, updater->found_inf,
                             sizeof *updater->found_inf);
}

/* Contents move, since CUDA graphs hold the addresses. The gradients, zero now, are scratch. */
rondo_status updater_swap_average(struct updater *updater)
{
    struct parameters *parameters = updater->parameters;
    struct device *device = parameters->device;
    const int64_t bytes = updater_averaged_floats(parameters) * (int64_t)sizeof(float);
    parameters->version++;
    updater->swapped = !updater->swapped;
    TRY(device->ops->copy(device, STREAM_COMPUTE, parameters->gradients, parameters->values,
                          bytes));
    TRY(device->ops->copy(device, STREAM_COMPUTE, parameters->values, updater->average, bytes));
    TRY(device->ops->copy(device, STREAM_COMPUTE, updater->average, parameters->gradients, bytes));
    return device->ops->zero(device, STREAM_COMPUTE, parameters->gradients, bytes);
}

void updater_close(struct updater *updater)
{
    if (!updater->parameters)
        return;
    struct device *device = updater->parameters->device;
    optimizer_close(&updater->optimizer);
    device->ops->release(device, MEMORY_DEVICE, updater->found_inf);
    device->ops->release(device, MEMORY_STAGING, updater->cancelled);
    device->ops->release(device, MEMORY_DEVICE, updater->average);
    free(updater->ranges);
    *updater = (struct updater){0};
}
