/* Passing statuses up, and the checks that every public entry point makes. */
#ifndef UTIL_STATUS_H
#define UTIL_STATUS_H

#include <rondo/base.h>

enum { MESSAGE_BYTES = 2048 };

/* Returns from the calling function if `call` fails. */
#define TRY(call)                               \
    do {                                        \
        const rondo_status try_status = (call); \
        if (try_status != RONDO_OK)             \
            return try_status;                  \
    } while (0)

/* rondo_fail for a constant status, in a form that shows static analysers what it returns. */
#define FAIL(status, ...) (rondo_fail(status, __VA_ARGS__), (status))
#define REFUSE(...) FAIL(RONDO_ERROR_INPUT, __VA_ARGS__)
#define OUT_OF_MEMORY() FAIL(RONDO_ERROR_MEMORY, "out of memory")

#define REQUIRE(pointer)                                                          \
    do {                                                                          \
        if (!(pointer))                                                           \
            return FAIL(RONDO_ERROR_INPUT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* A failure set aside, with its message, while other calls are made or on another thread. */
struct kept_error {
    rondo_status status;
    char message[MESSAGE_BYTES];
};

void error_keep(struct kept_error *error, rondo_status status);

/* Returns the kept status, and makes a failure's message this thread's again. */
rondo_status error_restore(const struct kept_error *error);

/* Lays a caller's size-prefixed options, perhaps from an older header, over `defaults`. Options
 * structs only grow at the end, and a new field never goes into an older version's tail padding. */
rondo_status options_adopt(void *defaults, const void *given, const char *type_name);

#endif
