#include "layers/custom/custom.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <stdio.h>

_Static_assert((int)RONDO_LAYER_MAX_INPUTS <= LAYER_MAX_INPUTS &&
                   (int)RONDO_LAYER_MAX_PARAMETERS <= LAYER_MAX_PARAMETERS,
               "a promise of the API");

/* What the caller's code sees of a layer, and what rondo keeps behind that. */
struct view {
    rondo_layer shown;
    rondo_tensor inputs[LAYER_MAX_INPUTS];
    struct layer *describing; /* NULL outside describe */
    struct custom_outline outline;
    struct kept_error error; /* of a declaration */
    bool prepared;
};

static struct custom_config *config_of(const struct layer *layer)
{
    return layer->config;
}

static const rondo_layer_kernels *kernels_of(const struct layer *layer)
{
    const rondo_layer_type *type = &config_of(layer)->type;
    return layer->device->kind == RONDO_DEVICE_CPU ? &type->cpu : &type->cuda;
}

rondo_tensor tensor_of_shape(struct shape shape)
{
    const rondo_type type = shape.type == DTYPE_BF16  ? RONDO_TYPE_BF16
                            : shape.type == DTYPE_I32 ? RONDO_TYPE_INT32
                                                      : RONDO_TYPE_FP32;
    return (rondo_tensor){NULL, type, shape.n, shape.d * shape.h, shape.w, shape.c};
}

static void show(const struct layer *layer, struct shape output, struct view *view)
{
    for (int i = 0; i < layer->input_count; i++)
        view->inputs[i] = tensor_of_shape(layer->inputs[i]);
    view->shown = (rondo_layer){
        .config = config_of(layer)->given,
        .training = layer->training,
        .input_count = layer->input_count,
        .inputs = view->inputs,
        .output = tensor_of_shape(output),
        .backward_reads_inputs = true,
        .backward_reads_output = true,
    };
}

static rondo_status declare(struct view *view, const char *name, int rank, const int64_t *dims,
                            rondo_init init, double scale)
{
    const int index = view->describing->parameter_count;
    if (!name || !name[0] || strlen(name) >= CUSTOM_NAME_BYTES)
        return REFUSE("a parameter needs a name of 1 to %d bytes", CUSTOM_NAME_BYTES - 1);
    if (index == RONDO_LAYER_MAX_PARAMETERS)
        return REFUSE("%s is more than the %d parameters that a layer may have", name, index);
    if (!dims || rank < 1 || rank > 4)
        return REFUSE("the parameter %s needs 1 to 4 dimensions", name);
    if ((unsigned)init > RONDO_INIT_UNIFORM || !isfinite(scale))
        return REFUSE("the parameter %s cannot start from rule %d with scale %g", name, init,
                      scale);
    static const enum initializer rules[] = {INIT_CONSTANT, INIT_NORMAL, INIT_UNIFORM};
    struct parameter_spec spec = {.name = config_of(view->describing)->outline.names[index],
                                  .rank = rank,
                                  .init = rules[init],
                                  .init_scale = scale};
    int64_t elements = 1;
    for (int i = 0; i < rank; i++) {
        spec.dims[i] = dims[i];
        if (dims[i] < 1 || __builtin_mul_overflow(elements, dims[i], &elements))
            return REFUSE("dimension %d of the parameter %s cannot be %lld", i, name,
                          (long long)dims[i]);
    }
    snprintf(view->outline.names[index], CUSTOM_NAME_BYTES, "%s", name);
    view->outline.elements[index] = elements;
    layer_declare(view->describing, spec);
    return RONDO_OK;
}

rondo_status rondo_layer_declare(rondo_layer *layer, const char *name, int rank,
                                 const int64_t *dims, rondo_init init, double scale)
{
    REQUIRE(layer);
    struct view *view = (struct view *)layer;
    if (!view->describing)
        return REFUSE("rondo_layer_declare may only be called by describe");
    if (view->error.status == RONDO_OK)
        error_keep(&view->error, declare(view, name, rank, dims, init, scale));
    return error_restore(&view->error);
}

