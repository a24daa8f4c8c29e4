/* The commands and the server fail as the library does: with a status and a message, which main
 * prints once. */
#ifndef SERVE_STATUS_H
#define SERVE_STATUS_H

#include <rondo/base.h>

/* Returns from the calling function if `call` fails. */
#define TRY(call)                               \
    do {                                        \
        const rondo_status try_status = (call); \
        if (try_status != RONDO_OK)             \
            return try_status;                  \
    } while (0)

/* Failures, in a form that shows static analysers what they return. */
#define FAIL(status, ...) (rondo_fail(status, __VA_ARGS__), (status))
#define REFUSE(...) FAIL(RONDO_ERROR_INPUT, __VA_ARGS__)
#define OUT_OF_MEMORY() FAIL(RONDO_ERROR_MEMORY, "out of memory")

#endif
