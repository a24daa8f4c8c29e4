#include "engine/program/freeze.h"

#include "layers/batch_norm/batch_norm.h"
#include "util/text.h"

static void set_frozen(const struct parameters *parameters, struct parameter *item, bool frozen)
{
    if (item->spec.role == PARAMETER_COUNTER)
        item->count = parameter_counter(item, parameters->steps) - (frozen ? 0 : parameters->steps);
    item->frozen = frozen || item->fixed;
}

/* The tensors' names up to their first dots. */
static struct short_text list_modules(const struct parameters *parameters)
{
    struct short_text list = {""};
    const char *last = "";
    for (int i = 0; i < parameters->item_count; i++) {
        const char *name = parameters->items[i].name;
        const size_t length = strcspn(name, ".");
        if (!parameter_is_saved(&parameters->items[i]) || strncmp(name, last, length + 1) == 0)
            continue;
        text_append(&list, "%s%.*s", last[0] ? ", " : "", (int)length, name);
        last = name;
    }
    return list;
}

static rondo_status freeze_prefix(struct parameters *parameters, const char *prefix, size_t length)
{
    bool found = false;
    for (int i = 0; length > 0 && i < parameters->item_count; i++) {
        struct parameter *item = &parameters->items[i];
        if (parameter_is_saved(item) && strncmp(item->name, prefix, length) == 0) {
            set_frozen(parameters, item, true);
            found = true;
        }
    }
    return found ? RONDO_OK
                 : REFUSE("--freeze \"%.*s\" matches no tensor; their names begin with %s",
                          (int)length, prefix, list_modules(parameters).text);
}

rondo_status parameters_freeze(struct parameters *parameters, const char *prefixes)
{
    for (int i = 0; i < parameters->item_count; i++)
        set_frozen(parameters, &parameters->items[i], false);
    if (!prefixes)
        return RONDO_OK;
    do {
        const size_t length = strcspn(prefixes, ",");
        TRY(freeze_prefix(parameters, prefixes, length));
        prefixes += length;
    } while (*prefixes++);
    for (int i = 0; i < parameters->item_count; i++) {
        if (parameters->items[i].spec.role == PARAMETER_TRAINED && !parameters->items[i].frozen)
            return RONDO_OK;
    }
    return REFUSE("--freeze leaves no parameter to train; take the last layer out of it");
}

/* The kernels of synchronised batch norm take their statistics from a table, so they serve here
 * too. Forward finds the running statistics in it. Backward finds zeros for the gradient's means,
 * since nothing flows back through constants. */
rondo_status frozen_norm_run(const struct layer *layer, struct layer_call call, float *table,
                             bool backward)
{
    struct device *device = layer->device;
    const int64_t channels = layer->output.c, bytes = channels * (int64_t)sizeof(float);
    struct synced_stats shares = {.measuring = backward,
                                  .table = table,
                                  .count = 1,
                                  .each = call.batch,
                                  .samples = call.batch};
    call.shares = &shares;
    if (!backward) {
        TRY(device->ops->copy(device, STREAM_COMPUTE, table, call.parameters[NORM_MEAN], bytes));
        TRY(device->ops->copy(device, STREAM_COMPUTE, table + channels,
                              call.parameters[NORM_VARIANCE], bytes));
        return layer->kernels->forward(layer, &call);
    }
    TRY(layer->kernels->backward(layer, &call));
    TRY(device->ops->zero(device, STREAM_COMPUTE, table, 2 * bytes));
    shares.measuring = false;
    return layer->kernels->backward(layer, &call);
}
