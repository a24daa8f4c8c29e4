#include "core/os/quota.h"

#include "util/numeric.h"

#include <glob.h>
#include <limits.h>
#include <stdbool.h>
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

/* What one control group allows of a resource; negative if it has no limit. */
typedef int64_t allowance(const char *folder);

struct controller {
    const char *name;
    allowance *v1, *v2;
};

/* Page cache is not counted as used, since it gives way. Files in tmpfs do not, without swap. */
static int64_t memory_room(const char *folder, const char *limit_file, const char *anonymous_key,
                           const char *tmpfs_key)
{
    const int64_t limit = kernel_number(folder, limit_file, "");
    if (limit < 0)
        return -1;
    const int64_t used = max64(0, kernel_number(folder, "memory.stat", anonymous_key)) +
                         max64(0, kernel_number(folder, "memory.stat", tmpfs_key));
    return max64(0, limit - used);
}

static int64_t memory_v1(const char *folder)
{
    return memory_room(folder, "memory.limit_in_bytes", "total_rss ", "total_shmem ");
}

static int64_t memory_v2(const char *folder)
{
    return memory_room(folder, "memory.max", "anon ", "shmem ");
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
static int64_t least_on_path(allowance *allowed_by, const char *mount, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    int64_t least = INT64_MAX;
    while (strlen(folder) >= strlen(mount)) {
        const int64_t allowed = allowed_by(folder);
        least = allowed < 0 ? least : min64(least, allowed);
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

static bool is_in_list(const char *name, const char *list)
{
    for (size_t length = 0; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
    }
    return false;
}

/* Version 1 mounts a hierarchy under the list of its controllers, written in any order. */
static int64_t least_in_v1(const struct controller *controller, const char *top, const char *group)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*", top);
    glob_t mounts = {0};
    glob(pattern, 0, NULL, &mounts);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < mounts.gl_pathc; i++) {
        if (is_in_list(controller->name, basename(mounts.gl_pathv[i])))
            least = min64(least, least_on_path(controller->v1, mounts.gl_pathv[i], group));
    }
    globfree(&mounts);
    return least;
}

/* A line of /proc/self/cgroup is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. */
static int64_t least_allowed(const struct controller *controller, const char *root)
{
    char path[PATH_MAX / 2], top[PATH_MAX / 4], line[PATH_MAX / 2];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    snprintf(top, sizeof top, "%s/sys/fs/cgroup", root);
    FILE *file = fopen(path, "re");
    if (!file)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            least = min64(least, least_on_path(controller->v2, top, group));
        else if (group && is_in_list(controller->name, controllers))
            least = min64(least, least_in_v1(controller, top, group));
    }
    fclose(file);
    return least;
}

int64_t cgroup_memory_room(const char *root)
{
    return least_allowed(&(struct controller){"memory", memory_v1, memory_v2}, root);
}

int64_t cgroup_cores(const char *root)
{
    return least_allowed(&(struct controller){"cpu", cores_v1, cores_v2}, root);
}

int64_t host_memory_share(int ranks)
{
    const int64_t host_kib = kernel_number("/proc", "meminfo", "MemAvailable:");
    int64_t share =
        min64(cgroup_memory_room(""), host_kib < 0 ? INT64_MAX : host_kib * 1024) / ranks;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX) {
        const int64_t mapped_kib = max64(0, kernel_number("/proc/self", "status", "VmSize:"));
        share = min64(share, (int64_t)limit.rlim_cur - mapped_kib * 1024);
    }
    return max64(0, share);
}

int64_t host_core_quota(void)
{
    return cgroup_cores("");
}
