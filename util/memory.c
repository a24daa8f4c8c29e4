#include "util/memory.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rondo_status fail_to_allocate(int64_t count, size_t size)
{
    return FAIL(RONDO_ERROR_MEMORY, "out of memory for %" PRId64 " items of %zu bytes", count,
                size);
}

rondo_status allocate_zeroed(void **pointer, int64_t count, size_t size)
{
    *pointer = count < 0 ? NULL : calloc(count > 0 ? (size_t)count : 1, size);
    return *pointer ? RONDO_OK : fail_to_allocate(count, size);
}

rondo_status grow_array(void **pointer, int64_t index, size_t size)
{
    const bool full = (index & (index - 1)) == 0; /* capacities are powers of two */
    if (full) {
        const int64_t capacity = max64(1, 2 * index);
        void *grown = reallocarray(*pointer, (size_t)capacity, size);
        if (!grown)
            return fail_to_allocate(capacity, size);
        *pointer = grown;
    }
    memset((char *)*pointer + (size_t)index * size, 0, size);
    return RONDO_OK;
}

rondo_status buffer_reserve(struct buffer *buffer, int64_t bytes)
{
    if (buffer->data && bytes <= buffer->capacity)
        return RONDO_OK;
    free(buffer->data);
    buffer->capacity = 0;
    TRY(ALLOCATE(&buffer->data, bytes));
    buffer->capacity = bytes;
    return RONDO_OK;
}

rondo_status format_text(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return RONDO_OK;
    *text = NULL;
    return FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
}

struct byte_text format_bytes(int64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    struct byte_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, value, units[unit]);
    return result;
}
