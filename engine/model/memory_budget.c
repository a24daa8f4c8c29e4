#include "engine/model/memory_budget.h"

#include "engine/program/prefetcher.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>

static struct program_options options_for(const struct memory_budget *budget, int64_t batch)
{
    return (struct program_options){.training = budget->loss,
                                    .parameters = budget->model->parameters.items,
                                    .batch = batch,
                                    .pixels = model_pixel_type(budget->model),
                                    .deterministic = budget->model->deterministic,
                                    .collective_blocks = budget->collective_blocks,
                                    .loss_config = budget->loss ? &budget->loss->config : NULL};
}

static rondo_graph graph_for(const struct memory_budget *budget)
{
    return budget->loss ? *budget->model->graph : model_network(budget->model);
}

/* A floor under the arena, which is known without running a kernel, and all else that is needed. */
static rondo_status least_bytes(const struct memory_budget *budget, int64_t batch, int64_t *arena,
                                int64_t *others)
{
    rondo_model *model = budget->model;
    const rondo_graph graph = graph_for(budget);
    TRY(program_tensor_bytes(model->context, &graph, &model->parameters, options_for(budget, batch),
                             arena));
    const int64_t target = budget->loss ? budget->loss->target_bytes : model_target_bytes(model);
    *others =
        budget->other_bytes +
        (budget->data ? prefetcher_device_bytes(model->context->device, budget->data, target, batch)
                      : 0);
    return RONDO_OK;
}

rondo_status budget_autotune(const struct memory_budget *budget)
{
    const rondo_context *context = budget->model->context;
    if (context->device->kind == RONDO_DEVICE_CPU)
        return RONDO_OK;
    int64_t available = 0, arena = 0, others = 0;
    const bool may_fit = context_available_bytes(context, &available) == RONDO_OK &&
                         least_bytes(budget, budget->batch, &arena, &others) == RONDO_OK &&
                         arena + others <= available;
    const rondo_graph graph = graph_for(budget);
    return program_autotune(context, may_fit ? &graph : NULL, options_for(budget, budget->batch),
                            context->group);
}

/* Compiles for `batch` if it may fit. A size past all memory comes back as INT64_MAX. */
static rondo_status bytes_needed(const struct memory_budget *budget, int64_t batch,
                                 int64_t available, struct program *program, int64_t *needed)
{
    rondo_model *model = budget->model;
    const rondo_graph graph = graph_for(budget);
    int64_t arena = 0, others = 0;
    program_destroy(program);
    rondo_status status = least_bytes(budget, batch, &arena, &others);
    if (status == RONDO_OK && arena + others <= available) {
        status = program_compile(model->context, &graph, &model->parameters,
                                 options_for(budget, batch), program);
        arena = program->arena_bytes;
    }
    *needed = status == RONDO_ERROR_MEMORY ? INT64_MAX : arena + others;
    return status == RONDO_ERROR_MEMORY ? RONDO_OK : status;
}

static int64_t power_of_two_below(int64_t value)
{
    int64_t power = 1;
    while (power < value - power)
        power *= 2;
    return value > 1 ? power : 0;
}

static rondo_status refuse(const struct memory_budget *budget, int64_t needed, int64_t available,
                           int64_t fitting)
{
    const rondo_model_info *info = &budget->model->info;
    char remedy[128] = "not even one image fits, so choose a smaller --model, --size or --crop";
    if (fitting > 0)
        snprintf(remedy, sizeof remedy, "%s %" PRId64 " fits", budget->flag, fitting);
    return FAIL(RONDO_ERROR_MEMORY,
                "out of memory: %s on %" PRId64
                " images of %s at a time needs %s%s, but %s has %s free for this rank; %s",
                info->name, budget->batch, format_axes(model_input_axes(info), "x").text,
                needed == INT64_MAX ? "more than " : "",
                format_bytes(needed == INT64_MAX ? available : needed).text,
                budget->model->context->device->name, format_bytes(available).text, remedy);
}

rondo_status budget_compile(const struct memory_budget *budget, struct program *program)
{
    int64_t available = 0, wanted = 0;
    TRY(context_available_bytes(budget->model->context, &available));
    TRY(bytes_needed(budget, budget->batch, available, program, &wanted));
    if (wanted <= available)
        return program_allocate(program);

    /* A size that is named should still fit next time, so it leaves some room. */
    const int64_t room = available - available / 16;
    int64_t batch = power_of_two_below(budget->batch);
    for (; batch > 0; batch /= 2) {
        int64_t needed = 0;
        TRY(bytes_needed(budget, batch, room, program, &needed));
        if (needed <= room)
            break;
    }
    return batch > 0 && !budget->flag ? program_allocate(program)
                                      : refuse(budget, wanted, available, batch);
}
