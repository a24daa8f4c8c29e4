#include "tests/api/failing_memory.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>

enum { MAX_HELD = 1 << 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool watching;
static int64_t countdown, held_count;
static void *held[MAX_HELD];

static bool fails_now(void)
{
    pthread_mutex_lock(&lock);
    const bool fails = watching && countdown-- == 0;
    pthread_mutex_unlock(&lock);
    if (fails)
        errno = ENOMEM;
    return fails;
}

static void *hold(void *memory)
{
    pthread_mutex_lock(&lock);
    if (held_count == MAX_HELD)
        abort();
    if (watching && memory)
        held[held_count++] = memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void *let_go(void *memory)
{
    pthread_mutex_lock(&lock);
    for (int64_t i = held_count - 1; i >= 0; i--) {
        if (held[i] == memory)
            held[i] = held[--held_count];
    }
    pthread_mutex_unlock(&lock);
    return memory;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes)
{
    return fails_now() ? NULL : hold(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return fails_now() ? NULL : hold(__real_calloc(count, size));
}

WRAP(void *, realloc, void *memory, size_t bytes)
{
    return fails_now() ? NULL : hold(__real_realloc(let_go(memory), bytes));
}

WRAP(void *, reallocarray, void *memory, size_t count, size_t size)
{
    return fails_now() ? NULL : hold(__real_reallocarray(let_go(memory), count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return fails_now() ? NULL : hold(__real_aligned_alloc(alignment, bytes));
}

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t bytes)
{
    const int error = fails_now() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
    hold(error ? NULL : *memory);
    return error;
}

WRAP(char *, strdup, const char *text)
{
    return fails_now() ? NULL : hold(__real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t length)
{
    return fails_now() ? NULL : hold(__real_strndup(text, length));
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments)
{
    const int length = fails_now() ? -1 : __real_vasprintf(text, format, arguments);
    hold(length < 0 ? NULL : *text);
    return length;
}

WRAP(int, __vasprintf_chk, char **text, int flag, const char *format, va_list arguments)
{
    return __wrap_vasprintf(text, format, arguments);
}

WRAP(void, free, void *memory)
{
    __real_free(let_go(memory));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct device_ops real_ops, watched_ops;

static rondo_status allocate(struct device *device, enum memory_kind kind, int64_t bytes,
                             void **memory)
{
    *memory = NULL;
    TRY(fails_now() ? FAIL(RONDO_ERROR_MEMORY, "out of GPU memory")
                    : real_ops.allocate(device, kind, bytes, memory));
    hold(*memory);
    return RONDO_OK;
}

static void release(struct device *device, enum memory_kind kind, void *memory)
{
    real_ops.release(device, kind, let_go(memory));
}

static rondo_status event_create(struct device *device, struct event **event)
{
    TRY(fails_now() ? FAIL(RONDO_ERROR_MEMORY, "out of GPU memory")
                    : real_ops.event_create(device, event));
    hold(*event);
    return RONDO_OK;
}

static void event_destroy(struct device *device, struct event *event)
{
    real_ops.event_destroy(device, let_go(event));
}

void memory_watch_device(struct device *device)
{
    if (device->kind == RONDO_DEVICE_CPU) /* whose allocations are the host's */
        return;
    watched_ops = real_ops = *device->ops;
    watched_ops.allocate = allocate;
    watched_ops.release = release;
    watched_ops.event_create = event_create;
    watched_ops.event_destroy = event_destroy;
    device->ops = &watched_ops;
}

/* Jansson 2.14 does not survive a failed allocation of its own, so its blocks are only counted. */
static void *never_fail(size_t bytes)
{
    return hold(__real_malloc(bytes));
}

void memory_watch(int64_t failing)
{
    json_set_alloc_funcs(never_fail, free);
    countdown = failing;
    held_count = 0;
    watching = true;
}

struct memory_report memory_unwatch(void)
{
    const struct memory_report report = {countdown < 0, held_count};
    watching = false;
    held_count = 0;
    memset(held, 0, sizeof held); /* so that LeakSanitizer says where a leak was allocated */
    return report;
}
