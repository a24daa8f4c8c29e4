#include "data/hdf5/virtual_path.h"

#include "data/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool found_under(const char *folder, int length, const char *name, char path[PATH_MAX])
{
    char tried[PATH_MAX];
    const int used =
        snprintf(tried, sizeof tried, "%.*s%s%s", length, folder, length ? "/" : "", name);
    if (used >= PATH_MAX || access(tried, F_OK) != 0)
        return false;
    memcpy(path, tried, (size_t)used + 1);
    return true;
}

static bool found_under_prefixes(const char *origin, int origin_length, const char *name,
                                 char path[PATH_MAX])
{
    static const char marker[] = "${ORIGIN}";
    const char *prefixes = getenv("HDF5_VDS_PREFIX");
    if (prefixes && strncmp(prefixes, marker, strlen(marker)) == 0) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s./%s", origin_length, origin,
                 prefixes + strlen(marker));
        return found_under(folder, (int)strlen(folder), name, path);
    }
    for (const char *next = prefixes; next && *next; next += strspn(next, ":")) {
        const int length = (int)strcspn(next, ":");
        if (found_under(next, length, name, path))
            return true;
        next += length;
    }
    return false;
}

bool virtual_find_source(const char *file, const char *source, char path[PATH_MAX])
{
    if (strcmp(source, ".") == 0)
        return found_under("", 0, file, path);
    if (source[0] == '/' && found_under("", 0, source, path))
        return true;
    const char *name = source[0] == '/' ? io_base_name(source) : source;
    const int folder_length = (int)(io_base_name(file) - file);
    char real[PATH_MAX];
    return found_under_prefixes(file, folder_length, name, path) ||
           found_under(file, folder_length, name, path) || found_under("", 0, name, path) ||
           (realpath(file, real) &&
            found_under(real, (int)(io_base_name(real) - real), name, path));
}

bool virtual_unescape(char *name)
{
    char *out = name;
    for (const char *in = name; *in; in++) {
        if (*in == '%' && *++in != '%')
            return false;
        *out++ = *in;
    }
    *out = '\0';
    return true;
}
