/* One walk over the record and the tensors serves both writing and reading, so the two cannot
 * drift apart. */
#include "engine/checkpoint/checkpoint.h"

#include "core/scoped.h"
#include "data/hdf5/output/output.h"
#include "data/preprocessing.h"
#include "engine/checkpoint/checksum.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct transfer {
    const char *path;
    hid_t file;
    bool writing;
};

enum field_kind { FIELD_INTEGER, FIELD_REAL, FIELD_TEXT };

#define FIELD(name, kind, member)                                                               \
    {                                                                                           \
        name, kind, offsetof(struct run_record, member), sizeof((struct run_record *)0)->member \
    }

static const struct field {
    const char *name; /* of the file's attribute */
    enum field_kind kind;
    size_t offset, size;
} fields[] = {
    FIELD("step", FIELD_INTEGER, step),
    FIELD("loss", FIELD_REAL, loss),
    FIELD("best_step", FIELD_INTEGER, best_step),
    FIELD("best_top1", FIELD_REAL, best_score),
    FIELD("best_loss", FIELD_REAL, best_loss),
    FIELD("micro_batch", FIELD_INTEGER, micro_batch),
    FIELD("zero_init_residual", FIELD_INTEGER, zero_init_residual),
    FIELD("model", FIELD_TEXT, model),
    FIELD("init", FIELD_TEXT, init),
    FIELD("data", FIELD_TEXT, data.text),
    FIELD("validation", FIELD_TEXT, validation.text),
    FIELD("options", FIELD_TEXT, options),
    FIELD("preprocessing", FIELD_TEXT, preprocessing.text),
};

static rondo_status fail_on(const struct transfer *transfer, const char *name)
{
    if (transfer->writing)
        return H5_FAIL(RONDO_ERROR_IO, "cannot build %s of %s in memory", name, transfer->path);
    return REFUSE("%s has no %s of the shape that this run needs", transfer->path, name);
}

static hid_t text_type(size_t size)
{
    const hid_t type = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static rondo_status move_attribute(const struct transfer *transfer, const char *name, hid_t type,
                                   void *value)
{
    const bool moved = transfer->writing ? h5_write_attribute(transfer->file, name, type, value)
                                         : h5_read_attribute(transfer->file, name, type, value);
    return moved ? RONDO_OK : fail_on(transfer, name);
}

static rondo_status move_record(const struct transfer *transfer, struct run_record *record)
{
    TRY(move_attribute(transfer, "rondo_format", H5T_NATIVE_INT64, &record->format));
    if (record->format > PREPROCESSING_FORMAT)
        return REFUSE("%s is in format %" PRId64 ", from a newer rondo; upgrade to read it",
                      transfer->path, record->format);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        char *value = (char *)record + field->offset;
        if (value == record->preprocessing.text && record->format == PREPROCESSING_FORMAT_1)
            continue;
        const hid_t type = field->kind == FIELD_INTEGER ? H5T_NATIVE_INT64
                           : field->kind == FIELD_REAL
                               ? H5T_NATIVE_DOUBLE
                               : text_type(transfer->writing ? strlen(value) + 1 : field->size);
        TRY(move_attribute(transfer, field->name, type, value));
    }
    if (transfer->writing ? record->forwards > 0 : H5Aexists(transfer->file, "forwards") > 0)
        TRY(move_attribute(transfer, "forwards", H5T_NATIVE_INT64, &record->forwards));
    return RONDO_OK;
}

static bool read_dataset(hid_t file, const char *name, hid_t type, int rank, const hsize_t *dims,
                         void *values)
{
    const hid_t space = h5_hold(H5Screate_simple(rank, dims, NULL));
    const hid_t dataset = h5_hold(H5Dopen2(file, name, H5P_DEFAULT));
    return H5Sextent_equal(space, h5_hold(H5Dget_space(dataset))) > 0 &&
           H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
}

static rondo_status move_dataset(const struct transfer *transfer, const char *name,
                                 const struct parameter *item, void *values)
{
    hsize_t dims[COUNT_OF(item->dims)];
    for (int i = 0; i < item->rank; i++)
        dims[i] = (hsize_t)item->dims[i];
    const hid_t type = item->spec.role == PARAMETER_COUNTER ? H5T_NATIVE_INT64 : H5T_NATIVE_FLOAT;
    const bool moved =
        transfer->writing
            ? h5_write_array(transfer->file, name, type, item->rank, dims, values) >= 0
            : read_dataset(transfer->file, name, type, item->rank, dims, values);
    return moved ? RONDO_OK : fail_on(transfer, name);
}

