/* A tensor's numbers, from the model's file or from one beside it. */
#include "core/tensor.h"
#include "core/scoped.h"
#include "data/image/convert.h"
#include "engine/onnx/import/file.h"
#include "util/file.h"
#include "util/numeric.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct number_type number_types[] = {
    [ONNX__ELEMENT__FLOAT] = {NUMBER_FLOAT, 4, false},
    [ONNX__ELEMENT__DOUBLE] = {NUMBER_FLOAT, 8, false},
    [ONNX__ELEMENT__FLOAT16] = {NUMBER_FLOAT, 2, false},
    [ONNX__ELEMENT__BFLOAT16] = {NUMBER_FLOAT, 2, false},
    [ONNX__ELEMENT__BOOL] = {NUMBER_UNSIGNED, 1, false},
    [ONNX__ELEMENT__UINT8] = {NUMBER_UNSIGNED, 1, false},
    [ONNX__ELEMENT__UINT16] = {NUMBER_UNSIGNED, 2, false},
    [ONNX__ELEMENT__UINT32] = {NUMBER_UNSIGNED, 4, false},
    [ONNX__ELEMENT__UINT64] = {NUMBER_UNSIGNED, 8, false},
    [ONNX__ELEMENT__INT8] = {NUMBER_SIGNED, 1, false},
    [ONNX__ELEMENT__INT16] = {NUMBER_SIGNED, 2, false},
    [ONNX__ELEMENT__INT32] = {NUMBER_SIGNED, 4, false},
    [ONNX__ELEMENT__INT64] = {NUMBER_SIGNED, 8, false},
};

bool element_is_known(int element)
{
    return element >= 0 && element < COUNT_OF(number_types) && number_types[element].bytes > 0;
}

bool element_is_real(int element)
{
    return element_is_known(element) && number_types[element].kind == NUMBER_FLOAT;
}

/* Numbers in memory. Each is the first bytes of its place, since both sides are little-endian. */
struct numbers {
    const void *first;
    size_t count, spacing;
};

static struct numbers inner_numbers(const Onnx__Tensor *tensor)
{
    const size_t bytes = (size_t)number_types[tensor->element].bytes;
    if (tensor->has_raw)
        return (struct numbers){tensor->raw.data, tensor->raw.len / bytes, bytes};
    switch (tensor->element) {
    case ONNX__ELEMENT__FLOAT:
        return (struct numbers){tensor->floats, tensor->n_floats, sizeof(float)};
    case ONNX__ELEMENT__DOUBLE:
        return (struct numbers){tensor->doubles, tensor->n_doubles, sizeof(double)};
    case ONNX__ELEMENT__INT64:
        return (struct numbers){tensor->int64s, tensor->n_int64s, sizeof(int64_t)};
    case ONNX__ELEMENT__UINT32:
    case ONNX__ELEMENT__UINT64:
        return (struct numbers){tensor->uint64s, tensor->n_uint64s, sizeof(uint64_t)};
    default:
        return (struct numbers){tensor->int32s, tensor->n_int32s, sizeof(int32_t)};
    }
}

static double number_in(int element, const uint8_t *at)
{
    uint16_t half = 0;
    if (element != ONNX__ELEMENT__BFLOAT16)
        return stored_number(at, number_types[element], 0);
    memcpy(&half, at, sizeof half);
    return bf16_to_float(half);
}

static void decode(int element, struct numbers numbers, double *doubles, float *floats)
{
    if (floats && element == ONNX__ELEMENT__FLOAT && numbers.count > 0) {
        memcpy(floats, numbers.first, numbers.count * sizeof *floats);
        return;
    }
    for (size_t i = 0; i < numbers.count; i++) {
        const double number =
            number_in(element, (const uint8_t *)numbers.first + i * numbers.spacing);
        if (floats)
            floats[i] = (float)number;
        else
            doubles[i] = number;
    }
}

/* ---- External data. */

struct external {
    int descriptor;
    const char *location;
    struct stat status;
    int64_t offset, bytes;
};

static void external_close(struct external *external)
{
    if (external->descriptor >= 0)
        close(external->descriptor);
}

static bool climbs(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return location[0] == '/';
}

/* Opens `location` below `*descriptor`, one part at a time, so that no link is followed. */
static rondo_status descend(const char *location, int *descriptor)
{
    SCOPED char *parts = NULL;
    TRY(format_text(&parts, "%s", location));
    char *rest = NULL;
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        const int next = openat(*descriptor, part, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (next < 0 && errno == ELOOP)
            return REFUSE("its external data %.200s is behind a symbolic link, which could lead "
                          "outside the model's folder; copy the file there",
                          location);
        if (next < 0)
            return REFUSE("cannot read its external data %.200s: %s; keep that file beside it",
                          location, strerror(errno));
        close(*descriptor);
        *descriptor = next;
    }
    return RONDO_OK;
}