static rondo_status describe(struct layer *layer)
{
    struct custom_config *config = config_of(layer);
    for (int i = 0; i < layer->input_count; i++)
        TRY(layer_require_image(layer->inputs[i]));
    struct view view = {.describing = layer};
    show(layer, layer->inputs[0], &view);
    TRY(config->type.describe ? config->type.describe(&view.shown) : RONDO_OK);
    TRY(error_restore(&view.error));

    const rondo_tensor out = view.shown.output;
    layer->output = (struct shape){
        layer->inputs[0].type, layer->inputs[0].n, 1, out.height, out.width, out.channels};
    if (!shape_is_possible(layer->output) || out.batch != layer->output.n ||
        out.type != tensor_of_shape(layer->output).type)
        return REFUSE(
            "its output is %s; that must not be empty, and keeps the input's batch and type",
            format_sample(layer->output).text);
    memcpy(view.outline.output, (int64_t[]){out.height, out.width, out.channels},
           sizeof view.outline.output);
    if (config->outline.output[0] &&
        memcmp(&config->outline, &view.outline, sizeof view.outline) != 0)
        return REFUSE("describe changed its answer; the output and the parameters "
                      "may not depend on the batch, or on training");
    config->outline = view.outline;

    for (int i = 0; i < layer->input_count; i++)
        layer->backward_reads_input[i] = view.shown.backward_reads_inputs;
    layer->backward_reads_output = view.shown.backward_reads_output;
    layer->never_captured = !config->type.capturable;
    return RONDO_OK;
}

static enum dtype input_type(const struct layer *layer)
{
    return config_of(layer)->type.bf16 ? layer->activations : DTYPE_F32;
}

static rondo_status prepare(struct layer *layer)
{
    const int64_t most_bytes = (int64_t)1 << 48; /* far past any memory */
    const rondo_layer_kernels *kernels = kernels_of(layer);
    if (!kernels->forward || (layer->training && !kernels->backward))
        return FAIL(RONDO_ERROR_UNAVAILABLE, "it has no %s kernel for %s",
                    kernels->forward ? "backward" : "forward", layer->device->name);
    struct view *view = NULL;
    TRY(ALLOCATE(&view, 1));
    layer->plan = view;
    show(layer, layer->output, view);
    TRY(kernels->prepare ? kernels->prepare(&view->shown) : RONDO_OK);
    view->prepared = true;
    layer->workspace_bytes = view->shown.workspace_bytes;
    layer->saved_bytes = view->shown.saved_bytes;
    if (min64(layer->workspace_bytes, layer->saved_bytes) < 0 ||
        max64(layer->workspace_bytes, layer->saved_bytes) > most_bytes)
        return REFUSE("prepare asked for a negative or impossible number of bytes");
    return RONDO_OK;
}

static rondo_status run(const struct layer *layer, const struct layer_call *call, bool backward)
{
    const float *parameters[LAYER_MAX_PARAMETERS];
    float *sums[LAYER_MAX_PARAMETERS];
    for (int i = 0; i < LAYER_MAX_PARAMETERS; i++) {
        parameters[i] = call->parameters[i];
        sums[i] = backward ? call->gradients[i] : NULL;
    }
    const rondo_layer_call shown = {
        .batch = call->batch,
        .inputs = call->inputs,
        .output = call->output,
        .parameters = parameters,
        .workspace = call->workspace,
        .saved = call->saved,
        .stream = layer->device->compute_stream,
        .threads = layer->device->threads,
        .output_gradient = call->output_gradient,
        .input_gradients = call->input_gradients,
        .accumulate = call->accumulate,
        .parameter_gradients = sums,
    };
    const rondo_layer_kernels *kernels = kernels_of(layer);
    return (backward ? kernels->backward : kernels->forward)(layer->plan, &shown);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, true);
}

static void release(struct layer *layer)
{
    struct view *view = layer->plan;
    if (view->prepared && kernels_of(layer)->release)
        kernels_of(layer)->release(&view->shown);
}

static const struct layer_kernels adapters = {
    .prepare = prepare, .forward = forward, .backward = backward, .release = release};

const struct layer_type custom_layer = {
    .name = "custom",
    .own_kernels = &adapters,
    .config_bytes = sizeof(struct custom_config),
    .input_type = input_type,
    .describe = describe,
};
