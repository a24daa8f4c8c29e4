#include "engine/checkpoint/snapshot.h"

#include "util/memory.h"

#include <stdlib.h>

static int64_t array_bytes(const struct state_array *array)
{
    return array->floats * (int64_t)sizeof(float);
}

/* For at most so many arrays. */
static rondo_status reserve(struct snapshot *snapshot, const struct updater *updater, int most)
{
    struct state_array live[MAX_STATE_ARRAYS];
    if (!snapshot->counters)
        TRY(ALLOCATE(&snapshot->counters, updater->parameters->item_count));
    for (const int count = updater_state(updater, live);
         snapshot->array_count < count && snapshot->array_count < most;) {
        struct state_array array = live[snapshot->array_count];
        TRY(ALLOCATE(&array.values, array.floats));
        snapshot->arrays[snapshot->array_count++] = array;
    }
    return RONDO_OK;
}

static rondo_status copy_arrays(const struct snapshot *snapshot, const struct updater *updater,
                                bool to_device)
{
    struct state_array live[MAX_STATE_ARRAYS];
    for (int i = 0, count = updater_state(updater, live); i < count && i < snapshot->array_count;
         i++) {
        float *host = snapshot->arrays[i].values, *device = live[i].values;
        TRY(device_copy_now(updater->parameters->device, to_device ? device : host,
                            to_device ? host : device, array_bytes(&live[i])));
    }
    return RONDO_OK;
}

static rondo_status take(struct snapshot *snapshot, const struct updater *updater, int arrays)
{
    const struct parameters *parameters = updater->parameters;
    TRY(reserve(snapshot, updater, arrays));
    snapshot->updates = parameters->steps;
    for (int i = 0; i < parameters->item_count; i++)
        snapshot->counters[i] = parameter_counter(&parameters->items[i], parameters->steps);
    return copy_arrays(snapshot, updater, false);
}

rondo_status snapshot_take(struct snapshot *snapshot, const struct updater *updater)
{
    return take(snapshot, updater, MAX_STATE_ARRAYS);
}

rondo_status snapshot_take_weights(struct snapshot *snapshot, const struct updater *updater)
{
    return take(snapshot, updater, 1);
}

rondo_status snapshot_broadcast(struct snapshot *snapshot, const rondo_context *context,
                                const struct updater *updater, int root)
{
    TRY(context_agree(context, reserve(snapshot, updater, MAX_STATE_ARRAYS)));
    TRY(group_broadcast(context->group, &snapshot->record, sizeof snapshot->record, root));
    TRY(group_broadcast(context->group, snapshot->counters,
                        updater->parameters->item_count * (int64_t)sizeof(int64_t), root));
    for (int i = 0; i < snapshot->array_count; i++)
        TRY(group_broadcast(context->group, snapshot->arrays[i].values,
                            array_bytes(&snapshot->arrays[i]), root));
    return RONDO_OK;
}

rondo_status snapshot_apply(const struct snapshot *snapshot, const struct updater *updater)
{
    struct parameters *parameters = updater->parameters;
    parameters->version++;
    parameters->steps = snapshot->record.step;
    for (int i = 0; i < parameters->item_count; i++)
        parameters->items[i].count =
            snapshot->counters[i] - (parameters->items[i].frozen ? 0 : parameters->steps);
    return copy_arrays(snapshot, updater, true);
}

rondo_status snapshot_restore(struct snapshot *snapshot, const rondo_context *context,
                              const struct updater *updater)
{
    TRY(snapshot_broadcast(snapshot, context, updater, 0));
    return context_agree(context, snapshot_apply(snapshot, updater));
}

void snapshot_free(struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->array_count; i++)
        free(snapshot->arrays[i].values);
    free(snapshot->counters);
    *snapshot = (struct snapshot){0};
}
