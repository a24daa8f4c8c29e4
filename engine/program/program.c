/* Compiling a program: its passes, and the lifetime of every buffer. */
#include "engine/program/program.h"

#include "core/scoped.h"
#include "layers/conv/conv.h"

#include <limits.h>
#include <stdlib.h>

enum { BUFFERS_FOR_EACH_OPERATION = 12 };

/* Kernels that were never prepared, as when only sizes are wanted, have no passes. */
static struct layer_kernels kernels_of(const struct layer *layer)
{
    return layer->kernels ? *layer->kernels : (struct layer_kernels){0};
}

/* A buffer that the newest pass is the first to use. */
static int new_buffer(struct program *program, int64_t bytes)
{
    if (bytes == 0)
        return NO_BUFFER;
    const int pass = program->pass_count - 1;
    program->buffers[program->buffer_count] =
        (struct arena_buffer){.bytes = bytes, .first = pass, .last = pass};
    return program->buffer_count++;
}

/* A buffer whose content outlasts a run. */
static int lasting_buffer(struct program *program, int64_t bytes)
{
    const int buffer = new_buffer(program, bytes);
    if (buffer != NO_BUFFER)
        program->buffers[buffer] =
            (struct arena_buffer){.bytes = bytes, .first = 0, .last = INT_MAX};
    return buffer;
}

/* Keeps a buffer alive through the newest pass. */
static int use(struct program *program, int buffer)
{
    if (buffer != NO_BUFFER && program->buffers[buffer].last < program->pass_count)
        program->buffers[buffer].last = program->pass_count - 1;
    return buffer;
}

static struct pass *new_pass(struct program *program, int index, layer_pass *run)
{
    struct pass *pass = &program->passes[program->pass_count++];
    *pass = (struct pass){
        .operation = &program->operations[index],
        .run = run,
        .output = NO_BUFFER,
        .workspace = new_buffer(program, program->operations[index].layer.workspace_bytes),
        .saved = NO_BUFFER,
        .cache = program->slots[index].cache,
        .input_stats = NO_BUFFER,
        .output_stats = NO_BUFFER,
        .output_gradient = NO_BUFFER,
        .gradient_sums = NO_BUFFER,
        .pool_saved = NO_BUFFER,
        .frozen_table = NO_BUFFER,
    };
    for (int i = 0; i < LAYER_MAX_INPUTS; i++) {
        pass->inputs[i] = pass->input_gradients[i] = NO_BUFFER;
        pass->norms[i] = (struct pass_norm){NO_BUFFER, NO_BUFFER, NO_BUFFER, false};
    }
    return pass;
}

/* Batch statistics, and a gradient's sums, are fp32 [2][channels]. */
static int new_channel_pairs(struct program *program, struct shape shape)
{
    return new_buffer(program, 2 * shape.c * (int64_t)sizeof(float));
}

/* What a consumer that does a norm's fusion is given as its x. */
static int norm_input(const struct program *program, rondo_value norm)
{
    const struct operation *operation = &program->operations[norm];
    return operation->layer.norm_unpools ? program->slots[norm].saved
                                         : program->slots[operation->inputs[0]].value;
}

static int use_input(struct program *program, const struct operation *consumer, int input)
{
    const rondo_value value = consumer->inputs[input];
    return use(program, consumer->layer.taken[input].prologue ? norm_input(program, value)
                                                              : program->slots[value].value);
}

/* Hands a pass what it needs for the fusions that it took from the batch norms before it. */
static void use_norms(struct program *program, struct pass *pass, bool backward)
{
    const struct layer *layer = &pass->operation->layer;
    for (int i = 0; i < layer->input_count; i++) {
        const bool fuses_drelu = backward && layer->taken[i].epilogue;
        if (!fuses_drelu && !layer->taken[i].prologue)
            continue;
        const rondo_value value = pass->operation->inputs[i];
        struct slots *norm = &program->slots[value];
        const struct slots *before = &program->slots[program->operations[value].inputs[0]];
        const bool pooled = program->operations[value].layer.norm_unpools;
        pass->norms[i].x = use(program, norm_input(program, value));
        pass->norms[i].saved = use(program, pooled ? before->saved : norm->saved);
        if (!fuses_drelu)
            continue;
        pass->norms[i].drelu_done = norm->gradient_sums != NO_BUFFER;
        if (!pass->norms[i].drelu_done)
            norm->gradient_sums = new_channel_pairs(program, layer->inputs[i]);
        pass->norms[i].gradient_sums = use(program, norm->gradient_sums);
    }
}

/* A concatenation's buffer is made by the first pass that writes into it. */
static int output_buffer(struct program *program, int index)
{
    const struct operation *operation = &program->operations[index];
    const rondo_value owner = operation->joined ? operation->joined : index;
    struct slots *slots = &program->slots[owner];
    if (slots->value == NO_BUFFER)
        slots->value = new_buffer(program, shape_bytes(program->operations[owner].layer.output));
    return use(program, slots->value);
}

