/* Releasing things when their block is left, so that TRY may return from anywhere in it. Such a
 * variable needs an initialiser. For JSON values, Jansson's json_auto_t does the same. */
#ifndef CORE_SCOPED_H
#define CORE_SCOPED_H

#include "util/memory.h"

#include <stdlib.h>

/* SCOPED_BY(names_free) struct names list = {0}; ends with names_free(&list). */
#define SCOPED_BY(release) __attribute__((cleanup(release)))

/* SCOPED char *text = NULL; ends with free(text). */
#define SCOPED SCOPED_BY(free_pointee)

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
}

/* TRY for setting up the caller's *handle, which a failure destroys and sets to NULL. */
#define TRY_OR_DESTROY(call, destroy, handle)   \
    do {                                        \
        const rondo_status try_status = (call); \
        if (try_status != RONDO_OK) {           \
            destroy(*(handle));                 \
            *(handle) = NULL;                   \
            return try_status;                  \
        }                                       \
    } while (0)

#endif
