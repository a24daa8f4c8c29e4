#include "engine/weights/safetensors.h"

#include "core/scoped.h"
#include "core/tensor.h"
#include "data/image/convert.h"
#include "util/file.h"
#include "util/numeric.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

enum {
    MAX_HEADER_BYTES = 100000000, /* the format's own limit */
    MAX_TENSORS = 1 << 16,        /* resnet152 has 932 */
};

static const char METADATA[] = "__metadata__", CHECKSUM[] = "rondo_checksum";

static const struct stored_type {
    const char *name;
    struct number_type number;
    bool bf16; /* which `number` gives only the size of */
} types[] = {
    {"F32", {NUMBER_FLOAT, 4, false}, false},  {"F16", {NUMBER_FLOAT, 2, false}, false},
    {"BF16", {NUMBER_FLOAT, 2, false}, true},  {"F64", {NUMBER_FLOAT, 8, false}, false},
    {"I64", {NUMBER_SIGNED, 8, false}, false}, {"I32", {NUMBER_SIGNED, 4, false}, false},
};

static const struct stored_type *type_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    }
    return NULL;
}

/* A file's checksum is the sum of these, so saving its tensors in another order keeps it. */
static uint32_t tensor_checksum(const struct stored_tensor *tensor, const void *data)
{
    const uLong named = crc32_z(0, (const Bytef *)tensor->name, strlen(tensor->name));
    return (uint32_t)crc32_z(named, data, (size_t)(tensor->end - tensor->begin));
}

static rondo_status read_at(const struct safetensors *file, int64_t offset, int64_t bytes,
                            void **data)
{
    TRY(allocate_zeroed(data, bytes, 1));
    errno = 0;
    if (fseeko(file->file, offset, SEEK_SET) == 0 &&
        fread(*data, 1, (size_t)bytes, file->file) == (size_t)bytes)
        return RONDO_OK;
    return REFUSE("cannot read %s: %s", file->path, errno ? strerror(errno) : "it is cut off");
}

static rondo_status fail_as_other_format(const char *path, const char *start)
{
    const bool pickle = memcmp(start, "PK\3\4", 4) == 0 || memcmp(start, "\x80\2", 2) == 0;
    return REFUSE("%s is not a safetensors file%s", path,
                  pickle ? "; it looks like one from torch.save, so write its state_dict with "
                           "safetensors.torch.save_file"
                         : "; a run's weights are its model.safetensors");
}

static rondo_status read_header(struct safetensors *file, int64_t file_bytes)
{
    char start[sizeof(uint64_t) + 1] = "";
    uint64_t length = 0;
    const size_t got = fread(start, 1, sizeof start, file->file);
    memcpy(&length, start, sizeof length);
    if (got < sizeof start || start[sizeof length] != '{' || length > MAX_HEADER_BYTES)
        return fail_as_other_format(file->path, start);
    file->data_begin = (int64_t)(sizeof length + length);
    if (file->data_begin > file_bytes)
        return REFUSE("%s is cut off inside its header; copy it again", file->path);

    SCOPED void *text = NULL;
    json_error_t error;
    TRY(read_at(file, sizeof length, (int64_t)length, &text));
    file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    /* Jansson gives no reason for most of its failed allocations. */
    if (!file->header && (!error.text[0] || json_error_code(&error) == json_error_out_of_memory))
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for the header of %s", file->path);
    return file->header ? RONDO_OK : REFUSE("%s has a damaged header: %s", file->path, error.text);
}

static bool parse_shape(const json_t *shape, struct stored_tensor *tensor)
{
    if (!json_is_array(shape) || json_array_size(shape) > SAFETENSORS_MAX_RANK)
        return false;
    tensor->rank = (int)json_array_size(shape);
    tensor->elements = 1;
    for (int i = 0; i < tensor->rank; i++) {
        const json_t *dim = json_array_get(shape, (size_t)i);
        tensor->dims[i] = json_integer_value(dim);
        if (!json_is_integer(dim) || tensor->dims[i] < 0 ||
            __builtin_mul_overflow(tensor->elements, tensor->dims[i], &tensor->elements))
            return false;
    }
    return true;
}

static rondo_status parse_tensor(const char *path, json_t *entry, struct stored_tensor *tensor)
{
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &tensor->type, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !parse_shape(shape, tensor) || begin < 0 || end < begin)
        return REFUSE("%s has a damaged entry for the tensor %s", path, tensor->name);
    tensor->begin = begin;
    tensor->end = end;
    const struct stored_type *type = type_named(tensor->type);
    if (!type)
        return REFUSE("%s: the tensor %s is %s; save the weights as F32, F16 or BF16", path,
                      tensor->name, tensor->type);
    const int bytes = type->number.bytes;
    if ((end - begin) % bytes != 0 || (end - begin) / bytes != tensor->elements)
        return REFUSE("%s: the size of the tensor %s does not match its shape", path, tensor->name);
    return RONDO_OK;
}

