/* What every test program shares. A program defines test_suite(), and main comes from here. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include "util/numeric.h"

#include <check.h>
#include <string.h>

#include <rondo/base.h>

Suite *test_suite(void);

/* All ranks, for a program that CTest started under mpirun; otherwise NULL. Under mpirun every rank
 * runs every test, and the first failure ends the job. */
rondo_group *test_group(void);

/* A path in a folder that all ranks share, and that is removed at exit. Valid until then. */
const char *test_path(const char *format, ...) RONDO_PRINTF(1);

/* Everything that the library has logged in this process since the last call. */
const char *test_take_log(void);

/* A new case of the suite, without Check's time limit: CTest has one for the whole program. */
TCase *test_case(Suite *suite, const char *name);

#define ck_ok(call)                                                                   \
    do {                                                                              \
        const rondo_status ck_status = (call);                                        \
        ck_assert_msg(ck_status == RONDO_OK, "%s: %s", #call, rondo_error_message()); \
    } while (0)

#define ck_contains(text, part)                                                         \
    do {                                                                                \
        const char *ck_text = (text);                                                   \
        ck_assert_msg(strstr(ck_text, part), "\"%s\" is not in \"%s\"", part, ck_text); \
    } while (0)

/* The call fails with this status, and with a message that contains `part`. */
#define ck_fails(call, status, part)                                                            \
    do {                                                                                        \
        const rondo_status ck_status = (call);                                                  \
        ck_assert_msg(ck_status == (status), "%s gave status %d, not %s: %s", #call, ck_status, \
                      #status, rondo_error_message());                                          \
        ck_contains(rondo_error_message(), part);                                               \
    } while (0)

#endif
