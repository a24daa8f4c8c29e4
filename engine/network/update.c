/* Ending a network's step: the all-reduce and the update. */
#include "core/random.h"
#include "core/scoped.h"
#include "engine/network/network.h"

#include <inttypes.h>
#include <stdio.h>

struct options_text {
    char text[512];
};

static void start_step(rondo_network *network)
{
    network->forward_samples = network->backward_samples = 0;
    network->reduced = network->awaits_backward = false;
}

rondo_status rondo_network_clear(rondo_network *network)
{
    REQUIRE(network);
    start_step(network);
    return network->options.training ? step_zero_gradients(&network->step) : RONDO_OK;
}

rondo_status network_abandon_step(rondo_network *network, rondo_status status)
{
    struct kept_error error;
    error_keep(&error, status);
    step_abandon(&network->step);
    if (!network->step.buckets.broken)
        rondo_network_clear(network);
    return error_restore(&error);
}

static struct options_text describe_options(const rondo_update_options *o)
{
    struct options_text result;
    snprintf(result.text, sizeof result.text,
             "optimizer %d\nlr %.9g\nmomentum %.9g\nweight_decay %.9g\nclip_norm %.9g\n"
             "trust_coefficient %.9g\nnesterov %d\ndecay_norm_bias %d",
             o->optimizer, o->lr, o->momentum, o->weight_decay, o->clip_norm, o->trust_coefficient,
             o->nesterov, o->decay_norm_bias);
    return result;
}

/* In `total`, options is not 0 if some rank's differ from this one's. */
static rondo_status add_up_ranks(rondo_group *group, const struct rank_state *own,
                                 struct rank_state *total)
{
    SCOPED struct rank_state *all = NULL;
    *total = (struct rank_state){0};
    TRY(group_all_gather(group, own, sizeof *own, (void **)&all));
    for (const struct rank_state *rank = all; rank < all + rondo_group_size(group); rank++) {
        total->forward_samples += rank->forward_samples;
        total->backward_samples += rank->backward_samples;
        total->failed += rank->failed;
        total->reduced += rank->reduced;
        total->overlapping += rank->overlapping;
        total->updating += rank->updating;
        total->options |= rank->options ^ own->options;
    }
    return RONDO_OK;
}

/* Messages are exchanged only if something is wrong. */
static rondo_status exchange(rondo_network *network, rondo_status status, struct rank_state own,
                             struct rank_state *total)
{
    rondo_group *group = network->context->group;
    const int ranks = rondo_group_size(group);
    if (status == RONDO_ERROR_DEVICE)
        return status;
    own.forward_samples = network->forward_samples;
    own.backward_samples += network->backward_samples;
    own.failed = status != RONDO_OK;
    own.reduced = network->reduced;
    TRY(add_up_ranks(group, &own, total));
    if (total->failed)
        return rondo_group_agree(group, status);
    if (total->updating == ranks && total->options)
        return rondo_group_check_same(group, describe_options(&network->optimizer).text);
    if (total->reduced > 0 && total->reduced < ranks)
        return REFUSE("only some ranks have cleared their gradients since the last all-reduce; "
                      "call rondo_network_clear on all");
    return RONDO_OK;
}

rondo_status network_begin_overlap(rondo_network *network, rondo_status status, int64_t samples,
                                   struct rank_state *total)
{
    return exchange(network, status,
                    (struct rank_state){.backward_samples = samples, .overlapping = 1}, total);
}

/* A rank whose backward failed still joins the all-reduce, which the others have begun. */
static rondo_status all_reduce(rondo_network *network, bool overlapped, rondo_status backward)
{
    struct kept_error error;
    error_keep(&error, backward);
    if (backward == RONDO_ERROR_DEVICE || backward == RONDO_ERROR_COMM)
        return backward;
    TRY(step_all_reduce(&network->step));
    TRY(buckets_wait(&network->step.buckets));
    return overlapped ? context_agree(network->context, error_restore(&error)) : RONDO_OK;
}

rondo_status network_finish_all_reduce(rondo_network *network, const struct rank_state *total,
                                       rondo_status backward)
{
    if (network->reduced)
        return RONDO_OK;
    const rondo_status status = all_reduce(network, total->overlapping > 0, backward);
    if (status != RONDO_OK)
        return network_abandon_step(network, status);
    network->forward_samples = total->forward_samples;
    network->backward_samples = total->backward_samples;
    network->awaits_backward = false;
    network->reduced = true;
    return RONDO_OK;
}