static int by_position(const void *left, const void *right)
{
    const struct stored_tensor *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static rondo_status list_tensors(struct safetensors *file, int64_t data_bytes)
{
    if (json_object_size(file->header) > MAX_TENSORS)
        return REFUSE("%s is past the limit of %d tensors", file->path, MAX_TENSORS);
    TRY(ALLOCATE(&file->tensors, (int64_t)json_object_size(file->header)));
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(file->header, name, entry)
    {
        if (strcmp(name, METADATA) == 0)
            continue;
        file->tensors[file->count].name = name;
        TRY(parse_tensor(file->path, entry, &file->tensors[file->count++]));
    }
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, by_position);
    int64_t position = 0;
    for (int64_t i = 0; i < file->count; position = file->tensors[i++].end) {
        const struct stored_tensor *tensor = &file->tensors[i];
        if (tensor->begin != position)
            return REFUSE("%s is damaged: the tensor %s overlaps another or follows a hole",
                          file->path, tensor->name);
        if (tensor->end > data_bytes)
            return REFUSE("%s is cut off inside the tensor %s; copy it again", file->path,
                          tensor->name);
    }
    if (position != data_bytes)
        return REFUSE("%s is damaged: %" PRId64 " bytes follow its last tensor", file->path,
                      data_bytes - position);
    return RONDO_OK;
}

rondo_status safetensors_open(const char *path, struct safetensors *file)
{
    *file = (struct safetensors){.path = path};
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return REFUSE("%s is not a file; a run's weights are its model.safetensors", path);
    file->file = fopen(path, "rbe");
    if (!file->file || fstat(fileno(file->file), &info) != 0)
        return REFUSE("cannot open the weights %s: %s", path, strerror(errno));
    TRY(read_header(file, info.st_size));
    return list_tensors(file, info.st_size - file->data_begin);
}

void safetensors_close(struct safetensors *file)
{
    if (file->file)
        fclose(file->file);
    json_decref(file->header);
    free(file->tensors);
    *file = (struct safetensors){0};
}

const char *safetensors_metadata(const struct safetensors *file, const char *key)
{
    return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

static rondo_status read_bytes(const struct safetensors *file, const struct stored_tensor *tensor,
                               void **data)
{
    return read_at(file, file->data_begin + tensor->begin, tensor->end - tensor->begin, data);
}

rondo_status safetensors_verify(const struct safetensors *file)
{
    const char *stated = safetensors_metadata(file, CHECKSUM);
    if (!stated)
        return RONDO_OK;
    uint32_t checksum = 0;
    for (int64_t i = 0; i < file->count; i++) {
        SCOPED void *data = NULL;
        TRY(read_bytes(file, &file->tensors[i], &data));
        checksum += tensor_checksum(&file->tensors[i], data);
    }
    if (strtoull(stated, NULL, 16) != checksum)
        return REFUSE(
            "%s is damaged: its tensors do not match its checksum; if you changed them on purpose, "
            "leave %s out of the metadata",
            file->path, CHECKSUM);
    return RONDO_OK;
}

rondo_status safetensors_read(const struct safetensors *file, const struct stored_tensor *tensor,
                              double **values)
{
    const struct stored_type *type = type_named(tensor->type);
    SCOPED void *data = NULL;
    TRY(read_bytes(file, tensor, &data));
    TRY(ALLOCATE(values, tensor->elements));
    for (int64_t i = 0; i < tensor->elements; i++)
        (*values)[i] = type->bf16 ? bf16_to_float(((const uint16_t *)data)[i])
                                  : stored_number(data, type->number, i);
    return RONDO_OK;
}

struct contents {
    const char *header;
    const struct stored_tensor *tensors;
    int64_t count;
};

static rondo_status write_contents(FILE *file, const void *content)
{
    const struct contents *contents = content;
    const uint64_t length = (uint64_t)round_up((int64_t)strlen(contents->header), sizeof length);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", (int)length, contents->header);
    for (int64_t i = 0; i < contents->count; i++) {
        const struct stored_tensor *tensor = &contents->tensors[i];
        fwrite(tensor->data, 1, (size_t)(tensor->end - tensor->begin), file);
    }
    return RONDO_OK;
}

/* Places the tensor at `position`, and returns its entry in the header, or NULL. */
static json_t *place_tensor(struct stored_tensor *tensor, int64_t position)
{
    json_auto_t *shape = json_array();
    int failed = 0;
    tensor->elements = 1;
    for (int i = 0; i < tensor->rank; i++) {
        failed |= json_array_append_new(shape, json_integer(tensor->dims[i]));
        tensor->elements *= tensor->dims[i];
    }
    tensor->begin = position;
    tensor->end = position + tensor->elements * type_named(tensor->type)->number.bytes;
    return failed ? NULL
                  : json_pack("{s:s, s:O, s:[II]}", "dtype", tensor->type, "shape", shape,
                              "data_offsets", (json_int_t)tensor->begin, (json_int_t)tensor->end);
}

rondo_status safetensors_write(const char *path, struct stored_tensor *tensors, int64_t count,
                               json_t *metadata)
{
    json_auto_t *header = json_object();
    int failed = json_object_set(header, METADATA, metadata);
    uint32_t checksum = 0;
    for (int64_t i = 0; i < count; i++) {
        failed |= json_object_set_new(header, tensors[i].name,
                                      place_tensor(&tensors[i], i ? tensors[i - 1].end : 0));
        checksum += tensor_checksum(&tensors[i], tensors[i].data);
    }
    failed |= json_object_set_new(metadata, CHECKSUM, json_sprintf("%08" PRIx32, checksum));
    /* Sized first, because json_dumps drops a key, and succeeds, if its buffer cannot grow. */
    const size_t length = failed ? 0 : json_dumpb(header, NULL, 0, JSON_COMPACT);
    SCOPED char *text = NULL;
    TRY(ALLOCATE(&text, (int64_t)length + 1));
    if (length == 0 || json_dumpb(header, text, length, JSON_COMPACT) != length)
        return FAIL(RONDO_ERROR_IO,
                    "cannot make the header of %s: memory ran out, or a name is not UTF-8", path);
    return file_replace(path, write_contents, &(struct contents){text, tensors, count});
}
