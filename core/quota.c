#include "core/quota.h"

#include "core/numeric.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* As kernel_number, for the number in place `index`, from 0, after the key. */
static int64_t number_at(const char *folder, const char *name, const char *key, int index)
{
    char path[PATH_MAX + 64], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    int64_t number = -1;
    while (number < 0 && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *digits = line + strlen(key), *end = NULL;
        for (int i = 0; i <= index; i++, digits = end) {
            const int64_t value = strtoll(digits, &end, 10);
            number = end == digits ? -1 : value;
        }
    }
    fclose(file);
    return number;
}

int64_t kernel_number(const char *folder, const char *name, const char *key)
{
    return number_at(folder, name, key, 0);
}

/* One resource in one version of control groups. */
struct controller {
    const char *marker; /* what precedes the group's path in /proc/self/cgroup */
    const char *root;
    int64_t (*allowance)(const char *folder); /* negative: no limit there */
};

/* Page cache is not counted as used, since it gives way. */
static int64_t memory_room(const char *folder, const char *limit_file, const char *used_key)
{
    const int64_t limit = kernel_number(folder, limit_file, "");
    return limit < 0 ? -1
                     : max64(0, limit - max64(0, kernel_number(folder, "memory.stat", used_key)));
}

static int64_t memory_v1(const char *folder)
{
    return memory_room(folder, "memory.limit_in_bytes", "total_rss ");
}

static int64_t memory_v2(const char *folder)
{
    return memory_room(folder, "memory.max", "anon ");
}

static int64_t cores_in_quota(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? ceil_div(quota, period) : -1;
}

static int64_t cores_v1(const char *folder)
{
    return cores_in_quota(kernel_number(folder, "cpu.cfs_quota_us", ""),
                          kernel_number(folder, "cpu.cfs_period_us", ""));
}

static int64_t cores_v2(const char *folder)
{
    return cores_in_quota(number_at(folder, "cpu.max", "", 0), number_at(folder, "cpu.max", "", 1));
}

/* Each enclosing group may have a limit of its own. */
static int64_t least_on_path(const struct controller *controller, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", controller->root, group);
    int64_t least = INT64_MAX;
    while (strlen(folder) >= strlen(controller->root)) {
        const int64_t allowed = controller->allowance(folder);
        least = allowed < 0 ? least : min64(least, allowed);
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

static int64_t least_allowed(const struct controller versions[2])
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        for (int i = 0; i < 2; i++) {
            const char *marker = strstr(line, versions[i].marker);
            if (marker)
                least =
                    min64(least, least_on_path(&versions[i], marker + strlen(versions[i].marker)));
        }
    }
    fclose(file);
    return least;
}

int64_t host_memory_share(int ranks)
{
    static const struct controller memory[] = {
        {":memory:", "/sys/fs/cgroup/memory", memory_v1},
        {"0::", "/sys/fs/cgroup", memory_v2},
    };
    const int64_t host_kib = kernel_number("/proc", "meminfo", "MemAvailable:");
    int64_t share =
        min64(least_allowed(memory), host_kib < 0 ? INT64_MAX : host_kib * 1024) / ranks;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX) {
        const int64_t mapped_kib = max64(0, kernel_number("/proc/self", "status", "VmSize:"));
        share = min64(share, (int64_t)limit.rlim_cur - mapped_kib * 1024);
    }
    return max64(0, share);
}

int64_t host_core_quota(void)
{
    static const struct controller cores[] = {
        {":cpu,cpuacct:", "/sys/fs/cgroup/cpu,cpuacct", cores_v1},
        {"0::", "/sys/fs/cgroup", cores_v2},
    };
    return least_allowed(cores);
}