static void add_forward(struct program *program, int index)
{
    const struct operation *operation = &program->operations[index];
    const struct layer *layer = &operation->layer;
    struct slots *own = &program->slots[index];
    struct pass *pass = new_pass(program, index, kernels_of(layer).forward);
    for (int i = 0; i < layer->input_count; i++)
        pass->inputs[i] = use_input(program, operation, i);
    if (layer->uses_batch_stats)
        pass->input_stats = use(program, program->slots[operation->inputs[0]].stats);
    if (operation->frozen_norm)
        pass->frozen_table = new_channel_pairs(program, layer->output);
    use_norms(program, pass, false);
    if (own->appliers == 0 || own->appliers < operation->consumers)
        pass->output = output_buffer(program, index);
    pass->saved = own->saved = new_buffer(program, layer->saved_bytes);
    if (layer->gives_stats)
        pass->output_stats = own->stats = new_channel_pairs(program, layer->output);
}

/* In place of a pool's backward pass. */
static void leave_to_norm(struct program *program, int pool)
{
    struct slots *norm = &program->slots[program->operations[pool].inputs[0]];
    norm->gradient = program->slots[pool].gradient;
    norm->gradient_sums = program->slots[pool].gradient_sums;
    norm->pool = pool;
}

/* The first consumer to run backward writes a value's gradient, and later ones add to it. */
static void add_backward(struct program *program, int index)
{
    const struct operation *operation = &program->operations[index];
    const struct layer *layer = &operation->layer;
    const struct slots *own = &program->slots[index];
    struct pass *pass = new_pass(program, index, kernels_of(layer).backward);
    pass->output_gradient = use(program, own->gradient);
    pass->gradient_sums = use(program, own->gradient_sums);
    pass->saved = use(program, own->saved);
    if (own->pool) {
        pass->pool = &program->operations[own->pool].layer;
        pass->pool_saved = use(program, program->slots[own->pool].saved);
    }
    if (operation->frozen_norm)
        pass->frozen_table = new_channel_pairs(program, layer->output);
    use_norms(program, pass, true);
    if (layer->backward_reads_output)
        pass->output = use(program, own->value);
    for (int i = 0; i < layer->input_count; i++) {
        struct slots *source = &program->slots[operation->inputs[i]];
        if (layer->backward_reads_input[i])
            pass->inputs[i] = use_input(program, operation, i);
        if (!layer->needs_gradient[i])
            continue;
        if (program->operations[operation->inputs[i]].joined) {
            source->gradient = own->gradient;
            continue;
        }
        pass->accumulate[i] = source->gradient != NO_BUFFER;
        if (!pass->accumulate[i]) {
            const bool in_place = layer->gradient_in_place[i] && !own->pool && !operation->joined &&
                                  own->gradient != program->initial_gradient;
            source->gradient =
                in_place ? own->gradient : new_buffer(program, shape_bytes(layer->inputs[i]));
        }
        pass->input_gradients[i] = use(program, source->gradient);
    }
}

static bool is_input(const struct layer *layer)
{
    return !layer->type && layer->output.n > 0;
}

static void add_forwards(struct program *program, const rondo_graph *graph)
{
    int inputs = 0;
    program->buffer_count = PROGRAM_INPUTS; /* the caller's, so of no size here */
    for (int i = 0; i < program->operation_count; i++) {
        const struct layer *layer = &program->operations[i].layer;
        program->slots[i] = (struct slots){
            .value = NO_BUFFER,
            .gradient = NO_BUFFER,
            .stats = NO_BUFFER,
            .gradient_sums = NO_BUFFER,
            .saved = NO_BUFFER,
            .cache = lasting_buffer(program, layer->cache_bytes),
        };
        for (int j = 0; j < layer->input_count; j++)
            program->slots[program->operations[i].inputs[j]].appliers += layer->taken[j].prologue;
        if (is_input(layer))
            program->slots[i].value = program->options.open
                                          ? lasting_buffer(program, shape_bytes(layer->output))
                                          : inputs++;
        if (kernels_of(layer).prepack)
            new_pass(program, i, layer->kernels->prepack);
    }
    program->forward_begin = program->pass_count;
    for (int i = 0; i < program->operation_count; i++) {
        if (program->operations[i].layer.type)
            add_forward(program, i);
    }
    for (int i = 0; i < graph_output_count(graph); i++)
        use(program, program->slots[graph_output(graph, i)].value);
    program->backward_begin = program->pass_count;
}

static int64_t gradient_bytes(const struct operation *operation)
{
    return operation->has_gradient ? shape_bytes(operation->layer.output) : 0;
}

