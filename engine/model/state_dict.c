#include "engine/model/state_dict.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* DistributedDataParallel and torch.compile each put a prefix before every name. */
static const char *bare_name(const char *name)
{
    static const char *const prefixes[] = {"module.", "_orig_mod.", "module."};
    for (int i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            name += strlen(prefixes[i]);
    }
    return name;
}

const struct stored_tensor *state_dict_find(const struct safetensors *file, const char *name)
{
    for (const struct stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (strcmp(tensor->name, name) == 0 || strcmp(bare_name(tensor->name), name) == 0)
            return tensor;
    }
    return NULL;
}

struct shape_text {
    char text[SAFETENSORS_MAX_RANK * 24];
};

static struct shape_text format_shape(const int64_t *dims, int rank)
{
    struct shape_text shape = {""};
    for (int i = 0; i < rank; i++) {
        const size_t used = strlen(shape.text);
        snprintf(shape.text + used, sizeof shape.text - used, "%s%" PRId64, i ? ", " : "", dims[i]);
    }
    return shape;
}

static rondo_status check_fit(const struct safetensors *file, const struct stored_tensor *tensor,
                              const struct recipient *recipient, const struct parameter *parameter)
{
    const struct parameter_spec *spec = &parameter->spec;
    if (!tensor)
        return FAIL(RONDO_ERROR_INPUT, "%s has no tensor %s, which %s needs; %s", file->path,
                    parameter->name, recipient->name, recipient->remedy);
    if (tensor->rank != spec->rank ||
        memcmp(tensor->dims, spec->dims, (size_t)spec->rank * sizeof *spec->dims) != 0)
        return FAIL(RONDO_ERROR_INPUT, "%s: the tensor %s is [%s], but %s needs [%s]; %s",
                    file->path, parameter->name, format_shape(tensor->dims, tensor->rank).text,
                    recipient->name, format_shape(spec->dims, spec->rank).text, recipient->remedy);
    return RONDO_OK;
}

/* No arithmetic reads a counter, so one that is missing, as in early torchvision files, or that
 * overflowed in a cast to float16, starts again from 0. */
static rondo_status read_counter(const struct safetensors *file, const struct stored_tensor *tensor,
                                 struct parameter *parameter)
{
    double *value = NULL;
    if (tensor && tensor->elements == 1)
        TRY(safetensors_read(file, tensor, &value));
    parameter->count = value && *value >= 0 && *value <= 0x1p53 ? (int64_t)*value : 0;
    free(value);
    return RONDO_OK;
}

static rondo_status read_values(const struct safetensors *file, const struct stored_tensor *tensor,
                                const struct parameter *parameter, float *host)
{
    double *values = NULL;
    TRY(safetensors_read(file, tensor, &values));
    int64_t i = 0;
    for (; i < tensor->elements && fabs(values[i]) <= FLT_MAX; i++)
        host[parameter_position(parameter, i)] = (float)values[i];
    free(values);
    if (i < tensor->elements)
        return FAIL(RONDO_ERROR_INPUT,
                    "%s: the tensor %s holds a number that is not finite; use earlier weights, or "
                    "save them in a wider type",
                    file->path, parameter->name);
    return RONDO_OK;
}

static rondo_status read_tensors(const struct safetensors *file, const struct recipient *recipient,
                                 float *host, bool *wanted)
{
    for (int i = 0; i < recipient->parameters->item_count; i++) {
        struct parameter *parameter = &recipient->parameters->items[i];
        if (!parameter_is_saved(parameter))
            continue;
        const struct stored_tensor *tensor = state_dict_find(file, parameter->name);
        if (tensor)
            wanted[tensor - file->tensors] = true;
        if (i >= recipient->fresh_first && i < recipient->fresh_first + recipient->fresh_count)
            continue;
        if (parameter->spec.role == PARAMETER_COUNTER) {
            TRY(read_counter(file, tensor, parameter));
            continue;
        }
        TRY(check_fit(file, tensor, recipient, parameter));
        if (host)
            TRY(read_values(file, tensor, parameter, host));
    }
    for (int64_t i = 0; i < file->count; i++) {
        if (!wanted[i])
            return FAIL(RONDO_ERROR_INPUT, "%s has a tensor %s, which %s does not; %s", file->path,
                        file->tensors[i].name, recipient->name, recipient->remedy);
    }
    return RONDO_OK;
}

rondo_status state_dict_read(const struct safetensors *file, const struct recipient *recipient,
                             float *host)
{
    if (host)
        TRY(safetensors_verify(file));
    bool *wanted = NULL;
    TRY(ALLOCATE(&wanted, file->count));
    const rondo_status status = read_tensors(file, recipient, host, wanted);
    free(wanted);
    return status;
}

/* The tensors to write. */
struct state_dict {
    struct stored_tensor *tensors;
    int64_t count;
    float *floats;     /* each tensor at its parameter's offset */
    int64_t *counters; /* by parameter */
};

static rondo_status add_tensor(struct state_dict *dict, const struct parameters *parameters,
                               int index, const float *host, int64_t steps)
{
    const struct parameter *parameter = &parameters->items[index];
    struct stored_tensor *tensor = &dict->tensors[dict->count++];
    *tensor = (struct stored_tensor){.name = parameter->name, .rank = parameter->spec.rank};
    memcpy(tensor->dims, parameter->spec.dims, sizeof parameter->spec.dims);
    if (parameter->spec.role == PARAMETER_COUNTER) {
        dict->counters[index] = parameter->count + steps;
        tensor->type = "I64";
        tensor->data = &dict->counters[index];
        return RONDO_OK;
    }
    float *values = dict->floats + parameter->offset;
    tensor->type = "F32";
    tensor->data = values;
    const int64_t count = parameter_elements(&parameter->spec);
    for (int64_t i = 0; i < count; i++) {
        values[i] = host[parameter_position(parameter, i)];
        if (!isfinite(values[i]))
            return FAIL(RONDO_ERROR_DIVERGED,
                        "%s is not finite after step %" PRId64
                        ", so the weights were not saved; try a smaller --lr",
                        parameter->name, steps);
    }
    return RONDO_OK;
}

static rondo_status fill_state_dict(struct state_dict *dict, const struct parameters *parameters,
                                    const float *host, int64_t steps)
{
    TRY(ALLOCATE(&dict->tensors, parameters->item_count));
    TRY(ALLOCATE(&dict->counters, parameters->item_count));
    TRY(ALLOCATE(&dict->floats, parameters_floats(parameters)));
    for (int counters = 1; counters >= 0; counters--) { /* the wider type goes first */
        for (int i = 0; i < parameters->item_count; i++) {
            const struct parameter *parameter = &parameters->items[i];
            if (parameter_is_saved(parameter) &&
                (parameter->spec.role == PARAMETER_COUNTER) == counters)
                TRY(add_tensor(dict, parameters, i, host, steps));
        }
    }
    return RONDO_OK;
}

rondo_status state_dict_write(const struct parameters *parameters, const float *host, int64_t steps,
                              json_t *metadata, const char *path)
{
    struct state_dict dict = {0};
    rondo_status status = fill_state_dict(&dict, parameters, host, steps);
    if (status == RONDO_OK)
        status = safetensors_write(path, dict.tensors, dict.count, metadata);
    free(dict.tensors);
    free(dict.counters);
    free(dict.floats);
    return status;
}
