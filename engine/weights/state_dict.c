#include "engine/weights/state_dict.h"

#include "core/scoped.h"
#include "engine/graph/builtin.h"
#include "engine/weights/tensor_names.h"
#include "util/numeric.h"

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
    for (int64_t i = 0; i < file->count; i++) {
        if (strcmp(file->tensors[i].alias, name) == 0)
            return &file->tensors[i];
    }
    return NULL;
}

struct tensor_list tensor_list(const struct safetensors *file, const bool *skipped)
{
    enum { MOST_NAMES = 5 };
    struct tensor_list list = {"no other"};
    int64_t count = 0;
    int used = 0;
    for (int64_t i = 0; i < file->count; i++) {
        if (!(skipped && skipped[i]) && count++ < MOST_NAMES)
            used += snprintf(list.text + used, sizeof list.text - (size_t)used, "%s%.100s",
                             used ? ", " : "", file->tensors[i].name);
    }
    if (count > MOST_NAMES)
        snprintf(list.text + used, sizeof list.text - (size_t)used, " and %" PRId64 " more",
                 count - MOST_NAMES);
    return list;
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

/* The ResNet's own name for a tensor of a U-Net's encoder; NULL for any other. */
static const char *name_in_encoder(const char *name)
{
    const size_t length = strlen(UNET_ENCODER);
    return strncmp(name, UNET_ENCODER, length) == 0 ? name + length : NULL;
}

/* What the file calls a parameter; NULL if it is not to hold it. */
static const char *name_in_file(const struct recipient *recipient,
                                const struct parameter *parameter)
{
    if (!parameter_is_saved(parameter))
        return NULL;
    return recipient->adaptation.encoder_only ? name_in_encoder(parameter->name) : parameter->name;
}

/* The axis on which a tensor may differ from the parameter, or -1. */
static int adapted_axis(const struct recipient *recipient, int index)
{
    const struct parameter *parameter = &recipient->parameters->items[index];
    const bool in_head =
        index >= recipient->head_first && index < recipient->head_first + recipient->head_count;
    if (in_head && recipient->adaptation.head_rows && parameter->rank > 0 &&
        !parameter->transposed && parameter->dims[0] == recipient->adaptation.classes)
        return 0;
    const bool first = strcmp(parameter->name, "conv1.weight") == 0 ||
                       strcmp(parameter->name, UNET_ENCODER "conv1.weight") == 0;
    return recipient->adaptation.new_channels && first ? 1 : -1;
}

static rondo_status check_fit(const struct safetensors *file, const struct stored_tensor *tensor,
                              const struct recipient *recipient, int index, const bool *wanted)
{
    const struct parameter *parameter = &recipient->parameters->items[index];
    if (!tensor)
        return REFUSE(
            "%s has no tensor %s, which %s needs; beside those that fit, it has %s; rename "
            "them, or %s",
            file->path, name_in_file(recipient, parameter), recipient->name,
            tensor_list(file, wanted).text, recipient->remedy);
    const int adapted = adapted_axis(recipient, index);
    bool fits = tensor->rank == parameter->rank && tensor->elements > 0;
    for (int axis = 0; fits && axis < parameter->rank; axis++)
        fits = axis == adapted
                   ? axis == 1 || tensor->dims[0] == recipient->adaptation.stored_classes
                   : tensor->dims[axis] == parameter->dims[axis];
    if (!fits)
        return REFUSE("%s: the tensor %s is [%s], but %s needs [%s]; %s", file->path, tensor->name,
                      format_shape(tensor->dims, tensor->rank).text, recipient->name,
                      format_shape(parameter->dims, parameter->rank).text, recipient->remedy);
    return RONDO_OK;
}

/* No arithmetic reads a counter, so one that is missing, as in early torchvision files, or that
 * overflowed in a cast to float16, starts again from 0. */
static rondo_status read_counter(const struct safetensors *file, const struct stored_tensor *tensor,
                                 struct parameter *parameter)
{
    SCOPED double *value = NULL;
    if (tensor && tensor->elements == 1)
        TRY(safetensors_read(file, tensor, &value));
    parameter->count = value && *value >= 0 && *value <= 0x1p53 ? (int64_t)*value : 0;
    return RONDO_OK;
}

static void put_rows(const double *values, const int32_t *rows, const struct parameter *parameter,
                     float *host)
{
    const int64_t count = parameter_elements(&parameter->spec),
                  width = count / parameter->spec.dims[0];
    for (int64_t i = 0; i < count; i++) {
        if (rows[i / width] >= 0)
            host[parameter_position(parameter, i)] =
                (float)values[rows[i / width] * width + i % width];
    }
}

/* From [O,stored,taps] to [O,C,taps], as timm does it: one channel gets the sum of the stored ones,
 * and more get them in turn, scaled so that the response to a grey image stays about the same. */
static void put_channels(const double *values, int64_t stored, const struct parameter *parameter,
                         float *host)
{
    const int64_t *dims = parameter->spec.dims, channels = dims[1], area = parameter->spec.taps;
    for (int64_t i = 0; i < dims[0] * channels * area; i++) {
        const double *filter = values + i / area / channels * stored * area + i % area;
        double value = channels > 1 ? filter[i / area % channels % stored * area] * (double)stored /
                                          (double)channels
                                    : 0;
        for (int64_t c = 0; channels == 1 && c < stored; c++)
            value += filter[c * area];
        host[parameter_position(parameter, i)] = (float)value;
    }
}

static rondo_status read_values(const struct safetensors *file, const struct stored_tensor *tensor,
                                const struct recipient *recipient, int index, float *host)
{
    const struct parameter *parameter = &recipient->parameters->items[index];
    SCOPED double *values = NULL;
    TRY(safetensors_read(file, tensor, &values));
    for (int64_t i = 0; i < tensor->elements; i++) {
        if (!(fabs(values[i]) <= FLT_MAX))
            return REFUSE(
                "%s: the tensor %s holds a number that is not finite; use earlier weights, or "
                "save them in a wider type",
                file->path, tensor->name);
    }
    const int adapted = adapted_axis(recipient, index);
    if (adapted == 0)
        put_rows(values, recipient->adaptation.head_rows, parameter, host);
    if (adapted == 1)
        put_channels(values, tensor->dims[1], parameter, host);
    for (int64_t i = 0; adapted < 0 && i < tensor->elements; i++)
        host[parameter_position(parameter, i)] = (float)values[i];
    return RONDO_OK;
}

/* Fine-tuning does without what lies beside the network, such as a head of several layers. */
static rondo_status check_rest(const struct safetensors *file, const struct recipient *recipient,
                               const bool *wanted, bool tells)
{
    int64_t rest = 0;
    for (int64_t i = 0; i < file->count; i++) {
        rest += !wanted[i];
        const bool spare =
            recipient->adaptation.trains || tensor_serves_only_training(file->tensors[i].name);
        if (!wanted[i] && !(file->tensors[i].beside && spare))
            return REFUSE("%s has a tensor %s, which %s does not; in all it has no place for %s; "
                          "remove them, or %s",
                          file->path, file->tensors[i].name, recipient->name,
                          tensor_list(file, wanted).text, recipient->remedy);
    }
    if (rest > 0 && tells)
        rondo_log(RONDO_LOG_WARNING, "left out %s of %s, which %s has no place for",
                  tensor_list(file, wanted).text, file->path, recipient->name);
    return RONDO_OK;
}

/* A last layer that was made with bias=False has a bias of zero. */
static bool is_head_bias(const struct recipient *recipient, int index)
{
    return recipient->head_count == 2 && index == recipient->head_first + 1 &&
           recipient->parameters->items[index - 1].spec.rank == 2;
}

/* Whether no tensor is left over that could be the bias under another name. */
static bool lacks_only(const struct safetensors *file, const bool *wanted)
{
    for (int64_t i = 0; i < file->count; i++) {
        if (!wanted[i] && !file->tensors[i].beside)
            return false;
    }
    return true;
}

static void put_zeros(const struct parameter *parameter, float *host)
{
    for (int64_t i = 0; host && i < parameter_elements(&parameter->spec); i++)
        host[parameter_position(parameter, i)] = 0;
}

rondo_status state_dict_read(const struct safetensors *file, const struct recipient *recipient,
                             float *host)
{
    if (host)
        TRY(safetensors_verify(file));
    SCOPED bool *wanted = NULL;
    TRY(ALLOCATE(&wanted, file->count));
    for (int64_t i = 0; i < file->count; i++)
        wanted[i] =
            strcmp(file->tensors[i].alias, INPUT_MEAN) == 0 ||
            strcmp(file->tensors[i].alias, INPUT_STD) == 0 ||
            (recipient->adaptation.encoder_only && strncmp(file->tensors[i].alias, "fc.", 3) == 0);
    const struct parameters *parameters = recipient->parameters;
    for (int i = 0; i < parameters->item_count; i++) {
        const char *name = name_in_file(recipient, &parameters->items[i]);
        const struct stored_tensor *tensor = name ? state_dict_find(file, name) : NULL;
        if (tensor)
            wanted[tensor - file->tensors] = true;
    }
    const int fresh = recipient->adaptation.new_head ? recipient->head_count : 0;
    for (int i = 0; i < parameters->item_count; i++) {
        struct parameter *parameter = &parameters->items[i];
        const char *name = name_in_file(recipient, parameter);
        if (!name || (i >= recipient->head_first && i < recipient->head_first + fresh))
            continue;
        const struct stored_tensor *tensor = state_dict_find(file, name);
        if (parameter->spec.role == PARAMETER_COUNTER) {
            TRY(read_counter(file, tensor, parameter));
            continue;
        }
        if (!tensor && parameter->fixed && recipient->has_given_values)
            continue;
        if (!tensor && is_head_bias(recipient, i) && lacks_only(file, wanted)) {
            put_zeros(parameter, host);
            continue;
        }
        TRY(check_fit(file, tensor, recipient, i, wanted));
        if (host)
            TRY(read_values(file, tensor, recipient, i, host));
    }
    return recipient->adaptation.allows_rest ? RONDO_OK : check_rest(file, recipient, wanted, host);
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
    *tensor = (struct stored_tensor){.name = parameter->name, .rank = parameter->rank};
    memcpy(tensor->dims, parameter->dims, sizeof parameter->dims);
    if (parameter->spec.role == PARAMETER_COUNTER) {
        dict->counters[index] = parameter_counter(parameter, steps);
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
