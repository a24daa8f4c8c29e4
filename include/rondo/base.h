/* Statuses, messages, logging and groups of ranks: what every other header builds on.
 *
 * Conventions of the whole API:
 * - A call that fails returns a status other than RONDO_OK and leaves a message.
 * - A *collective* call is made by every rank of the group, in the same order. Bad input on any
 *   rank fails it on all ranks, with the same status and message. Other calls are local.
 * - An options struct starts from its _INIT macro, which records its size, so that later versions
 *   can add fields. Nothing that it points to is used after the call returns, except handles.
 * - Every _close and _destroy function accepts NULL. Handles other than groups may be closed in any
 *   order, since each lives on while another uses it. */
#ifndef RONDO_BASE_H
#define RONDO_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RONDO_API __attribute__((visibility("default")))
#define RONDO_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rondo_status {
    RONDO_OK = 0,
    RONDO_ERROR_INPUT = 1,       /* a bad argument, option or input file */
    RONDO_ERROR_MEMORY = 2,      /* not enough host or device memory */
    RONDO_ERROR_UNAVAILABLE = 3, /* this build or machine lacks what was asked for */
    RONDO_ERROR_IO = 4,          /* output could not be written */
    RONDO_ERROR_DEVICE = 5,      /* the GPU or one of its libraries failed */
    RONDO_ERROR_COMM = 6,        /* MPI or NCCL failed, or a rank stopped answering */
    RONDO_ERROR_DIVERGED = 7,    /* a loss, gradient or weight is not finite */
    RONDO_INTERRUPTED = 8,       /* a run was asked to stop early, and saved a checkpoint */
    RONDO_ERROR_CORRUPT = 9,     /* ranks that must have the same weights do not */
    RONDO_ERROR_LEFT_OUT = 10,   /* this rank has left an elastic run, with which others go on */
} rondo_status;

/* The library's version, as "major.minor.patch". */
RONDO_API const char *rondo_version(void);

/* Why this thread's latest failed call failed. Valid until its next failure. */
RONDO_API const char *rondo_error_message(void);

/* Sets this thread's message and returns `status`, so that callbacks fail as the library does.
 * The arguments may include rondo_error_message(). */
RONDO_API rondo_status rondo_fail(rondo_status status, const char *format, ...) RONDO_PRINTF(2);

typedef enum rondo_log_level {
    RONDO_LOG_DEBUG = 0,
    RONDO_LOG_INFO = 1,
    RONDO_LOG_WARNING = 2,
} rondo_log_level;

typedef void (*rondo_log_callback)(rondo_log_level level, const char *message, void *user);

/* The library never prints: it hands each log message, without a final newline, to this callback,
 * from any of its threads. Set it before other calls. NULL, the default, drops them. */
RONDO_API void rondo_set_log_callback(rondo_log_callback callback, void *user);
RONDO_API void rondo_log(rondo_log_level level, const char *format, ...) RONDO_PRINTF(2);

/* The ranks that work together; rondo/mpi.h makes one. Wherever a group is asked for, NULL means
 * this process alone, which needs no MPI. */
typedef struct rondo_group rondo_group;

RONDO_API int rondo_group_rank(const rondo_group *group);
RONDO_API int rondo_group_size(const rondo_group *group);

/* Makes every later collective call fail with RONDO_ERROR_COMM, naming the late ranks and their
 * hosts, rather than wait longer than this for them. After that, end the job with MPI_Abort. A
 * group starts with INFINITY. */
RONDO_API rondo_status rondo_group_set_timeout(rondo_group *group, double seconds);

/* Collective. Lets rondo_trainer_run go on when ranks are lost. The group then shrinks, so its size
 * and this rank's number can change in that call; see docs/how-to/resume.md. Fails with
 * RONDO_ERROR_UNAVAILABLE unless MPI's fault tolerance (ULFM) is on. */
RONDO_API rondo_status rondo_group_set_elastic(rondo_group *group);

/* How many of the ranks that an elastic group has dropped were silent, and could not be killed.
 * MPI_Finalize and the launcher would wait for those, so then end the job with MPI_Abort. */
RONDO_API int rondo_group_silent_ranks(const rondo_group *group);

/* Collective. Returns RONDO_OK if every rank passed it. Otherwise every rank gets the status and
 * message of the lowest rank that failed. */
RONDO_API rondo_status rondo_group_agree(rondo_group *group, rondo_status status);

/* Collective. Fails, quoting the first line that differs, unless all ranks pass the same text. */
RONDO_API rondo_status rondo_group_check_same(rondo_group *group, const char *text);

/* Collective. Close everything that uses the group first. */
RONDO_API void rondo_group_close(rondo_group *group);

#ifdef __cplusplus
}
#endif
#endif
