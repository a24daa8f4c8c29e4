#include "core/memory.h"

#include "core/numeric.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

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

/* The number after `key` at the start of a line of folder/name, or -1 if there is none. */
static int64_t read_number(const char *folder, const char *name, const char *key)
{
    char path[PATH_MAX + 64], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    int64_t number = -1;
    while (number < 0 && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *digits = line + strlen(key), *end = NULL;
        const int64_t value = strtoll(digits, &end, 10);
        number = end == digits ? -1 : value;
    }
    fclose(file);
    return number;
}

struct cgroup_version {
    const char *marker; /* what precedes the group's path in /proc/self/cgroup */
    const char *root, *limit_file, *used_key;
};

/* Each enclosing group may have a limit. Page cache is not counted as used, since it gives way. */
static int64_t cgroup_room(const struct cgroup_version *version, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", version->root, group);
    int64_t room = INT64_MAX;
    while (strlen(folder) >= strlen(version->root)) {
        const int64_t limit = read_number(folder, version->limit_file, "");
        if (limit >= 0)
            room = min64(room,
                         limit - max64(0, read_number(folder, "memory.stat", version->used_key)));
        *strrchr(folder, '/') = '\0';
    }
    return room;
}

static int64_t cgroups_room(void)
{
    static const struct cgroup_version versions[] = {
        {"0::", "/sys/fs/cgroup", "memory.max", "anon "},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
    };
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file)
        return INT64_MAX;
    int64_t room = INT64_MAX;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        for (int i = 0; i < COUNT_OF(versions); i++) {
            const char *marker = strstr(line, versions[i].marker);
            if (marker)
                room = min64(room, cgroup_room(&versions[i], marker + strlen(versions[i].marker)));
        }
    }
    fclose(file);
    return room;
}

int64_t host_memory_available(void)
{
    int64_t available = cgroups_room();
    const int64_t host_kib = read_number("/proc", "meminfo", "MemAvailable:");
    if (host_kib >= 0)
        available = min64(available, host_kib * 1024);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX) {
        const int64_t mapped_kib = max64(0, read_number("/proc/self", "status", "VmSize:"));
        available = min64(available, (int64_t)limit.rlim_cur - mapped_kib * 1024);
    }
    return max64(0, available);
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
