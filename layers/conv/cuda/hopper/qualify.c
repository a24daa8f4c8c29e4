/* rondo-cuda-qualify prints "passed NAME" for each algorithm in turn, and ends at the first that
 * does not pass, with "failed REASON" if it is the kernels' fault and "unable REASON" if not. The
 * verdict's file has the "passed" lines of the algorithms that may run. */
#include "layers/conv/cuda/hopper/qualify.h"

#include "core/cuda/cache.h"
#include "core/os/child.h"
#include "layers/conv/cuda/algorithm.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_ALGORITHMS = 32, START_SECONDS = 120, DEFAULT_SECONDS = 60, LINE_BYTES = 512 };

/* It runs ahead of the others, so that a GPU that is taken, or a library that is slow to load, is
 * not held against them. */
static const char control[] = "cublas";

struct verdict {
    const char *model;
    int ordinal;
    uint32_t untried, passed; /* a bit for each algorithm */
    bool conclusive, hung;
    char reason[LINE_BYTES]; /* of the first failure */
};

static uint32_t hopper_algorithms(void)
{
    uint32_t bits = 0;
    for (int i = 0; conv_algorithms[i]; i++)
        bits |= (uint32_t)kernel_has_name(conv_algorithms[i]->name, "hopper") << i;
    return bits;
}

static double seconds_allowed(void)
{
    const char *text = getenv("RONDO_QUALIFY_SECONDS");
    const double seconds = text ? strtod(text, NULL) : 0;
    return seconds > 0 ? seconds : DEFAULT_SECONDS;
}

/* The program lies beside the module, and is told to load that very file. */
static rondo_status start_program(const struct verdict *verdict, struct child *child)
{
    Dl_info info;
    char module[PATH_MAX], ordinal[16], *program = NULL;
    if (!dladdr(control, &info) || !realpath(info.dli_fname, module))
        return FAIL(RONDO_ERROR_IO, "cannot find the folder of librondo-cuda.so");
    TRY(format_text(&program, "%.*s/rondo-cuda-qualify", (int)(strrchr(module, '/') - module),
                    module));
    snprintf(ordinal, sizeof ordinal, "%d", verdict->ordinal);
    const char *arguments[MOST_ALGORITHMS + 5] = {program, module, ordinal, control};
    for (uint32_t rest = verdict->untried, count = 4; rest; rest &= rest - 1)
        arguments[count++] = conv_algorithms[__builtin_ctz(rest)]->name;
    const rondo_status status = child_start(arguments, child);
    free(program);
    return status;
}

/* Fails with RONDO_ERROR_DEVICE if the algorithm failed, crashed or hung. */
static rondo_status await_pass(struct child *child, double seconds)
{
    char line[LINE_BYTES];
    for (;;) {
        const rondo_status status = child_read_line(child, seconds, line, sizeof line);
        if (status != RONDO_OK)
            return child->interrupted ? RONDO_ERROR_UNAVAILABLE : RONDO_ERROR_DEVICE;
        const char *reason = line + strcspn(line, " ");
        if (strncmp(line, "passed ", 7) == 0)
            return RONDO_OK;
        if (strncmp(line, "failed ", 7) == 0)
            return FAIL(RONDO_ERROR_DEVICE, "%s", reason + 1);
        if (strncmp(line, "unable ", 7) == 0)
            return FAIL(RONDO_ERROR_UNAVAILABLE, "%s", reason + 1);
    }
}

static void note_failure(struct verdict *verdict, const char *name, bool conclusive)
{
    if (!verdict->reason[0] || !conclusive)
        snprintf(verdict->reason, sizeof verdict->reason, "%s%s%s", name, name[0] ? ": " : "",
                 rondo_error_message());
    verdict->conclusive &= conclusive;
}

/* Tries algorithms in one process, until one fails. */
static void try_algorithms(struct verdict *verdict)
{
    struct child child = {0};
    rondo_status status = start_program(verdict, &child);
    if (status == RONDO_OK)
        status = await_pass(&child, START_SECONDS);
    if (status != RONDO_OK)
        note_failure(verdict, "", false);
    while (status == RONDO_OK && verdict->untried) {
        const int index = __builtin_ctz(verdict->untried);
        verdict->untried &= verdict->untried - 1;
        status = await_pass(&child, seconds_allowed());
        if (status == RONDO_OK)
            verdict->passed |= 1U << index;
        else
            note_failure(verdict, conv_algorithms[index]->name, status == RONDO_ERROR_DEVICE);
    }
    verdict->hung = child.late;
    child_end(&child);
}

