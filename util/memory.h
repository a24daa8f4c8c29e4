/* Host memory. */
#ifndef UTIL_MEMORY_H
#define UTIL_MEMORY_H

#include "util/status.h"

/* Points *pointer at `count` zeroed elements of its own type, to be released with free. */
#define ALLOCATE(pointer, count) allocate_zeroed((void **)(pointer), (count), sizeof **(pointer))
rondo_status allocate_zeroed(void **pointer, int64_t count, size_t size);

/* Makes room for element `index` of an array that only ever grows through this call, one element at
 * a time from NULL, and zeroes that element. */
#define GROW(pointer, index) grow_array((void **)(pointer), (index), sizeof **(pointer))
rondo_status grow_array(void **pointer, int64_t index, size_t size);

/* Memory that is reused, and only ever grows. Starts zeroed; release `data` with free. */
struct buffer {
    uint8_t *data;
    int64_t capacity;
};

/* Makes room for `bytes`. The content is lost if the buffer has to grow. */
rondo_status buffer_reserve(struct buffer *buffer, int64_t bytes);

/* Points *text at a new formatted string, to be released with free. */
rondo_status format_text(char **text, const char *format, ...) RONDO_PRINTF(2);

/* "1.5 GiB", for messages: printf("%s", format_bytes(n).text). */
struct byte_text {
    char text[24];
};
struct byte_text format_bytes(int64_t bytes);

#endif
