#include "comm/nccl_settings.h"

#include "util/numeric.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rondo/context.h>

enum { MOST_CHANNELS = 64 }; /* that any NCCL has */

struct setting {
    bool found;
    long number; /* 0 if the value is no number */
};

static struct setting parse(const char *value)
{
    return (struct setting){value != NULL, value ? strtol(value, NULL, 0) : 0};
}

/* The file has lines of NAME=value, of which the first counts. */
static struct setting find_in_file(const char *path, const char *name)
{
    struct setting setting = {0};
    FILE *file = fopen(path, "re");
    if (!file)
        return setting;
    const size_t length = strlen(name);
    char *line = NULL;
    for (size_t size = 0; !setting.found && getline(&line, &size, file) >= 0;) {
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            setting = parse(line + length + 1);
    }
    free(line);
    fclose(file);
    return setting;
}

/* NCCL takes the home folder from the account, not from HOME. */
static struct setting find_in_users_file(const char *name)
{
    const char *chosen = getenv("NCCL_CONF_FILE");
    if (chosen && *chosen)
        return find_in_file(chosen, name);
    struct passwd entry, *user = NULL;
    char strings[4096], path[PATH_MAX];
    if (getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) != 0 || !user)
        return (struct setting){0};
    snprintf(path, sizeof path, "%s/.nccl.conf", user->pw_dir);
    return find_in_file(path, name);
}

static struct setting find(const char *name)
{
    struct setting setting = parse(getenv(name));
    if (!setting.found)
        setting = find_in_users_file(name);
    return setting.found ? setting : find_in_file("/etc/nccl.conf", name);
}

/* 0 unless it is set to a positive number. */
static int64_t find_count(const char *name)
{
    return max64(0, find(name).number);
}

/* Channels were once called rings, and that name still counts where the newer is not set. */
static int64_t find_channels(const char *name, const char *older_name)
{
    const int64_t count = find_count(name);
    return count ? count : find_count(older_name);
}

int nccl_most_blocks(void)
{
    const int64_t blocks = find_count("NCCL_MAX_CTAS");
    const int64_t channels = find_channels("NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS");
    const int64_t most = blocks && channels ? min64(blocks, channels) : max64(blocks, channels);
    const int64_t least =
        max64(find_count("NCCL_MIN_CTAS"), find_channels("NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS"));
    return (int)min64(max64(most ? most : NCCL_USUAL_BLOCKS, least), MOST_CHANNELS);
}

void rondo_prefer_nccl_ring(void)
{
    if (!find("NCCL_ALGO").found)
        setenv("NCCL_ALGO", "ring", 0);
}
