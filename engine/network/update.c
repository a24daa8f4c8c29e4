/* Ending a network's step, with the trainer's own updater. */
#include "engine/context/stream_interop.h"
#include "engine/network/network.h"
#include "engine/trainer/options.h"

#include <inttypes.h>
#include <stdio.h>

static rondo_status zero_gradients(const struct parameters *parameters, enum parameter_role first)
{
    struct device *device = parameters->device;
    const int64_t begin = parameters->region[first], end = parameters->region[PARAMETER_CONSTANT];
    return device->ops->zero(device, STREAM_COMPUTE, parameters->gradients + begin,
                             (end - begin) * (int64_t)sizeof(float));
}

static void start_step(rondo_network *network)
{
    network->forward_samples = network->backward_samples = network->forwarded.count = 0;
    network->reduced = false;
}

rondo_status rondo_network_clear(rondo_network *network)
{
    REQUIRE(network);
    start_step(network);
    return zero_gradients(&network->parameters, PARAMETER_TRAINED);
}

rondo_status network_abandon_step(rondo_network *network, rondo_status status)
{
    struct kept_error error;
    error_keep(&error, status);
    rondo_network_clear(network);
    return error_restore(&error);
}

static rondo_status reduce(rondo_network *network)
{
    rondo_context *context = network->context;
    struct parameters *parameters = &network->parameters;
    double totals[] = {(double)network->forward_samples, (double)network->backward_samples,
                       network->reduced};
    TRY(group_all_reduce(context->group, totals, 3));
    if (totals[2] == rondo_group_size(context->group))
        return RONDO_OK;
    if (totals[2] > 0)
        return FAIL(RONDO_ERROR_INPUT, "only some ranks have cleared their gradients since the "
                                       "last all-reduce; call rondo_network_clear on all");
    const rondo_status summed = caller_all_reduce(context, parameters->gradients,
                                                  parameters->region[PARAMETER_ACCUMULATOR]);
    parameters->gradients_leaked |= caller_all_reduce_is_leaked(context);
    TRY(summed);
    network->forward_samples = (int64_t)totals[0];
    network->backward_samples = (int64_t)totals[1];
    network->forwarded.count = 0;
    network->reduced = true;
    return RONDO_OK;
}

rondo_status rondo_network_all_reduce(rondo_network *network, int64_t *samples)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    TRY(reduce(network));
    if (samples)
        *samples = network->backward_samples;
    return RONDO_OK;
}

static rondo_status open_updater(rondo_network *network)
{
    const rondo_status status =
        updater_open(&network->parameters, &network->recipe, &network->updater);
    if (status != RONDO_OK)
        updater_close(&network->updater);
    return status;
}

static rondo_status adopt_options(rondo_network *network, const rondo_update_options *given)
{
    rondo_update_options options = RONDO_UPDATE_OPTIONS_INIT(0);
    TRY(options_adopt(&options, given, "rondo_update_options"));
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.optimizer = options.optimizer;
    recipe.lr = options.lr;
    recipe.momentum = options.momentum;
    recipe.weight_decay = options.weight_decay;
    recipe.clip_norm = options.clip_norm;
    recipe.trust_coefficient = options.trust_coefficient;
    recipe.nesterov = options.nesterov;
    recipe.decay_norm_bias = options.decay_norm_bias;
    TRY(train_options_check(&recipe));
    if (network->parameters.region[PARAMETER_TRAINED + 1] == 0)
        return FAIL(RONDO_ERROR_INPUT, "the network has no parameter to train");

    const rondo_train_options *earlier = &network->recipe;
    if (network->updates > 0 &&
        (recipe.optimizer != earlier->optimizer || recipe.weight_decay != earlier->weight_decay ||
         recipe.decay_norm_bias != earlier->decay_norm_bias))
        return FAIL(
            RONDO_ERROR_INPUT,
            "a network keeps the optimizer, weight_decay and decay_norm_bias of its first update");
    network->recipe = recipe;
    if (network->updates > 0)
        return RONDO_OK;
    updater_close(&network->updater); /* of a first update that failed */
    return open_updater(network);
}

static rondo_status check_ranks_agree(const rondo_network *network)
{
    const rondo_train_options *o = &network->recipe;
    char text[512];
    snprintf(text, sizeof text,
             "optimizer %d\nlr %.9g\nmomentum %.9g\nweight_decay %.9g\nclip_norm "
             "%.9g\ntrust_coefficient %.9g\nnesterov %d\ndecay_norm_bias %d",
             o->optimizer, o->lr, o->momentum, o->weight_decay, o->clip_norm, o->trust_coefficient,
             o->nesterov, o->decay_norm_bias);
    return rondo_group_check_same(network->context->group, text);
}

static rondo_status check_samples(const rondo_network *network)
{
    const int64_t *region = network->parameters.region;
    if (network->backward_samples == 0)
        return FAIL(RONDO_ERROR_INPUT, "there is nothing to update from: no rank has called "
                                       "rondo_network_backward in this step");
    if (network->forward_samples != network->backward_samples &&
        region[PARAMETER_STATISTIC + 1] > region[PARAMETER_STATISTIC])
        return FAIL(RONDO_ERROR_INPUT,
                    "batch norm has statistics of %" PRId64 " samples, but %" PRId64
                    " went through backward, so this step was dropped; use rondo_network_infer for "
                    "a forward alone",
                    network->forward_samples, network->backward_samples);
    return RONDO_OK;
}

static rondo_status apply(rondo_network *network)
{
    struct parameters *parameters = &network->parameters;
    struct device *device = parameters->device;
    const struct updater *updater = &network->updater;
    int32_t blocked = 0;
    TRY(check_samples(network));
    TRY(zero_gradients(parameters, PARAMETER_ACCUMULATOR)); /* which inference adds to as well */
    TRY(device->ops->zero(device, STREAM_COMPUTE, updater->blocked, sizeof blocked));
    TRY(updater_step(updater, network->updates + 1, network->recipe.lr, network->backward_samples));
    TRY(device_copy_now(device, &blocked, updater->blocked, sizeof blocked));
    if (blocked)
        return FAIL(RONDO_ERROR_DIVERGED,
                    "a gradient is not finite, so update %" PRId64
                    " was not applied; try a smaller lr, and check the batch for NaN, huge values "
                    "and labels out of range",
                    network->updates + 1);
    network->updates++;
    parameters->steps++;
    start_step(network);
    return RONDO_OK;
}

rondo_status rondo_network_update(rondo_network *network, const rondo_update_options *options)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    TRY(context_agree(network->context, adopt_options(network, options)));
    TRY(check_ranks_agree(network));
    TRY(reduce(network));
    const rondo_status status = apply(network);
    return status == RONDO_OK ? status : network_abandon_step(network, status);
}
