/* A network's checkpoints, which have the format of a run's. */
#include "engine/checkpoint/checkpoint.h"
#include "core/scoped.h"
#include "data/preprocessing.h"
#include "engine/checkpoint/checksum.h"
#include "engine/network/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What a network keeps from its first update, in the words of a run's options. */
static const char no_decay[] = "--no-decay-norm-bias\n";

static struct run_record describe(const rondo_network *network)
{
    const rondo_update_options *options = &network->optimizer;
    struct run_record record = {.step = network->updates,
                                .format = PREPROCESSING_FORMAT,
                                .micro_batch = network->options.micro_batch,
                                .forwards = network->has_dropout ? network->rng_key.step - 1 : 0};
    snprintf(record.model, sizeof record.model, "network %016" PRIx64, network_digest(network));
    if (network->step.updater.optimizer.device)
        snprintf(record.options, sizeof record.options, "--optimizer %s\n--weight-decay %a\n%s",
                 optimizer_choices[options->optimizer].name, options->weight_decay,
                 options->decay_norm_bias ? "" : no_decay);
    return record;
}

static rondo_update_options optimizer_of(const struct run_record *record)
{
    rondo_update_options options = RONDO_UPDATE_OPTIONS_INIT(0);
    for (const rondo_choice *choice = optimizer_choices; choice->name; choice++) {
        if (strstr(record->options, choice->name))
            options.optimizer = (rondo_optimizer)choice->value;
    }
    const char *decay = strstr(record->options, "0x");
    options.weight_decay = decay ? strtod(decay, NULL) : 0;
    options.decay_norm_bias = !strstr(record->options, no_decay);
    return options;
}

static rondo_status check_call(const rondo_network *network, const char *path, const char *call)
{
    if (!path)
        return REFUSE("%s: path is NULL", call);
    if (network->step.updater.swapped)
        return REFUSE(
            "%s: the network holds its moving average; call rondo_network_swap_average again first",
            call);
    return network_require_between_steps(network, call);
}

static rondo_status save(const rondo_network *network, const char *path)
{
    SCOPED_BY(snapshot_free) struct snapshot snapshot = {.record = describe(network)};
    TRY(snapshot_take(&snapshot, &network->step.updater));
    return checkpoint_write(path, &network->parameters, NULL, &snapshot);
}

rondo_status rondo_network_save_checkpoint(rondo_network *network, const char *path)
{
    REQUIRE(network);
    const rondo_context *context = network->context;
    TRY(context_agree(context, check_call(network, path, __func__)));
    return context_agree(context, context_is_root(context) ? save(network, path) : RONDO_OK);
}

static rondo_status read_record(const rondo_network *network, const char *path,
                                struct run_record *record)
{
    const char *damage = NULL;
    TRY(checksum_verify(path, &damage));
    if (damage)
        return REFUSE("%s %s", path, damage);
    TRY(checkpoint_read_record(path, record));
    if (strcmp(record->model, describe(network).model) != 0)
        return REFUSE(
            "%s is a checkpoint of another network (%s); build the graph that it was saved from",
            path, record->model);
    return RONDO_OK;
}

/* Rank 0 fills the snapshot. */
static rondo_status read_state(rondo_network *network, const char *path, struct updater *updater,
                               struct snapshot *snapshot)
{
    const rondo_update_options options = optimizer_of(&snapshot->record);
    TRY(updater_open(&network->parameters, network->options.ema, updater));
    if (snapshot->record.options[0])
        TRY(updater_set_optimizer(updater, &options));
    if (!context_is_root(network->context))
        return RONDO_OK;
    TRY(snapshot_take(snapshot, updater));
    return checkpoint_read_tensors(path, &network->parameters, snapshot);
}

/* The state goes into a second updater, which replaces the network's only once it is whole. */
rondo_status rondo_network_load_checkpoint(rondo_network *network, const char *path)
{
    REQUIRE(network);
    const rondo_context *context = network->context;
    TRY(context_agree(context, check_call(network, path, __func__)));
    SCOPED_BY(updater_close) struct updater spare = {0};
    SCOPED_BY(snapshot_free) struct snapshot snapshot = {0};
    struct run_record *record = &snapshot.record;
    TRY(context_agree(context,
                      context_is_root(context) ? read_record(network, path, record) : RONDO_OK));
    TRY(group_broadcast(context->group, record, sizeof *record, 0));
    TRY(context_agree(context, read_state(network, path, &spare, &snapshot)));
    TRY(snapshot_restore(&snapshot, context, &spare));
    const struct updater before = network->step.updater;
    network->step.updater = spare;
    spare = before;
    network->optimizer = optimizer_of(record);
    network->updates = record->step;
    network->rng_key.step = record->forwards + 1;
    return RONDO_OK;
}
