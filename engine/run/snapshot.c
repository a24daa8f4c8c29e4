#include "engine/run/snapshot.h"

#include "util/memory.h"

#include <stdlib.h>

/* The device's side of a snapshot's array. */
static struct trainer_state live_array(const rondo_trainer *trainer, int index)
{
    const struct parameters *parameters = &trainer->model->parameters;
    return index > 0
               ? trainer->states[index - 1]
               : (struct trainer_state){"model", parameters->values, parameters_floats(parameters)};
}

static int64_t array_bytes(const struct trainer_state *array)
{
    return array->floats * (int64_t)sizeof(float);
}

static rondo_status reserve(struct snapshot *snapshot, const rondo_trainer *trainer)
{
    if (!snapshot->counters)
        TRY(ALLOCATE(&snapshot->counters, trainer->model->parameters.item_count));
    while (snapshot->array_count <= trainer->state_count) {
        struct trainer_state array = live_array(trainer, snapshot->array_count);
        TRY(ALLOCATE(&array.values, array.floats));
        snapshot->arrays[snapshot->array_count++] = array;
    }
    return RONDO_OK;
}

rondo_status snapshot_take(struct snapshot *snapshot, const rondo_trainer *trainer)
{
    const struct parameters *parameters = &trainer->model->parameters;
    TRY(reserve(snapshot, trainer));
    snapshot->updates = parameters->steps;
    for (int i = 0; i < parameters->item_count; i++)
        snapshot->counters[i] = parameters->items[i].count + parameters->steps;
    for (int i = 0; i < snapshot->array_count; i++)
        TRY(device_copy_now(trainer->device, snapshot->arrays[i].values,
                            live_array(trainer, i).values, array_bytes(&snapshot->arrays[i])));
    return RONDO_OK;
}

static rondo_status upload(const struct snapshot *snapshot, rondo_trainer *trainer)
{
    struct parameters *parameters = &trainer->model->parameters;
    TRY(trainer_seek(trainer, snapshot->record.step));
    trainer->progress.loss = snapshot->record.loss;
    parameters->steps = snapshot->record.step;
    for (int i = 0; i < parameters->item_count; i++)
        parameters->items[i].count = snapshot->counters[i] - parameters->steps;
    TRY(parameters_upload(parameters, snapshot->arrays[0].values));
    for (int i = 1; i < snapshot->array_count; i++)
        TRY(device_copy_now(trainer->device, live_array(trainer, i).values,
                            snapshot->arrays[i].values, array_bytes(&snapshot->arrays[i])));
    return RONDO_OK;
}

rondo_status snapshot_restore(struct snapshot *snapshot, rondo_trainer *trainer)
{
    const rondo_context *context = trainer->model->context;
    TRY(context_agree(context, reserve(snapshot, trainer)));
    TRY(group_broadcast(context->group, &snapshot->record, sizeof snapshot->record, 0));
    TRY(group_broadcast(context->group, snapshot->counters,
                        trainer->model->parameters.item_count * (int64_t)sizeof(int64_t), 0));
    for (int i = 0; i < snapshot->array_count; i++)
        TRY(group_broadcast(context->group, snapshot->arrays[i].values,
                            array_bytes(&snapshot->arrays[i]), 0));
    return context_agree(context, upload(snapshot, trainer));
}

void snapshot_free(struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->array_count; i++)
        free(snapshot->arrays[i].values);
    free(snapshot->counters);
    *snapshot = (struct snapshot){0};
}