rondo_status rondo_network_all_reduce(rondo_network *network, int64_t *samples)
{
    REQUIRE(network);
    TRY(network_require_training(network, __func__));
    struct rank_state total;
    TRY(exchange(network, RONDO_OK, (struct rank_state){0}, &total));
    TRY(network_finish_all_reduce(network, &total, RONDO_OK));
    if (samples)
        *samples = network->backward_samples;
    return RONDO_OK;
}

static rondo_status adopt_options(rondo_network *network, const rondo_update_options *given)
{
    rondo_update_options options = RONDO_UPDATE_OPTIONS_INIT(0);
    TRY(options_adopt(&options, given, "rondo_update_options"));
    TRY(optimizer_check_options(&options));
    if (network->step.updater.swapped) /* a rank with no batch has met no forward to refuse it */
        return REFUSE("the network holds its moving average; call rondo_network_swap_average again "
                      "before the update");
    if (parameters_trained_floats(&network->parameters) == 0)
        return REFUSE("the network has no parameter to train");
    const rondo_update_options *earlier = &network->optimizer;
    if (network->updates > 0 &&
        (options.optimizer != earlier->optimizer || options.weight_decay != earlier->weight_decay ||
         options.decay_norm_bias != earlier->decay_norm_bias))
        return REFUSE(
            "a network keeps the optimizer, weight_decay and decay_norm_bias of its first update");
    network->optimizer = options;
    return network->updates > 0 ? RONDO_OK
                                : updater_set_optimizer(&network->step.updater, &options);
}

static rondo_status check_samples(const rondo_network *network)
{
    const int64_t *region = network->parameters.region, samples = network->backward_samples;
    if (samples == 0)
        return REFUSE("there is nothing to update from: no rank has called "
                      "rondo_network_backward in this step");
    if (network->options.batch_size > 0 && samples > network->options.batch_size)
        return REFUSE("%" PRId64
                      " samples went through backward, but the network's batch_size is %" PRId64
                      ", so this step was dropped",
                      samples, network->options.batch_size);
    if (network->forward_samples != samples &&
        region[PARAMETER_STATISTIC + 1] > region[PARAMETER_STATISTIC])
        return REFUSE(
            "batch norm has statistics of %" PRId64 " samples, but %" PRId64
            " went through backward, so this step was dropped; use rondo_network_infer for "
            "a forward alone",
            network->forward_samples, samples);
    return RONDO_OK;
}

static rondo_status apply(rondo_network *network)
{
    struct parameters *parameters = &network->parameters;
    struct device *device = parameters->device;
    const struct updater *updater = &network->step.updater;
    int32_t found_inf = 0;
    TRY(check_samples(network));
    TRY(parameters_zero_gradients(parameters,
                                  PARAMETER_ACCUMULATOR)); /* inference adds to it too */
    TRY(device->ops->zero(device, STREAM_COMPUTE, updater->found_inf, sizeof found_inf));
    TRY(updater_step(updater, &network->optimizer, network->updates + 1,
                     network->backward_samples));
    TRY(device_copy_now(device, &found_inf, updater->found_inf, sizeof found_inf));
    if (found_inf)
        return FAIL(RONDO_ERROR_DIVERGED,
                    "a gradient is not finite%s, so update %" PRId64
                    " was not applied; try a smaller lr, and check the batch for NaN, huge values "
                    "and labels out of range",
                    network->options.reproducible ? ", or is too large for `reproducible`" : "",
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
    const rondo_status adopted = adopt_options(network, options);
    const struct rank_state own = {
        .updating = 1, .options = random_key(describe_options(&network->optimizer).text)};
    /* Other ranks may still be in their last backward, and bring their options only after it. */
    struct rank_state total;
    do {
        TRY(exchange(network, adopted, own, &total));
        TRY(network_finish_all_reduce(network, &total, RONDO_OK));
    } while (total.updating < rondo_group_size(network->context->group));
    const rondo_status status = apply(network);
    return status == RONDO_OK ? status : network_abandon_step(network, status);
}

rondo_status network_require_between_steps(const rondo_network *network, const char *call)
{
    TRY(network_require_training(network, call));
    if (network->forward_samples > 0 || network->reduced)
        return REFUSE(
            "%s: a step is under way; end it with rondo_network_update or rondo_network_clear",
            call);
    return RONDO_OK;
}

rondo_status rondo_network_swap_average(rondo_network *network)
{
    REQUIRE(network);
    TRY(network_require_between_steps(network, __func__));
    if (!network->step.updater.average || network->updates == 0)
        return REFUSE(
            "the network has no moving average; that takes the option `ema`, and an update");
    return updater_swap_average(&network->step.updater);
}

int64_t rondo_network_updates(const rondo_network *network)
{
    return network ? network->updates : 0;
}