static rondo_status write_verdict(FILE *file, const void *content)
{
    const struct verdict *verdict = content;
    for (uint32_t rest = verdict->passed; rest; rest &= rest - 1)
        fprintf(file, "passed %s\n", conv_algorithms[__builtin_ctz(rest)]->name);
    if (verdict->reason[0])
        fprintf(file, "failed %s\n", verdict->reason);
    return RONDO_OK;
}

static bool read_verdict(const char *path, struct verdict *verdict)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    char line[2 * LINE_BYTES];
    bool failed = false;
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\r\n")] = '\0';
        failed |= strncmp(line, "failed ", 7) == 0;
        for (int i = 0; strncmp(line, "passed ", 7) == 0 && conv_algorithms[i]; i++)
            verdict->passed |= (uint32_t)(strcmp(line + 7, conv_algorithms[i]->name) == 0) << i;
    }
    if (file)
        fclose(file);
    const bool whole = failed || verdict->passed == verdict->untried;
    verdict->passed = whole ? verdict->passed : 0;
    return whole;
}

/* One hang is enough to wait for, so the algorithms that are left fail with the one that hung. */
static void reach_verdict(const char *path, struct verdict *verdict, char *warning)
{
    rondo_log(RONDO_LOG_INFO, "checking the Hopper kernels, once for %s and its driver",
              verdict->model);
    do
        try_algorithms(verdict);
    while (verdict->untried && verdict->conclusive && !verdict->hung);
    if (!verdict->conclusive) {
        snprintf(warning, MESSAGE_BYTES,
                 "the Hopper kernels could not be checked on %s, so others, which round "
                 "differently, will run this "
                 "time: %s",
                 verdict->model, verdict->reason);
        return;
    }
    const bool kept = path && file_replace(path, write_verdict, verdict) == RONDO_OK;
    if (verdict->reason[0])
        snprintf(warning, MESSAGE_BYTES,
                 "%d of the Hopper kernels failed their check on %s, so others will run (%s). "
                 "Please report this, with the file that `benchmarks/gpu-check quick` writes%s%s",
                 __builtin_popcount(hopper_algorithms() & ~verdict->passed), verdict->model,
                 verdict->reason, kept ? ". To check again, delete " : "", kept ? path : "");
}

/* Lets one process of those that share the cache go first. Where that cannot be had, as on a file
 * system without locks, each goes on alone. Returns what to close, or -1. */
static int take_turn(const char *model)
{
    char *path = NULL;
    if (cuda_cache_path(model, "qualify", "lock", &path) != RONDO_OK)
        return -1;
    const int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    free(path);
    const double deadline = clock_seconds() + START_SECONDS + seconds_allowed();
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock_seconds() < deadline)
        clock_sleep(0.05);
    return lock;
}

static uint32_t find_passed(int ordinal, const char *model, char *warning)
{
    struct verdict verdict = {model, ordinal, hopper_algorithms(), .conclusive = true};
    char *path = NULL;
    cuda_cache_path(model, "qualify", "hopper", &path);
    if (!read_verdict(path, &verdict)) {
        const int lock = take_turn(model);
        if (!read_verdict(path, &verdict))
            reach_verdict(path, &verdict, warning);
        if (lock >= 0)
            close(lock);
    }
    free(path);
    if (warning[0])
        rondo_log(RONDO_LOG_WARNING, "%s", warning);
    return verdict.passed;
}

uint32_t hopper_qualify(int local_rank, rondo_precision precision, char warning[MESSAGE_BYTES])
{
    warning[0] = '\0';
    int count = 0;
    struct cudaDeviceProp gpu;
    const bool may_run = (precision == RONDO_PRECISION_AUTO || precision == RONDO_PRECISION_BF16) &&
                         cudaGetDeviceCount(&count) == cudaSuccess && count > 0 &&
                         cudaGetDeviceProperties(&gpu, local_rank % count) == cudaSuccess &&
                         gpu.major == 9 && gpu.minor == 0;
    return hopper_algorithms() &
           ~(may_run ? find_passed(local_rank % count, gpu.name, warning) : 0);
}