static rondo_status move_normalization(const struct transfer *transfer, int64_t channels,
                                       float *mean, float *std)
{
    const struct parameter item = {.spec.role = PARAMETER_CONSTANT, .rank = 1, .dims = {channels}};
    TRY(move_dataset(transfer, "/mean", &item, mean));
    return move_dataset(transfer, "/std", &item, std);
}

/* Between a flat array and PyTorch's layout. */
static rondo_status move_floats(const struct transfer *transfer, const char *name,
                                const struct parameter *parameter, float *flat)
{
    const int64_t count = parameter_elements(&parameter->spec);
    SCOPED float *tensor = NULL;
    TRY(ALLOCATE(&tensor, count));
    for (int64_t i = 0; transfer->writing && i < count; i++) {
        tensor[i] = flat[parameter_position(parameter, i)];
        if (!isfinite(tensor[i]))
            return FAIL(RONDO_ERROR_DIVERGED,
                        "%s is not finite, so %s was not saved; try a smaller --lr", name,
                        transfer->path);
    }
    TRY(H5_SCOPE(move_dataset(transfer, name, parameter, tensor)));
    for (int64_t i = 0; !transfer->writing && i < count; i++)
        flat[parameter_position(parameter, i)] = tensor[i];
    return RONDO_OK;
}

static rondo_status move_tensor(const struct transfer *transfer, const struct state_array *array,
                                const struct parameter *parameter, int64_t *counter)
{
    SCOPED char *name = NULL;
    TRY(format_text(&name, "/%s/%s", array->name, parameter->name));
    return counter ? H5_SCOPE(move_dataset(transfer, name, parameter, counter))
                   : move_floats(transfer, name, parameter, array->values);
}

/* Takes HDF5's lock for one tensor at a time, so that the loader's threads are not kept out. */
static rondo_status move_tensors(const struct transfer *transfer,
                                 const struct parameters *parameters,
                                 const struct snapshot *snapshot)
{
    for (int a = 0; a < snapshot->array_count; a++) {
        const struct state_array *array = &snapshot->arrays[a];
        for (int i = 0; i < parameters->item_count; i++) {
            const struct parameter *parameter = &parameters->items[i];
            const bool counts = parameter->spec.role == PARAMETER_COUNTER;
            if (parameter_is_saved(parameter) &&
                (counts ? a == 0 : parameter->offset < array->floats))
                TRY(move_tensor(transfer, array, parameter,
                                counts ? &snapshot->counters[i] : NULL));
        }
    }
    return RONDO_OK;
}

static rondo_status fill(const struct transfer *transfer, const struct parameters *parameters,
                         const rondo_model_info *model, const struct snapshot *snapshot)
{
    TRY(H5_SCOPE(move_record(transfer, (struct run_record *)&snapshot->record)));
    if (model)
        TRY(H5_SCOPE(move_normalization(transfer, model->channels, (float *)model->mean,
                                        (float *)model->std)));
    return move_tensors(transfer, parameters, snapshot);
}

rondo_status checkpoint_write(const char *path, const struct parameters *parameters,
                              const rondo_model_info *model, const struct snapshot *snapshot)
{
    struct transfer transfer = {.path = path, .writing = true};
    TRY(H5_SCOPE(h5_image_begin(path, &transfer.file)));
    SCOPED_BY(buffer_free) struct buffer image = {0};
    const rondo_status filled = fill(&transfer, parameters, model, snapshot);
    TRY(H5_SCOPE(h5_image_end(path, transfer.file, filled, &image)));
    return checksum_write(path, image.data, image.capacity);
}

static rondo_status read_record(const char *path, struct run_record *record)
{
    struct transfer transfer = {.path = path};
    TRY(h5_open_file(path, &transfer.file));
    return move_record(&transfer, record);
}

rondo_status checkpoint_read_record(const char *path, struct run_record *record)
{
    return H5_SCOPE(read_record(path, record));
}

static rondo_status read_normalization(const char *path, int64_t channels, float *mean, float *std)
{
    struct transfer transfer = {.path = path};
    TRY(h5_open_file(path, &transfer.file));
    return move_normalization(&transfer, channels, mean, std);
}

rondo_status checkpoint_read_normalization(const char *path, int64_t channels, float *mean,
                                           float *std)
{
    return H5_SCOPE(read_normalization(path, channels, mean, std));
}

static rondo_status read_tensors(const char *path, const struct parameters *parameters,
                                 struct snapshot *snapshot)
{
    struct transfer transfer = {.path = path};
    TRY(h5_open_file(path, &transfer.file));
    return move_tensors(&transfer, parameters, snapshot);
}

rondo_status checkpoint_read_tensors(const char *path, const struct parameters *parameters,
                                     struct snapshot *snapshot)
{
    return H5_SCOPE(read_tensors(path, parameters, snapshot));
}
