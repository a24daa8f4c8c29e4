#include "engine/onnx/import/file.h"

#include "core/scoped.h"
#include "util/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Two bytes of a file can stand for a message of hundreds, so the parser's memory is rationed. */
enum { PARSER_BASE_BYTES = 96 << 20, PARSER_BYTES_PER_BYTE = 2, BLOCK_OVERHEAD = 16 };

static void *rationed_allocate(void *user, size_t bytes)
{
    int64_t *budget = user;
    *budget -= (int64_t)bytes + BLOCK_OVERHEAD;
    void *block = *budget < 0 ? NULL : malloc(bytes ? bytes : 1);
    *budget = block ? *budget : -1;
    return block;
}

static void release(void *user, void *block)
{
    free(block);
}

static rondo_status fail_to_parse(const struct onnx_file *file, const uint8_t *bytes, size_t size)
{
    static const char pointer[] = "version https://git-lfs";
    if (file->parser_budget < 0)
        return REFUSE("its structure needs more memory than there is, or than any network's does");
    if (size >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return REFUSE("it looks like a file from torch.save; write it with torch.onnx.export");
    if (size >= strlen(pointer) && memcmp(bytes, pointer, strlen(pointer)) == 0)
        return REFUSE("it is a Git LFS pointer; run git lfs pull");
    return REFUSE("it is cut off, damaged or not ONNX; copy or export it again");
}

static rondo_status parse(struct onnx_file *file, int descriptor)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return REFUSE("%s", strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return REFUSE("it is %s", S_ISREG(status.st_mode) ? "empty" : "not a file");
    if (status.st_size > INT32_MAX)
        return REFUSE("it is past the 2 GiB that an ONNX file can hold; export it with "
                      "external_data=True");
    const size_t size = (size_t)status.st_size;
    uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return REFUSE("%s", strerror(errno));
    file->parser_budget = PARSER_BASE_BYTES + PARSER_BYTES_PER_BYTE * status.st_size;
    ProtobufCAllocator allocator = {rationed_allocate, release, &file->parser_budget};
    file->model = onnx__model__unpack(&allocator, size, bytes);
    const rondo_status result =
        file->model && file->model->graph ? RONDO_OK : fail_to_parse(file, bytes, size);
    munmap(bytes, size);
    return result;
}

rondo_status onnx_file_open(const char *path, struct onnx_file *file)
{
    *file = (struct onnx_file){.path = path, .external_bytes = json_object()};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait */
    const rondo_status status = parse(file, descriptor);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

Onnx__Graph *onnx_file_parse_graph(struct onnx_file *file, ProtobufCBinaryData bytes)
{
    ProtobufCAllocator allocator = {rationed_allocate, release, &file->parser_budget};
    return onnx__graph__unpack(&allocator, bytes.len, bytes.data);
}

void onnx_file_close(struct onnx_file *file)
{
    if (file->model)
        onnx__model__free_unpacked(file->model, &(ProtobufCAllocator){.free = release});
    json_decref(file->external_bytes);
}

rondo_status dims_check(const struct dims *dims)
{
    double product = 1;
    for (int i = 0; i < dims->rank; i++) {
        product *= dims->at[i] > 0 ? (double)dims->at[i] : 1;
        if (dims->at[i] < 0 || product > 0x1p46)
            return REFUSE("no tensor can have the shape %s", format_dims(dims).text);
    }
    return RONDO_OK;
}

int64_t dims_product(const struct dims *dims, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= dims->at[i];
    return product;
}

struct dims_text format_dims(const struct dims *dims)
{
    struct dims_text shown = {"["};
    size_t used = 1;
    for (int i = 0; i < dims->rank; i++)
        used += (size_t)snprintf(shown.text + used, sizeof shown.text - used, "%s%" PRId64,
                                 i ? "," : "", dims->at[i]);
    shown.text[used] = ']';
    return shown;
}

const char *property_of(Onnx__Property *const *properties, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(properties[i]->key, key) == 0)
            return properties[i]->value;
    }
    return NULL;
}