/* -1 if it is no count. */
static int64_t external_number(const Onnx__Tensor *tensor, const char *key, int64_t fallback)
{
    const char *text = property_of(tensor->external, tensor->n_external, key);
    if (!text)
        return fallback;
    char *end = NULL;
    const int64_t number = strtoll(text, &end, 10);
    return end > text && !*end ? number : -1;
}

static rondo_status external_open(const struct onnx_file *file, const Onnx__Tensor *tensor,
                                  struct external *external)
{
    const char *location = property_of(tensor->external, tensor->n_external, "location");
    if (!location || climbs(location))
        return REFUSE("the tensor %.200s has its data in \"%.200s\", outside the model's folder",
                      tensor->name, location ? location : "");
    SCOPED char *model = NULL;
    TRY(format_text(&model, "%s", file->path));
    external->location = location;
    external->descriptor = open(dirname(model), O_PATH | O_CLOEXEC | O_DIRECTORY);
    TRY(descend(location, &external->descriptor));
    if (fstat(external->descriptor, &external->status) != 0 || !S_ISREG(external->status.st_mode))
        return REFUSE("its external data %.200s is not a file", location);
    external->bytes = number_types[tensor->element].bytes;
    for (size_t i = 0; i < tensor->n_dims; i++)
        external->bytes *= tensor->dims[i];
    external->offset = external_number(tensor, "offset", 0);
    if (external->offset < 0 ||
        external_number(tensor, "length", external->bytes) != external->bytes)
        return REFUSE("the tensor %.200s has a damaged offset or length", tensor->name);
    if (external->bytes > external->status.st_size - external->offset)
        return REFUSE("its external data %.200s is cut off; copy it again", location);
    return RONDO_OK;
}

/* Tensors that overlapped could make a small file stand for any amount of memory. */
static rondo_status check_external(struct onnx_file *file, const Onnx__Tensor *tensor)
{
    SCOPED_BY(external_close) struct external external = {.descriptor = -1};
    TRY(external_open(file, tensor, &external));
    char key[32];
    snprintf(key, sizeof key, "%ju", (uintmax_t)external.status.st_ino);
    const int64_t bytes =
        external.bytes + json_integer_value(json_object_get(file->external_bytes, key));
    if (bytes > external.status.st_size)
        return REFUSE("its tensors overlap in %.200s", external.location);
    return json_object_set_new(file->external_bytes, key, json_integer(bytes)) == 0
               ? RONDO_OK
               : OUT_OF_MEMORY();
}

static rondo_status read_external(const struct onnx_file *file, const Onnx__Tensor *tensor,
                                  double *doubles, float *floats)
{
    SCOPED_BY(external_close) struct external external = {.descriptor = -1};
    TRY(external_open(file, tensor, &external));
    SCOPED uint8_t *bytes = NULL;
    TRY(ALLOCATE(&bytes, external.bytes));
    for (int64_t done = 0, got = 0; done < external.bytes; done += got) {
        got = pread(external.descriptor, bytes + done, (size_t)(external.bytes - done),
                    external.offset + done);
        if (got <= 0)
            return REFUSE("cannot read its external data %.200s: %s", external.location,
                          got ? strerror(errno) : "it is cut off");
    }
    const size_t each = (size_t)number_types[tensor->element].bytes;
    decode(tensor->element, (struct numbers){bytes, (size_t)external.bytes / each, each}, doubles,
           floats);
    return RONDO_OK;
}

rondo_status tensor_check(struct onnx_file *file, const Onnx__Tensor *tensor, struct dims *dims)
{
    if (!element_is_known(tensor->element) || tensor->n_dims > MAX_RANK)
        return REFUSE("the tensor %.200s has ONNX's type %d and %zu axes, but rondo reads floats "
                      "of 16 bits or more, integers and booleans, with up to %d axes",
                      tensor->name, tensor->element, tensor->n_dims, MAX_RANK);
    *dims = (struct dims){.rank = (int)tensor->n_dims};
    for (int i = 0; i < dims->rank; i++)
        dims->at[i] = tensor->dims[i];
    TRY(dims_check(dims));
    if (tensor->is_external)
        return check_external(file, tensor);
    const size_t count = inner_numbers(tensor).count;
    if ((int64_t)count != dims_count(dims))
        return REFUSE("the tensor %.200s is %s, but holds %zu numbers", tensor->name,
                      format_dims(dims).text, count);
    return RONDO_OK;
}

rondo_status tensor_read(const struct onnx_file *file, const Onnx__Tensor *tensor, double *doubles,
                         float *floats)
{
    if (tensor->is_external)
        return read_external(file, tensor, doubles, floats);
    decode(tensor->element, inner_numbers(tensor), doubles, floats);
    return RONDO_OK;
}