static void add_backwards(struct program *program, const rondo_graph *graph)
{
    const int last = program->operation_count - 1;
    program->initial_gradient = NO_BUFFER;
    if (!program->options.open)
        program->slots[last].gradient = program->initial_gradient =
            lasting_buffer(program, gradient_bytes(&program->operations[last]));
    for (int i = 0; program->options.open && i < graph_output_count(graph); i++) {
        const rondo_value output = graph_output(graph, i);
        program->slots[output].gradient =
            new_buffer(program, gradient_bytes(&program->operations[output]));
    }
    for (int i = last; i >= 0; i--) {
        if (program->operations[i].layer.norm_unpools)
            leave_to_norm(program, i);
        else if (program->operations[i].has_gradient && program->operations[i].layer.type)
            add_backward(program, i);
    }
    for (int i = 0; i <= last; i++) {
        if (is_input(&program->operations[i].layer))
            use(program, program->slots[i].gradient);
    }
}

/* After a pass, the gradients are finished up to the first one that a later pass still adds to. */
static void mark_finished_gradients(struct program *program)
{
    const struct parameters *parameters = program->parameters;
    int64_t finished = parameters->region[PARAMETER_CONSTANT];
    for (int i = program->pass_count - 1; i >= program->backward_begin; i--) {
        const struct operation *operation = program->passes[i].operation;
        program->passes[i].gradients_ready = finished;
        for (int j = 0; j < operation->layer.parameter_count; j++) {
            const struct parameter *parameter = &parameters->items[operation->parameters[j]];
            if (parameter->spec.role == PARAMETER_TRAINED && parameter->offset < finished)
                finished = parameter->offset;
        }
    }
}

static rondo_status fuse(const rondo_context *context, const rondo_graph *graph,
                         struct parameters *parameters, struct program_options options,
                         struct program *program)
{
    struct device *device = context->device;
    device->by_shape_alone = options.deterministic;
    device->collective_blocks = options.collective_blocks;
    *program = (struct program){
        .device = device,
        .parameters = parameters,
        .options = options,
        .replays = device->ops->capture_begin && context->settings.cuda_graphs,
    };
    TRY(ALLOCATE(&program->operations, graph->node_count));
    program->operation_count = graph->node_count;
    return fuse_graph(graph, &options, device->activations, program->operations);
}

static rondo_status schedule(struct program *program, const rondo_graph *graph)
{
    const int64_t count = program->operation_count;
    TRY(ALLOCATE(&program->passes, 3 * count));
    TRY(ALLOCATE(&program->buffers, BUFFERS_FOR_EACH_OPERATION * count + PROGRAM_INPUTS + 1));
    TRY(ALLOCATE(&program->slots, count));
    add_forwards(program, graph);
    add_backwards(program, graph);
    mark_finished_gradients(program);
    return plan_buffers(program->buffers, program->buffer_count, &program->arena_bytes);
}

rondo_status program_autotune(const rondo_context *context, const rondo_graph *graph,
                              struct program_options options, rondo_group *group)
{
    const struct layer_kernels *kernels = device_find_kernels(context->device, conv_layer.kernels);
    if (!kernels->autotune)
        return RONDO_OK;
    /* A graph that cannot be fused is refused when it is compiled. */
    SCOPED_BY(program_destroy) struct program program = {0};
    const bool fused = graph && fuse(context, graph, NULL, options, &program) == RONDO_OK;
    return autotune_operations(program.operations, fused ? program.operation_count : 0,
                               context->device, group);
}

rondo_status program_compile(const rondo_context *context, const rondo_graph *graph,
                             struct parameters *parameters, struct program_options options,
                             struct program *program)
{
    TRY(fuse(context, graph, parameters, options, program));
    TRY(program_autotune(context, graph, options, NULL)); /* shows progress, as prepare cannot */
    TRY(prepare_operations(program->operations, program->operation_count, program->device));
    TRY(schedule(program, graph));
    return ALLOCATE(&program->borrowed, program->buffer_count);
}

rondo_status program_tensor_bytes(const rondo_context *context, const rondo_graph *graph,
                                  struct parameters *parameters, struct program_options options,
                                  int64_t *bytes)
{
    SCOPED_BY(program_destroy) struct program program = {0};
    TRY(fuse(context, graph, parameters, options, &program));
    suppose_norms_applied(program.operations, program.operation_count, program.device);
    TRY(schedule(&program, graph));
    *bytes = program.arena_bytes;
    return RONDO_OK;
}

const struct layer *program_find_1x1_norm(const struct program *program)
{
    for (int i = 0; i < program->operation_count; i++) {
        const struct layer *layer = &program->operations[i].layer;
        if (operation_takes_stats(&program->operations[i]) &&
            shape_pixels(layer->inputs[0], 1) == 1)
            return layer;
    }
    return NULL;
}

void program_destroy(struct program *program)
{
    struct device *device = program->device;
    if (!device)
        return;
    for (int i = 0; i < program->replay_count; i++) {
        if (program->replay_list[i].cuda_graph)
            device->ops->cuda_graph_destroy(device, program->replay_list[i].cuda_graph);
    }
    device->ops->release(device, MEMORY_DEVICE, program->arena);
    for (int i = 0; i < program->operation_count; i++)
        layer_destroy(&program->operations[i].layer);
    free(program->borrowed);
    free(program->replay_list);
    free(program->operations);
    free(program->slots);
    free(program->passes);
    free(program->buffers);
    *program = (struct program){0};
}
