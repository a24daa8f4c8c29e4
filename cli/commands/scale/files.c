#include "cli/commands/scale/sweep.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* sweep_enter_folder has checked that the folder's name leaves room. */
struct path sweep_path(const struct sweep *sweep, const char *format, ...)
{
    struct path path;
    const size_t used = (size_t)snprintf(path.text, sizeof path.text, "%s/", sweep->folder);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + used, sizeof path.text - used, format, arguments);
    va_end(arguments);
    return path;
}

struct path job_path(const struct sweep *sweep, const struct trial *trial, int64_t repeat,
                     const char *ending)
{
    return sweep_path(sweep, "jobs/ranks-%" PRId64 "-batch-%" PRId64 "-run-%" PRId64 ".%s",
                      trial->ranks, trial->batch_size, repeat, ending);
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

rondo_status fail_to_write(const char *path)
{
    return FAIL(RONDO_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

rondo_status make_path(struct path path)
{
    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0777);
        *slash = '/';
    }
    if (mkdir(path.text, 0777) != 0 && errno != EEXIST)
        return REFUSE("cannot make the folder %s: %s; choose another --out", path.text,
                      strerror(errno));
    return RONDO_OK;
}

rondo_status replace_file(const char *path, void (*writer)(FILE *, const void *),
                          const void *content)
{
    char draft[PATH_MAX + sizeof ".part"];
    snprintf(draft, sizeof draft, "%s.part", path);
    FILE *file = fopen(draft, "we");
    if (!file)
        return fail_to_write(path);
    writer(file, content);
    const bool written = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && written && rename(draft, path) == 0)
        return RONDO_OK;
    const rondo_status status = fail_to_write(path);
    unlink(draft);
    return status;
}

static void write_line(FILE *out, const void *text)
{
    fprintf(out, "%s\n", (const char *)text);
}

rondo_status replace_with_json(const char *path, const json_t *value)
{
    char *text = format_json(value, JSON_INDENT(1));
    const rondo_status status = text ? replace_file(path, write_line, text) : OUT_OF_MEMORY();
    free(text);
    return status;
}

json_t *json_from_bytes(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *at = plain; at && *at; at++)
        *at = (unsigned char)*at < 0x80 ? *at : '?';
    string = plain ? json_string(plain) : string;
    free(plain);
    return string;
}
