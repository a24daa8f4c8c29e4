/* An export from start to end, and what its translators share. */
#include "core/scoped.h"
#include "engine/onnx/export/translation.h"
#include "layers/normalize/normalize.h"
#include "util/file.h"

#include <math.h>

const char *reshaped(struct translation *t, const char *x, int rank, const int64_t *dims)
{
    const char *name = NULL;
    int64_t *shape = onnx_new_integers(t->onnx, 1 + rank, &name);
    for (int i = 0; shape && i <= rank; i++)
        shape[i] = i ? dims[i - 1] : -1;
    return EMIT(t, "Reshape", x, name);
}

static const char *with_dimensions(struct translation *t, struct tensor x, struct shape shape,
                                   int dimensions)
{
    if (x.dimensions == dimensions)
        return x.name;
    return dimensions ? reshaped(t, x.name, 1 + dimensions, sample_dims(shape, dimensions).at)
                      : EMIT(t, "Flatten", x.name);
}

const char *input_as(struct translation *t, int index, int dimensions)
{
    return with_dimensions(t, input_of(t, index), t->node->layer.inputs[index], dimensions);
}

static const struct parameter *parameter_of(const struct translation *t, int index)
{
    return &t->what->parameters->items[t->node->first_parameter + index];
}

const char *parameter_constant_as(struct translation *t, int index, int rank, const int64_t *dims)
{
    struct parameter parameter = *parameter_of(t, index);
    parameter.transposed = false;
    const char *name =
        t->node->layer.type == &normalize_layer ? parameter.spec.name : parameter.name;
    const int64_t count = parameter_elements(&parameter.spec);
    float *elements = onnx_floats(t->onnx, &name, rank, dims);
    for (int64_t i = 0; elements && i < count; i++)
        elements[i] = t->host[parameter_position(&parameter, i)];
    return name;
}

const char *parameter_constant(struct translation *t, int index)
{
    const struct parameter_spec *spec = &parameter_of(t, index)->spec;
    return parameter_constant_as(t, index, spec->rank, spec->dims);
}

const char *channel_constant(struct translation *t, int index, int dimensions)
{
    const int64_t dims[] = {parameter_elements(&parameter_of(t, index)->spec), 1, 1, 1};
    return parameter_constant_as(t, index, 1 + dimensions, dims);
}

const char *scalar(struct translation *t, double value)
{
    return onnx_filled(t->onnx, 0, &(int64_t){1}, (float)value);
}

static rondo_status check_finite(const struct translation *t)
{
    for (int i = 0; i < t->node->layer.parameter_count; i++) {
        const struct parameter *parameter = parameter_of(t, i);
        const int64_t count =
            parameter->spec.role == PARAMETER_COUNTER ? 0 : parameter_elements(&parameter->spec);
        for (int64_t j = 0; j < count; j++) {
            if (!isfinite(t->host[parameter->offset + j]))
                return FAIL(RONDO_ERROR_DIVERGED, "%s is not finite, so the model was not exported",
                            parameter->name);
        }
    }
    return RONDO_OK;
}

static rondo_status translate_layer(struct translation *t, struct tensor *result)
{
    static const struct translator *const lists[] = {elementwise_translators, spatial_translators};
    const struct layer *layer = &t->node->layer;
    TRY(check_finite(t));
    for (int i = 0; i < COUNT_OF(lists); i++) {
        for (const struct translator *row = lists[i]; row->type; row++) {
            if (row->type == layer->type) {
                *result = row->translate(t);
                return RONDO_OK;
            }
        }
    }
    return REFUSE("ONNX has no operator for the %s layer %s; build it from rondo's own layers, or "
                  "run the model with rondo_predictor_run",
                  layer->type->name, layer->name);
}

static struct tensor declare_input(struct translation *t, int number)
{
    const struct shape shape = t->node->layer.output;
    const bool vector = shape_pixels(shape, 1) == 1 && t->what->takes_vectors;
    const int dimensions = vector ? 0 : t->node->dimensions;
    const char *name = onnx_input(t->onnx, t->what->input_name, number, 1 + dimensions,
                                  sample_dims(shape, dimensions).at);
    return (struct tensor){name, dimensions};
}

static const char *column_constant(struct translation *t, const char *name, const float *values,
                                   int dimensions)
{
    const int64_t dims[] = {t->node->layer.output.c, 1, 1, 1};
    float *elements = onnx_floats(t->onnx, &name, 1 + dimensions, dims);
    if (elements)
        memcpy(elements, values, (size_t)dims[0] * sizeof *values);
    return name;
}

/* A regression's outputs go back to the targets' units. */
static void declare_output(struct translation *t)
{
    const struct onnx_export *what = t->what;
    t->node = &what->graph->nodes[what->output];
    const struct shape shape = t->node->layer.output;
    const int dimensions = what->per_pixel || shape_pixels(shape, 1) > 1 ? t->node->dimensions : 0;
    const char *y = with_dimensions(t, t->tensors[what->output], shape, dimensions);
    if (what->output_mean) {
        y = EMIT(t, "Mul", y, column_constant(t, "target_std", what->output_std, dimensions));
        y = EMIT(t, "Add", y, column_constant(t, "target_mean", what->output_mean, dimensions));
    }
    onnx_output(t->onnx, y, what->output_name, 1 + dimensions, sample_dims(shape, dimensions).at);
}

static rondo_status translate(struct translation *t)
{
    const struct onnx_export *what = t->what;
    SCOPED bool *needed = NULL;
    TRY(graph_find_needed(what->graph, what->output, &needed));
    TRY(parameters_download(what->parameters, &t->host));
    TRY(ALLOCATE(&t->tensors, what->output + 1));
    TRY(onnx_create(what->name, &t->onnx));
    const char *key = NULL;
    json_t *text = NULL;
    json_object_foreach(what->properties, key, text)
        onnx_property(t->onnx, key, json_string_value(text));
    for (rondo_value value = 0, inputs = 0; value <= what->output; value++) {
        t->node = &what->graph->nodes[value];
        if (needed[value] && t->node->layer.type)
            TRY(translate_layer(t, &t->tensors[value]));
        else if (needed[value])
            t->tensors[value] = declare_input(t, inputs++);
    }
    declare_output(t);
    return RONDO_OK;
}

rondo_status onnx_export(const struct onnx_export *what, const char *path)
{
    TRY(file_check_writable(path));
    struct translation translation = {.what = what};
    rondo_status status = translate(&translation);
    if (status == RONDO_OK)
        status = onnx_write(translation.onnx, path);
    onnx_destroy(translation.onnx);
    free(translation.tensors);
    free(translation.host);
    return status;
}
