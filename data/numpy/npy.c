/* The .npy format, versions 1 to 3: a magic string, a Python dictionary, and the values. */
#include "data/numpy/numpy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_HEADER_BYTES = 1 << 20, MAX_ITEM_BYTES = 1 << 20 };

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* What follows a key and its colon, or else the end of the text. */
static const char *find_value(const char *dictionary, const char *quoted_key)
{
    const char *key = strstr(dictionary, quoted_key), *end = strchr(dictionary, '\0');
    const char *colon = key ? skip_spaces(key + strlen(quoted_key)) : end;
    return *colon == ':' ? skip_spaces(colon + 1) : end;
}

/* Such as '<f4', '|O' or '<M8[s]'. A list describes records. */
static bool parse_type(const char *text, struct numpy_array *array)
{
    array->kind = 'V';
    if (*text != '\'')
        return *text == '[';
    const bool ordered = text[1] && strchr("<>|=", text[1]);
    array->big_endian =
        text[1] == '>' || (text[1] != '<' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    text += 1 + ordered;
    array->kind = *text;
    if (!isalpha((unsigned char)*text))
        return false;
    if (!strchr("biufSU", *text))
        return true;
    char *end = NULL;
    const int64_t size = strtoll(text + 1, &end, 10);
    if (!isdigit((unsigned char)text[1]) || *end != '\'' || size > MAX_ITEM_BYTES)
        return false;
    array->item_bytes = array->kind == 'U' ? 4 * size : size;
    return true;
}

/* Such as (), (5,) or Python 2's (5L, 3L). */
static bool parse_shape(const char *text, struct numpy_array *array)
{
    if (*text != '(')
        return false;
    array->bytes = array->item_bytes;
    for (text = skip_spaces(text + 1); *text != ')'; text = skip_spaces(text + (*text == ','))) {
        char *end = NULL;
        const int64_t length = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text) || array->rank == NUMPY_MAX_AXES ||
            __builtin_mul_overflow(array->bytes, length, &array->bytes))
            return false;
        array->dims[array->rank++] = length;
        text = skip_spaces(end + (*end == 'L'));
        if (*text != ',' && *text != ')')
            return false;
    }
    return true;
}

static bool parse_dictionary(char *text, struct numpy_array *array)
{
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    if (!parse_type(find_value(text, "'descr'"), array) ||
        !parse_shape(find_value(text, "'shape'"), array))
        return false;
    const char *order = find_value(text, "'fortran_order'");
    const bool fortran = strncmp(order, "True", 4) == 0;
    int long_axes = 0;
    for (int axis = 0; axis < array->rank; axis++)
        long_axes += array->dims[axis] > 1;
    array->fortran_order = fortran && long_axes > 1; /* otherwise the two orders are one */
    return fortran || strncmp(order, "False", 5) == 0;
}

static rondo_status fail_as_damaged(const struct numpy_stream *stream)
{
    return REFUSE("%s has a damaged NumPy header; copy or save it again", stream->name);
}

static rondo_status read_preamble(struct numpy_stream *stream, int64_t *dictionary_bytes,
                                  int64_t *header_bytes)
{
    uint8_t magic[8], length[4] = {0};
    TRY(stream->read(stream, magic, sizeof magic));
    if (memcmp(magic, NUMPY_MAGIC, strlen(NUMPY_MAGIC)) != 0)
        return fail_as_damaged(stream);
    if (magic[6] < 1 || magic[6] > 3)
        return REFUSE("%s is damaged, or has NumPy's format %d, and rondo reads 1 to 3; save it "
                      "again with numpy.save",
                      stream->name, magic[6]);
    const int64_t width = magic[6] == 1 ? 2 : 4;
    TRY(stream->read(stream, length, width));
    *dictionary_bytes = length[0] | length[1] << 8 | length[2] << 16 | (int64_t)length[3] << 24;
    *header_bytes = (int64_t)sizeof magic + width + *dictionary_bytes;
    return *dictionary_bytes > MAX_HEADER_BYTES ? fail_as_damaged(stream) : RONDO_OK;
}

rondo_status numpy_read_header(struct numpy_stream *stream, struct numpy_array *array)
{
    int64_t length = 0;
    TRY(read_preamble(stream, &length, &array->header_bytes));
    SCOPED char *dictionary = NULL;
    TRY(ALLOCATE(&dictionary, length + 1));
    TRY(stream->read(stream, dictionary, length));
    if (!parse_dictionary(dictionary, array))
        return fail_as_damaged(stream);
    const int64_t left = stream->bytes - array->header_bytes;
    if (left < array->bytes)
        return REFUSE("%s is cut off: it has %" PRId64 " of its array's %" PRId64
                      " bytes; copy or save it again",
                      stream->name, left, array->bytes);
    if (left > array->bytes && array->item_bytes > 0)
        return REFUSE("%s goes on for %s after its array, as when numpy.save wrote to it more than "
                      "once; concatenate the arrays, and save them as one",
                      stream->name, format_bytes(left - array->bytes).text);
    return RONDO_OK;
}

struct file_stream {
    struct numpy_stream base;
    int descriptor;
    int64_t at;
};

static rondo_status read_file(struct numpy_stream *stream, void *to, int64_t bytes)
{
    struct file_stream *file = (struct file_stream *)stream;
    file->at += bytes;
    return io_read(file->descriptor, stream->name, to, bytes, file->at - bytes);
}

rondo_status npy_visit(const char *path, numpy_visitor *visit, void *user)
{
    struct file_stream file = {.base = {.read = read_file, .name = path}};
    struct stat found;
    TRY(io_open(path, &file.descriptor, &found));
    file.base.bytes = found.st_size;
    struct numpy_array array = {.entry = -1};
    rondo_status status = numpy_read_header(&file.base, &array);
    array.offset = array.header_bytes;
    if (status == RONDO_OK)
        status = visit("array", &array, &file.base, user);
    close(file.descriptor);
    return status;
}
